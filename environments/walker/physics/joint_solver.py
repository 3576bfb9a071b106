"""Branch-free revolute joints with a motor and limits (b2RevoluteJoint)."""

from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.dialect import inline
from environments.core.kernels.records import Record
from environments.core.kernels.vectors import Condition, Real, discard_loads, where
from environments.walker.physics.constants import ANGULAR_SLOP, LARGE_FLOAT, LINEAR_SLOP, MAX_ANGULAR_CORRECTION
from environments.walker.physics.geometry import compute_rotation, rotate_vector
from environments.walker.physics.motion import (
    SolverBody,
    apply_impulse,
    compute_pose_after_impulse,
    compute_velocity_after_impulse,
)
from environments.walker.physics.state import Hinge, Joint
from environments.walker.task import STEP_SECONDS


class JointConstraint(Record):
    impulse_x: Real
    impulse_y: Real
    motor_impulse: Real
    angular_impulse: Real
    motor_speed: Real
    motor_mass: Real
    min_motor_impulse: Real
    max_motor_impulse: Real
    limit_sign: Real
    # The offsets from each centre of mass to the anchor.
    parent_x: Real
    parent_y: Real
    child_x: Real
    child_y: Real
    # Box2D's 3x3 system with the point constraint eliminated: its effective mass matrix, its impulse
    # per unit of limit impulse, and the limit's effective mass (from the Schur complement).
    mass_xx: Real
    mass_xy: Real
    mass_yy: Real
    coupling_x: Real
    coupling_y: Real
    limit_mass: Real
    min_limit_impulse: Real
    max_limit_impulse: Real
    # The hinge, with its reference angle added to its limits.
    parent_anchor_x: Real
    parent_anchor_y: Real
    child_anchor_x: Real
    child_anchor_y: Real
    lower_angle: Real
    upper_angle: Real


@inline
def load_hinge(constraint: JointConstraint, hinge: Hinge, joint: Joint) -> None:
    constraint.parent_anchor_x, constraint.parent_anchor_y = hinge.parent_anchor_x, hinge.parent_anchor_y
    constraint.child_anchor_x, constraint.child_anchor_y = hinge.child_anchor_x, hinge.child_anchor_y
    constraint.lower_angle = hinge.lower_angle + hinge.reference_angle
    constraint.upper_angle = hinge.upper_angle + hinge.reference_angle
    constraint.motor_speed, constraint.max_motor_impulse = joint.motor_speed, STEP_SECONDS * joint.torque
    copy_joint_state(joint, constraint)


@inline
def copy_joint_state(source: Joint | JointConstraint, target: Joint | JointConstraint) -> None:
    target.impulse_x, target.impulse_y = source.impulse_x, source.impulse_y
    target.motor_impulse, target.angular_impulse = source.motor_impulse, source.angular_impulse
    target.limit_sign = source.limit_sign


@inline
def _compute_anchor_offsets(
    joint: JointConstraint, parent_angle: Real, child_angle: Real
) -> tuple[Real, Real, Real, Real]:
    cos, sin = compute_rotation(parent_angle)
    parent_x, parent_y = rotate_vector(cos, sin, joint.parent_anchor_x, joint.parent_anchor_y)
    cos, sin = compute_rotation(child_angle)
    child_x, child_y = rotate_vector(cos, sin, joint.child_anchor_x, joint.child_anchor_y)
    return parent_x, parent_y, child_x, child_y


@inline
def _compute_point_mass(
    parent: SolverBody, child: SolverBody, offsets: tuple[Real, Real, Real, Real]
) -> tuple[Real, Real, Real]:
    """Return the (xx, xy, yy) entries of the point constraint's effective mass matrix."""
    parent_x, parent_y, child_x, child_y = offsets
    inverse_mass_sum = parent.inverse_mass + child.inverse_mass
    xx = inverse_mass_sum + parent.inverse_inertia * parent_y * parent_y + child.inverse_inertia * child_y * child_y
    yy = inverse_mass_sum + parent.inverse_inertia * parent_x * parent_x + child.inverse_inertia * child_x * child_x
    xy = parent.inverse_inertia * parent_x * parent_y + child.inverse_inertia * child_x * child_y
    scale = 1.0 / (xx * yy - xy * xy)
    return yy * scale, xy * scale, xx * scale


