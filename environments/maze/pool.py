"""`MazeLanes` as a `LanePool`: persistent buffers, deferred resets and Gymnasium's time limit."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from environments.core.endings import FINISHED, OUT_OF_TIME
from environments.core.keys import HELD_OUT_SEEDS
from environments.maze.engine import MazeLanes
from environments.maze.rules import OBSERVATION_SIZE

if TYPE_CHECKING:
    from environments.maze.genome import MazeGenome


def select_maze(genome: "MazeGenome", seed: int | None, rng: np.random.Generator) -> "MazeGenome":
    """Return the fixed maze of a Gymnasium episode. Only an unseeded episode of a family draws from `rng`."""
    if genome.family is None:
        return genome
    return genome.get_instance(int(rng.integers(HELD_OUT_SEEDS)) if seed is None else seed)


class MazeOutputs(NamedTuple):
    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class MazePool:
    def __init__(self, lane_count: int, max_episode_steps: int) -> None:
        self.engine, self.max_episode_steps = MazeLanes(lane_count), max_episode_steps
        self.actions, self._step_counts = np.zeros(lane_count, np.int64), np.zeros(lane_count, np.int64)
        self.outputs = MazeOutputs(
            np.zeros((lane_count, OBSERVATION_SIZE), np.float32),
            *(np.zeros(lane_count, dtype) for dtype in (np.float64, bool, bool)),
        )
        self.mazes: dict[int, MazeGenome] = {}
        self._reset_pending = np.zeros(lane_count, bool)

    def schedule_reset(self, lane: int, genome: "MazeGenome", seed: int | None, rng: np.random.Generator) -> None:
        self.mazes[lane], self._reset_pending[lane] = select_maze(genome, seed, rng), True

    def advance_lanes(self, lanes: np.ndarray | None = None) -> int:
        lanes = np.arange(len(self.actions)) if lanes is None else lanes
        is_reset = self._reset_pending[lanes]
        if is_reset.any():
            self._reset_lanes(lanes[is_reset])
        return self._step_lanes(lanes[~is_reset])

    def _reset_lanes(self, lanes: np.ndarray) -> None:
        genomes = [self.mazes[lane] for lane in lanes.tolist()]
        observations, rewards, terminated, truncated = self.outputs
        observations[lanes] = self.engine.reset(lanes, genomes, np.zeros_like(lanes))
        for buffer in (rewards, terminated, truncated, self._step_counts, self._reset_pending):
            buffer[lanes] = 0

    def _step_lanes(self, lanes: np.ndarray) -> int:
        observations, rewards, terminated, truncated = self.outputs
        observations[lanes], rewards[lanes], endings = self.engine.step(lanes, self.actions[lanes])
        self._step_counts[lanes] = step_counts = self._step_counts[lanes] + 1
        terminated[lanes] = is_terminated = endings == FINISHED
        truncated[lanes] = is_truncated = (endings == OUT_OF_TIME) | (step_counts >= self.max_episode_steps)
        return int(np.count_nonzero(is_terminated | is_truncated))
