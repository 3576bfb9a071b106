"""A course is terrain as built: a ground line and boxes. A terrain is the genes that build it."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from environments.core.keys import mix_bits
from environments.core.settings import Component, Seed
from environments.genome import Difficulty
from environments.walker.physics.constants import MAX_BOXES
from environments.walker.task import CELLS, MAX_PUSH

Box = tuple[float, float, float, float]
"""Left, bottom, right and top, in metres."""

MIN_BOX_HEIGHT = 0.01
"""Metres. Box2D cannot represent thinner boxes, so no engine gets them."""
MAX_COORDINATE = 1000.0


@dataclass(frozen=True, eq=False)
class Course:
    vertices: np.ndarray
    """(200, 2), from left to right."""
    boxes: np.ndarray
    """(n, 4), from left to right."""
    tallest_stump: float = 0.0
    widest_gap: float = 0.0
    """Both in cells, and only of obstacles before the finish."""
    friction_scales: np.ndarray | None = None
    """(199,): the factor on the friction coefficient of each edge of the ground line. None if all are 1."""

    def __post_init__(self) -> None:
        """Validate shapes and bounds, which the kernels do not check."""
        vertices, boxes = self.vertices, self.boxes
        if vertices.shape != (CELLS, 2) or boxes.shape[1:] != (4,) or len(boxes) > MAX_BOXES:
            raise ValueError(
                f"a course has exactly {CELLS} vertices and at most {MAX_BOXES} boxes, "
                f"got shapes {vertices.shape} and {boxes.shape}"
            )
        if not (np.abs(vertices).max() < MAX_COORDINATE and np.abs(boxes).max(initial=0) < MAX_COORDINATE):
            raise ValueError(f"a course must stay within {MAX_COORDINATE:g} m of the origin")
        if (vertices[1:, 0] <= vertices[:-1, 0]).any() or (boxes[1:, 0] < boxes[:-1, 0]).any():
            raise ValueError("a course's vertices and boxes must run from left to right")
        if (boxes[:, 2:] - boxes[:, :2] < MIN_BOX_HEIGHT / 2).any():
            raise ValueError("a course's boxes must have width and height")
        scales = self.friction_scales
        if scales is not None and (scales.shape != (CELLS - 1,) or not ((scales >= 0) & (scales <= 1)).all()):
            raise ValueError(f"friction_scales must be {CELLS - 1} values from 0 to 1, got shape {scales.shape}")

    @classmethod
    def build(
        cls,
        xs: list[float],
        ys: list[float],
        boxes: list[Box],
        stump: float = 0.0,
        gap: float = 0.0,
        friction_scales: np.ndarray | None = None,
    ) -> Self:
        valid_boxes = sorted(box for box in boxes if box[3] - box[1] > MIN_BOX_HEIGHT)
        vertices = np.array([xs, ys], np.float32).T.copy()
        return cls(vertices, np.array(valid_boxes, np.float32).reshape(-1, 4), stump, gap, friction_scales)


class Terrain(Component):
    default_member: ClassVar[str] = "obstacles"
    member_modules: ClassVar[tuple[str, ...]] = tuple(
        f"environments.walker.terrains.{module}" for module in ("obstacles", "stock", "cppn", "accel", "mixed")
    )

    seed: Seed | None = 0
    """Seeds the one course that these genes build. With null, each episode has a new one."""

    def build(self, rng: np.random.Generator) -> Course:
        raise NotImplementedError

    def mutate(self, rng: np.random.Generator) -> Self:
        """Return a mutant. By default only the seed changes."""
        return self.with_new_seed(rng)

    def with_new_seed(self, rng: np.random.Generator, **changes: Any) -> Self:
        """Return a copy with `changes` and, unless `seed` is null, a new seed."""
        return self.replace(**changes, seed=self.draw_seed(rng))

    def draw_seed(self, rng: np.random.Generator) -> int | None:
        return None if self.seed is None else int(rng.integers(1_000_000))

    def parameters(self) -> np.ndarray | None:
        return None

    def genes(self) -> dict[str, object]:
        return {"terrain": self.name}

    def difficulty(self) -> Difficulty:
        return Difficulty()

    def get_course(self, episode_seed: int = 0) -> Course:
        return self.start(episode_seed)[0]

    def start(self, episode_seed: int | None, rng: np.random.Generator | None = None) -> tuple[Course, float]:
        """Return an episode's course and its initial horizontal force.

        A Gymnasium environment passes its generator, which it has just seeded if there is a seed.
        """
        if self.seed is not None and episode_seed is not None:
            return _build_fixed_course(self), compute_push(episode_seed)
        rng = rng or np.random.default_rng(episode_seed)
        return self.build(rng) if self.seed is None else _build_fixed_course(self), rng.uniform(-MAX_PUSH, MAX_PUSH)


def compute_push(episode_seed: Any) -> Any:
    """Return the initial horizontal force on a fixed course, for a seed or an array of uint64 seeds."""
    return MAX_PUSH * (mix_bits(episode_seed) / 2**63 - 1)


@functools.lru_cache(maxsize=4096)
def _build_fixed_course(terrain: Terrain) -> Course:
    return terrain.build(np.random.default_rng(terrain.seed))
