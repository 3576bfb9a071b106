"""A batched engine over Gymnasium environments, which are stepped from Python. Each episode creates its own."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from environments.action_space import ActionSpace
from environments.core.endings import FINISHED, OUT_OF_TIME, RUNNING
from environments.core.errors import UserError
from environments.core.keys import to_env_seed
from environments.domain import Lanes
from environments.genome import Genome, make_episode_error


@dataclass(frozen=True)
class OpenEnv:
    env: gymnasium.Env
    genome: Genome
    seed: int
    observation_space: spaces.Space
    action_space: ActionSpace


class GymnasiumLanes(Lanes):
    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.open_envs: dict[int, OpenEnv] = {}
        self._action_spaces: dict[Hashable, ActionSpace] = {}

    def make_env(self, genome: Genome) -> gymnasium.Env:
        return genome.make_env(self.render_mode)

    def get_env_seed(self, genome: Genome, seed: int) -> int:
        return to_env_seed(seed)

    def read_step(
        self, reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> tuple[float | np.ndarray, int]:
        """Return a step's reward features and its ending."""
        return reward, FINISHED if terminated else OUT_OF_TIME if truncated else RUNNING

    def reset(self, lanes: np.ndarray, genomes: Sequence[Genome], seeds: np.ndarray) -> np.ndarray:
        observations = []
        for lane, genome, episode_seed in zip(lanes.tolist(), genomes, seeds.tolist(), strict=True):
            if lane in self.open_envs:
                self.open_envs.pop(lane).env.close()
            seed = self.get_env_seed(genome, episode_seed)
            try:
                env = self.make_env(genome)
                action_space = self._intern_action_space(ActionSpace.from_gymnasium(env.action_space))
                self.open_envs[lane] = OpenEnv(env, genome, seed, env.observation_space, action_space)
                observations.append(spaces.flatten(env.observation_space, env.reset(seed=seed)[0]))
            except UserError:
                raise
            except Exception as error:
                raise make_episode_error(genome, seed, f"{type(error).__name__}: {error}") from error
        return np.array(observations, np.float32)

    def _intern_action_space(self, space: ActionSpace) -> ActionSpace:
        """Return one object for equal spaces, so that `step` scales the actions of all their lanes in one call."""
        key = space.discrete, space.low.dtype, space.low.shape, space.low.tobytes(), space.high.tobytes()
        return self._action_spaces.setdefault(key, space)

    def step(self, lanes: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        observations, features, endings = [], [], []
        scaled_actions: dict[int, np.ndarray] = {}
        for index, lane in enumerate(lanes.tolist()):
            open_env = self.open_envs[lane]
            if (space_id := id(open_env.action_space)) not in scaled_actions:
                scaled_actions[space_id] = open_env.action_space.scale_actions(actions)
            env_action = scaled_actions[space_id][index, ...]
            try:
                result = open_env.env.step(int(env_action) if open_env.action_space.discrete else env_action)
                observation, reward, terminated, truncated, info = result
                observations.append(spaces.flatten(open_env.observation_space, observation))
                step_features, ending = self.read_step(float(reward), terminated, truncated, info)
            except Exception as error:
                raise make_episode_error(open_env.genome, open_env.seed, f"{type(error).__name__}: {error}") from error
            features.append(step_features)
            endings.append(ending)
        return np.array(observations, np.float32), np.array(features, np.float32), np.array(endings)

    def close(self) -> None:
        while self.open_envs:
            self.open_envs.popitem()[1].env.close()
