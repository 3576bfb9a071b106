"""Branch-free contact constraints between a part and the ground (b2ContactSolver).

A point that a lane does not have applies zero impulse, so no result depends on the other lanes of the island.
"""

from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.dialect import inline
from environments.core.kernels.records import Record
from environments.core.kernels.vectors import (
    Condition,
    Real,
    absolute,
    discard_loads,
    select_max,
    select_min,
    test_any_lane,
    where,
)
from environments.walker.physics.constants import LINEAR_SLOP, MAX_CONDITION_NUMBER, MAX_LINEAR_CORRECTION, TOTAL_RADIUS
from environments.walker.physics.geometry import compute_rotation, rotate_vector
from environments.walker.physics.motion import (
    SolverBody,
    apply_impulse,
    compute_pose_after_impulse,
    compute_velocity_after_impulse,
)
from environments.walker.physics.state import Contact


class ContactConstraint(Record):
    """The suffixes 1 and 2 index the manifold points. A lever arm is angular impulse per unit of linear impulse."""

    normal_impulse1: Real
    tangent_impulse1: Real
    normal_impulse2: Real
    tangent_impulse2: Real
    normal_arm1: Real
    tangent_arm1: Real
    normal_mass1: Real
    tangent_mass1: Real
    normal_arm2: Real
    tangent_arm2: Real
    normal_mass2: Real
    tangent_mass2: Real
    normal_x: Real
    normal_y: Real
    friction: Real
    # The block solver's matrix, from impulses to normal velocities, and its inverse.
    k11: Real
    k12: Real
    k22: Real
    inverse11: Real
    inverse12: Real
    inverse22: Real
    # The manifold, as in `Contact`.
    point_count: Real
    face_on_part: Real
    face_normal_x: Real
    face_normal_y: Real
    face_x: Real
    face_y: Real
    x1: Real
    y1: Real
    x2: Real
    y2: Real


@inline
def clear_contact(constraint: ContactConstraint) -> None:
    constraint.point_count = constraint.face_on_part = constraint.friction = 0.0
    constraint.face_normal_x = constraint.face_normal_y = constraint.face_x = constraint.face_y = 0.0
    constraint.x1 = constraint.y1 = constraint.x2 = constraint.y2 = 0.0
    constraint.normal_impulse1 = constraint.normal_impulse2 = 0.0
    constraint.tangent_impulse1 = constraint.tangent_impulse2 = 0.0


@inline
def load_manifold(constraint: ContactConstraint, contact: Contact) -> None:
    last = contact.point_count - 1
    constraint.friction = contact.friction
    constraint.point_count, constraint.face_on_part = contact.point_count, contact.face_on_part
    constraint.face_normal_x, constraint.face_normal_y = contact.normal_x, contact.normal_y
    constraint.face_x, constraint.face_y = contact.face_x, contact.face_y
    constraint.x1, constraint.y1 = contact.point_x[0], contact.point_y[0]
    constraint.x2, constraint.y2 = contact.point_x[last], contact.point_y[last]


@inline
def load_impulses(constraint: ContactConstraint, contact: Contact) -> None:
    constraint.normal_impulse1, constraint.tangent_impulse1 = contact.normal_impulse[0], contact.tangent_impulse[0]
    constraint.normal_impulse2, constraint.tangent_impulse2 = contact.normal_impulse[1], contact.tangent_impulse[1]


@inline
def store_impulses(constraint: ContactConstraint, contact: Contact) -> None:
    contact.normal_impulse[0], contact.tangent_impulse[0] = constraint.normal_impulse1, constraint.tangent_impulse1
    if constraint.normal_mass2 > 0.0:
        contact.normal_impulse[1], contact.tangent_impulse[1] = constraint.normal_impulse2, constraint.tangent_impulse2


@inline
def _compute_world_manifold(
    constraint: ContactConstraint, body: SolverBody, x: Real, y: Real
) -> tuple[Real, Real, Real, Real, Real]:
    """Return the ground-to-part normal (x, y), the point's offset (x, y) from the centre of mass, and separation."""
    cos, sin = compute_rotation(body.angle)
    on_part = constraint.face_on_part > 0.0
    rotated_normal_x, rotated_normal_y = rotate_vector(cos, sin, constraint.face_normal_x, constraint.face_normal_y)
    normal_x = where(on_part, -rotated_normal_x, constraint.face_normal_x)
    normal_y = where(on_part, -rotated_normal_y, constraint.face_normal_y)
    part_x, part_y = rotate_vector(cos, sin, where(on_part, constraint.face_x, x), where(on_part, constraint.face_y, y))
    ground_x = where(on_part, x, constraint.face_x) - body.x
    ground_y = where(on_part, y, constraint.face_y) - body.y
    separation = (part_x - ground_x) * normal_x + (part_y - ground_y) * normal_y
    return normal_x, normal_y, where(on_part, ground_x, part_x), where(on_part, ground_y, part_y), separation


