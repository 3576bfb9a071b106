"""Continuous collision: move a part back to its time of impact and solve the rest of the step (b2World::SolveTOI).

Sub-steps ignore joints and the ground is static, so each part is solved independently.
"""

import numpy as np

from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import make_stack_allocator
from environments.core.kernels.vectors import select_max
from environments.walker.physics.broad_phase import synchronise_proxy, synchronise_transform
from environments.walker.physics.constants import (
    LINEAR_SLOP,
    MAX_CONTACTS,
    MAX_SUB_STEPS,
    MAX_TOUCHING,
    TOI_BAUMGARTE,
    TOI_POSITION_ITERATIONS,
)
from environments.walker.physics.contact_solver import (
    ContactConstraint,
    clear_contact,
    load_manifold,
    prepare_contact,
    solve_contact_position,
    solve_contact_velocity,
)
from environments.walker.physics.motion import SolverBody, copy_motion, integrate_position, load_body
from environments.walker.physics.narrow_phase import update_contact
from environments.walker.physics.state import Contact, Ground, Part, Shape
from environments.walker.physics.time_of_impact import compute_time_of_impact, interpolate_pose, may_collide
from environments.walker.task import STEP_SECONDS, VELOCITY_ITERATIONS

_END_OF_STEP = 1 - 10 * float(np.finfo(np.float32).eps)
_NEGLIGIBLE_IMPULSE = 1e-6
"""Below float32's resolution of the velocities, so further iterations would change only rounding errors."""
_allocate_body = make_stack_allocator(SolverBody, 1)
_allocate_constraints = make_stack_allocator(ContactConstraint, MAX_TOUCHING)
_allocate_toi_counts = make_stack_allocator(np.int32, MAX_CONTACTS)


@inline
def begin_sweep(part: Part) -> None:
    part.start_x, part.start_y, part.start_angle = part.x, part.y, part.angle


@inline
def _find_min_toi(
    part: Part, shape: Shape, contact_list: list[Contact], ground: Ground, ignored_mask: int
) -> tuple[float, int]:
    """Return the earliest time of impact and its contact index, or (1, -1). Skip contacts in `ignored_mask`."""
    min_toi, toi_index = 1.0, -1
    for i in range(part.contact_count - 1, -1, -1):
        fixture = ground.fixtures[contact_list[i].fixture]
        if may_collide(part, fixture) and not ignored_mask >> i & 1:
            time = compute_time_of_impact(part, shape.polygon, fixture.polygon)
            if time < min_toi:
                min_toi, toi_index = time, i
    return min_toi, toi_index


@kernel
def solve_toi(part: Part, shape: Shape, contact_list: list[Contact], ground: Ground) -> bool:
    """Sub-step `part` until no impact remains in its sweep. Return False if a buffer overflowed."""
    toi_counts = _allocate_toi_counts()
    alpha0 = 0.0
    counted_mask = disabled_mask = exhausted_mask = 0  # Bit sets of contacts.
    while True:
        time, toi_index = _find_min_toi(part, shape, contact_list, ground, disabled_mask | exhausted_mask)
        alpha = alpha0 + (1.0 - alpha0) * time
        if alpha > _END_OF_STEP:
            return True
        toi_counts[toi_index] = toi_counts[toi_index] + 1 if counted_mask >> toi_index & 1 else 1
        counted_mask |= 1 << toi_index
        exhausted_mask |= (toi_counts[toi_index] > MAX_SUB_STEPS) << toi_index

        end_pose = part.x, part.y, part.angle
        part.x, part.y, part.angle = interpolate_pose(part, time)
        synchronise_transform(part, shape)
        update_contact(contact_list[toi_index], ground.fixtures[contact_list[toi_index].fixture], part, shape)
        if contact_list[toi_index].point_count:
            alpha0, disabled_mask = alpha, 0
            if not _solve_sub_step(part, shape, contact_list, ground, toi_index, (1.0 - alpha0) * STEP_SECONDS):
                return False
        else:
            disabled_mask |= 1 << toi_index
            part.x, part.y, part.angle = end_pose
            synchronise_transform(part, shape)


@inline
def _solve_sub_step(
    part: Part, shape: Shape, contact_list: list[Contact], ground: Ground, toi_index: int, time_step: float
) -> bool:
    body, constraints = _allocate_body()[0], _allocate_constraints()
    load_body(body, part, shape)
    clear_contact(constraints[0])
    load_manifold(constraints[0], contact_list[toi_index])
    constraint_count = 1
    for i in range(part.contact_count - 1, -1, -1):
        if i != toi_index:
            update_contact(contact_list[i], ground.fixtures[contact_list[i].fixture], part, shape)
            if contact_list[i].point_count:
                if constraint_count == MAX_TOUCHING:
                    return False
                clear_contact(constraints[constraint_count])
                load_manifold(constraints[constraint_count], contact_list[i])
                constraint_count += 1

    for _ in range(TOI_POSITION_ITERATIONS):
        penetration = 0.0
        for k in range(constraint_count):
            has_two_points = constraints[k].point_count > 1.0
            penetration = select_max(
                penetration, solve_contact_position(constraints[k], body, True, has_two_points, TOI_BAUMGARTE)
            )
        if penetration <= 1.5 * LINEAR_SLOP:
            break
    copy_motion(body, part)
    begin_sweep(part)
    synchronise_transform(part, shape)

    for k in range(constraint_count):
        prepare_contact(constraints[k], body)
    for _ in range(VELOCITY_ITERATIONS):
        change = 0.0
        for k in range(constraint_count):
            change += solve_contact_velocity(constraints[k], body, constraints[k].normal_mass2 > 0.0)
        if change < _NEGLIGIBLE_IMPULSE:
            break
    integrate_position(body, time_step)
    copy_motion(body, part)
    return synchronise_proxy(part, shape, contact_list, ground)
