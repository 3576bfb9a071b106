"""The walker on real Box2D, as a Gymnasium environment. It is the reference for the fast engines."""

import itertools
import warnings
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from environments.core.errors import UserError
from environments.gymnasium.single_env import StepResult
from environments.walker import task
from environments.walker.bodies.assembly import Assembly, Hinge, RigidPart, assemble
from environments.walker.env_base import WalkerEnvBase
from environments.walker.terrains.course import Course

if TYPE_CHECKING:
    from environments.walker.genome import WalkerGenome


try:
    with warnings.catch_warnings(action="ignore"):  # SWIG warns on import, and crashes if warnings are errors.
        import Box2D
except ImportError as error:
    raise UserError(
        f"Engine 'box2d' requires Box2D ({error}). Install it with: "
        "pip install swig setuptools wheel && pip install --no-build-isolation box2d-py"
    ) from None

_GROUND, _WALKER = 0x0001, 0x0020


class _ContactListener(Box2D.b2ContactListener):
    """A part's fixture has its index as `userData`. The binding would leak a reference to any other object."""

    def __init__(self, parts: list[SimpleNamespace]) -> None:
        super().__init__()
        self.parts = parts

    def _get_part(self, contact: Box2D.b2Contact) -> SimpleNamespace:
        index = contact.fixtureB.userData
        return self.parts[contact.fixtureA.userData if index is None else index]

    def BeginContact(self, contact: Box2D.b2Contact) -> None:
        part = self._get_part(contact)
        part.on_ground = part.has_touched = True

    def EndContact(self, contact: Box2D.b2Contact) -> None:
        self._get_part(contact).on_ground = False


class _NearestGroundCallback(Box2D.b2RayCastCallback):
    fraction = 1.0

    def ReportFixture(
        self, fixture: Box2D.b2Fixture, point: Box2D.b2Vec2, normal: Box2D.b2Vec2, fraction: float
    ) -> float:
        if fixture.filterData.categoryBits != _GROUND:
            return -1
        self.fraction = fraction
        return fraction


def _create_fixture(body: Box2D.b2Body, shape: Box2D.b2Shape, **properties: float) -> None:
    body.CreateFixture(shape=shape, **properties)
    shape.thisown = True  # The binding gave up ownership of `shape`, but Box2D frees only its own clone.


class Box2DScene:
    """One episode's world. A Box2D world keeps state from earlier episodes, so it is never reused."""

    def __init__(self, course: Course, assembly: Assembly, push: float) -> None:
        self.parts = [SimpleNamespace(on_ground=False, has_touched=False) for _ in assembly.parts]
        self.contact_listener, self.lidar = _ContactListener(self.parts), _NearestGroundCallback()
        self.world = Box2D.b2World(gravity=(0, -task.GRAVITY), contactListener=self.contact_listener)
        for left, bottom, right, top in course.boxes.tolist():
            self._add_ground(
                Box2D.b2PolygonShape(vertices=[(left, bottom), (right, bottom), (right, top), (left, top)])
            )
        vertices = course.vertices.tolist()
        for index, edge in enumerate(itertools.pairwise(vertices)):
            friction_scale = 1.0 if course.friction_scales is None else float(course.friction_scales[index])
            self._add_ground(Box2D.b2EdgeShape(vertices=edge), friction_scale)

        self.bodies = [self._add_part(part, index) for index, part in enumerate(assembly.parts)]
        self.joints = [self._add_joint(*pair) for pair in zip(assembly.hinges, self.bodies[1:], strict=True)]
        self.bodies[0].ApplyForceToCenter((push, 0), True)

    def _add_ground(self, shape: Box2D.b2Shape, friction_scale: float = 1.0) -> None:
        friction = task.GROUND_FRICTION * friction_scale**2  # A contact has the geometric mean of its two fixtures'.
        _create_fixture(self.world.CreateStaticBody(), shape, friction=friction, categoryBits=_GROUND)

    def _add_part(self, part: RigidPart, index: int) -> Box2D.b2Body:
        body = self.world.CreateDynamicBody(position=part.position.tolist(), angle=part.angle)
        if len(part.vertices) == 4:
            shape = Box2D.b2PolygonShape(box=part.vertices[2].tolist())
        else:
            shape = Box2D.b2PolygonShape(vertices=part.vertices.tolist())
        filtering = {"categoryBits": _WALKER, "maskBits": _GROUND}
        _create_fixture(body, shape, density=part.density, friction=part.friction, userData=index, **filtering)
        return body

    def _add_joint(self, hinge: Hinge, child: Box2D.b2Body) -> Box2D.b2RevoluteJoint:
        return self.world.CreateRevoluteJoint(
            bodyA=self.bodies[hinge.parent],
            bodyB=child,
            localAnchorA=hinge.parent_anchor,
            localAnchorB=hinge.child_anchor,
            referenceAngle=hinge.reference_angle,
            lowerAngle=hinge.lower_angle,
            upperAngle=hinge.upper_angle,
            enableMotor=True,
            enableLimit=True,
        )

    def step(self, motors: list[SimpleNamespace]) -> None:
        for joint, motor in zip(self.joints, motors, strict=True):
            joint.motorSpeed, joint.maxMotorTorque = motor.motor_speed, motor.torque
        self.world.Step(task.STEP_SECONDS, task.VELOCITY_ITERATIONS, task.POSITION_ITERATIONS)
        for part, body in zip(self.parts, self.bodies, strict=True):
            velocity = body.linearVelocity
            part.angle, part.angular_velocity, part.vx, part.vy = (
                body.angle,
                body.angularVelocity,
                velocity.x,
                velocity.y,
            )

    def cast_ray(self, x: float, y: float, dx: float, dy: float) -> float:
        self.lidar.fraction = 1.0
        self.world.RayCast(self.lidar, (x, y), (x + dx, y + dy))
        return self.lidar.fraction


