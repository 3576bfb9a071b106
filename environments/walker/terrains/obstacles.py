"""POET's terrain: rough ground with gaps, stumps and stairs (Wang et al., 2019)."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from environments.genome import Difficulty
from environments.genome_protocols import GeneRange
from environments.walker.task import CELL, CELLS, FINISH_VERTEX, FINISH_X, GROUND_LEVEL, PAD_CELLS
from environments.walker.terrains.course import Box, Course, Terrain

Gene = Literal["roughness", "gap", "stump", "stair"]

HARD_STUMP, HARD_GAP, HARD_ROUGHNESS = 2.4, 6.0, 4.5
"""The paper's three criteria. Each one met raises the difficulty level."""

MAX_ROUGHNESS, MAX_STAIR_COUNT = 10.0, 9
ROUGHNESS_STEP = 0.6
RANGE_RULES = {"gap": GeneRange(0.4, 8.0), "stump": GeneRange(0.2, 5.0), "stair": GeneRange(0.2, 5.0)}
"""A range starts at (0, two steps) and never falls below that."""
PIT_DEPTH = 4.0
MAX_MIXED_SIZE = 50
"""Bounds the vertex buffer and the coordinates of a `mixed` terrain. It is far beyond any passable size."""
_VERTEX_XS = [index * CELL for index in range(CELLS + MAX_MIXED_SIZE + 4)]


def check_range_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"a range is [low, high], got {list(bounds)}; swap the two")
    return bounds


_Width = Annotated[float, Field(ge=0, le=10)]
_Height = Annotated[float, Field(ge=0, le=5)]
Widths = Annotated[tuple[_Width, _Width], AfterValidator(check_range_order)]
Heights = Annotated[tuple[_Height, _Height], AfterValidator(check_range_order)]


