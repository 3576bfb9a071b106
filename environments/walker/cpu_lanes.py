"""The cpu engine behind the `Lanes` interface, for policies that the fused kernel cannot run."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from environments.domain import Lanes
from environments.genome import Genome
from environments.gymnasium.vector_env import NO_STEP_LIMIT
from environments.walker.bodies.body import Body
from environments.walker.genome import WalkerGenome
from environments.walker.pool import WalkerPool


class CpuLanes(Lanes):
    """All genomes must have the same channels."""

    def __init__(self, lane_count: int, stall_timeout_steps: int | None) -> None:
        self._lane_count, self._stall_timeout_steps = lane_count, stall_timeout_steps or NO_STEP_LIMIT
        self._checked_body: Body | None = None

    def reset(self, lanes: np.ndarray, genomes: Sequence[Genome], seeds: np.ndarray) -> np.ndarray:
        walkers = cast(Sequence[WalkerGenome], genomes)
        if not hasattr(self, "pool"):
            self.pool = WalkerPool(walkers[0].layout(), self._lane_count)
        for lane, genome, seed in zip(lanes.tolist(), walkers, seeds.tolist(), strict=True):
            if genome.body is not self._checked_body and (layout := genome.layout()) != self.pool.layout:
                raise ValueError(f"the genome of lane {lane} has layout {layout}, expected {self.pool.layout}")
            self._checked_body = genome.body  # The kernel checks no bounds.
            self.pool.schedule_reset(lane, genome, seed, None)
        self.pool.advance_lanes(lanes)
        return self.pool.outputs.observations[lanes]

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self.pool.actions[lanes] = actions
        self.pool.advance_lanes(lanes, self._stall_timeout_steps)
        outputs = self.pool.outputs
        return outputs.observations[lanes], outputs.features[lanes], outputs.endings[lanes]

    def get_poses(self, lanes: np.ndarray) -> np.ndarray:
        return np.array([self.pool.get_poses(lane) for lane in lanes.tolist()])

    def copy_state(self, source: int, lanes: np.ndarray) -> None:
        walkers = self.pool.world.walkers.view(np.uint8).reshape(self._lane_count, -1)
        walkers[lanes] = walkers[source]
