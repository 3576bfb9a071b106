"""An open-ended terrain: CPPN hills with gaps, stumps, stairs, ceilings and slippery ground, of any passable size."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import AfterValidator, Field, model_validator

from environments.core.settings import Fraction
from environments.genome import Difficulty
from environments.genome_protocols import GeneRange
from environments.walker.task import CELL, CELLS, FINISH_VERTEX, FINISH_X, PAD_CELLS
from environments.walker.terrains.course import Course
from environments.walker.terrains.cppn import (
    INPUT,
    MAX_NODES,
    OUTPUT,
    Link,
    Node,
    check_network,
    compute_heights,
    mutate_network,
)
from environments.walker.terrains.obstacles import (
    MAX_MIXED_SIZE,
    MAX_STAIR_COUNT,
    PIT_DEPTH,
    CourseBuilder,
    Obstacles,
    check_range_order,
)
from environments.walker.terrains.passability import is_passable

MixedGene = Literal["roughness", "relief", "gap", "stump", "stair", "ceiling", "slippery"]
_Size = Annotated[float, Field(ge=0, le=MAX_MIXED_SIZE)]
_Sizes = Annotated[tuple[_Size, _Size], AfterValidator(check_range_order)]
_MIN_STAIR_COUNT = 2
_MAX_STAIR_HEIGHT = 10
"""Keeps a course of stairs within the coordinate limit."""
_Rise = Annotated[float, Field(ge=0, le=_MAX_STAIR_HEIGHT)]

MAX_CLEARANCE = 6.5
"""Cells under a ceiling of size 0. The biped is 6.1 high with straight legs."""
_CEILING_CELLS, _CEILING_MARGIN_CELLS, _SLIPPERY_CELLS = 4, 2, 6
_OBSTACLE_UNITS = {"gap": 10.0, "stump": 2.4, "stair": 2.4, "ceiling": 5.0, "slippery": 3.0}
"""The size at which `_UNIT_COUNT` obstacles of a kind have a difficulty of 1. See `_scale_size`."""
_UNIT_COUNT = 6
_ROUGHNESS_UNIT, _SLOPE_UNIT = 12.0, 0.5
_STRIDE_CELLS = 7
_MEAN_STEP = 0.3
"""The mean of a mutation, in steps. Its standard deviation is one step."""
_REMOVAL_PROBABILITY = 0.05
_ADD_NODE_PROBABILITY, _DELETE_NODE_PROBABILITY = 0.2, 0.075
_MAX_MUTATION_ATTEMPTS = 20
_MIN_OUTPUT_RANGE = 1e-6


class Mixed(Obstacles):
    """As `obstacles`, with more kinds of feature, and with mutation limited only by whether the course is passable."""

    scalar_steps: ClassVar[dict[str, float]] = {**Obstacles.scalar_steps, "relief": 0.5}
    range_steps: ClassVar[dict[str, float]] = {**Obstacles.range_steps, "ceiling": 0.2, "slippery": 0.5}

    name: str = "mixed"
    roughness: _Size = 0.0
    gap: _Sizes | None = None
    stump: _Sizes | None = None
    stair: Annotated[tuple[_Rise, _Rise], AfterValidator(check_range_order)] | None = None
    stair_count: int = Field(_MIN_STAIR_COUNT, ge=_MIN_STAIR_COUNT, le=MAX_STAIR_COUNT)
    """The first step of a flight is level with the ground, so a flight of one would be no obstacle."""
    mutable: tuple[MixedGene, ...] = Field(  # type: ignore[assignment]
        ("roughness", "relief", "gap", "stump", "stair", "ceiling", "slippery"), min_length=1
    )
    """The genes that may mutate. `relief` includes the CPPN."""
    mutation: Literal["all", "some"] = "some"
    """Whether a child differs in every mutable gene, or in a random few."""
    ceiling: _Sizes | None = None
    """How far a ceiling hangs below a clearance of 6.5 cells."""
    slippery: _Sizes | None = None
    """A slippery stretch divides the friction coefficient by 1 plus this."""
    relief: _Size = 0.0
    """Metres from the lowest point of the CPPN's profile to the highest."""
    nodes: tuple[Node, ...] = Field((Node(id=OUTPUT), Node(id=1, activation="sine")), max_length=MAX_NODES)
    links: tuple[Link, ...] = Field(
        (Link(source=INPUT, target=1, weight=0.5), Link(source=1, target=OUTPUT, weight=1)), max_length=4 * MAX_NODES
    )
    """With `nodes`, the CPPN that gives the profile its shape."""
    spread: Fraction = 0.2
    """A mutated range starts this fraction below its upper bound. A wide range is a curriculum in itself."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        check_network(self.nodes, self.links)
        return self

    def compute_profile(self) -> np.ndarray:
        return self.relief * _compute_unit_profile(self.nodes, self.links)

    def build(self, rng: np.random.Generator, profile: list[float] | None = None) -> Course:
        builder = self.fill_builder(_MixedBuilder(self, rng), profile or self.compute_profile().tolist())
        return builder.to_course(builder.friction_scales if self.slippery else None)

    def genes(self) -> dict[str, object]:
        return super().genes() | ({"relief": self.relief} if self.relief else {})

    def parameters(self) -> np.ndarray:
        """Return each feature's difficulty on the course as built, which may have few obstacles of a large gene."""
        return np.array(_measure_features(self)[1])

    def difficulty(self) -> Difficulty:
        """The measure is the Euclidean norm of all sizes, so that large obstacles outweigh many small ones."""
        level, difficulties = _measure_features(self)
        return Difficulty(level, math.hypot(*difficulties))

    def get_gene_ranges(self) -> dict[str, GeneRange]:
        ranges = Obstacles(mutable=("roughness", "gap", "stump", "stair")).get_gene_ranges()
        return {gene: ranges[gene] for gene in self.mutable if gene in ranges}

    def mutate_genes(self, rng: np.random.Generator, *genes: str) -> Self:
        """Return a mutant whose course is passable. If the attempts find none, only the seed changes."""
        for _ in range(_MAX_MUTATION_ATTEMPTS):
            changes = {name: value for gene in genes for name, value in self._mutate_gene(gene, rng).items()}
            child = self.with_new_seed(rng, **changes)
            if is_passable(child.build(np.random.default_rng(child.seed or 0))):
                return child
        return self.with_new_seed(rng)

    def isolate_gene(self, gene: str) -> Self:
        """Return this terrain without its other mutable features."""
        fields = Mixed.model_fields
        return self.model_copy(update={other: fields[other].default for other in self.mutable if other != gene})

    def _mutate_gene(self, gene: str, rng: np.random.Generator) -> dict[str, object]:
        if gene in self.scalar_steps:
            changes: dict[str, object] = {gene: _perturb_size(getattr(self, gene), self.scalar_steps[gene], rng)}
            return changes | self._mutate_network(rng) if gene == "relief" else changes
        step, bounds = self.range_steps[gene], getattr(self, gene)
        size = _perturb_size(bounds[1], step, rng) if bounds else 2 * step
        size = min(size, _MAX_STAIR_HEIGHT) if gene == "stair" else size
        if bounds and (size < step or rng.random() < _REMOVAL_PROBABILITY):
            return {gene: None}
        changes = {gene: (round((1 - self.spread) * size, 2), size)}
        if gene == "stair":
            count = self.stair_count + int(rng.integers(-1, 2))
            changes["stair_count"] = min(max(count, _MIN_STAIR_COUNT), MAX_STAIR_COUNT)
        return changes

    def _mutate_network(self, rng: np.random.Generator) -> dict[str, object]:
        """A mutant whose output is constant is discarded."""
        nodes, links = mutate_network(self.nodes, self.links, _ADD_NODE_PROBABILITY, _DELETE_NODE_PROBABILITY, rng)
        return {"nodes": nodes, "links": links} if _compute_unit_profile(tuple(nodes), tuple(links)).any() else {}


