"""Mechanisms that couple a population to RL learners. Each one validates its own requirements."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from agents.learners.behaviour import compute_nearest_distances
from agents.learners.hybrids.search import Search
from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.off_policy.mechanisms import adapt_attraction, measure_action_distance
from agents.learners.off_policy.td3 import Td3
from agents.learners.reinforcement import RlLearner
from agents.optimisation import compute_centred_ranks
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, gather
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, NonNegative, Positive, Settings, Steps
from environments.core.stored import stored_as


@dataclass(frozen=True)
class HybridComponents:
    """The settings of a hybrid that mechanisms depend on. Each `require_` method raises ValueError if unmet."""

    search: Search
    rl: RlLearner | None
    rollouts: int
    uses_behaviours: bool

    def require_rl(self, kind: type[RlLearner] = RlLearner, requirement: str = "rl set to td3, sac or ppo") -> None:
        if not isinstance(self.rl, kind):
            raise ValueError(f"requires {requirement}, got rl: {self.rl.name if self.rl else 'null'}.")

    def require_critic(self) -> None:
        self.require_rl(OffPolicy, "a critic (rl set to td3 or sac)")

    def require_rollouts(self) -> None:
        if not self.rollouts:
            raise ValueError("requires rollouts > 0, got 0.")

    def require_selection_by_score(self) -> None:
        if not self.search.selects_by_score:
            raise ValueError(f"search '{self.search.name}' selects by measured returns only. Use ga or cem.")

    def require_centre(self) -> None:
        if not self.search.has_centre:
            raise ValueError(f"requires a search with a centre, such as spawn, ars or cem, got '{self.search.name}'.")


class Mechanism(Settings):
    def check_requirements(self, components: HybridComponents) -> None:
        """Raise ValueError, naming the setting to change, if this mechanism cannot work with `components`."""


class GradientMembers(Mechanism):
    """Some members take policy gradient steps on the RL critic before their evaluation (CEM-RL, PGA-ME)."""

    share: Fraction = 0.5
    updates: Count = 50
    batch: int = Field(128, ge=1, le=4096)
    learning_rate: Positive = 1e-3

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_critic()

    def count_members(self, population_size: int) -> int:
        """Return the number of members that take gradient steps. They are the last rows of the population."""
        return round(self.share * population_size)

    def improve_members(
        self, parents: np.ndarray, template: Policy, learner: OffPolicy, state: OffPolicyState, key: Key
    ) -> Job[np.ndarray]:
        """Return `parents` after their gradient steps on the critic of `state`."""
        from agents.learners.hybrids.member_updates import improve_policy

        penalty = learner.saturation_penalty if isinstance(learner, Td3) else 0.0
        arguments = state.critic, state.replay, self.updates, self.batch, self.learning_rate, penalty
        improved = yield from gather(
            call(improve_policy, template.with_weights(weights), *arguments, key.child(index))
            for index, weights in enumerate(parents)
        )
        return np.reshape(improved, parents.shape)


@stored_as("Allocation")
class Allocation:
    values: np.ndarray
    """An exponential moving average of each learner's returns."""
    rollouts: np.ndarray

    @classmethod
    def create(cls, learner_count: int) -> "Allocation":
        return cls(np.zeros(learner_count), np.zeros(learner_count, int))


