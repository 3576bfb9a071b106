"""A candidate's novelty: its mean distance to the k nearest of all earlier environments."""

from collections.abc import Sequence
from dataclasses import field
from typing import ClassVar

import numpy as np

from agents.learners.behaviour import compute_nearest_distances
from agents.optimisation import compute_centred_ranks
from agents.rollouts.jobs import Job, done, gather
from environments.core.keys import Key
from environments.core.settings import Component, Count
from environments.core.stored import stored_as
from environments.genome import Genome
from poet.state.world import World
from transfer.scores import compute_score_matrix


class Novelty(Component):
    """Subclass this, set `name`, add fields for the settings, and write `measure` as a job."""

    default_member: ClassVar[str] = "parameters"

    k: Count = 5
    """The number of nearest neighbours."""

    def measure(
        self, world: World, candidates: Sequence[Genome], bounds: tuple[float, float], key: Key
    ) -> Job[np.ndarray]:
        """Return one novelty for each of `candidates`; the highest is tried first. `bounds` is `admit.criterion`."""
        raise NotImplementedError(f"{type(self).__name__} needs a measure(world, candidates, bounds, key) method")

    def check(self, genome: Genome) -> None:
        """Raise a ValueError if this measure does not support `genome`."""


class ParameterNovelty(Novelty):
    """Original POET's: distance between genes."""

    name: str = "parameters"

    def measure(
        self, world: World, candidates: Sequence[Genome], bounds: tuple[float, float], key: Key
    ) -> Job[np.ndarray]:
        known = [np.asarray(pair.genome.parameters()) for pair in world.pairs.values()]
        vectors, novelty = [np.asarray(genome.parameters()) for genome in candidates], np.empty(len(candidates))
        for size in set(map(len, vectors)):  # A curriculum may have added pairs with another kind of genes.
            indices = [index for index, vector in enumerate(vectors) if len(vector) == size]
            comparable = np.array([vector for vector in known if len(vector) == size])
            novelty[indices] = compute_nearest_distances(np.array([vectors[i] for i in indices]), comparable, self.k)
        return done(novelty)

    def check(self, genome: Genome) -> None:
        parameters = genome.parameters()
        if parameters is None or not len(parameters):
            raise ValueError(
                "parameter novelty needs a fixed list of numeric genes, which CPPNs, bodies and objectives lack. "
                "Use novelty: pata-ec, which works for any genome."
            )


class FrontierNovelty(ParameterNovelty):
    """How far a candidate takes one gene beyond all solved environments. Failing that, it ranks by distance.

    A gene counts for less with each unsolved environment that is already beyond its frontier.
    """

    name: str = "frontier"

    def measure(
        self, world: World, candidates: Sequence[Genome], bounds: tuple[float, float], key: Key
    ) -> Job[np.ndarray]:
        distances = yield from super().measure(world, candidates, bounds, key)
        known = [(np.asarray(pair.genome.parameters()), pair.solved is not None) for pair in world.pairs.values()]
        gains = np.zeros(len(candidates))
        for index, vector in enumerate(np.asarray(genome.parameters()) for genome in candidates):
            comparable = [(row, is_solved) for row, is_solved in known if len(row) == len(vector)]
            if solved := [row for row, is_solved in comparable if is_solved]:
                frontier = np.max(solved, 0)
                attempt_counts = np.sum([row > frontier for row, _ in comparable], 0)
                gains[index] = ((vector - frontier) / (1 + attempt_counts) ** 2).max()
        return np.where(gains > 0, gains, -1 / (1 + distances))


@stored_as("ArchiveScores")
class ArchiveScores:
    """Retired agents never change, so their scores are cached."""

    agents: tuple[int, ...] = ()
    scores: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """(agents, pairs), in order of id."""


class PataEc(Novelty):
    """Enhanced POET's: an environment is described by how it ranks all agents, active and retired."""

    name: str = "pata-ec"
    episodes: Count = 1
    patience: Count | None = 200
    """The no-progress timeout, in environment steps."""

    def measure(
        self, world: World, candidates: Sequence[Genome], bounds: tuple[float, float], key: Key
    ) -> Job[np.ndarray]:
        genomes = [pair.genome for pair in world.pairs.values()]
        cache = world.get_state(ArchiveScores)
        retired = [id for id, pair in world.pairs.items() if pair.retired is not None]
        unscored = sorted(set(retired) - set(cache.agents))

        def score_agents(ids: Sequence[int], targets: Sequence[Genome]) -> Job[np.ndarray]:
            policies = [world.get_policy(world.pairs[id]) for id in ids]
            return compute_score_matrix(
                policies, targets, self.episodes, Key(world.config.seed).child("pata-ec"), self.patience
            )

        old_rows, new_rows = yield from gather(
            [
                score_agents(cache.agents, [*genomes[cache.scores.shape[1] :], *candidates]),
                score_agents([*unscored, *world.active_ids], [*genomes, *candidates]),
            ]
        )
        scores = np.vstack([np.hstack([cache.scores, old_rows]), new_rows])
        archive = scores[: len(retired), : len(genomes)].astype(np.float32)
        world.set_state(ArchiveScores((*cache.agents, *unscored), archive))
        descriptions = compute_pata_ec(scores.astype(np.float32), bounds)
        return compute_nearest_distances(descriptions[len(genomes) :], descriptions[: len(genomes)], self.k)


def compute_pata_ec(scores: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """From (agents, environments) scores to (environments, agents) ranks. Clipping ties the extremes."""
    return np.array([compute_centred_ranks(column) for column in scores.clip(*bounds).T])
