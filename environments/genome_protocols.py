"""Optional methods of a genome. A stage that needs some refuses a genome without them when the config is checked."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from environments.core.settings import Settings
from environments.genome import Genome, Layout


@runtime_checkable
class Sampleable(Protocol):
    """For `curate`'s `full` generator and immigrants."""

    def sample(self, rng: np.random.Generator) -> Genome:
        """Return a genome drawn uniformly from this one's whole design space."""


@runtime_checkable
class EasySampleable(Protocol):
    """For `curate`'s `easy` generator."""

    def sample_easy(self, rng: np.random.Generator) -> Genome:
        """Return a genome drawn from the easiest region of this one's design space."""


class GeneRange(NamedTuple):
    """The sizes of one gene, from 0."""

    step: float
    max_size: float


@runtime_checkable
class Widenable(Protocol):
    """For `widen`."""

    def get_gene_ranges(self) -> Mapping[str, GeneRange]:
        """Return the range of each gene to widen, by name."""

    def build_edge_level(self, gene: str, size: float) -> Genome:
        """Return this genome with `gene` at `size`."""

    def sample_inner_level(self, sizes: Sequence[tuple[str, float]], rng: np.random.Generator) -> Genome:
        """Return a random genome in which no gene exceeds its size in `sizes`, a list of (gene, size)."""


@runtime_checkable
class Interpolable(Protocol):
    """For `curriculum`."""

    def get_target_genes(self) -> dict[str, Any]:
        """Return the genes with which this genome is the target of a path, as plain values."""

    def parse_target_genes(self, genes: Mapping[str, Any]) -> dict[str, Any]:
        """Return a user's `genes` with defaults filled in. Raise a ValueError if they are invalid."""

    def step_towards(self, genes: Mapping[str, Any], probability: float, rng: np.random.Generator) -> Genome:
        """Move each gene one step towards `genes` with `probability`. At the target, return an equal genome."""


@runtime_checkable
class Embodied(Protocol):
    """For `lifetime`, `populate` with `variation: body`, and `breed` with `selection: random`."""

    def sample_body(self, rng: np.random.Generator) -> Genome:
        """Return this genome with a random body."""

    def compute_cost_of_work(self, feature_totals: np.ndarray) -> float | None:
        """Return the effort per unit of weight and progress, given each reward feature's sum. None without progress."""


class BodyDescription(NamedTuple):
    """How one body's channels map into those that all bodies share."""

    layout: Layout
    """The shared channels. Observations whose names start with "body." are about unit-sized, and are not normalised."""
    observation_indices: list[int]
    action_indices: list[int]
    """The index in `layout` of each of the body's own channels."""
    constants: np.ndarray
    """A shared observation that holds the body's traits, and zeros elsewhere."""


@runtime_checkable
class Describable(Protocol):
    """For the `body` network."""

    def describe_body(self) -> BodyDescription:
        """Every genome of the class must give the same `layout`."""


class WorstCase(Settings):
    """The conditional value at risk of success (Rutherford et al., 2024)."""

    fraction: float = Field(0.01, gt=0, le=1)
    """The fraction of the levels on which the agent is scored."""
    levels: int = Field(10_000, ge=1, le=100_000)
    episodes: int = Field(10, ge=1, le=1000)
    """On each level, to rank it. The score comes from other episodes, so that the selection does not bias it."""


@runtime_checkable
class WorstCaseCourse(Protocol):
    """For `evaluate` and `held_out`, which then score an agent on its own worst levels of a course."""

    def get_worst_case(self) -> WorstCase | None:
        """Return None for an ordinary course."""

    def get_instance(self, seed: int) -> Genome:
        """Return the fixed level of the episode with `seed`."""


@runtime_checkable
class ConditionalSupport(Protocol):
    """For a genome class whose optional methods work only with some of its settings."""

    def get_unmet_requirement(self, protocol: type) -> str | None:
        """Return the setting that the methods of `protocol` need, in words, or None if they work."""


def get_unmet_requirement(genome: Genome, protocol: type) -> str | None:
    """Return what `genome` lacks for `protocol`, to follow "requires" in an error message, or None."""
    if isinstance(genome, protocol):
        return genome.get_unmet_requirement(protocol) if isinstance(genome, ConditionalSupport) else None
    methods = [name for name, value in vars(protocol).items() if inspect.isfunction(value) and name[0] != "_"]
    missing = ", ".join(f"{name}()" for name in methods if not hasattr(genome, name))
    return f"a genome with {missing}, which '{genome.name}' lacks"


def supports_protocol(genome: Genome, protocol: type) -> bool:
    return get_unmet_requirement(genome, protocol) is None


def check_protocol(genome: Genome, protocol: type, subject: str, advice: str = "") -> None:
    """Raise a ValueError that names `subject`, such as a setting, unless `genome` supports `protocol`."""
    if requirement := get_unmet_requirement(genome, protocol):
        raise ValueError(f"{subject} requires {requirement}. {advice}".strip())
