"""The solver's representation of a part. Each field has one lane for each walker in the island."""

from environments.core.kernels.dialect import inline
from environments.core.kernels.records import Record
from environments.core.kernels.vectors import Real, absolute, select_min, sqrt
from environments.walker.physics.constants import MAX_ROTATION, MAX_TRANSLATION
from environments.walker.physics.state import Part, Shape


class SolverBody(Record):
    vx: Real
    vy: Real
    angular_velocity: Real
    inverse_mass: Real
    inverse_inertia: Real
    x: Real
    y: Real
    angle: Real


@inline
def load_body(body: SolverBody, part: Part, shape: Shape) -> None:
    copy_motion(part, body)
    body.inverse_mass, body.inverse_inertia = shape.inverse_mass, shape.inverse_inertia


@inline
def copy_motion(source: Part | SolverBody, target: Part | SolverBody) -> None:
    target.x, target.y, target.angle = source.x, source.y, source.angle
    target.vx, target.vy, target.angular_velocity = source.vx, source.vy, source.angular_velocity


# The solver performs all loads before any store. The compiler must assume that two records alias,
# so it cannot move a load above a store, and a GPU would then serialise the loads.


@inline
def compute_velocity_after_impulse(
    body: SolverBody, x: Real, y: Real, angular_velocity: Real, angular_impulse: Real
) -> tuple[Real, Real, Real]:
    """Return (vx, vy, angular velocity) after the impulse (`x`, `y`, `angular_impulse`), from `angular_velocity`."""
    inverse_mass, inverse_inertia = body.inverse_mass, body.inverse_inertia
    return body.vx + inverse_mass * x, body.vy + inverse_mass * y, angular_velocity + inverse_inertia * angular_impulse


@inline
def apply_impulse(body: SolverBody, x: Real, y: Real, angular_impulse: Real) -> None:
    body.vx, body.vy, body.angular_velocity = compute_velocity_after_impulse(
        body, x, y, body.angular_velocity, angular_impulse
    )


@inline
def compute_pose_after_impulse(
    body: SolverBody, x: Real, y: Real, angle: Real, angular_impulse: Real
) -> tuple[Real, Real, Real]:
    """Return (x, y, angle) after the position impulse (`x`, `y`, `angular_impulse`), from `angle`."""
    inverse_mass, inverse_inertia = body.inverse_mass, body.inverse_inertia
    return body.x + inverse_mass * x, body.y + inverse_mass * y, angle + inverse_inertia * angular_impulse


@inline
def integrate_position(body: SolverBody, time_step: Real) -> None:
    """Advance the pose by `time_step`, after clamping velocities to `MAX_TRANSLATION` and `MAX_ROTATION` per step."""
    ratio = select_min(1.0, MAX_TRANSLATION / (time_step * sqrt(body.vx * body.vx + body.vy * body.vy)))
    body.vx *= ratio
    body.vy *= ratio
    body.angular_velocity *= select_min(1.0, MAX_ROTATION / (time_step * absolute(body.angular_velocity)))
    body.x += time_step * body.vx
    body.y += time_step * body.vy
    body.angle += time_step * body.angular_velocity
