"""The engine's primitives, `reset_walker` and `step_walkers`, over walkers that persist between calls."""

from typing import NamedTuple

import numpy as np

from environments.core.endings import OVERFLOWED, RUNNING
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import get_lane_count
from environments.core.kernels.vectors import absolute, select_max
from environments.walker import task
from environments.walker.physics.broad_phase import synchronise_proxy, synchronise_transform
from environments.walker.physics.constants import (
    ANGULAR_SLEEP_TOLERANCE,
    LARGE_FLOAT,
    LINEAR_SLEEP_TOLERANCE,
    MAX_PARTS,
    TIME_TO_SLEEP,
)
from environments.walker.physics.geometry import rotate_vector
from environments.walker.physics.island import Island, load_island, solve_positions, solve_velocities, store_island
from environments.walker.physics.lidar import cast_lidar
from environments.walker.physics.narrow_phase import update_contacts
from environments.walker.physics.state import Ground, Skeleton, Walker
from environments.walker.physics.sub_steps import begin_sweep, solve_toi
from environments.walker.task import POSITION_ITERATIONS, START_X, STEP_SECONDS

set_motor, _write_body_observation, _compute_reward_and_termination, _check_truncation = (
    inline(task.set_motor),
    inline(task.write_body_observation),
    inline(task.compute_reward_and_termination),
    inline(task.check_truncation),
)

_INITIAL_POSITION_ITERATIONS = 3
"""The number of position iterations before the unsolved walkers are regrouped into new islands."""


Islands = tuple[Island, Island]
"""A wide island, and a single-register island that is faster for small groups."""


class World(NamedTuple):
    walkers: list[Walker]
    skeletons: list[Skeleton]
    grounds: list[Ground]


@kernel
def reset_walker(world: World, index: int, skeleton_index: int, ground_index: int, push: float) -> None:
    """Spawn walker `index`. As in Gymnasium, its episode starts after one step with zero motor torque."""
    walker, skeleton = world.walkers[index], world.skeletons[skeleton_index]
    walker.skeleton, walker.ground = skeleton_index, ground_index
    walker.steps, walker.last_progress_step, walker.last_progress_x = -1, 0, START_X
    walker.last_x = walker.last_tilt = walker.sleep_time = 0.0
    walker.overflowed = False
    for limb in range(skeleton.limb_count):
        joint = walker.joints[limb]
        joint.impulse_x = joint.impulse_y = joint.motor_impulse = joint.angular_impulse = 0.0
        joint.motor_speed = joint.torque = joint.limit_sign = 0.0
    for part_index in range(skeleton.limb_count + 1):
        part, shape = walker.parts[part_index], skeleton.shapes[part_index]
        part.x, part.y, part.angle = shape.spawn_x, shape.spawn_y, shape.spawn_angle
        part.vx = part.vy = part.angular_velocity = 0.0
        part.on_ground = part.has_touched = False
        part.contact_count = 0
        part.fat_aabb.left = part.fat_aabb.right = part.fat_aabb.bottom = part.fat_aabb.top = LARGE_FLOAT
        begin_sweep(part)
        synchronise_transform(part, shape)
        walker.overflowed |= not synchronise_proxy(
            part, shape, walker.contacts[part_index].contact_list, world.grounds[ground_index]
        )
    walker.parts[0].vx = STEP_SECONDS * skeleton.shapes[0].inverse_mass * push


@kernel
def step_walkers(world: World, islands: Islands, order: np.ndarray, sort_keys: np.ndarray) -> None:
    """Step the walkers indexed by `order`, which is permuted in place. `sort_keys` is scratch space of its length."""
    walkers, skeletons, grounds = world
    for i in range(len(order)):
        walker = walkers[order[i]]
        sort_keys[i] = _find_contacts(walker, skeletons[walker.skeleton], grounds[walker.ground])

    if get_lane_count(islands[0].bodies) == 1:
        _solve_islands(world, islands, order, True, POSITION_ITERATIONS)
    else:
        _sort_by_key(order, sort_keys)
        _solve_islands(world, islands, order, True, _INITIAL_POSITION_ITERATIONS)
        unsolved_count = _move_unsolved_to_front(walkers, order)
        _solve_islands(
            world, islands, order[:unsolved_count], False, POSITION_ITERATIONS - _INITIAL_POSITION_ITERATIONS
        )

    for i in range(len(order)):
        walker = walkers[order[i]]
        _finish_step(walker, skeletons[walker.skeleton], grounds[walker.ground])


@inline
def _find_contacts(walker: Walker, skeleton: Skeleton, ground: Ground) -> int:
    """Update the contacts of `walker`. Return a sort key that groups walkers with similar island layouts."""
    pattern = solver_cost = 0
    for part_index in range(skeleton.limb_count + 1):
        part = walker.parts[part_index]
        begin_sweep(part)
        part.touching_count = 0
        if part.contact_count:
            walker.overflowed |= not update_contacts(
                part, skeleton.shapes[part_index], walker.contacts[part_index], ground
            )
        pattern = pattern << 2 | min(part.touching_count, 3)
        for k in range(part.touching_count):
            solver_cost += (
                4
                if walker.contacts[part_index].contact_list[walker.contacts[part_index].touching[k]].point_count > 1
                else 1
            )
    return (skeleton.topology << 10 | solver_cost) << 2 * MAX_PARTS | pattern