@inline
def prepare_joint(joint: JointConstraint, parent: SolverBody, child: SolverBody) -> None:
    """Compute the effective masses and the limit state, and warm-start `parent` and `child`."""
    offsets = parent_x, parent_y, child_x, child_y = _compute_anchor_offsets(joint, parent.angle, child.angle)
    joint.parent_x, joint.parent_y, joint.child_x, joint.child_y = offsets
    joint.mass_xx, joint.mass_xy, joint.mass_yy = _compute_point_mass(parent, child, offsets)
    inverse_inertia_sum = parent.inverse_inertia + child.inverse_inertia
    k13 = -parent_y * parent.inverse_inertia - child_y * child.inverse_inertia
    k23 = parent_x * parent.inverse_inertia + child_x * child.inverse_inertia
    joint.coupling_x = joint.mass_xx * k13 + joint.mass_xy * k23
    joint.coupling_y = joint.mass_xy * k13 + joint.mass_yy * k23
    joint.limit_mass = 1.0 / (inverse_inertia_sum - k13 * joint.coupling_x - k23 * joint.coupling_y)
    joint.motor_mass, joint.min_motor_impulse = 1.0 / inverse_inertia_sum, -joint.max_motor_impulse

    angle = child.angle - parent.angle
    joint.limit_sign = where(angle <= joint.lower_angle, 1.0, where(angle >= joint.upper_angle, -1.0, 0.0))
    joint.min_limit_impulse = where(joint.limit_sign < 0.0, -LARGE_FLOAT, 0.0)
    joint.max_limit_impulse = where(joint.limit_sign > 0.0, LARGE_FLOAT, 0.0)
    motor = joint.motor_impulse
    angular_impulse = clamp(joint.angular_impulse, motor + joint.min_limit_impulse, motor + joint.max_limit_impulse)

    x, y, joint.angular_impulse = joint.impulse_x, joint.impulse_y, angular_impulse
    apply_impulse(parent, -x, -y, parent_y * x - parent_x * y - angular_impulse)
    apply_impulse(child, x, y, angular_impulse + child_x * y - child_y * x)


@inline
def solve_joint_velocity(joint: JointConstraint, parent: SolverBody, child: SolverBody) -> None:
    """Run one iteration of the motor constraint, and then of the coupled point and limit constraints."""
    parent_omega, child_omega = parent.angular_velocity, child.angular_velocity
    # The velocity of the parent's anchor relative to the child's.
    relative_vx = parent.vx - child.vx + child_omega * joint.child_y - parent_omega * joint.parent_y
    relative_vy = parent.vy - child.vy - child_omega * joint.child_x + parent_omega * joint.parent_x
    relative_omega = child_omega - parent_omega
    unclamped_impulse = joint.motor_impulse - joint.motor_mass * (relative_omega - joint.motor_speed)
    joint.motor_impulse = motor = clamp(unclamped_impulse, joint.min_motor_impulse, joint.max_motor_impulse)

    limit_velocity = relative_omega + joint.coupling_x * relative_vx + joint.coupling_y * relative_vy
    unclamped_impulse = joint.angular_impulse - joint.limit_mass * limit_velocity
    total = clamp(unclamped_impulse, motor + joint.min_limit_impulse, motor + joint.max_limit_impulse)
    angular_impulse = total - joint.angular_impulse
    joint.angular_impulse = total
    discard_loads(total)

    x = joint.mass_xx * relative_vx + joint.mass_xy * relative_vy - joint.coupling_x * angular_impulse
    y = joint.mass_xy * relative_vx + joint.mass_yy * relative_vy - joint.coupling_y * angular_impulse
    joint.impulse_x += x
    joint.impulse_y += y
    parent.vx, parent.vy, parent.angular_velocity = compute_velocity_after_impulse(
        parent, -x, -y, parent.angular_velocity, -(angular_impulse + joint.parent_x * y - joint.parent_y * x)
    )
    apply_impulse(child, x, y, angular_impulse + joint.child_x * y - joint.child_y * x)


@inline
def solve_joint_position(joint: JointConstraint, parent: SolverBody, child: SolverBody, active: Condition) -> Condition:
    """Correct the limit and point errors of the `active` lanes. Return which lanes exceeded the tolerances."""
    limit = where(joint.limit_sign > 0.0, joint.lower_angle, joint.upper_angle)
    angular_error = joint.limit_sign * (limit - (child.angle - parent.angle))
    angular_mass = where(active, joint.limit_sign / (parent.inverse_inertia + child.inverse_inertia), 0.0)
    angular_impulse = angular_mass * clamp(angular_error - ANGULAR_SLOP, 0.0, MAX_ANGULAR_CORRECTION)
    parent_angle, child_angle = (
        parent.angle - parent.inverse_inertia * angular_impulse,
        child.angle + child.inverse_inertia * angular_impulse,
    )

    offsets = parent_x, parent_y, child_x, child_y = _compute_anchor_offsets(joint, parent_angle, child_angle)
    position_error_x, position_error_y = (
        parent.x - child.x + parent_x - child_x,
        parent.y - child.y + parent_y - child_y,
    )
    mass_xx, mass_xy, mass_yy = _compute_point_mass(parent, child, offsets)
    x = where(active, mass_xx * position_error_x + mass_xy * position_error_y, 0.0)
    y = where(active, mass_xy * position_error_x + mass_yy * position_error_y, 0.0)
    parent_pose = compute_pose_after_impulse(parent, -x, -y, parent_angle, parent_y * x - parent_x * y)
    child.x, child.y, child.angle = compute_pose_after_impulse(child, x, y, child_angle, child_x * y - child_y * x)
    parent.x, parent.y, parent.angle = parent_pose
    return (position_error_x * position_error_x + position_error_y * position_error_y > LINEAR_SLOP * LINEAR_SLOP) | (
        angular_error > ANGULAR_SLOP
    )