class Obstacles(Terrain):
    """Sizes are in cells of 14/30 m. Each obstacle draws its size from a range, or is absent if that is null."""

    scalar_steps: ClassVar[dict[str, float]] = {"roughness": ROUGHNESS_STEP, "stair_count": 1}
    range_steps: ClassVar[dict[str, float]] = {gene: rule.step for gene, rule in RANGE_RULES.items()}
    """The mutation step of each gene that is a number, and of each that is a range."""

    name: str = "obstacles"
    roughness: float = Field(0.0, ge=0, le=MAX_ROUGHNESS)
    gap: Widths | None = None
    stump: Heights | None = None
    stair: Heights | None = None
    stair_count: int = Field(1, ge=1, le=MAX_STAIR_COUNT)
    rules: Literal["poet", "accel"] = "poet"
    """ACCEL spaces stumps further apart, and gives each flight 0 to stair_count - 1 steps."""
    mutable: tuple[Gene, ...] = Field(("roughness", "gap", "stump"), min_length=1)
    """The genes that may mutate."""
    mutation: Literal["all", "some"] = "all"
    """Whether a child differs in every mutable gene, as in POET's code, or in a random few."""

    def genes(self) -> dict[str, object]:
        ranges = {gene: f"{bounds[0]:g}-{bounds[1]:g}" for gene in self.range_steps if (bounds := getattr(self, gene))}
        return {"roughness": self.roughness, **ranges, **({"steps": self.stair_count} if self.stair else {})}

    def parameters(self) -> np.ndarray:
        ranges = (getattr(self, gene) or (0, 0) for gene in RANGE_RULES)
        return np.array([self.roughness, *itertools.chain(*ranges), self.stair_count if self.stair else 0], float)

    def difficulty(self) -> Difficulty:
        return self.compute_difficulty(self.get_course())

    def compute_difficulty(self, course: Course) -> Difficulty:
        ratios = course.tallest_stump / HARD_STUMP, course.widest_gap / HARD_GAP, self.roughness / HARD_ROUGHNESS
        # Above its criterion a feature has weight 0.1, so that the easiest one to learn cannot dominate.
        measure = sum(min(ratio, 0.9 + 0.1 * ratio) for ratio in ratios)
        return Difficulty(sum(ratio >= 1 for ratio in ratios), measure)

    def mutate(self, rng: np.random.Generator) -> Self:
        is_mutated = np.ones(len(self.mutable), bool) if self.mutation == "all" else rng.random(len(self.mutable)) < 0.3
        is_mutated[rng.integers(len(is_mutated))] = True
        return self.mutate_genes(rng, *itertools.compress(self.mutable, is_mutated))

    def mutate_genes(self, rng: np.random.Generator, *genes: str) -> Self:
        changes: dict[str, object] = {}
        for gene in genes:
            if gene == "roughness":
                roughness = round(self.roughness + rng.uniform(-ROUGHNESS_STEP, ROUGHNESS_STEP), 1)
                changes[gene] = min(max(0.0, roughness), MAX_ROUGHNESS)
            else:
                changes[gene] = _mutate_range(getattr(self, gene), *RANGE_RULES[gene], rng)
            if gene == "stair" and self.stair:
                changes["stair_count"] = min(max(self.stair_count + int(rng.integers(-1, 2)), 1), MAX_STAIR_COUNT)
        return self.with_new_seed(rng, **changes)

    def get_gene_ranges(self) -> dict[str, GeneRange]:
        ranges = {"roughness": GeneRange(ROUGHNESS_STEP, MAX_ROUGHNESS), **RANGE_RULES}
        return {gene: ranges[gene] for gene in self.mutable}

    def build_edge_level(self, gene: str, size: float) -> Self:
        return self.replace(**{gene: size if gene == "roughness" else (size, size)}, seed=None)

    def sample_inner_level(self, sizes: Sequence[tuple[str, float]], rng: np.random.Generator) -> Self:
        """Draw each gene of `sizes` below its size with probability 0.5, and a random stair count."""
        genes: dict[str, object] = {"stair_count": int(rng.integers(1, MAX_STAIR_COUNT + 1))}
        for gene, size in sizes:
            if rng.random() < 0.5:
                high = size * rng.uniform(0.5, 1)
                genes[gene] = size * rng.random() if gene == "roughness" else (high * rng.random(), high)
        return self.replace(**genes, seed=None)

    def step_towards(self, target: "Obstacles", probability: float, rng: np.random.Generator) -> "Obstacles":
        """Move each number one mutation step towards that of `target`, with `probability`."""

        def step_value(value: float, goal: float, step: float) -> float:
            if rng.random() >= probability:
                return value
            return goal if abs(goal - value) <= step + 1e-9 else round(value + (step if goal > value else -step), 6)

        genes: dict[str, object] = {
            gene: step_value(getattr(self, gene, 0), getattr(target, gene), step)
            for gene, step in target.scalar_steps.items()
        }
        for gene, step in target.range_steps.items():
            if goal := getattr(target, gene):
                bounds = zip(getattr(self, gene, None) or (0, 0), goal, strict=True)
                genes[gene] = sorted(step_value(value, bound, step) for value, bound in bounds)
        return target.replace(**genes)

    def build(self, rng: np.random.Generator, profile: list[float] | None = None) -> Course:
        """`profile` is a height for each vertex, which the ground follows between obstacles."""
        return self.fill_builder(CourseBuilder(self, rng), profile).to_course()

    def fill_builder[B: "CourseBuilder"](self, builder: B, profile: Sequence[float] | None) -> B:
        profile, rng, add_functions = profile or [0.0] * CELLS, builder.rng, builder.get_add_functions()
        ys = builder.ys
        slope, profile_height = 0.0, profile[PAD_CELLS + 1]
        while len(ys) < CELLS:
            if add_functions:
                first_vertex = len(ys)
                add_functions[rng.integers(len(add_functions))](len(ys) * CELL, ys[-1])
                builder.obstacle_spans.append(slice(first_vertex, len(ys) + 1))
                profile_height = profile[min(len(ys), CELLS - 1)]
            y = ys[-1]
            ys.append(y)  # Each stretch between obstacles starts horizontal.
            for slope_noise in rng.uniform(-1 / 30, 1 / 30, rng.integers(4, 9)).tolist()[: max(CELLS - len(ys), 0)]:
                height = profile[len(ys)]
                height_error = y - (GROUND_LEVEL + profile_height - profile[PAD_CELLS + 1])
                slope = 0.8 * slope + 0.01 * ((height_error < 0) - (height_error > 0)) + slope_noise
                y, profile_height = y + self.roughness * slope + height - profile_height, height
                ys.append(y)
        return builder


