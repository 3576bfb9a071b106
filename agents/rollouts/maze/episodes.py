"""The fused loop for whole episodes on mazes."""

import numba
import numpy as np

from agents.networks.kernels.batches import PERCEPTRON_TYPE, BatchPerceptron
from agents.networks.kernels.sequences import create_cell
from agents.policy import Policy
from agents.rollouts.batch import PartialResult
from agents.rollouts.lane_batch import LaneBatch, start_episodes
from agents.rollouts.maze.steps import TABLES_TYPE, MazeTables, create_tables, step_lanes
from agents.rollouts.requests import get_summary_dtype
from environments.core.endings import FAULT_RETURN, RUNNING, UNSTABLE
from environments.core.kernels.cache import entry_point


@entry_point(PERCEPTRON_TYPE, TABLES_TYPE, numba.int64[::1])
def run_maze_episodes(network: BatchPerceptron, tables: MazeTables, lanes: np.ndarray) -> None:
    """Step `lanes` until their episodes end. Overwrites `lanes`."""
    running_count = len(lanes)
    while running_count:
        stepped, running_count = lanes[:running_count], 0
        step_lanes(network, tables, stepped)
        for lane in stepped:
            lanes[running_count] = lane
            running_count += tables.endings[lane] == RUNNING


class MazeBatch(LaneBatch):
    """A block is fused if it has one unperturbed policy and records nothing."""

    def play_block(self, episodes: np.ndarray) -> PartialResult:
        located = self.locate_episodes(episodes)
        first, policy = located[0][0], located[0][0].policy
        is_shared = all(request.policy is policy and request.noise_scales is None for request, _ in located)
        if first.record != "nothing" or not is_shared:
            return super().play_block(episodes)
        assert isinstance(policy, Policy)

        group = self.create_lane_group(located)
        lanes = start_episodes(group, located)
        tables = create_tables(group, policy.network.init_state(len(lanes)), first.sample)
        run_maze_episodes(create_cell(policy.network, policy.shape, policy.weights, policy.normaliser), tables, lanes)

        # Only the last step of an episode has a reward.
        summaries, is_fault = np.zeros(len(episodes), get_summary_dtype(1)), tables.endings >= UNSTABLE
        summaries["score"] = np.where(is_fault, FAULT_RETURN, tables.rewards)
        summaries["features"][:, 0] = np.where(is_fault, 0, tables.rewards)
        summaries["steps"], summaries["ending"] = group.step_counts, tables.endings
        return PartialResult(episodes, summaries, {})
