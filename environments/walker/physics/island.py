"""Solve a group of walkers together, one per lane (b2Island::Solve)."""

from typing import Annotated, NamedTuple

import numpy as np

from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.processor import REGISTER_WIDTH
from environments.core.kernels.records import Index, Record, get_lane_count, view_lane, view_register
from environments.core.kernels.vectors import Real, test_any_lane, where
from environments.walker.physics.constants import BAUMGARTE, LINEAR_SLOP, MAX_PARTS, MAX_TOUCHING
from environments.walker.physics.contact_solver import (
    ContactConstraint,
    clear_contact,
    load_impulses,
    load_manifold,
    prepare_contact,
    solve_contact_position,
    solve_contact_velocity,
    store_impulses,
)
from environments.walker.physics.joint_solver import (
    JointConstraint,
    copy_joint_state,
    load_hinge,
    prepare_joint,
    solve_joint_position,
    solve_joint_velocity,
)
from environments.walker.physics.motion import SolverBody, copy_motion, integrate_position, load_body
from environments.walker.physics.state import Skeleton, Walker
from environments.walker.task import GRAVITY, MAX_LIMBS, STEP_SECONDS, VELOCITY_ITERATIONS

MAX_SLOTS = MAX_PARTS * MAX_TOUCHING


class IslandLayout(Record):
    """The indices shared by all lanes. A part's slot count is its maximum `touching_count` over the lanes."""

    joint_count: int
    slot_count: int
    parents: Annotated[list[Index], MAX_LIMBS]
    children: Annotated[list[Index], MAX_LIMBS]
    first_slot: Annotated[list[Index], MAX_PARTS]
    slot_part: Annotated[list[Index], MAX_SLOTS]
    slot_registers: Annotated[list[int], MAX_SLOTS]
    """A bit set of the registers in which any lane has a contact."""
    slot_two_point_registers: Annotated[list[int], MAX_SLOTS]


class SolverStatus(Record):
    position_unsolved: Real


class Island(NamedTuple):
    """The solver's scratch space. Each engine allocates it with the lane count that suits its hardware."""

    layout: IslandLayout
    status: SolverStatus
    bodies: list[SolverBody]
    joints: list[JointConstraint]
    contacts: list[ContactConstraint]


@kernel
def load_island(island: Island, walkers: list[Walker], group: np.ndarray, skeletons: list[Skeleton]) -> None:
    """Copy the walkers indexed by `group`, which must have equal topology, into the lanes of `island`."""
    layout = island.layout
    _build_layout(island, walkers, group, skeletons[walkers[group[0]].skeleton])
    for lane in range(get_lane_count(island.bodies)):
        # Unused lanes duplicate the last walker, so their values are finite and they add no iterations.
        walker = walkers[group[min(lane, len(group) - 1)]]
        skeleton = skeletons[walker.skeleton]
        for joint_index in range(layout.joint_count):
            limb = skeleton.solve_order[joint_index]
            load_hinge(view_lane(island.joints[joint_index], lane), skeleton.hinges[limb], walker.joints[limb])
        for part_index in range(layout.joint_count + 1):
            part = walker.parts[part_index]
            load_body(view_lane(island.bodies[part_index], lane), part, skeleton.shapes[part_index])
            for k in range(part.touching_count):
                contact = walker.contacts[part_index].contact_list[walker.contacts[part_index].touching[k]]
                slot = layout.first_slot[part_index] + k
                load_manifold(view_lane(island.contacts[slot], lane), contact)
                load_impulses(view_lane(island.contacts[slot], lane), contact)
                layout.slot_registers[slot] |= 1 << lane // REGISTER_WIDTH
                layout.slot_two_point_registers[slot] |= (contact.point_count > 1) << lane // REGISTER_WIDTH
    island.status.position_unsolved = 1.0


