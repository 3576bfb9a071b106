"""The evolution strategy of Salimans et al. (2017): mirrored sampling, centred ranks and Adam."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from agents.learners.es.perturbations import Perturbations
from agents.learners.learner import Learner
from agents.networks.layered import LayeredNetwork
from agents.networks.normaliser import Moments
from agents.optimisation import Adam, Schedule, compute_centred_ranks
from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all
from agents.rollouts.requests import Episodes
from environments.core.keys import Key
from environments.core.settings import NonNegative
from environments.core.stored import stored_as
from environments.genome import Genome

_UPDATES_BETWEEN_MOMENTS = 4


@stored_as("EsState")
class EsState:
    policy: Policy
    adam: Adam
    moments: Moments | None
    age: int
    """Update index for the `sigma` and `learning_rate` schedules."""


class Es(Learner):
    name: str = "es"
    directions: int = Field(64, ge=1, le=100_000)
    """Antithetic pairs, of two episodes each: half the population size."""
    sigma: Schedule = Schedule(start=0.1, decay=0.99, end=0.03)
    learning_rate: Schedule = Schedule(start=0.03, decay=0.99, end=0.01)
    head_start: int = Field(40, ge=0, le=10**6)
    """Schedule offset, in updates, for a pretrained policy, whose gait the large initial steps would destroy."""
    weight_decay: NonNegative = 0.0
    """L2 coefficient, added to the gradient as in the papers. Adam almost cancels it."""
    shrinkage: NonNegative = 0.15
    """Decoupled weight decay, as in AdamW. Without it weights grow until every unit saturates."""
    optimiser: Literal["adam", "sgd"] = "adam"

    def init(self, policy: Policy, key: Key) -> EsState:
        return EsState(policy, Adam.create(len(policy.weights)), None, self.head_start if policy.is_normalised else 0)

    def adopt(self, state: EsState, policy: Policy, key: Key) -> EsState:
        return replace(state, policy=policy) if policy.has_same_structure(state.policy) else self.init(policy, key)

    def step(self, state: EsState, genomes: Sequence[Genome], key: Key) -> Job[EsState]:
        observation_scale = genomes[0].get_observation_scale()
        needs_calibration = observation_scale is None or not isinstance(state.policy.network, LayeredNetwork)
        if needs_calibration and (state.moments is None or state.policy.is_untrained):
            policy = yield from self.shaping.calibrate_normaliser(state.policy, genomes[0], key.child("calibrate"))
            state = replace(state, policy=policy)
        perturbations = self.sample_perturbations(state, key)
        requests = perturbations.build_requests(genomes, **self.shaping.get_episode_limits())
        updates_normaliser = self.shaping.normalise and state.adam.count % _UPDATES_BETWEEN_MOMENTS == 0
        moment_requests = [
            Episodes(genomes[0], state.policy, key.seeds(1), record="moments", **self.shaping.get_episode_limits())
        ] * updates_normaliser
        outcomes = yield from play_all(requests + moment_requests)

        fitness = [
            self.shaping.fitness(result, request.genome) for request, result in zip(requests, outcomes, strict=False)
        ]
        state = self.apply_gradient(
            state, perturbations.estimate_gradient(compute_centred_ranks(np.concatenate(fitness)))
        )
        if updates_normaliser:
            policy, moments = self.shaping.update_normaliser(
                state.policy, state.moments, outcomes[-1].recordings, observation_scale
            )
            state = replace(state, policy=policy, moments=moments)
        return state

    def sample_perturbations(self, state: EsState, key: Key) -> Perturbations:
        return Perturbations(state.policy, self.sigma.get_value(state.age), self.directions, key)

    def apply_gradient(self, state: EsState, gradient: np.ndarray) -> EsState:
        gradient = gradient - self.weight_decay * state.policy.weights
        adam, step = state.adam.step(gradient)
        step = (step if self.optimiser == "adam" else gradient) - self.shrinkage * state.policy.weights
        change = self.learning_rate.get_value(state.age) * step
        return replace(
            state, policy=state.policy.with_weights(state.policy.weights + change), adam=adam, age=state.age + 1
        )
