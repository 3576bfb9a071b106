"""The walker's genome: a terrain, a body and an objective, any of which may mutate."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from environments.core.endings import FINISHED
from environments.core.overrides import find_overrides
from environments.core.settings import normalise_key, normalise_name
from environments.genome import Difficulty, Genome, Layout
from environments.genome_protocols import (
    BodyDescription,
    Describable,
    EasySampleable,
    GeneRange,
    Interpolable,
    Sampleable,
    Widenable,
)
from environments.objectives import Objective, TaskReward
from environments.walker.bodies.assembly import assemble, compute_mass_properties
from environments.walker.bodies.body import Body
from environments.walker.bodies.description import describe_body
from environments.walker.bodies.mutation import OPERATORS, apply_operator, mutate_body, sample_body
from environments.walker.task import EFFORT, GRAVITY, PROGRESS
from environments.walker.terrains.accel import Level
from environments.walker.terrains.course import Course, Terrain, compute_push
from environments.walker.terrains.mixed import Mixed
from environments.walker.terrains.obstacles import Obstacles

if TYPE_CHECKING:
    import gymnasium

Rng = np.random.Generator

_REQUIRED_TERRAINS: dict[type, type[Terrain]] = {
    Sampleable: Level,
    EasySampleable: Level,
    Widenable: Obstacles,
    Interpolable: Obstacles,
}


class WalkerGenome(Genome):
    """Gymnasium's BipedalWalker, generalised."""

    domain_name: ClassVar[str] = "walker"

    name: str = "walker"
    terrain: Terrain = Obstacles()
    body: Body = Body()
    evolve: tuple[Literal["terrain", "body", "objective"], ...] = Field(("terrain",), min_length=1)
    """What mutation may change."""
    same_push: bool = False
    """Use one initial force in every episode, as POET's code does. Scores have no noise, but a policy can overfit."""

    def start(self, episode_seed: int | None, rng: Rng | None = None) -> tuple[Course, float]:
        """Return an episode's course and its initial horizontal force."""
        course, push = self.terrain.start(episode_seed, rng)
        return course, compute_push(self.terrain.seed or 0) if self.same_push else push

    def make_env(self, render_mode: str | None = None) -> "gymnasium.Env":
        """Return this genome's environment on the cpu engine."""
        from environments.walker.single import WalkerEnv

        return WalkerEnv(self, render_mode)

    def make_reference_env(self, render_mode: str | None = None) -> "gymnasium.Env":
        """Return this genome's environment on Box2D. Raise `UserError` if Box2D is not installed."""
        from environments.walker.reference import ReferenceWalker

        return ReferenceWalker(self, render_mode)

    def layout(self) -> Layout:
        return _get_layout(self.body)

    def has_custom_env(self) -> bool:
        """Return whether a subclass replaces POET's environment, which is the one that the fast engines simulate."""
        return bool(find_overrides(self, WalkerGenome, ("make_env", "make_reference_env")))

    def can_change_layout(self) -> bool:
        return "body" in self.evolve

    def get_observation_scale(self) -> float | None:
        return None if self.has_custom_env() else 1.0

    def mutate(self, rng: Rng) -> Self:
        """Change one of the evolving parts, and each of the others with probability 1/3."""
        chosen = self.evolve[rng.integers(len(self.evolve))]
        parts = [part for part in self.evolve if part == chosen or rng.random() < 1 / 3]
        mutations: dict[str, Callable[[Rng], object]] = {
            "terrain": self.terrain.mutate,
            "body": functools.partial(mutate_body, self.body),
            "objective": self._mutate_objective,
        }
        changes = {part: mutations[part](rng) for part in parts}
        return self.replace(**changes)

    def unseeded(self) -> Self:
        return self.replace(terrain=self.terrain.replace(seed=None))

    def operators(self) -> dict[str, Callable[[Rng], Self]]:
        operators: dict[str, Callable[[Rng], Self]] = {}
        if "terrain" in self.evolve and isinstance(self.terrain, Obstacles):
            operators |= {gene: functools.partial(self._mutate_gene, gene) for gene in self.terrain.mutable}
            if isinstance(self.terrain, Mixed):
                operators |= {
                    f"only {gene}": functools.partial(self._isolate_gene, gene) for gene in self.terrain.mutable
                }
        elif "terrain" in self.evolve:
            operators["terrain"] = lambda rng: self.replace(terrain=self.terrain.mutate(rng))
        if "body" in self.evolve:
            operators |= {name: functools.partial(self._mutate_body, name) for name in OPERATORS}
        if "objective" in self.evolve:
            operators["objective"] = lambda rng: self.replace(objective=self._mutate_objective(rng))
        return operators

    def get_unmet_requirement(self, protocol: type) -> str | None:
        if protocol is Describable and self.has_custom_env():
            return "POET's own walker environment, which this genome replaces"
        terrain_class = _REQUIRED_TERRAINS.get(protocol, Terrain)
        if isinstance(self.terrain, terrain_class):
            return None
        return f"genome.terrain.name {terrain_class.model_fields['name'].default!r}, got {self.terrain.name!r}"

    def _get_terrain[T: Terrain](self, terrain_class: type[T]) -> T:
        if not isinstance(self.terrain, terrain_class):
            raise TypeError(f"expected a {terrain_class.__name__} terrain, got {type(self.terrain).__name__}")
        return self.terrain

    def sample(self, rng: Rng) -> Self:
        return self.model_copy(update={"terrain": self._get_terrain(Level).sample(rng)})

    def sample_easy(self, rng: Rng) -> Self:
        return self.replace(terrain=self._get_terrain(Level).sample_easy(rng))

    def get_gene_ranges(self) -> Mapping[str, GeneRange]:
        return self._get_terrain(Obstacles).get_gene_ranges()

    def build_edge_level(self, gene: str, size: float) -> Self:
        return self.replace(terrain=self._get_terrain(Obstacles).build_edge_level(gene, size))

    def sample_inner_level(self, sizes: Sequence[tuple[str, float]], rng: Rng) -> Self:
        return self.replace(terrain=self._get_terrain(Obstacles).sample_inner_level(sizes, rng))

    def get_target_genes(self) -> dict[str, Any]:
        return self.terrain.to_dict()

    def parse_target_genes(self, genes: Mapping[str, Any]) -> dict[str, Any]:
        return _parse_target_terrain(genes).to_dict()

    def step_towards(self, genes: Mapping[str, Any], probability: float, rng: Rng) -> Self:
        target = _parse_target_terrain(genes)
        return self.replace(terrain=self._get_terrain(Obstacles).step_towards(target, probability, rng))

    def sample_body(self, rng: Rng) -> Self:
        return self.replace(body=sample_body(rng))

    def describe_body(self) -> BodyDescription:
        return describe_body(self.body)

    def compute_cost_of_work(self, feature_totals: np.ndarray) -> float | None:
        effort, progress = feature_totals[[EFFORT, PROGRESS]].tolist()
        weight = GRAVITY * sum(compute_mass_properties(part)[0] for part in assemble(self.body).parts)
        return 1000 * effort / (weight * progress) if progress > 1 else None

    def _mutate_objective(self, rng: Rng) -> Objective:
        return self.objective.mutate(rng, self.get_domain().reward_features)

    def _mutate_gene(self, gene: str, rng: Rng) -> Self:
        return self.replace(terrain=self._get_terrain(Obstacles).mutate_genes(rng, gene))

    def _isolate_gene(self, gene: str, rng: Rng) -> Self:
        return self.replace(terrain=self._get_terrain(Mixed).isolate_gene(gene).mutate_genes(rng, gene))

    def _mutate_body(self, operator: str, rng: Rng) -> Self:
        return self.replace(body=apply_operator(self.body, operator, rng))

    def parameters(self) -> np.ndarray | None:
        return self.terrain.parameters() if self.evolve == ("terrain",) else None

    def genes(self) -> dict[str, object]:
        genes = self.terrain.genes()
        if "body" in self.evolve or self.body != Body():
            genes["limbs"] = len(self.body.get_segments())
        if not isinstance(self.objective, TaskReward):
            genes["objective"] = self.objective.describe()
        return genes

    def difficulty(self) -> Difficulty:
        return self.terrain.difficulty()

    def successes(self, returns: np.ndarray, endings: np.ndarray) -> np.ndarray:
        return (returns >= self.solved_return) & (endings == FINISHED)

    def identity(self) -> Hashable:
        genes = tuple(value for field, value in self.terrain if field != "seed")
        return genes, self.body, self.objective.identity()

    def __hash__(self) -> int:
        return hash((self.terrain, self.body, self.objective.identity()))


@functools.lru_cache(maxsize=1024)
def _get_layout(body: Body) -> Layout:
    return Layout(body.get_observation_names(), tuple(segment.name for segment in body.get_segments()))


def _parse_target_terrain(genes: Mapping[str, Any]) -> Obstacles:
    """Genes without a `name` are those of an `obstacles` terrain, unless they include one that only `mixed` has."""
    keys = set(map(normalise_key, genes))
    has_mixed_gene = bool(keys & (Mixed.model_fields.keys() - Obstacles.model_fields.keys()))
    is_mixed = has_mixed_gene or normalise_name(genes.get("name")) == "mixed"
    return (Mixed if is_mixed else Obstacles).model_validate(genes)
