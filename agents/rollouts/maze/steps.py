"""One step of many mazes under one `gated` policy, which acts on a block of lanes at a time."""

from typing import NamedTuple, cast

import numba
import numpy as np

from agents.networks import noise
from agents.networks.kernels.batches import BatchPerceptron, load_row
from agents.networks.kernels.passes import BLOCK
from agents.networks.kernels.sequences import load_lane, step_block, store_lane
from agents.rollouts.lane_group import LaneGroup
from environments.core.endings import OUT_OF_TIME, RUNNING, UNSTABLE
from environments.core.kernels.dialect import inline, kernel
from environments.maze.engine import MazeLanes, step_maze, write_observation
from environments.maze.rules import ACTION_COUNT

_get_step_position = inline(noise.get_step_position)


class MazeTables(NamedTuple):
    """Each array but `noise` has a row for each lane. Those from `outputs` on describe the lane's latest step."""

    noise: np.ndarray
    """The table of Gumbel noise, or an empty array for deterministic actions."""
    grids: np.ndarray
    maze_states: np.ndarray
    streams: np.ndarray
    step_counts: np.ndarray
    step_limits: np.ndarray
    observations: np.ndarray
    network_states: np.ndarray
    outputs: np.ndarray
    draws: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    endings: np.ndarray


_FLOATS, _MATRIX, _INTEGERS = numba.float32[::1], numba.float32[:, ::1], numba.int64[::1]
TABLES_TYPE = numba.types.NamedTuple(
    [
        *(_FLOATS, numba.uint8[:, ::1], numba.int64[:, ::1], numba.uint32[::1], _INTEGERS, _INTEGERS),
        *(_MATRIX, _MATRIX, _MATRIX, _MATRIX, _INTEGERS, _FLOATS, _INTEGERS),
    ],
    MazeTables,
)


def create_tables(group: LaneGroup, network_states: np.ndarray, sample: bool) -> MazeTables:
    """The tables share the arrays of `group`, until a reset with a larger maze replaces the engine's `grids`."""
    engine, lane_count = cast(MazeLanes, group.engine), len(group.seeds)
    return MazeTables(
        noise.get_gumbel_table() if sample else np.empty(0, np.float32),
        *(engine.grids, engine.states, group.streams, group.step_counts, group.step_limits, group.observations),
        network_states=network_states,
        outputs=np.empty((lane_count, ACTION_COUNT), np.float32),
        draws=np.empty((lane_count, ACTION_COUNT), np.float32),
        actions=np.empty(lane_count, np.int64),
        rewards=np.empty(lane_count, np.float32),
        endings=np.empty(lane_count, np.int64),
    )


@inline
def _apply_outputs(tables: MazeTables, lane: int) -> None:
    """Choose an action from the lane's `outputs`, and step its maze."""
    outputs, draws, action, is_unstable = tables.outputs[lane], tables.draws[lane], 0, False
    position = _get_step_position(tables.streams[lane], tables.step_counts[lane])
    for index in range(ACTION_COUNT):
        draws[index] = outputs[index] + (tables.noise[position + index] if len(tables.noise) else 0.0)
        action = index if draws[index] > draws[action] else action
        is_unstable |= draws[index] != draws[index]  # Finite weights can still overflow.
    reward, ending = step_maze(tables.grids[lane], tables.maze_states[lane], action)
    write_observation(tables.grids[lane], tables.maze_states[lane], tables.observations[lane])
    tables.step_counts[lane] += 1
    if ending == RUNNING and tables.step_counts[lane] >= tables.step_limits[lane]:
        ending = OUT_OF_TIME
    tables.actions[lane], tables.rewards[lane] = action, reward
    tables.endings[lane] = UNSTABLE if is_unstable else ending


@kernel
def step_lanes(network: BatchPerceptron, tables: MazeTables, lanes: np.ndarray) -> None:
    """Advance each of `lanes` by one step. A lane's result does not depend on the others."""
    tape = network.tapes[0]
    states = tape[tables.observations.shape[1] * BLOCK :]
    for first in range(0, len(lanes), BLOCK):
        block = lanes[first : first + BLOCK]
        for index in range(BLOCK):
            lane = block[min(index, len(block) - 1)]
            load_row(network, tables.observations[lane], tape, index)
            load_lane(tables.network_states[lane], states, index)
        outputs = tape[step_block(network, tables.network_states.shape[1], tape, states) :]
        for index in range(len(block)):
            store_lane(states, index, tables.network_states[block[index]])
            store_lane(outputs, index, tables.outputs[block[index]])
        for lane in block:
            _apply_outputs(tables, lane)
