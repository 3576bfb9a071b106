"""A point mass that must reach a goal. It is learned in seconds, which suits tests and meta-learning."""

import math
from typing import Any, Self

import gymnasium
import numpy as np
from pydantic import Field

from environments.genome import Difficulty, Genome

_TRAP_RIGHT, _TRAP_LEFT, _TRAP_HALF_HEIGHT = 0.45, -0.1, 0.35
_IMAGE_SIZE = 240


class PointGenome(Genome):
    """The goal is one unit from the start, and is not observed. The reward is 100 times the distance gained."""

    name: str = "point"
    horizon: int = Field(32, ge=1, le=10_000)
    solved_return: float = 80.0
    mass: float = Field(1.0, ge=0.25, le=4)
    bearing: float = Field(0.0, ge=-math.pi, le=math.pi)
    """The goal's direction."""
    trap: bool = False
    """A U-shaped wall between the start and a goal at bearing 0."""
    max_bearing: float = Field(3.141, ge=0, le=3.141)
    """A mutation's bearing is uniform within plus or minus this."""

    def mutate(self, rng: np.random.Generator) -> Self:
        """Return a random mass and bearing, independent of the current ones."""
        mass = round(2 ** rng.uniform(-1, 1), 3)
        return self.replace(mass=mass, bearing=round(rng.uniform(-self.max_bearing, self.max_bearing), 3))

    def difficulty(self) -> Difficulty:
        return Difficulty(0, self.mass + self.trap)

    def make_env(self, render_mode: str | None = None) -> gymnasium.Env:
        return PointEnv(self, render_mode)


class PointEnv(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 16}
    observation_space = gymnasium.spaces.Box(-2.0, 2.0, (4,), np.float32)
    action_space = gymnasium.spaces.Box(-1.0, 1.0, (2,), np.float32)

    def __init__(self, genome: PointGenome, render_mode: str | None = None) -> None:
        self.genome, self.render_mode = genome, render_mode
        self.goal = complex(math.cos(genome.bearing), math.sin(genome.bearing))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position, self.velocity = complex(*self.np_random.uniform(-0.05, 0.05, 2)), 0j
        return self._get_observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.velocity = 0.5 * self.velocity + 0.05 * complex(*action.tolist()) / self.genome.mass
        before, after = self.position, self.position + self.velocity
        if max(abs(after.real), abs(after.imag)) > 2 or (self.genome.trap and _crosses_trap(before, after)):
            after, self.velocity = before, 0j
        self.position = after
        return self._get_observation(), 100 * (abs(before - self.goal) - abs(after - self.goal)), False, False, {}

    def _get_observation(self) -> np.ndarray:
        return np.array([self.position.real, self.position.imag, self.velocity.real, self.velocity.imag], np.float32)

    def render(self) -> Any:
        from PIL import Image, ImageDraw

        def to_pixel(point: complex) -> tuple[float, float]:
            return (point.real + 2) * _IMAGE_SIZE / 4, (2 - point.imag) * _IMAGE_SIZE / 4

        image = Image.new("RGB", (_IMAGE_SIZE, _IMAGE_SIZE), "white")
        draw = ImageDraw.Draw(image)
        if self.genome.trap:
            corners = [(_TRAP_LEFT, 1), (_TRAP_RIGHT, 1), (_TRAP_RIGHT, -1), (_TRAP_LEFT, -1)]
            draw.line([to_pixel(complex(x, side * _TRAP_HALF_HEIGHT)) for x, side in corners], "black", 2)
        draw.circle(to_pixel(self.goal), 6, "seagreen")
        draw.circle(to_pixel(self.position), 4, "slateblue")
        return np.asarray(image)


def _crosses_trap(before: complex, after: complex) -> bool:
    """The trap is a box that can be entered or left only through its open, left side."""

    def is_inside(point: complex) -> bool:
        return _TRAP_LEFT < point.real < _TRAP_RIGHT and abs(point.imag) < _TRAP_HALF_HEIGHT

    return is_inside(before) != is_inside(after) and min(before.real, after.real) > _TRAP_LEFT
