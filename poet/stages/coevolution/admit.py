"""Admit the most novel candidates that are neither too easy nor too hard, each with the best agent for it."""

import math
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from agents.learners.learner import Learner
from agents.rollouts.jobs import Job, gather, play
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count
from poet.stages.capabilities import ADDS_AGENTS, PROPOSES_CANDIDATES, Capability
from poet.stages.coevolution.novelty import Novelty, ParameterNovelty
from poet.stages.populate import choose_learner
from poet.stages.selectors import select_hardest
from poet.stages.stage import Stage
from poet.state.proposals import Candidate, CandidateQueue, MutationStatistics
from poet.state.rounding import round_score
from poet.state.world import Agent, World
from transfer.contest import Contest, Entry
from transfer.scores import build_score_request, compute_returns

if TYPE_CHECKING:
    from poet.config.schema import Config


class Admit(Stage):
    name: str = "admit"
    provides: ClassVar[tuple[Capability, ...]] = (ADDS_AGENTS,)
    requires: ClassVar[tuple[Capability, ...]] = (PROPOSES_CANDIDATES,)
    criterion: tuple[float, float] = (50.0, 300.0)
    """The minimal criterion: the minimum and maximum score of the parent's agent, and then of the best agent."""
    success_episodes: int = Field(0, ge=0, le=10_000)
    """If positive, the best agent must also succeed in one of this many starts. A good score alone does not show that a
    course can be finished."""
    require_novel: bool = False
    """Retired agents count towards the criterion's maximum too, so that no steps go to a child that ANNECS excludes."""
    admit_nearest: bool = False
    """If no child passes, admit the one whose score is nearest to the criterion, so that the search cannot stall."""
    novelty: Novelty = ParameterNovelty()
    shortlist: Count | None = None
    """Only this many of the hardest children that meet the criterion are ranked by novelty; null for all."""
    count: Count = 1
    """The most pairs admitted at once."""
    max_unsolved: Count | None = None
    """Admit none while this many pairs are unsolved."""
    unsolved_timeout: Count | None = None
    """A pair counts towards `max_unsolved` for only this many iterations, so that one that cannot be solved does not
    block the search."""
    contest: Contest = Contest()
    """Direct and proposal (fine-tuned) transfer evaluation, which chooses a child's agent."""
    parent_only: bool = False
    """A child always starts from its parent's agent. With `transfer: off`, this is POET without transfer."""

    @model_validator(mode="after")
    def _check_criterion_order(self) -> Self:
        if self.criterion[0] > self.criterion[1]:
            raise ValueError(f"criterion is [low, high], got {list(self.criterion)}; swap the two")
        return self

    def __call__(self, world: World, key: Key) -> Job[None]:
        candidates = world.pop_state(CandidateQueue).candidates
        free_slots = self.count_free_slots(world)
        if not candidates or not free_slots:
            return
        with_parents = [(world.get_policy(world.pairs[child.parent]), child.genome) for child in candidates]
        returns = yield from compute_returns(
            with_parents, self.contest.episodes, key.child("parents"), self.contest.patience, self.contest.sample
        )
        scores = returns.mean(1)
        viable = [child for child, score in zip(candidates, scores, strict=True) if self._meets_criterion(score)]
        admitted_count = (yield from self._admit_by_novelty(world, viable, free_slots, key)) if viable else 0
        if self.admit_nearest and not admitted_count:
            child = candidates[np.lexsort((-scores, np.abs(scores - scores.clip(*self.criterion))))[0]]
            if winner := (yield from self._find_best_agent(world, child, choose_learner(world), key.child("nearest"))):
                self._admit_candidate(world, child, winner, False, 0.0, key.child("nearest", "agent"))

    def _admit_by_novelty(self, world: World, viable: list[Candidate], max_count: int, key: Key) -> Job[int]:
        """Return the number of children that were admitted."""
        viable = select_hardest(viable, self.shortlist, lambda child: child.genome.difficulty().measure)
        novelty = yield from self.novelty.measure(world, [child.genome for child in viable], self.criterion, key)
        novelty = np.asarray(novelty, float)
        if novelty.shape != (len(viable),):
            raise UserError(f"Novelty '{self.novelty.name}' returned shape {novelty.shape}, expected ({len(viable)},).")

        queue, free_slots = np.argsort(-novelty, kind="stable").tolist(), max_count
        while queue and free_slots:
            batch, queue, learner = queue[:free_slots], queue[free_slots:], choose_learner(world)
            results = yield from gather(
                self._evaluate_candidate(world, viable[i], learner, key.child(i)) for i in batch
            )
            for i, (winner, is_novel) in zip(batch, results, strict=True):
                if winner and (is_novel or not self.require_novel):
                    self._admit_candidate(world, viable[i], winner, is_novel, float(novelty[i]), key.child(i, "agent"))
                    free_slots -= 1
        return max_count - free_slots

    def count_free_slots(self, world: World) -> int:
        """Return the most pairs that may be admitted now."""
        ages = [world.iteration - pair.admitted for pair in world.get_active_pairs() if pair.solved is None]
        unsolved_count = sum(age <= (self.unsolved_timeout or math.inf) for age in ages)
        return max(min(self.count, self.max_unsolved - unsolved_count), 0) if self.max_unsolved else self.count

    def _meets_criterion(self, score: float) -> bool:
        return bool(self.criterion[0] <= score <= self.criterion[1])

    def _find_best_agent(self, world: World, child: Candidate, learner: Learner, key: Key) -> Job[Entry | None]:
        ids = [child.parent] if self.parent_only else world.active_ids
        donors = {id: world.get_policy(world.pairs[id]) for id in ids}
        return self.contest.find_winner(child.genome, donors, learner, None, -math.inf, key)

    def _evaluate_candidate(
        self, world: World, child: Candidate, learner: Learner, key: Key
    ) -> Job[tuple[Entry | None, bool]]:
        """Return the best entry for `child` if it meets the criterion, and whether it does with the archive too."""
        winner = yield from self._find_best_agent(world, child, learner, key)
        if winner is None or not self._meets_criterion(winner.score):
            return None, False
        if self.success_episodes:
            seeds = key.child("success").seeds(self.success_episodes)
            outcomes = yield from play(
                build_score_request(child.genome, winner.policy, seeds, self.contest.patience, self.contest.sample)
            )
            if not child.genome.successes(outcomes.returns, outcomes.endings).any():
                return None, False
        archive = {pair.id: world.get_policy(pair) for pair in world.pairs.values() if pair.retired is not None}
        # The contest scores the best again. The maximum of noisy scores alone would rise with the archive's size.
        archive_contest = self.contest.replace(finalists=0, two_stage=False)
        too_good_entry = yield from archive_contest.find_winner(
            child.genome, archive, learner, None, self.criterion[1], key.child("archive")
        )
        return winner, too_good_entry is None

    def _admit_candidate(
        self, world: World, child: Candidate, winner: Entry, is_novel: bool, novelty: float, key: Key
    ) -> None:
        learner = choose_learner(world)
        donor = world.agents.get(world.pairs[winner.donor].agent)  # A retired parent has no learner state.
        agent = Agent(learner, self.contest.create_state(winner, child.genome, learner, donor, None, key))
        pair = world.add(child.genome, child.parent, agent, novel=is_novel, scores=(winner.score,))
        world.set_state(world.get_state(MutationStatistics).add_admission(child.mutation))
        world.log_admission(
            pair,
            donor=winner.donor,
            score=round_score(winner.score),
            novelty=round(novelty, 4),
            novel=is_novel,
            mutation=child.mutation,
            genes=child.genome.genes(),
        )

    def check(self, config: "Config") -> None:
        self.novelty.check(config.genome)

    def get_score_thresholds(self) -> dict[str, float]:
        return {"criterion": self.criterion[0]}
