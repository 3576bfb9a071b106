"""The maze as single and vector Gymnasium environments."""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from environments.core.endings import FINISHED, OUT_OF_TIME
from environments.gymnasium.arguments import RENDER_MODES, GenomeResolver
from environments.gymnasium.single_env import GenomeEnv, StepResult
from environments.gymnasium.vector_env import GenomeVectorEnv
from environments.maze.engine import MazeLanes
from environments.maze.pool import MazePool, select_maze
from environments.maze.rendering import FRAMES_PER_SECOND, MazeRenderer
from environments.maze.rules import ACTION_COUNT, OBSERVATION_SIZE

if TYPE_CHECKING:
    from environments.maze.genome import MazeGenome

RENDER_METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": FRAMES_PER_SECOND}


def _make_spaces() -> tuple[gymnasium.Space, gymnasium.Space]:
    return gymnasium.spaces.Box(0.0, 1.0, (OBSERVATION_SIZE,), np.float32), gymnasium.spaces.Discrete(ACTION_COUNT)


def _render_lane(engine: MazeLanes, lane: int, genome: "MazeGenome") -> np.ndarray:
    return MazeRenderer(genome).draw_frame(engine.get_poses(np.array([lane]))[0])


class MazeEnv(GenomeEnv["MazeGenome"]):
    metadata = RENDER_METADATA

    def __init__(
        self, genome: "MazeGenome | None", genome_resolver: GenomeResolver["MazeGenome"], render_mode: str | None = None
    ) -> None:
        super().__init__(genome, genome_resolver, render_mode)
        self.observation_space, self.action_space = _make_spaces()
        self._engine, self._lanes = MazeLanes(1), np.zeros(1, np.int64)

    def _start_episode(self, seed: int | None) -> np.ndarray:
        self._maze = select_maze(self.genome, seed, self.np_random)
        return self._engine.reset(self._lanes, [self._maze], np.zeros(1, np.int64))[0]

    def step(self, action: int | np.ndarray) -> StepResult:
        if self._reset_needed:
            raise gymnasium.error.ResetNeeded("call reset() before the first step and after an episode ends")
        if np.shape(action):
            raise ValueError(f"action must be a scalar, got shape {np.shape(action)}")
        observations, rewards, endings = self._engine.step(self._lanes, np.asarray(action)[None])
        terminated, truncated = endings.item() == FINISHED, endings.item() == OUT_OF_TIME
        self._reset_needed = terminated or truncated
        return observations[0], rewards.item(), terminated, truncated, {}

    def _render_frame(self) -> np.ndarray:
        return _render_lane(self._engine, 0, self._maze)


class MazeVectorEnv(GenomeVectorEnv["MazeGenome", MazePool]):
    metadata = {**RENDER_METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def _make_spaces(self) -> tuple[gymnasium.Space, gymnasium.Space]:
        return _make_spaces()

    def _make_pool(self, max_episode_steps: int) -> MazePool:
        return MazePool(self.num_envs, max_episode_steps)

    def _check_actions(self, actions: np.ndarray) -> None:
        is_integer_vector = actions.shape == (self.num_envs,) and actions.dtype.kind in "iu"
        if not is_integer_vector or actions.min() < 0 or actions.max() >= ACTION_COUNT:
            raise ValueError(
                f"actions must be integers from 0 to {ACTION_COUNT - 1} with shape ({self.num_envs},), got {actions!r}"
            )

    def _render_lane(self, lane: int, genome: "MazeGenome") -> np.ndarray:
        return _render_lane(self._pool.engine, lane, self._pool.mazes[lane])