@functools.lru_cache(maxsize=4096)
def _measure_features(terrain: Mixed) -> tuple[int, tuple[float, ...]]:
    """Return the course's class, and the difficulty of its roughness, its slopes and each kind of obstacle."""
    profile = terrain.compute_profile()
    builder = terrain.fill_builder(_MixedBuilder(terrain, np.random.default_rng(terrain.seed or 0)), profile.tolist())
    mean_slope = float(np.abs(np.diff(_fill_notches(builder.compute_exposed_profile(profile)))).sum()) / FINISH_X
    open_fraction = builder.get_open_ground_mask()[PAD_CELLS : FINISH_VERTEX + 1].mean()
    # The square root makes roughness a Euclidean norm over the course, as each kind of obstacle is.
    ground = terrain.roughness * math.sqrt(open_fraction) / _ROUGHNESS_UNIT, mean_slope / _SLOPE_UNIT
    norms = (math.hypot(*(_scale_size(gene, size) for size in builder.sizes[gene])) for gene in _OBSTACLE_UNITS)
    level = terrain.compute_difficulty(builder.to_course()).level
    return level, (*ground, *(norm / math.sqrt(_UNIT_COUNT) for norm in norms))


def _fill_notches(profile: np.ndarray) -> np.ndarray:
    """Limit notches narrower than `_STRIDE_CELLS` to a depth of one cell, as a walker steps over them at any depth."""
    padded = np.pad(profile, _STRIDE_CELLS - 1, "edge")
    dilation = sliding_window_view(padded, _STRIDE_CELLS).max(1)
    closing = sliding_window_view(dilation, _STRIDE_CELLS).min(1)
    return np.maximum(profile, closing - CELL)