@inline
def _compute_lever_arms(constraint: ContactConstraint, body: SolverBody, x: Real, y: Real) -> tuple[Real, Real]:
    """Store the world normal. Return the (normal, tangent) lever arms of the midpoint between the surfaces."""
    normal_x, normal_y, offset_x, offset_y, separation = _compute_world_manifold(constraint, body, x, y)
    constraint.normal_x, constraint.normal_y = normal_x, normal_y
    midpoint_offset = where(constraint.face_on_part > 0.0, -0.5, 0.5) * separation
    return offset_x * normal_y - offset_y * normal_x, midpoint_offset - offset_x * normal_x - offset_y * normal_y


@inline
def prepare_contact(constraint: ContactConstraint, body: SolverBody) -> None:
    """Compute the effective masses, and warm-start `body` with the impulses stored in `constraint`."""
    inverse_mass, inverse_inertia = body.inverse_mass, body.inverse_inertia
    normal_arm1, tangent_arm1 = _compute_lever_arms(constraint, body, constraint.x1, constraint.y1)
    normal_arm2, tangent_arm2 = _compute_lever_arms(constraint, body, constraint.x2, constraint.y2)
    constraint.normal_arm1, constraint.tangent_arm1 = normal_arm1, tangent_arm1
    constraint.normal_arm2, constraint.tangent_arm2 = normal_arm2, tangent_arm2

    k11 = inverse_mass + inverse_inertia * normal_arm1 * normal_arm1
    k22 = inverse_mass + inverse_inertia * normal_arm2 * normal_arm2
    k12 = inverse_mass + inverse_inertia * normal_arm1 * normal_arm2
    determinant = k11 * k22 - k12 * k12
    has_point1 = constraint.point_count > 0.0
    has_point2 = (constraint.point_count > 1.0) & (k11 * k11 < MAX_CONDITION_NUMBER * determinant)
    scale = where(has_point2, 1.0 / determinant, 0.0)
    constraint.k11, constraint.k12, constraint.k22 = k11, k12, k22
    constraint.inverse11, constraint.inverse12, constraint.inverse22 = k22 * scale, -k12 * scale, k11 * scale
    constraint.normal_mass1, constraint.normal_mass2 = (
        where(has_point1, 1.0 / k11, 0.0),
        where(has_point2, 1.0 / k22, 0.0),
    )
    constraint.tangent_mass1 = where(
        has_point1, 1.0 / (inverse_mass + inverse_inertia * tangent_arm1 * tangent_arm1), 0.0
    )
    constraint.tangent_mass2 = where(
        has_point2, 1.0 / (inverse_mass + inverse_inertia * tangent_arm2 * tangent_arm2), 0.0
    )

    normal1, tangent1 = constraint.normal_impulse1, constraint.tangent_impulse1
    constraint.normal_impulse2 = normal2 = where(has_point2, constraint.normal_impulse2, 0.0)
    constraint.tangent_impulse2 = tangent2 = where(has_point2, constraint.tangent_impulse2, 0.0)
    x, y = rotate_vector(constraint.normal_x, constraint.normal_y, normal1 + normal2, -(tangent1 + tangent2))
    angular_impulse = normal1 * normal_arm1 + normal2 * normal_arm2 + tangent1 * tangent_arm1 + tangent2 * tangent_arm2
    apply_impulse(body, x, y, angular_impulse)


