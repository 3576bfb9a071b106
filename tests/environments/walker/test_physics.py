"""Compare each phase of the physics with the same phase in Box2D."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from environments.walker import task
from environments.walker.bodies.assembly import assemble
from environments.walker.bodies.body import Body
from environments.walker.physics.broad_phase import synchronise_transform
from environments.walker.physics.geometry import compute_rotation
from environments.walker.physics.ground import build_ground
from environments.walker.physics.lidar import cast_lidar
from environments.walker.physics.narrow_phase import update_contact
from environments.walker.physics.skeleton import get_skeleton
from environments.walker.physics.state import Contact, Ground, Part
from environments.walker.physics.time_of_impact import compute_time_of_impact
from environments.walker.pool import WalkerPool
from environments.walker.reference import Box2D, Box2DScene
from environments.walker.suite import COURSES
from environments.walker.terrains.course import Course

SHIN, SHAPES = 2, get_skeleton(Body())[0]["shapes"]
SHIN_SHAPE = Box2D.b2PolygonShape(box=assemble(Body()).parts[SHIN].vertices[2].tolist())


def build_grounds(course):
    grounds = Ground.array(1)
    build_ground(course.vertices, course.boxes, grounds, 0)
    return grounds


def make_fixture_pair(is_box):
    """Return a sloping edge or a box near the origin, as a `Fixture` and as a Box2D shape."""
    xs = [i * task.CELL for i in range(task.CELLS)]
    fixtures = build_grounds(Course.build(xs, [0.3 * x for x in xs], [(0, 0, 0.5, 0.4)]))[0]["fixtures"]
    fixture = fixtures[0 if is_box else 1]
    points = np.column_stack([fixture["polygon"]["x"], fixture["polygon"]["y"]])[: fixture["polygon"]["count"]].tolist()
    return fixture, (Box2D.b2PolygonShape if is_box else Box2D.b2EdgeShape)(vertices=points)


def make_part(pose, start=(0, 0, 0)):
    part = Part.array(1)[0]
    part["x"], part["y"], part["angle"] = pose
    part["start_x"], part["start_y"], part["start_angle"] = start
    return part


def test_rotation_has_float32_accuracy():
    compiled = numba.njit(lambda angle: compute_rotation(angle))
    angles = np.linspace(-40, 40, 2001, dtype=np.float32)
    assert_allclose([compiled(a) for a in angles], np.column_stack([np.cos(angles), np.sin(angles)]), atol=4e-7)


def test_skeleton_mass_data_matches_box2d():
    scene = Box2DScene(COURSES["flat"].terrain.get_course(), assemble(Body()), 0)
    for shape, body in zip(SHAPES, scene.bodies, strict=False):
        inertia = body.inertia - body.mass * body.localCenter.lengthSquared
        actual = 1 / shape["inverse_mass"], 1 / shape["inverse_inertia"], shape["spawn_x"], shape["spawn_y"]
        assert_allclose(actual, (body.mass, inertia, *body.worldCenter), rtol=1e-5)


@numba.njit
def compute_manifold(contact, fixture, part, shape):
    synchronise_transform(part, shape)
    update_contact(contact, fixture, part, shape)


@pytest.mark.parametrize("is_box", [False, True], ids=["edge", "box"])
def test_manifolds_match_box2d(is_box):
    (fixture, ground), rng, manifold_types = make_fixture_pair(is_box), np.random.default_rng(0), set()
    for pose in rng.uniform((-0.5, -0.4, -3), (1, 1, 3), (600, 3)).astype(np.float32).tolist():
        world = Box2D.b2World()
        world.CreateStaticBody().CreateFixture(shape=ground)
        world.CreateDynamicBody(position=pose[:2], angle=pose[2]).CreateFixture(shape=SHIN_SHAPE, density=1)
        world.Step(0, 0, 0)
        contact, reference = (
            Contact.array(1)[0],
            [box2d_contact.manifold for box2d_contact in world.contacts if box2d_contact.touching],
        )
        compute_manifold(contact, fixture, make_part(pose), SHAPES[SHIN])
        assert contact["point_count"] == (reference[0].pointCount if reference else 0)
        for manifold in reference:
            manifold_types.add((manifold.type_, manifold.pointCount))
            assert contact["face_on_part"] == (manifold.type_ == Box2D.b2Manifold.e_faceB)
            assert_allclose((contact["normal_x"], contact["normal_y"]), manifold.localNormal.tuple, atol=1e-5)
            points = np.column_stack([contact["point_x"], contact["point_y"]])[: manifold.pointCount]
            assert_allclose(points, [point.localPoint.tuple for point in manifold.points], atol=1e-4)
    assert len(manifold_types) == 4


@pytest.mark.parametrize("is_box", [False, True], ids=["edge", "box"])
def test_time_of_impact_matches_box2d(is_box):
    (fixture, ground), rng, match_count, impact_count = make_fixture_pair(is_box), np.random.default_rng(1), 0, 0
    compiled = numba.njit(lambda part, shape, fixture: compute_time_of_impact(part, shape.polygon, fixture.polygon))
    for _ in range(500):
        start = rng.uniform((-0.3, 0.6, -1), (0.8, 1.2, 1))
        end = start + rng.uniform((-0.1, -0.5, -0.3), (0.1, 0, 0.3))
        sweep = Box2D.b2Sweep(
            localCenter=(0, 0), c0=start[:2].tolist(), c=end[:2].tolist(), a0=start[2], a=end[2], alpha0=0
        )
        static_sweep = Box2D.b2Sweep(localCenter=(0, 0), c0=(0, 0), c=(0, 0), a0=0, a=0, alpha0=0)
        state, time = Box2D.b2TimeOfImpact(
            shapeA=ground, shapeB=SHIN_SHAPE, sweepA=static_sweep, sweepB=sweep, tMax=1.0
        )
        reference = time if state == Box2D.b2TOIOutput.e_touching else 1.0
        impact_count += reference < 1
        match_count += abs(compiled(make_part(end, start), SHAPES[SHIN], fixture) - reference) < 1e-3
    assert impact_count > 100
    assert match_count >= 498


def test_lidar_matches_box2d_ray_cast():
    compiled = numba.njit(lambda grounds, x, y, out: cast_lidar(grounds[0], x, y, out, 0))
    course, rng = COURSES["hardcore"].terrain.get_course(3), np.random.default_rng(2)
    grounds, scene = build_grounds(course), Box2DScene(course, assemble(Body()), 0)
    for x in rng.uniform(0, 93, 300).astype(np.float32):
        y, ranges = np.float32(course.vertices[:, 1].max() + rng.uniform(1, 2)), np.full(10, np.nan, np.float32)
        compiled(grounds, x, y, ranges)
        assert_allclose(ranges, [scene.cast_ray(float(x), float(y), *tip) for tip in task.LIDAR_TIPS], atol=1e-4)


def step_both_engines(policy, seed, steps, genome=COURSES["basic"]):
    """Yield (pool, walker record, reference environment) after each step, with the same actions for both."""
    pool, env = WalkerPool(genome.layout(), 1), genome.make_reference_env()
    observation, _ = env.reset(seed=seed)
    pool.schedule_reset(0, genome, seed, np.random.default_rng(seed))
    pool.advance_lanes()
    for _ in range(steps):
        pool.actions[0] = policy(observation)
        observation = env.step(pool.actions[0])[0]
        pool.advance_lanes()
        yield pool, pool.world.walkers[0], env


def test_joint_impulses_match_box2d(walker):
    errors = []
    for _, actual, env in (step for seed in range(5) for step in step_both_engines(walker, seed, 12)):
        for joint, reference in zip(actual["joints"], env.scene.joints, strict=False):
            expected = *reference.GetReactionForce(1).tuple, reference.GetReactionTorque(1), reference.GetMotorTorque(1)
            limit_impulse = joint["angular_impulse"] - joint["motor_impulse"]
            impulses = joint["impulse_x"], joint["impulse_y"], limit_impulse, joint["motor_impulse"]
            errors.append(np.subtract(impulses, expected))
    assert np.percentile(np.abs(errors).max(1), 90) < 1e-3


def test_contact_impulses_match_box2d(walker):
    errors = []
    for _, actual, env in (step for seed in range(5) for step in step_both_engines(walker, seed, 25)):
        for part, contacts, body in zip(actual["parts"], actual["contacts"], env.scene.bodies, strict=False):
            points = [point for edge in body.contacts for point in edge.contact.manifold.points]
            touching = contacts["contact_list"][: part["contact_count"]]
            impulses = [
                (c["normal_impulse"][i], c["tangent_impulse"][i]) for c in touching for i in range(c["point_count"])
            ]
            if points and len(points) == len(impulses):
                errors.append(
                    np.abs(
                        np.subtract(
                            impulses, [(part_index.normalImpulse, part_index.tangentImpulse) for part_index in points]
                        )
                    ).max()
                )
    assert len(errors) > 50
    assert np.percentile(errors, 80) < 2e-3


def test_contact_order_matches_box2d(walker):
    for pool, actual, env in step_both_engines(walker, 0, 25):
        for part, contacts, body in zip(actual["parts"], actual["contacts"], env.scene.bodies, strict=False):
            fixtures = pool.world.grounds[0]["fixtures"][contacts["contact_list"]["fixture"][: part["contact_count"]]]
            assert_allclose(
                fixtures["aabb"]["left"], [edge.other.fixtures[0].shape.vertex1[0] for edge in body.contacts]
            )


def test_poses_match_box2d_only_with_continuous_physics(walker):
    def compute_median_error(continuous):
        errors = []
        for seed in range(7):
            for pool, _, env in step_both_engines(walker, seed, 25):
                env.scene.world.continuousPhysics, pose_error = (
                    continuous,
                    np.abs(pool.get_poses(0) - env.get_poses()).max(),
                )
            errors.append(pose_error)
        return np.median(errors)

    assert compute_median_error(True) < 1e-3 < compute_median_error(False)


def test_sleep_state_matches_box2d():
    legs = [{"id": site, "site": site, "length": 0.5, "joint_range": (-0.2, 0.2)} for site in ("rear", "front")]
    genome, actual, reference = COURSES["flat"].replace(body={"limbs": legs}), [], []
    for pool, _, env in step_both_engines(lambda _: np.array([-1.0, 1.0]), 0, 150, genome):
        actual.append(not pool.outputs.observations[0, 1:4].any() and pool.world.walkers[0]["sleep_time"] == 0)
        reference.append(not env.scene.bodies[0].awake)
    assert sum(reference) > 0
    assert abs(sum(actual) - sum(reference)) <= 1