class ReferenceWalker(WalkerEnvBase):
    """Box2D's state cannot be serialised, so a copy or an unpickled environment replays the episode's actions."""

    def __init__(self, genome: "WalkerGenome", render_mode: str | None = None) -> None:
        super().__init__(genome, render_mode)
        self.scene: Any = None
        self._action_history: list[list[float]] = []

    def _start_episode(self, seed: int | None) -> np.ndarray:
        self.close()
        self.course, self._push = self.genome.start(seed, self.np_random)
        self._create_scene()
        return self._simulate_step([0.0] * len(self.assembly.hinges))[0]

    def _create_scene(self) -> None:
        self.assembly = assemble(self.genome.body)
        self.scene = Box2DScene(self.course, self.assembly, self._push)
        motors = [SimpleNamespace() for _ in self.assembly.hinges]
        self.walker = SimpleNamespace(parts=self.scene.parts, joints=motors, last_x=0.0, last_tilt=0.0)
        self.walker.steps, self.walker.last_progress_x, self.walker.last_progress_step = -1, task.START_X, 0

    def step(self, action: np.ndarray) -> StepResult:
        return self._simulate_step(self._validate_action(action))

    def _simulate_step(self, action: list[float]) -> StepResult:
        self._action_history.append(action)
        walker, features = self.walker, [0.0] * task.FEATURE_COUNT
        for motor, hinge, value in zip(walker.joints, self.assembly.hinges, action, strict=True):
            task.set_motor(motor, hinge, value)
        self.scene.step(walker.joints)
        walker.x, walker.y = self.scene.bodies[0].position.tuple
        reward, termination = task.compute_reward_and_termination(walker, self.assembly, features)
        truncation = task.check_truncation(walker, self.genome.horizon, self.stall_timeout_steps)

        observation = np.empty(self.observation_space.shape or (), np.float32)
        lidar_channel = task.write_body_observation(walker, self.assembly, observation)
        observation[lidar_channel:] = [self.scene.cast_ray(walker.x, walker.y, *tip) for tip in task.LIDAR_TIPS]
        info = {"features": np.array(features, np.float32), "ending": termination or truncation}
        return observation, reward, bool(termination), bool(truncation and not termination), info

    def get_poses(self) -> np.ndarray:
        return np.array([(*body.worldCenter.tuple, body.angle) for body in self.scene.bodies], np.float32)

    def close(self) -> None:
        self.scene, self._action_history, self._reset_needed = None, [], True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "scene": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _action_history=[])
        if state["_action_history"]:
            self._create_scene()
            for action in state["_action_history"]:
                self._simulate_step(action)
