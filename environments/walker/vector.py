"""The walker as a native Gymnasium vector environment, on the cpu engine."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from environments.gymnasium.vector_env import GenomeVectorEnv
from environments.walker.env_base import render_frame
from environments.walker.genome import WalkerGenome
from environments.walker.pool import WalkerPool
from environments.walker.spaces import RENDER_METADATA, check_same_spaces, make_action_space, make_observation_space


class WalkerVectorEnv(GenomeVectorEnv[WalkerGenome, WalkerPool]):
    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def _make_spaces(self) -> tuple[gymnasium.Space, gymnasium.Space]:
        layout = self._get_genome(0).layout()
        return make_observation_space(layout), make_action_space(layout)

    def _make_pool(self, max_episode_steps: int) -> WalkerPool:
        return WalkerPool(self._get_genome(0).layout(), self.num_envs, max_episode_steps)

    def _check_same_spaces(self, genome: WalkerGenome, expected: WalkerGenome, argument_name: str) -> None:
        check_same_spaces(genome.layout(), expected.layout(), argument_name)

    def _check_actions(self, actions: np.ndarray) -> None:
        if actions.shape != self._pool.actions.shape or np.count_nonzero(np.isnan(actions)):
            raise ValueError(f"actions must have shape {self._pool.actions.shape} and no NaN, got {actions!r}")

    def _get_lane_info(self, lane: int) -> dict[str, Any]:
        return {"features": self._pool.outputs.features[lane], "ending": self._pool.outputs.endings.item(lane)}

    def _add_step_info(self, info: dict[str, Any]) -> None:
        outputs = self._pool.outputs
        info["features"], info["_features"] = outputs.features.copy(), outputs.stepped.copy()
        info["ending"], info["_ending"] = outputs.endings.copy(), outputs.stepped.copy()

    def _render_lane(self, lane: int, genome: WalkerGenome) -> np.ndarray:
        return render_frame(self._pool.get_course(lane), genome.body, self._pool.get_poses(lane))
