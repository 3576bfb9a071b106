"""NSRA-ES (Conti et al., 2018): several ES centres that shift from reward to novelty whenever reward stagnates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from agents.learners.behaviour import Behaviour, compute_nearest_distances
from agents.learners.composition import check_nested_learner, hash_fitness_context
from agents.learners.es.learner import Es, EsState
from agents.learners.learner import Learner
from agents.optimisation import compute_centred_ranks
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather, play, play_all
from agents.rollouts.requests import Episodes
from environments.core.keys import Key
from environments.core.settings import Count, Fraction
from environments.core.stored import stored_as
from environments.genome import Genome

_EVALUATION_EPISODES = 5


@stored_as("NoveltyState")
class NoveltyState:
    policy: Policy
    """The best centre so far."""
    best_fitness: float
    """The fitness of `policy`."""
    centres: tuple[EsState, ...]
    descriptors: np.ndarray
    """Each centre's behaviour descriptor; empty until the first step after `init` or `adopt`."""
    archive: np.ndarray
    reward_weight: float
    stagnation: int
    fitness_context: str | None = None
    """The `hash_fitness_context` of `best_fitness`."""


class NsraEs(Learner):
    name: str = "nsra-es"
    es: Es = Es(head_start=0)
    """Updates the selected centre. It uses the outer `network` and `shaping`."""
    centres: int = Field(3, ge=1, le=100)
    behaviour: Behaviour = Behaviour()
    k: Count = 10
    reward_weight: Fraction = 1.0
    """Initial weight of reward against novelty. Held at 0 this is NS-ES, and at 0.5 NSR-ES."""
    adaptation: Fraction = 0.1
    """Added to the weight at a new best fitness, and subtracted after each `patience` updates without one."""
    patience: Count = 3
    """Stagnation limit, in updates."""
    archive_size: Count = 2000

    @model_validator(mode="after")
    def _check_nested_es(self) -> Self:
        check_nested_learner(self, self.es, "es")
        return self

    def init(self, policy: Policy, key: Key) -> NoveltyState:
        centres = (self.es.init(policy, key),) * self.centres
        return NoveltyState(policy, -np.inf, centres, np.empty(0), np.empty(0), self.reward_weight, 0)

    def adopt(self, state: NoveltyState, policy: Policy, key: Key) -> NoveltyState:
        """Move every centre to `policy`, and keep the optimisers, the novelty archive and the reward weight."""
        centres = tuple(self.es.adopt(centre, policy, key) for centre in state.centres)
        return NoveltyState(policy, -np.inf, centres, np.empty(0), state.archive, state.reward_weight, 0)

    def step(self, state: NoveltyState, genomes: Sequence[Genome], key: Key) -> Job[NoveltyState]:
        context = hash_fitness_context(genomes[0], self.shaping)
        if not state.descriptors.size:
            state = replace((yield from self._initialise_centres(state, genomes[0], key)), fitness_context=context)
        novelty_scores = compute_nearest_distances(state.descriptors, state.archive, self.k) + 1e-9
        index = int(key.child("centre").rng().choice(len(state.centres), p=novelty_scores / novelty_scores.sum()))
        centre = yield from self._update_centre(state, state.centres[index], genomes, key)

        policies = [centre.policy] if context == state.fitness_context else [centre.policy, state.policy]
        (descriptor, fitness), *reevaluated = yield from gather(
            self._evaluate_policy(policy, genomes[0], key.child("visit")) for policy in policies
        )
        if reevaluated:
            state = replace(state, best_fitness=reevaluated[0][1], fitness_context=context)
        descriptors = state.descriptors.copy()
        descriptors[index] = descriptor
        state = replace(
            state,
            centres=(*state.centres[:index], centre, *state.centres[index + 1 :]),
            descriptors=descriptors,
            archive=np.vstack([state.archive, descriptor])[-self.archive_size :],
        )
        if fitness > state.best_fitness:
            weight = min(state.reward_weight + self.adaptation, 1)
            return replace(state, policy=centre.policy, best_fitness=fitness, reward_weight=weight, stagnation=0)
        if state.stagnation + 1 < self.patience:
            return replace(state, stagnation=state.stagnation + 1)
        return replace(state, reward_weight=max(state.reward_weight - self.adaptation, 0), stagnation=0)

    def _initialise_centres(self, state: NoveltyState, genome: Genome, key: Key) -> Job[NoveltyState]:
        policy = yield from self.shaping.calibrate_normaliser(state.policy, genome, key)
        descriptor, fitness = yield from self._evaluate_policy(policy, genome, key.child("first"))
        return replace(
            state,
            policy=policy,
            best_fitness=fitness,
            centres=tuple(replace(centre, policy=policy) for centre in state.centres),
            descriptors=np.tile(descriptor, (len(state.centres), 1)),
            archive=np.vstack([state.archive.reshape(-1, len(descriptor)), descriptor]),
        )

    def _update_centre(self, state: NoveltyState, centre: EsState, genomes: Sequence[Genome], key: Key) -> Job[EsState]:
        perturbations = self.es.sample_perturbations(centre, key)
        requests = perturbations.build_requests(genomes, record="moments", **self.shaping.get_episode_limits())
        results = yield from play_all(requests)
        fitness = np.concatenate(list(map(self.shaping.fitness, results, (request.genome for request in requests))))
        behaviours = np.vstack([self.behaviour.compute_descriptors(item, state.policy.layout) for item in results])
        novelty, weight = compute_nearest_distances(behaviours, state.archive, self.k), state.reward_weight
        utilities = weight * compute_centred_ranks(fitness) + (1 - weight) * compute_centred_ranks(novelty)
        return self.es.apply_gradient(centre, perturbations.estimate_gradient(utilities))

    def _evaluate_policy(self, policy: Policy, genome: Genome, key: Key) -> Job[tuple[np.ndarray, float]]:
        """Return the mean behaviour descriptor and the mean fitness."""
        seeds = key.seeds(_EVALUATION_EPISODES)
        outcomes = yield from play(
            Episodes(genome, policy, seeds, record="moments", **self.shaping.get_episode_limits())
        )
        descriptor = self.behaviour.compute_descriptors(outcomes, policy.layout).mean(0)
        return descriptor, float(self.shaping.fitness(outcomes, genome).mean())

    def report(self, state: NoveltyState) -> dict[str, float]:
        return {"reward weight": round(state.reward_weight, 3)}

    def check(self, genome: Genome) -> None:
        super().check(genome)
        self.behaviour.get_channel_indices(self.network.get_layout(genome))
