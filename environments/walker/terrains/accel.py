"""ACCEL's design space (Parker-Holder et al., 2022): eight parameters, which are sampled or edited."""

import functools
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from environments.core.settings import Seed
from environments.genome import Difficulty
from environments.walker.terrains.course import Course, Terrain
from environments.walker.terrains.obstacles import HARD_GAP, HARD_ROUGHNESS, HARD_STUMP, Obstacles

_LOWER_BOUNDS = np.array([0, 0, 0, 0, 0, 0, 0, 1.0])
_UPPER_BOUNDS = np.array([10, 10, 10, 5, 5, 5, 5, 9.0])
_EDIT_STEPS = np.array([0.6, 0.4, 0.4, 0.2, 0.2, 0.2, 0.2, 1])


@functools.cache
def _get_flat_obstacles() -> Obstacles:
    return Obstacles(rules="accel")


class Level(Terrain):
    name: str = "level"
    values: Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] = (0, 0, 0.8, 0, 0.4, 0, 0.4, 1)
    """Roughness; two gap widths, two stump heights and two stair heights, in either order; the stair count."""
    edits: int = Field(3, ge=1, le=100)
    """How many values a mutation tries to change."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if (np.clip(self.values, _LOWER_BOUNDS, _UPPER_BOUNDS) != self.values).any():
            raise ValueError(
                f"values must lie between {_LOWER_BOUNDS.tolist()} and {_UPPER_BOUNDS.tolist()}, "
                f"got {list(self.values)}"
            )
        return self

    def to_obstacles(self) -> Obstacles:
        def get_range(start_index: int, min_size: float) -> tuple[float, float] | None:
            low, high = sorted(self.values[start_index : start_index + 2])
            return (low, high) if high >= min_size else None

        ranges = {"gap": get_range(1, 0.8), "stump": get_range(3, 0.2), "stair": get_range(5, 0.2)}
        return _get_flat_obstacles().model_copy(
            update={"roughness": self.values[0], "stair_count": round(self.values[7]), **ranges}
        )

    def build(self, rng: np.random.Generator) -> Course:
        return self.to_obstacles().build(rng)

    def genes(self) -> dict[str, object]:
        return self.to_obstacles().genes()

    def parameters(self) -> np.ndarray:
        return self.to_obstacles().parameters()

    def difficulty(self) -> Difficulty:
        return self.to_obstacles().compute_difficulty(self.get_course())

    def mutate(self, rng: np.random.Generator) -> Self:
        values = np.array(self.values)
        for i in rng.integers(len(values), size=self.edits):
            size = _EDIT_STEPS[i] * (rng.random() if i == 0 else 1)
            values[i] = min(max(values[i] + rng.integers(-1, 2) * size, _LOWER_BOUNDS[i]), _UPPER_BOUNDS[i])
        return self._replace_values(values, rng)

    def sample(self, rng: np.random.Generator) -> Self:
        return self._replace_values(rng.uniform(_LOWER_BOUNDS, _UPPER_BOUNDS), rng)

    def sample_easy(self, rng: np.random.Generator) -> Self:
        """Return these values with up to 0.6 more roughness."""
        return self._replace_values(
            np.array([self.values[0] + rng.uniform(0, 0.6), *self.values[1:]]).clip(_LOWER_BOUNDS, _UPPER_BOUNDS), rng
        )

    def _replace_values(self, values: np.ndarray, rng: np.random.Generator) -> Self:
        """`values` are within bounds. Validating them would take a tenth of the time of domain randomisation."""
        return self.model_copy(update={"values": tuple(values.round(2).tolist()), "seed": self.draw_seed(rng)})


class Extreme(Terrain):
    """ACCEL's extremely challenging test: every course has genes of its own that meet all three criteria."""

    name: str = "extreme"
    seed: Seed | None = None

    def build(self, rng: np.random.Generator) -> Course:
        stump, gap, roughness = rng.uniform((HARD_STUMP, HARD_GAP, HARD_ROUGHNESS), (3, 8, 8)).tolist()
        return Obstacles(stump=(0, stump), gap=(0, gap), roughness=roughness, rules="accel").build(rng)
