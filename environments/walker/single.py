"""The walker as a single Gymnasium environment, on the cpu engine."""

from typing import TYPE_CHECKING

import numpy as np

from environments.core.endings import UNSTABLE
from environments.gymnasium.single_env import StepResult
from environments.walker.env_base import WalkerEnvBase
from environments.walker.pool import WalkerPool

if TYPE_CHECKING:
    from environments.walker.genome import WalkerGenome


class WalkerEnv(WalkerEnvBase):
    def __init__(self, genome: "WalkerGenome", render_mode: str | None = None) -> None:
        super().__init__(genome, render_mode)
        self._pool = WalkerPool(genome.layout(), 1)

    def _start_episode(self, seed: int | None) -> np.ndarray:
        pool = self._pool
        pool.schedule_reset(0, self.genome, seed, self.np_random)
        pool.advance_lanes()
        self.course = pool.get_course(0)
        return pool.outputs.observations[0].copy()

    def step(self, action: np.ndarray) -> StepResult:
        pool = self._pool
        self._validate_action(action)
        pool.actions[0] = action
        pool.advance_lanes(None, self.stall_timeout_steps)
        observations, features, rewards, endings, terminated, truncated, _ = pool.outputs
        ending = endings.item()
        self._reset_needed = ending >= UNSTABLE  # The walker's state is no longer valid.
        info = {"features": features[0].copy(), "ending": ending}
        return observations[0].copy(), rewards.item(), terminated.item(), truncated.item(), info

    def get_poses(self) -> np.ndarray:
        return self._pool.get_poses(0)