class Portfolio(Mechanism):
    """Several learners that differ in discount, with rollouts allocated by an upper confidence bound (CERL)."""

    discounts: tuple[Fraction, ...] = Field((0.9, 0.99, 0.997, 0.9995), min_length=1, max_length=32)
    """One learner for each. They replace `rl.discount`."""
    exploration: NonNegative = 0.9
    rate: Fraction = 0.2
    """Weight of the latest return in each learner's moving average."""

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_rl()
        components.require_rollouts()
        if components.search.get_rl_objectives():
            raise ValueError(f"search '{components.search.name}' already has a learner for each objective.")

    def compute_probabilities(self, allocation: Allocation) -> np.ndarray:
        advantages = allocation.values - allocation.values.min()
        bonus = self.exploration * np.sqrt(np.log(allocation.rollouts.sum()) / allocation.rollouts)
        upper_bounds = advantages / (advantages.sum() + 0.1) + bonus + 1e-12
        return upper_bounds / upper_bounds.sum()

    def allocate_rollouts(self, allocation: Allocation, rollout_count: int, key: Key) -> list[int]:
        """Return each learner's rollout count. The counts are equal until every learner has a value."""
        if not allocation.rollouts.all():
            return [max(rollout_count // len(self.discounts), 1)] * len(self.discounts)
        return key.rng().multinomial(rollout_count, self.compute_probabilities(allocation)).tolist()

    def record_returns(self, allocation: Allocation, returns: list[list[float]]) -> Allocation:
        values, rollouts = allocation.values.copy(), allocation.rollouts.copy()
        for index, learner_returns in enumerate(returns):
            for episode_return in learner_returns:
                values[index] += (self.rate if rollouts[index] else 1) * (episode_return - values[index])
                rollouts[index] += 1
        return Allocation(values, rollouts)


class Follow(Mechanism):
    """The search is centred on the RL actor, which takes a soft update towards its result (SUPE-RL, FiDi-RL)."""

    rate: Fraction = 0.3
    only_if_better: bool = True
    """Update only if some member outscores the actor on the same episode seeds."""

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_rl()
        components.require_centre()


class Surrogate(Mechanism):
    """The critic's mean Q-value replaces fitness."""

    use: Literal["generations", "prefilter"] = "prefilter"
    """For whole generations, which then cost no steps (SC-ERL); or to select members from a larger pool (PGPS)."""
    share: Fraction = 0.5
    """The fraction of generations, or of members."""
    pool: int = Field(10, ge=1, le=1000)
    """Candidates for each member, when prefiltering."""
    states: int = Field(512, ge=1, le=100_000)
    after: Steps = 2000
    """Critic updates before the surrogate is used."""

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_critic()
        if self.use == "prefilter":
            components.require_centre()
        elif components.uses_behaviours:
            raise ValueError(
                "use: generations runs no episodes, so it has no behaviours for novelty or map-elites. "
                "Remove the surrogate, or those."
            )
        else:
            components.require_selection_by_score()

    def is_ready(self, state: OffPolicyState) -> bool:
        return state.critic.adam.count > self.after

    def estimate_fitness(
        self, members: np.ndarray, template: Policy, state: OffPolicyState, key: Key
    ) -> Job[np.ndarray]:
        from agents.learners.hybrids.member_updates import estimate_fitness

        return call(estimate_fitness, template, members, state.critic, state.replay, self.states, key)


class Imitation(Mechanism):
    """While the RL actor scores below the population, its loss penalises distance from the best member (PGPS)."""

    distance: Positive = 0.05
    """The target mean squared action difference. The penalty's weight doubles or halves to track it."""

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_rl(Td3, "rl set to td3")
        components.require_rollouts()

    def is_due(self, learner_returns: list[float], fitness: np.ndarray) -> bool:
        return bool(learner_returns and np.mean(learner_returns) < fitness.mean() - fitness.std())

    def adapt_weight(self, weight: float, state: OffPolicyState, teacher: Policy, key: Key) -> float:
        distance = measure_action_distance(state.policy, teacher, state.replay, key)
        return adapt_attraction(weight, distance, self.distance)


class NoveltyBonus(Mechanism):
    """Selection ranks members partly by their behaviour's distance from earlier members'."""

    weight: Fraction = 0.5
    k: Count = 10
    archive_size: Count = 2000

    def check_requirements(self, components: HybridComponents) -> None:
        components.require_selection_by_score()

    def blend_ranks(self, archive: np.ndarray, fitness: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        novelty = compute_nearest_distances(behaviours, archive, self.k)
        return (1 - self.weight) * compute_centred_ranks(fitness) + self.weight * compute_centred_ranks(novelty)
