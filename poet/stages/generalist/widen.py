"""Automatic domain randomisation (Akkaya et al., 2019): one agent, on gene ranges that widen as it learns."""

from dataclasses import field, replace
from typing import TYPE_CHECKING, cast

import numpy as np
from pydantic import Field

from agents.learners.recorded_step import get_recording_learner
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Count, Positive
from environments.core.stored import stored_as
from environments.genome_protocols import Widenable, check_protocol
from poet.stages.generalist.shared_agent import GENERALIST_ID, GeneralistStage
from poet.state.world import Agent, Pair, World

if TYPE_CHECKING:
    from poet.config.schema import Config


@stored_as("Edge")
class Edge:
    """The upper bound of one gene's range."""

    gene: str
    size: float
    pending_returns: tuple[float, ...] = ()
    """Training returns since the last comparison with the threshold."""
    training_return: float | None = None
    """The mean that was last compared with the threshold."""


@stored_as("EdgeTable")
class EdgeTable:
    edges: dict[int, Edge] = field(default_factory=dict)
    """By the id of the pair that holds the edge's genome, active or retired."""


class Widen(GeneralistStage):
    """Each mutable gene has an edge: a pair whose courses have that feature alone, at the largest size reached."""

    name: str = "widen"
    threshold: float = 20.0
    """The mean training return at which an edge moves outwards. A high one fixes the gait on small obstacles."""
    episodes: Count = 16
    """How many episodes that mean is over."""
    stride: Positive = 0.5
    """ADR's boundary step size: how far an edge moves, in mutation steps."""
    inner_levels: int = Field(8, ge=0, le=10_000)
    """Mixtures of features drawn from inside the edges, in each iteration. Each gets as many episodes as an edge."""

    def __call__(self, world: World, key: Key) -> Job[None]:
        edges, rng = dict(world.get_state(EdgeTable).edges), key.rng()
        if not edges:
            for gene in _get_base_genome(world).get_gene_ranges():
                self._add_edge(world, edges, GENERALIST_ID, Edge(gene, 0.0))
        pairs = [pair for pair in world.get_active_pairs() if pair.id in edges]
        genomes = [pair.genome for pair in pairs]
        sizes = [(edges[pair.id].gene, edges[pair.id].size) for pair in pairs]
        genomes += [_get_base_genome(world).sample_inner_level(sizes, rng) for _ in range(self.inner_levels)]

        agent = world.agents[GENERALIST_ID]
        learner = get_recording_learner(agent.learner)
        step = yield from learner.step_with_records(agent.state, genomes, key, fill_batch=True)
        world.agents[GENERALIST_ID] = Agent(agent.learner, step.state)
        for pair, episodes in zip(pairs, step.episodes, strict=False):
            self._update_edge(world, edges, pair, [episode.true_return for episode in episodes])
        world.set_state(EdgeTable(edges))

    def _update_edge(self, world: World, edges: dict[int, Edge], pair: Pair, new_returns: list[float]) -> None:
        edge = edges[pair.id]
        returns = (*edge.pending_returns, *new_returns)
        if len(returns) < self.episodes:
            edges[pair.id] = replace(edge, pending_returns=returns)
            return
        mean_return = float(np.mean(returns))
        edges[pair.id] = replace(edge, pending_returns=(), training_return=mean_return)
        if mean_return >= self.threshold and edge.size < _get_base_genome(world).get_gene_ranges()[edge.gene].max_size:
            self._add_edge(world, edges, pair.id, edge)
            world.retire(pair)

    def _add_edge(self, world: World, edges: dict[int, Edge], parent_id: int, previous: Edge) -> None:
        """Add the edge one stride beyond `previous`."""
        gene, (step, max_size) = previous.gene, _get_base_genome(world).get_gene_ranges()[previous.gene]
        size = min(round(previous.size + self.stride * step, 6), max_size)
        genome = _get_base_genome(world).build_edge_level(gene, size)
        pair = world.add(genome, parent_id, GENERALIST_ID)
        edges[pair.id] = Edge(gene, size)
        world.log_admission(pair, genes=genome.genes())

    def check(self, config: "Config") -> None:
        get_recording_learner(config.learner)
        check_protocol(config.genome, Widenable, "stage 'widen'")
        super().check(config)

    def get_score_thresholds(self) -> dict[str, float]:
        return {"threshold": self.threshold}

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        edge = world.get_state(EdgeTable).edges.get(pair.id)
        if edge is None:
            return {}
        return {"size": edge.size} | ({} if edge.training_return is None else {"training return": edge.training_return})


def _get_base_genome(world: World) -> Widenable:
    return cast(Widenable, world.config.genome)