@inline
def _sort_by_key(order: np.ndarray, sort_keys: np.ndarray) -> None:
    """Sort both arrays by insertion sort, since most walkers keep their key from one step to the next."""
    for i in range(1, len(order)):
        walker, pattern = order[i], sort_keys[i]
        insertion_index = i
        while insertion_index > 0 and sort_keys[insertion_index - 1] > pattern:
            order[insertion_index], sort_keys[insertion_index] = (
                order[insertion_index - 1],
                sort_keys[insertion_index - 1],
            )
            insertion_index -= 1
        order[insertion_index], sort_keys[insertion_index] = walker, pattern


@inline
def _move_unsolved_to_front(walkers: list[Walker], order: np.ndarray) -> int:
    """Partition `order` by `position_unsolved`, and return the number of unsolved walkers."""
    count = 0
    for i in range(len(order)):
        if walkers[order[i]].position_unsolved:
            order[count], order[i] = order[i], order[count]
            count += 1
    return count


@kernel
def _solve_islands(
    world: World, islands: Islands, order: np.ndarray, with_velocities: bool, position_iterations: int
) -> None:
    walkers, skeletons, _ = world
    wide_island, narrow_island = islands
    start = 0
    while start < len(order):
        topology = skeletons[walkers[order[start]].skeleton].topology
        stop, limit = start + 1, min(start + get_lane_count(wide_island.bodies), len(order))
        while stop < limit and skeletons[walkers[order[stop]].skeleton].topology == topology:
            stop += 1
        if stop - start <= get_lane_count(narrow_island.bodies) < get_lane_count(wide_island.bodies):
            _solve_island(world, narrow_island, order[start:stop], with_velocities, position_iterations)
        else:
            _solve_island(world, wide_island, order[start:stop], with_velocities, position_iterations)
        start = stop


@inline
def _solve_island(
    world: World, island: Island, group: np.ndarray, with_velocities: bool, position_iterations: int
) -> None:
    load_island(island, world.walkers, group, world.skeletons)
    if with_velocities:
        solve_velocities(island)
    solve_positions(island, position_iterations + 0)  # The sum is no literal, each of which would compile a copy.
    store_island(island, world.walkers, group, with_velocities)


@inline
def _finish_step(walker: Walker, skeleton: Skeleton, ground: Ground) -> None:
    is_asleep = _update_sleep_state(walker, skeleton)
    for part_index in range(skeleton.limb_count + 1):
        part, shape, contact_list = (
            walker.parts[part_index],
            skeleton.shapes[part_index],
            walker.contacts[part_index].contact_list,
        )
        walker.overflowed |= not synchronise_proxy(part, shape, contact_list, ground)
        if part.contact_count and not is_asleep:
            walker.overflowed |= not solve_toi(part, shape, contact_list, ground)
    hull = walker.parts[0]
    origin_x, origin_y = rotate_vector(hull.cos, hull.sin, skeleton.shapes[0].origin_x, skeleton.shapes[0].origin_y)
    walker.x, walker.y = hull.x + origin_x, hull.y + origin_y


@inline
def _update_sleep_state(walker: Walker, skeleton: Skeleton) -> bool:
    """Zero the velocities and return True after `TIME_TO_SLEEP` seconds below the sleep tolerances."""
    speed_squared = angular_velocity = 0.0
    for part_index in range(skeleton.limb_count + 1):
        part = walker.parts[part_index]
        speed_squared = select_max(speed_squared, part.vx * part.vx + part.vy * part.vy)
        angular_velocity = select_max(angular_velocity, absolute(part.angular_velocity))
    is_moving = (
        speed_squared > LINEAR_SLEEP_TOLERANCE * LINEAR_SLEEP_TOLERANCE or angular_velocity > ANGULAR_SLEEP_TOLERANCE
    )
    walker.sleep_time = 0.0 if is_moving else walker.sleep_time + STEP_SECONDS
    if walker.sleep_time < TIME_TO_SLEEP or walker.position_unsolved:
        return False
    walker.sleep_time = 0.0
    for part_index in range(skeleton.limb_count + 1):
        walker.parts[part_index].vx = walker.parts[part_index].vy = walker.parts[part_index].angular_velocity = 0.0
    return True


@kernel
def write_observation(world: World, index: int, observation: np.ndarray) -> None:
    walker = world.walkers[index]
    lidar_channel = _write_body_observation(walker, world.skeletons[walker.skeleton], observation)
    cast_lidar(world.grounds[walker.ground], walker.x, walker.y, observation, lidar_channel)


@kernel
def compute_reward_and_termination(
    world: World, index: int, horizon: int, stall_timeout_steps: int, features: np.ndarray
) -> tuple[float, int]:
    """Return the last step's (reward, ending) and write its `features`. `steps` is 0 after the step of a reset."""
    walker = world.walkers[index]
    reward, ending = _compute_reward_and_termination(walker, world.skeletons[walker.skeleton], features)
    truncation = _check_truncation(walker, horizon, stall_timeout_steps)
    if walker.overflowed:
        return reward, OVERFLOWED
    return reward, truncation if ending == RUNNING else ending
