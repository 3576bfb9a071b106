"""Mutate the environments of agents that are doing well, as candidates for `admit`."""

import itertools
from typing import ClassVar

from pydantic import Field

from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Count
from poet.stages.capabilities import PROPOSES_CANDIDATES, SCORES_PAIRS, Capability
from poet.stages.coevolution.admit import Admit
from poet.stages.coevolution.mutation_choice import MutationChoice, RandomChoice
from poet.stages.selectors import OldestSelector, Selector, select_hardest
from poet.stages.stage import Stage
from poet.state.proposals import Candidate, CandidateQueue, MutationStatistics
from poet.state.world import World


class Propose(Stage):
    name: str = "propose"
    provides: ClassVar[tuple[Capability, ...]] = (PROPOSES_CANDIDATES,)
    requires: ClassVar[tuple[Capability, ...]] = (SCORES_PAIRS,)
    threshold: float = 200.0
    """The score at which a pair may have children."""
    children: int = Field(8, ge=1, le=10_000)
    """Attempts. One that repeats an earlier environment is dropped."""
    selection: Selector = OldestSelector()
    """Which of the pairs that reach `threshold` are eligible; by default all."""
    hardest: Count | None = None
    """Only this many of the hardest eligible pairs are parents; null for all."""
    mutation: MutationChoice = RandomChoice()

    def __call__(self, world: World, key: Key) -> Job[None]:
        if self._is_admission_blocked(world):
            return done()
        parents = [pair for pair in world.get_active_pairs() if pair.score >= self.threshold]
        parents = self.selection.select_pairs(world, parents, key.child("selection").rng())
        parents = select_hardest(parents, self.hardest, lambda pair: pair.difficulty)
        mutate_genome = self.mutation.begin_round(world)
        candidates, seen = [], {pair.genome.identity() for pair in world.pairs.values()} if parents else set()
        for attempt in range(self.children if parents else 0):
            rng = key.child(attempt).rng()
            parent = parents[rng.integers(len(parents))]
            child, mutation = mutate_genome(parent.genome, rng)
            world.set_state(world.get_state(MutationStatistics).add_attempt(mutation))
            if child.identity() not in seen:
                seen.add(child.identity())
                candidates.append(Candidate(child, parent.id, mutation))
        world.set_state(CandidateQueue(tuple(candidates)))
        return done()

    def _is_admission_blocked(self, world: World) -> bool:
        """Return whether the next stage is an `admit` that would discard the candidates without scoring them."""
        stage_pairs = itertools.pairwise(world.config.stages.values())
        next_stage = next((second for first, second in stage_pairs if first is self), None)
        return isinstance(next_stage, Admit) and next_stage.is_due(world) and not next_stage.count_free_slots(world)

    def get_score_thresholds(self) -> dict[str, float]:
        return {"threshold": self.threshold}

    def mutates_genomes(self) -> bool:
        return True
