"""The box2d engine behind the `Lanes` interface. It also plays the environment of a `WalkerGenome` subclass."""

from typing import Any

import gymnasium
import numpy as np

from environments.core.overrides import find_overrides
from environments.genome import Genome
from environments.gymnasium.lanes import GymnasiumLanes
from environments.walker.env_base import WalkerEnvBase
from environments.walker.genome import WalkerGenome
from environments.walker.task import FEATURE_COUNT, PROGRESS, TRUE_WEIGHTS

_MAX_ROUNDING_ERROR = 1e-4


class ReferenceLanes(GymnasiumLanes):
    def __init__(self, stall_timeout_steps: int | None) -> None:
        super().__init__()
        self._stall_timeout_steps = stall_timeout_steps

    def make_env(self, genome: Genome) -> gymnasium.Env:
        assert isinstance(genome, WalkerGenome)
        env = (
            genome.make_env(None) if find_overrides(genome, WalkerGenome, ["make_env"]) else genome.make_reference_env()
        )
        if self._stall_timeout_steps and isinstance(env.unwrapped, WalkerEnvBase):
            env.unwrapped.stall_timeout_steps = self._stall_timeout_steps
        return env

    def get_env_seed(self, genome: Genome, seed: int) -> int:
        """POET's own environment takes the whole seed, so that it starts as it does on the fast engines."""
        assert isinstance(genome, WalkerGenome)
        return super().get_env_seed(genome, seed) if genome.has_custom_env() else seed

    def read_step(
        self, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> tuple[np.ndarray, int]:
        """Any difference between `reward` and the true reward, such as a wrapper's, is added to `PROGRESS`."""
        features = np.array(info.get("features", np.zeros(FEATURE_COUNT)), np.float32)
        if abs(added_reward := reward - features.dot(TRUE_WEIGHTS)) > _MAX_ROUNDING_ERROR:
            features[PROGRESS] += added_reward
        _, ending = super().read_step(reward, terminated, truncated, info)
        return features, ending and (info.get("ending") or ending)

    def get_poses(self, lanes: np.ndarray) -> np.ndarray | None:
        envs = [self.open_envs[lane].env.unwrapped for lane in lanes.tolist()]
        poses = [env.get_poses() for env in envs if isinstance(env, WalkerEnvBase)]
        return np.array(poses) if len(poses) == len(envs) else None
