"""The part of the single Gymnasium environment that the walker's cpu and box2d engines share."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from environments.genome import MAX_HORIZON
from environments.gymnasium.arguments import GenomeResolver
from environments.gymnasium.single_env import GenomeEnv
from environments.walker.bodies.body import Body
from environments.walker.spaces import RENDER_METADATA, check_same_spaces, make_action_space, make_observation_space
from environments.walker.terrains.course import Course

if TYPE_CHECKING:
    from environments.walker.genome import WalkerGenome


def render_frame(course: Course, body: Body, poses: np.ndarray) -> np.ndarray:
    from environments.walker.rendering.raster import Camera

    return Camera(course, body).draw_frame(poses)


class WalkerEnvBase(GenomeEnv["WalkerGenome"]):
    """`info` holds each step's reward `features` and the episode's `ending`."""

    metadata = RENDER_METADATA
    course: Course
    """The current episode's course, which `_start_episode` sets."""

    def __init__(self, genome: "WalkerGenome", render_mode: str | None = None) -> None:
        super().__init__(genome, GenomeResolver("walker"), render_mode)
        self._layout = genome.layout()
        self.observation_space = make_observation_space(self._layout)
        self.action_space = make_action_space(self._layout)
        self.stall_timeout_steps = MAX_HORIZON
        self._action_shape = self.action_space.shape

    @abstractmethod
    def get_poses(self) -> np.ndarray:
        """Return each part's centre of mass and angle, with shape (parts, 3)."""

    def _check_spaces(self, genome: "WalkerGenome", argument_name: str) -> None:
        check_same_spaces(genome.layout(), self._layout, argument_name)

    def _validate_action(self, action: ArrayLike) -> list[float]:
        if self._reset_needed:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        array = np.asarray(action)
        if array.shape != self._action_shape or any(map(math.isnan, values := array.tolist())):
            raise ValueError(f"action must have shape {self._action_shape} and no NaN, got {action!r}")
        return values

    def _render_frame(self) -> np.ndarray:
        return render_frame(self.course, self.genome.body, self.get_poses())
