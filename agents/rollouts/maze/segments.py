"""The fused inner loop of a `Rollout` on mazes."""

from typing import cast

import numba
import numpy as np

from agents.networks.kernels.batches import PERCEPTRON_TYPE, BatchPerceptron
from agents.networks.kernels.sequences import create_cell
from agents.rollouts.lane_group import LaneGroup
from agents.rollouts.maze.steps import TABLES_TYPE, MazeTables, create_tables, step_lanes
from agents.rollouts.segment_steps import BUFFERS_TYPE, SegmentBuffers, SegmentStepper
from agents.rollouts.segments import Rollout
from environments.core.endings import RUNNING
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline
from environments.maze.engine import MazeLanes
from environments.maze.rules import ACTION_COUNT

_STEPS = numba.float32[:, :, ::1]


@inline
def _copy_row(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@entry_point(PERCEPTRON_TYPE, TABLES_TYPE, numba.int64[::1], BUFFERS_TYPE, _STEPS, _STEPS, numba.int64)
def run_maze_segment(
    network: BatchPerceptron,
    tables: MazeTables,
    lanes: np.ndarray,
    buffers: SegmentBuffers,
    outputs: np.ndarray,
    states: np.ndarray,
    first_step: int,
) -> int:
    """Implement `SegmentStepper.play_steps`."""
    for step in range(first_step, buffers.endings.shape[1]):
        for lane in lanes:
            _copy_row(tables.observations[lane], buffers.observations[lane][step])
        step_lanes(network, tables, lanes)
        has_ended = False
        for lane in lanes:
            _copy_row(tables.network_states[lane], states[lane][step])
            for action in range(ACTION_COUNT):
                buffers.actions[lane][step][action] = 1.0 if action == tables.actions[lane] else 0.0
                buffers.draws[lane][step][action] = tables.draws[lane][action]
                outputs[lane][step][action] = tables.outputs[lane][action]
            buffers.features[lane][step][0], buffers.endings[lane][step] = tables.rewards[lane], tables.endings[lane]
            has_ended |= tables.endings[lane] != RUNNING
        if has_ended:
            return step + 1
    return buffers.endings.shape[1]


class MazeStepper(SegmentStepper):
    def __init__(self, request: Rollout, group: LaneGroup) -> None:
        super().__init__(request, group)
        policy, shape = request.policy, (request.lane_count, request.step_count)
        self.outputs = np.empty((*shape, ACTION_COUNT), np.float32)
        self.step_states = np.empty((*shape, policy.network.get_state_size()), np.float32)
        self._cell = create_cell(policy.network, policy.shape, policy.weights, policy.normaliser)
        self._tables, self._lanes = create_tables(group, self.states, request.sample), np.arange(request.lane_count)

    def play_steps(self, step: int) -> int:
        if (grids := cast(MazeLanes, self.group.engine).grids) is not self._tables.grids:
            self._tables = self._tables._replace(grids=grids)
        records = self.buffers, self.outputs, self.step_states
        next_step: int = run_maze_segment.unchecked(self._cell, self._tables, self._lanes, *records, step)
        return next_step