def _mutate_range(
    bounds: tuple[float, float] | None, step: float, max_size: float, rng: np.random.Generator
) -> tuple[float, float]:
    if bounds is None or bounds[1] < 2 * step:
        return 0.0, 2 * step
    moves = itertools.product((-step, 0, step), repeat=2)
    moved = [(round(bounds[0] + low, 1) + 0.0, round(bounds[1] + high, 1)) for low, high in moves if low or high]
    allowed = [(low, high) for low, high in moved if 0 <= low <= high and 2 * step <= high <= max(max_size, bounds[1])]
    return allowed[rng.integers(len(allowed))]


class CourseBuilder:
    """Accumulates a course's vertices and boxes. Each obstacle starts at the next vertex, (x, y)."""

    def __init__(self, genes: Obstacles, rng: np.random.Generator) -> None:
        self.genes, self.rng = genes, rng
        self.xs = _VERTEX_XS.copy()
        self.ys = [GROUND_LEVEL] * PAD_CELLS
        self.boxes: list[Box] = []
        self.tallest_stump = self.widest_gap = 0.0
        self.obstacle_spans: list[slice] = []
        """The vertices whose height each obstacle sets, in place of the profile and the roughness."""

    def get_add_functions(self) -> list[Callable[[float, float], None]]:
        """Return the method that adds each kind of obstacle that the genes have."""
        functions = {"stump": self.add_stump, "stair": self.add_stair, "gap": self.add_gap}
        return [function for gene, function in functions.items() if getattr(self.genes, gene)]

    def to_course(self, friction_scales: np.ndarray | None = None) -> Course:
        xs, ys = self.xs[:CELLS], self.ys[:CELLS]
        return Course.build(xs, ys, self.boxes, self.tallest_stump, self.widest_gap, friction_scales)

    def get_open_ground_mask(self) -> np.ndarray:
        """Return whether each vertex lies between the pad and the finish, outside every obstacle."""
        mask = np.zeros(CELLS, bool)
        mask[PAD_CELLS : FINISH_VERTEX + 1] = True
        for span in self.obstacle_spans:
            mask[span] = False
        return mask

    def compute_exposed_profile(self, profile: np.ndarray) -> np.ndarray:
        """Return `profile` with only the rises and drops on open ground, which are those that a walker crosses."""
        return np.cumsum(np.diff(profile, prepend=profile[0]) * self.get_open_ground_mask())

    def _sample_size(self, gene: str) -> float:
        return self.rng.uniform(*getattr(self.genes, gene))

    def _get_pit_depth(self, width: float) -> float:
        return PIT_DEPTH

    def add_stump(self, x: float, y: float) -> None:
        height = self._sample_size("stump")
        self.boxes.append((x, y, x + CELL, y + height * CELL))
        self.ys += [y] * (int(self.rng.integers(5, 10)) if self.genes.rules == "accel" else 1)
        if x + CELL < FINISH_X:
            self.tallest_stump = max(self.tallest_stump, height)

    def add_gap(self, x: float, y: float) -> None:
        width = self._sample_size("gap")
        floor = y - self._get_pit_depth(width) * CELL
        right_edge = x + (width + 1) * CELL
        self.boxes += [(x, floor, x + CELL, y), (right_edge, floor, right_edge + CELL, y)]
        self.ys += [y, *[floor] * math.ceil(width + 1 - 1e-4), y]  # The margin keeps vertices apart in float32.
        self.xs[len(self.ys) - 1] = right_edge + CELL
        if right_edge < FINISH_X:
            self.widest_gap = max(self.widest_gap, width)

    def add_stair(self, x: float, y: float) -> None:
        height = self._sample_size("stair") * CELL
        rise = height if self.rng.random() > 0.5 else -height
        count = self.genes.stair_count
        self.ys.append(y)
        for step in range(self.rng.integers(count) if self.genes.rules == "accel" else count):
            top = y + step * rise
            self.boxes.append((x + 4 * step * CELL, top - height, x + 4 * (step + 1) * CELL, top))
            self.ys += [top + min(rise, 0)] * 4
