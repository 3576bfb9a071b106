"""Evaluate the members of a population on one set of environments and episode seeds."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.learners.behaviour import Behaviour
from agents.learners.experience import Replay, build_replay_chunks
from agents.learners.hybrids.search import Generation
from agents.learners.shaping import Shaping
from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all
from agents.rollouts.requests import Episodes, Outcomes
from environments.genome import Genome


@dataclass(frozen=True, eq=False)
class MemberEvaluator:
    """Every member runs every seed on every genome, so their fitness values are comparable."""

    template: Policy
    genomes: Sequence[Genome]
    seeds: np.ndarray
    shaping: Shaping
    behaviour: Behaviour | None
    """None if no behaviour descriptors are needed."""

    def evaluate_members(self, members: np.ndarray, record_transitions: bool = False) -> Job[Generation]:
        record = "transitions" if record_transitions else "moments" if self.behaviour else "nothing"
        options: dict[str, Any] = {"record": record, **self.shaping.get_episode_limits()}
        policies = [self.template.with_weights(weights) for weights in members]
        results = yield from play_all(
            Episodes(genome, policy, self.seeds, **options) for genome in self.genomes for policy in policies
        )
        fitness, features = [], []
        for genome, group in zip(self.genomes, itertools.batched(results, len(policies)), strict=True):
            summaries = np.array([outcomes.summaries for outcomes in group])
            fitness.append(self.shaping.fitness(Outcomes(summaries.ravel(), [], genome.get_domain()), genome))
            features.append(summaries["features"].mean(1))
        by_member = [results[index :: len(policies)] for index in range(len(policies))]
        return Generation(
            self.template,
            members,
            np.mean(fitness, 0).reshape(len(policies), -1).mean(1),
            np.array([self._describe_behaviour(group) for group in by_member if self.behaviour]),
            [self._build_replay(group) if record_transitions else () for group in by_member],
            features=np.mean(features, 0),
            genome=self.genomes[0],
        )

    def _describe_behaviour(self, results: list[Outcomes]) -> np.ndarray:
        assert self.behaviour
        return np.vstack([self.behaviour.compute_descriptors(each, self.template.layout) for each in results]).mean(0)

    def _build_replay(self, results: list[Outcomes]) -> Replay:
        return build_replay_chunks([recording for each in results for recording in each.recordings], self.shaping)
