"""Find the best agent for an environment among donors, tried as they are and after fine-tuning there."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from pydantic import Field

from agents.learners.learner import Learner
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather
from environments.core.keys import Key
from environments.core.settings import Count, Settings
from environments.genome import Genome
from transfer.remap import remap
from transfer.scores import compute_score_matrix


class LearnerWithState(Protocol):
    @property
    def learner(self) -> Learner: ...

    @property
    def state(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Entry:
    donor: int
    kind: Literal["direct", "tuned"]
    score: float
    policy: Policy
    state: Any = None
    """The learner's, after tuning."""


class Contest(Settings):
    episodes: Count = 4
    """Starts for each score."""
    finalists: int | None = Field(1, ge=0)
    """How many of the best donors are also tuned; null for all."""
    updates: Count = 1
    """Learner steps of tuning."""
    two_stage: bool = False
    """Enhanced POET's test: tune only donors that already beat the incumbent, and let only tuned ones win."""
    rescore: int = Field(16, ge=0, le=10**6)
    """The winner is scored again on this many fresh starts, as the maximum of noisy scores is biased upwards."""
    patience: Count | None = 200
    """The no-progress timeout of each donor's direct evaluation, in environment steps."""
    sample: bool | None = None
    """Whether scores use sampled actions, as for `score.sample`."""
    tuner: Learner | None = None
    """The learner for tuning. If null, the environment's own."""
    inherit: bool = False
    """An untuned winner keeps its donor's critic and optimiser state, if the learner and the channels are the same."""

    def find_winner(
        self, genome: Genome, donors: dict[int, Policy], learner: Learner, state: Any, score_threshold: float, key: Key
    ) -> Job[Entry | None]:
        """Return the best entry that scores above `score_threshold`, if any. `state` is the incumbent's, or None."""
        policies = [remap(policy, genome.layout()) for policy in donors.values()]
        scores = yield from compute_score_matrix(
            policies, [genome], self.episodes, key.child("starts"), self.patience, self.sample
        )
        direct = [
            Entry(id, "direct", score, policy) for id, score, policy in zip(donors, scores[:, 0], policies, strict=True)
        ]
        finalists = [entry for entry in _sort_by_score(direct) if entry.score > score_threshold or not self.two_stage]
        tuned = yield from gather(
            self._tune_entry(entry, genome, learner, state, key) for entry in finalists[: self.finalists]
        )

        entries = _sort_by_score(tuned if self.two_stage else direct + tuned)
        if not entries or entries[0].score <= score_threshold:
            return None
        winner, score = entries[0], entries[0].score
        if self.rescore:
            score = yield from self._score_policy(winner.policy, genome, self.rescore, key.child("rescore"))
        return (
            Entry(winner.donor, winner.kind, float(score), winner.policy, winner.state)
            if score > score_threshold
            else None
        )

    def create_state(
        self,
        winner: Entry,
        genome: Genome,
        learner: Learner,
        donor: LearnerWithState | None,
        incumbent_state: Any,
        key: Key,
    ) -> Any:
        """Return the state with which `learner` continues from `winner` on `genome`.

        It is the state of the winner's `donor` if that can be inherited. Otherwise it adopts the winner's policy into
        `incumbent_state`, or starts afresh from that policy if `incumbent_state` is None.
        """
        if self.inherit and winner.kind == "direct" and donor and _is_compatible(donor, learner, genome):
            return donor.state
        if incumbent_state is not None and winner.state is not None:
            return winner.state
        return _adopt_policy(learner, incumbent_state, winner.policy, key)

    def _score_policy(self, policy: Policy, genome: Genome, episodes: int, key: Key) -> Job[float]:
        return (yield from compute_score_matrix([policy], [genome], episodes, key, sample=self.sample)).item()

    def _tune_entry(self, entry: Entry, genome: Genome, learner: Learner, state: Any, key: Key) -> Job[Entry]:
        tuning_key = key.child("tune", entry.donor)
        learner = self.tuner or learner
        state = _adopt_policy(learner, None if self.tuner else state, entry.policy, tuning_key)
        state = yield from learner.train(state, [genome], tuning_key, self.updates)
        policy = learner.policy(state)
        score = yield from self._score_policy(policy, genome, self.episodes, key.child("starts"))
        return Entry(entry.donor, "tuned", score, policy, None if self.tuner else state)


def _is_compatible(donor: LearnerWithState, learner: Learner, genome: Genome) -> bool:
    return donor.learner == learner and learner.policy(donor.state).fits_layout(genome.layout())


def _adopt_policy(learner: Learner, state: Any, policy: Policy, key: Key) -> Any:
    return learner.init(policy, key) if state is None else learner.adopt(state, policy, key)


def _sort_by_score(entries: list[Entry]) -> list[Entry]:
    return [entries[i] for i in np.lexsort(([entry.donor for entry in entries], [-entry.score for entry in entries]))]