@inline
def solve_contact_velocity(constraint: ContactConstraint, body: SolverBody, has_two_points: bool) -> Real:
    """Run one iteration of friction and then non-penetration. Return the total absolute change of impulse."""
    inverse_mass, inverse_inertia, angular_velocity = body.inverse_mass, body.inverse_inertia, body.angular_velocity
    normal_x, normal_y, old_impulse1 = constraint.normal_x, constraint.normal_y, constraint.normal_impulse1
    tangent_velocity = body.vx * normal_y - body.vy * normal_x

    max_friction_impulse = constraint.friction * old_impulse1
    unclamped_impulse = constraint.tangent_impulse1 - constraint.tangent_mass1 * (
        tangent_velocity + angular_velocity * constraint.tangent_arm1
    )
    friction1 = clamp(unclamped_impulse, -max_friction_impulse, max_friction_impulse)
    tangent_change = friction1 - constraint.tangent_impulse1
    angular_velocity += inverse_inertia * constraint.tangent_arm1 * tangent_change
    constraint.tangent_impulse1 = friction1
    if has_two_points:
        old_impulse2 = constraint.normal_impulse2
        max_friction_impulse = constraint.friction * old_impulse2
        tangent_velocity += inverse_mass * tangent_change
        unclamped_impulse = constraint.tangent_impulse2 - constraint.tangent_mass2 * (
            tangent_velocity + angular_velocity * constraint.tangent_arm2
        )
        friction2 = clamp(unclamped_impulse, -max_friction_impulse, max_friction_impulse)
        change = friction2 - constraint.tangent_impulse2
        angular_velocity += inverse_inertia * constraint.tangent_arm2 * change
        tangent_change += change
        constraint.tangent_impulse2 = friction2

    discard_loads(tangent_change)
    old_impulse1 = constraint.normal_impulse1
    normal_velocity = body.vx * constraint.normal_x + body.vy * constraint.normal_y
    normal_velocity1 = normal_velocity + angular_velocity * constraint.normal_arm1
    new_impulse1 = select_max(0.0, old_impulse1 - constraint.normal_mass1 * normal_velocity1)
    if has_two_points:
        block_impulse1, new_impulse2 = _solve_block(
            constraint, normal_velocity1, normal_velocity + angular_velocity * constraint.normal_arm2
        )
        new_impulse1 = where(constraint.normal_mass2 > 0.0, block_impulse1, new_impulse1)
        angular_velocity += inverse_inertia * constraint.normal_arm2 * (new_impulse2 - old_impulse2)
        normal_change = (new_impulse1 - old_impulse1) + (new_impulse2 - old_impulse2)
        constraint.normal_impulse2 = new_impulse2
    else:
        normal_change = new_impulse1 - old_impulse1

    constraint.normal_impulse1 = new_impulse1
    x, y = rotate_vector(constraint.normal_x, constraint.normal_y, normal_change, -tangent_change)
    body.vx, body.vy, body.angular_velocity = compute_velocity_after_impulse(
        body, x, y, angular_velocity, constraint.normal_arm1 * (new_impulse1 - old_impulse1)
    )
    return absolute(tangent_change) + absolute(normal_change) + absolute(new_impulse1 - old_impulse1)


@inline
def _solve_block(constraint: ContactConstraint, normal_velocity1: Real, normal_velocity2: Real) -> tuple[Real, Real]:
    """Return both normal impulses, by enumerating the cases of the 2x2 linear complementarity problem."""
    old_impulse1, old_impulse2 = constraint.normal_impulse1, constraint.normal_impulse2
    b1 = normal_velocity1 - constraint.k11 * old_impulse1 - constraint.k12 * old_impulse2
    b2 = normal_velocity2 - constraint.k12 * old_impulse1 - constraint.k22 * old_impulse2
    coupled_impulse1 = -constraint.inverse11 * b1 - constraint.inverse12 * b2
    coupled_impulse2 = -constraint.inverse12 * b1 - constraint.inverse22 * b2
    single_impulse1, single_impulse2 = -constraint.normal_mass1 * b1, -constraint.normal_mass2 * b2
    both_active = select_min(coupled_impulse1, coupled_impulse2) >= 0.0
    only_first_active = select_min(single_impulse1, constraint.k12 * single_impulse1 + b2) >= 0.0
    return (
        where(both_active, coupled_impulse1, where(only_first_active, single_impulse1, 0.0)),
        where(both_active, coupled_impulse2, where(only_first_active, 0.0, select_max(0.0, single_impulse2))),
    )


@inline
def solve_contact_position(
    constraint: ContactConstraint, body: SolverBody, active: Condition, has_two_points: bool, baumgarte: float
) -> Real:
    """Apply one position correction to the `active` lanes. Return the maximum penetration before it."""
    penetration = 0.0
    for point in range(2 if has_two_points else 1):
        x, y = (constraint.x2, constraint.y2) if point else (constraint.x1, constraint.y1)
        exists = active & (constraint.point_count > (1.0 if point else 0.0))
        if not test_any_lane(exists):
            break
        normal_x, normal_y, offset_x, offset_y, separation = _compute_world_manifold(constraint, body, x, y)
        arm = offset_x * normal_y - offset_y * normal_x
        correction = clamp(baumgarte * (TOTAL_RADIUS - LINEAR_SLOP - separation), 0.0, MAX_LINEAR_CORRECTION)
        impulse = where(exists, correction / (body.inverse_mass + body.inverse_inertia * arm * arm), 0.0)
        body.x, body.y, body.angle = compute_pose_after_impulse(
            body, impulse * normal_x, impulse * normal_y, body.angle, impulse * arm
        )
        penetration = select_max(penetration, where(exists, TOTAL_RADIUS - separation, 0.0))
    return penetration