def _scale_size(gene: str, size: float) -> float:
    """Return `size` in units of difficulty. Slippery ground counts by the fraction of friction lost."""
    return (size / (1 + size) if gene == "slippery" else size) / _OBSTACLE_UNITS[gene]


def _perturb_size(size: float, step: float, rng: np.random.Generator) -> float:
    return round(min(max(size + step * rng.normal(_MEAN_STEP), 0.0), MAX_MIXED_SIZE), 2)


@functools.lru_cache(maxsize=1024)
def _compute_unit_profile(nodes: tuple[Node, ...], links: tuple[Link, ...]) -> np.ndarray:
    heights = compute_heights(nodes, links)
    output_range = np.ptp(heights)
    return heights / output_range if output_range > _MIN_OUTPUT_RANGE else np.zeros(CELLS)


class _MixedBuilder(CourseBuilder):
    genes: Mixed

    def __init__(self, genes: Mixed, rng: np.random.Generator) -> None:
        super().__init__(genes, rng)
        self.friction_scales = np.ones(CELLS - 1, np.float32)
        self.sizes: dict[str, list[float]] = defaultdict(list)
        """Of the obstacles that start before the finish, by gene."""

    def get_add_functions(self) -> list[Callable[[float, float], None]]:
        functions = {"ceiling": self.add_ceiling, "slippery": self.add_slippery_stretch}
        own_functions = [function for gene, function in functions.items() if getattr(self.genes, gene)]
        return [*super().get_add_functions(), *own_functions]

    def _sample_size(self, gene: str) -> float:
        size = super()._sample_size(gene)
        if len(self.ys) * CELL < FINISH_X:
            self.sizes[gene].append(size)
        return size

    def _get_pit_depth(self, width: float) -> float:
        """A wide pit is deeper, so that walking through it never becomes an alternative to jumping."""
        return max(PIT_DEPTH, width / 2)

    def add_stair(self, x: float, y: float) -> None:
        """Each rise counts as an obstacle. A drop is far easier, and is not counted."""
        box_count, sizes = len(self.boxes), self.sizes["stair"]
        size_count = len(sizes)
        super().add_stair(x, y)
        sizes[size_count:] *= sum(left < FINISH_X and top > y + 1e-6 for left, _, _, top in self.boxes[box_count:])

    def add_ceiling(self, x: float, y: float) -> None:
        left = x + _CEILING_MARGIN_CELLS * CELL
        bottom = y + max(MAX_CLEARANCE - self._sample_size("ceiling"), 0) * CELL
        self.boxes.append((left, bottom, left + _CEILING_CELLS * CELL, y + (MAX_CLEARANCE + 1) * CELL))
        self.ys += [y] * (_CEILING_CELLS + 2 * _CEILING_MARGIN_CELLS)

    def add_slippery_stretch(self, x: float, y: float) -> None:
        first_edge = len(self.ys)
        self.friction_scales[first_edge : first_edge + _SLIPPERY_CELLS] = 1 / (1 + self._sample_size("slippery"))
        self.ys += [y] * _SLIPPERY_CELLS
