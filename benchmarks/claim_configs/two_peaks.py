"""A one-step task whose reward has a broad peak near the initial action, and a higher, narrow one further away."""

from typing import Any

import gymnasium
import numpy as np

import poet


class TwoPeaks(poet.Genome):
    name: str = "two-peaks"
    horizon: int = 1
    solved_return: float = 1.5

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        return TwoPeaksEnv()


class TwoPeaksEnv(gymnasium.Env):
    """The peaks pay 1 and 2. The observation's sign says on which side the higher one is."""

    observation_space = action_space = gymnasium.spaces.Box(-1.0, 1.0, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.side = np.float32([self.np_random.choice([-1, 1])])
        return self.side, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        position = float(action[0] * self.side[0])
        reward = max(1 - 1.5 * abs(position + 0.1), 2 - 6 * abs(position - 0.75))
        return self.side, reward, True, False, {}
