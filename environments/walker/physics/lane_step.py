"""The kernel of `WalkerPool`: one step of a set of lanes, with actions supplied by the caller."""

from typing import NamedTuple

import numba
import numpy as np

from environments.core.endings import FAULT_RETURN, OUT_OF_TIME, RUNNING, STALLED, UNSTABLE
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import kernel
from environments.walker.physics.processor import POOL_SIZE, WORLD_TYPE, step_pool
from environments.walker.physics.world import (
    World,
    compute_reward_and_termination,
    reset_walker,
    set_motor,
    write_observation,
)
from environments.walker.task import FEATURE_COUNT


class LaneInputs(NamedTuple):
    """Each array has one row for each lane."""

    actions: np.ndarray
    horizons: np.ndarray
    reset_pending: np.ndarray
    """Whether the next step starts an episode, from the three arrays below."""
    skeleton_indices: np.ndarray
    ground_indices: np.ndarray
    pushes: np.ndarray


class LaneOutputs(NamedTuple):
    """Each array has one row for each lane. After a reset, all but `observations` are zero."""

    observations: np.ndarray
    features: np.ndarray
    rewards: np.ndarray
    endings: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    stepped: np.ndarray
    """Whether the row is the result of an action, not of a reset."""


_MATRIX, _INTEGERS, _FLAGS = numba.float32[:, ::1], numba.int64[::1], numba.boolean[::1]
INPUTS_TYPE = numba.types.NamedTuple([_MATRIX, _INTEGERS, _FLAGS, _INTEGERS, _INTEGERS, numba.float32[::1]], LaneInputs)
OUTPUTS_TYPE = numba.types.NamedTuple(
    [_MATRIX, _MATRIX, numba.float64[::1], _INTEGERS, _FLAGS, _FLAGS, _FLAGS], LaneOutputs
)


@kernel
def advance_lanes(
    world: World,
    inputs: LaneInputs,
    outputs: LaneOutputs,
    lanes: np.ndarray,
    max_episode_steps: int,
    stall_timeout_steps: int,
) -> int:
    """Step or reset each of `lanes`, which is permuted in place. Return the number of episodes that ended.

    `max_episode_steps` acts as Gymnasium's `TimeLimit`: it sets `truncated`, also on termination, and no ending.
    """
    ended_count = 0
    for first in range(0, len(lanes), POOL_SIZE):
        pool = lanes[first : first + POOL_SIZE]
        for lane in pool:
            if inputs.reset_pending[lane]:
                reset_walker(
                    world, lane, inputs.skeleton_indices[lane], inputs.ground_indices[lane], inputs.pushes[lane]
                )
                for channel in range(outputs.observations.shape[1]):
                    outputs.observations[lane, channel] = 0.0
            else:
                walker = world.walkers[lane]
                skeleton = world.skeletons[walker.skeleton]
                for limb in range(skeleton.limb_count):
                    set_motor(walker.joints[limb], skeleton.hinges[limb], inputs.actions[lane, limb])
        step_pool(world, pool)
        for index in range(len(pool) - 1, -1, -1):  # The last walkers are still in the cache.
            lane = pool[index]
            reward, ending = compute_reward_and_termination(
                world, lane, inputs.horizons[lane], stall_timeout_steps, outputs.features[lane]
            )
            if ending >= UNSTABLE:  # The last valid observation is kept.
                reward = FAULT_RETURN
            else:
                write_observation(world, lane, outputs.observations[lane])
            if inputs.reset_pending[lane]:
                reward, ending = 0.0, RUNNING
                for feature in range(FEATURE_COUNT):
                    outputs.features[lane, feature] = 0.0
            timed_out = (ending == OUT_OF_TIME) | (ending == STALLED)
            terminated = ending != RUNNING and not timed_out
            truncated = timed_out or world.walkers[lane].steps >= max_episode_steps
            outputs.rewards[lane], outputs.endings[lane] = reward, ending
            outputs.terminated[lane], outputs.truncated[lane] = terminated, truncated
            outputs.stepped[lane], inputs.reset_pending[lane] = not inputs.reset_pending[lane], False
            if terminated or truncated:
                ended_count += 1
    return ended_count


@entry_point(WORLD_TYPE, INPUTS_TYPE, OUTPUTS_TYPE, numba.uint32[::1], numba.int64, numba.int64)
def step_lanes(
    world: World, inputs: LaneInputs, outputs: LaneOutputs, lanes: np.ndarray, step_limit: int, timeout_steps: int
) -> int:
    return advance_lanes(world, inputs, outputs, lanes, step_limit, timeout_steps)