@inline
def _build_layout(island: Island, walkers: list[Walker], group: np.ndarray, skeleton: Skeleton) -> None:
    layout = island.layout
    layout.joint_count, layout.slot_count = skeleton.limb_count, 0
    for joint_index in range(layout.joint_count):
        limb = skeleton.solve_order[joint_index]
        layout.parents[joint_index], layout.children[joint_index] = skeleton.hinges[limb].parent, limb + 1
    for part_index in range(layout.joint_count + 1):
        max_touching_count = 0
        for lane in range(len(group)):
            max_touching_count = max(max_touching_count, walkers[group[lane]].parts[part_index].touching_count)
        layout.first_slot[part_index] = layout.slot_count
        for slot in range(layout.slot_count, layout.slot_count + max_touching_count):
            layout.slot_part[slot] = part_index
            layout.slot_registers[slot] = layout.slot_two_point_registers[slot] = 0
            clear_contact(island.contacts[slot])
        layout.slot_count += max_touching_count


@kernel
def store_island(island: Island, walkers: list[Walker], group: np.ndarray, impulses_changed: bool) -> None:
    """Copy the solved poses and velocities, and the impulses if `impulses_changed`, back to the walkers of `group`."""
    layout = island.layout
    for lane in range(len(group)):
        walker = walkers[group[lane]]
        walker.position_unsolved = view_lane(island.status, lane).position_unsolved > 0.0
        for part_index in range(layout.joint_count + 1):
            copy_motion(view_lane(island.bodies[part_index], lane), walker.parts[part_index])
        if impulses_changed:
            for joint_index in range(layout.joint_count):
                copy_joint_state(
                    view_lane(island.joints[joint_index], lane), walker.joints[layout.children[joint_index] - 1]
                )
            for part_index in range(layout.joint_count + 1):
                for k in range(walker.parts[part_index].touching_count):
                    contact = walker.contacts[part_index].contact_list[walker.contacts[part_index].touching[k]]
                    store_impulses(view_lane(island.contacts[layout.first_slot[part_index] + k], lane), contact)


@kernel
def solve_velocities(island: Island) -> None:
    """Apply gravity, solve the joint and contact velocity constraints, and integrate the positions."""
    layout, _, bodies, joints, contacts = island
    joint_count, slot_count = layout.joint_count, layout.slot_count
    for part_index in range(joint_count + 1):
        bodies[part_index].vy -= GRAVITY * STEP_SECONDS
    for slot in range(slot_count):
        prepare_contact(contacts[slot], bodies[layout.slot_part[slot]])
    for joint_index in range(joint_count):
        prepare_joint(joints[joint_index], bodies[layout.parents[joint_index]], bodies[layout.children[joint_index]])

    for _iteration in range(VELOCITY_ITERATIONS):
        for joint_index in range(joint_count):
            solve_joint_velocity(
                joints[joint_index], bodies[layout.parents[joint_index]], bodies[layout.children[joint_index]]
            )
        for slot in range(slot_count):
            for register in range((get_lane_count(bodies) + REGISTER_WIDTH - 1) // REGISTER_WIDTH):
                contact = view_register(contacts[slot], register * REGISTER_WIDTH)
                body = view_register(bodies[layout.slot_part[slot]], register * REGISTER_WIDTH)
                # A literal argument specialises each case. GPU threads all take the first, to avoid divergence.
                if get_lane_count(bodies) == 1 or layout.slot_two_point_registers[slot] >> register & 1:
                    solve_contact_velocity(contact, body, True)
                elif layout.slot_registers[slot] >> register & 1:
                    solve_contact_velocity(contact, body, False)

    for part_index in range(joint_count + 1):
        integrate_position(bodies[part_index], STEP_SECONDS)


@kernel
def solve_positions(island: Island, iterations: int) -> None:
    """Run at most `iterations` position iterations. A lane becomes inactive once it is within tolerance."""
    layout, status, bodies, joints, contacts = island
    for _ in range(iterations):
        active = status.position_unsolved > 0.0
        if not test_any_lane(active):
            return
        position_unsolved = status.position_unsolved < 0.0
        for slot in range(layout.slot_count):
            body, has_two_points = bodies[layout.slot_part[slot]], layout.slot_two_point_registers[slot] > 0
            position_unsolved |= (
                solve_contact_position(contacts[slot], body, active, has_two_points, BAUMGARTE) > 3.0 * LINEAR_SLOP
            )
        for joint_index in range(layout.joint_count):
            position_unsolved |= solve_joint_position(
                joints[joint_index], bodies[layout.parents[joint_index]], bodies[layout.children[joint_index]], active
            )
        status.position_unsolved = where(active & position_unsolved, 1.0, 0.0)
