"""A genetic algorithm over networks, as in ERL (Khadka and Tumer, 2018): elites, tournaments, crossover, mutation."""

import math
from typing import ClassVar, Literal

import numpy as np

from agents.learners.experience import Replay, trim_replay
from agents.learners.hybrids import variation
from agents.learners.hybrids.search import Generation, Search, sample_mirrored
from agents.learners.hybrids.variation import MEMBER_REPLAY_CAPACITY, Member
from agents.networks.critic import Critic
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, Positive
from environments.core.stored import stored_as


@stored_as("Population")
class Population:
    best: np.ndarray
    members: np.ndarray
    """Elites, then tournament winners, then offspring."""
    memories: tuple[Replay, ...]
    """Each member's private replay buffer (PDERL's genetic memory)."""
    front: np.ndarray | None = None
    """With several objectives: their values for the last generation's nondominated members."""


class Genetic(Search):
    name: str = "ga"
    has_centre: ClassVar[bool] = False

    spread: Positive = 0.1
    """Standard deviation of the initial members around the initial policy."""
    elites: Fraction = 0.2
    tournament: Count = 3
    crossover: Literal["neurons", "distillation", "none"] = "neurons"
    mutation: Literal["sparse", "gaussian", "proximal"] = "sparse"
    mutation_chance: Fraction = 0.9
    """Mutation probability of each member that is not an elite."""
    mutation_strength: Positive = 0.1

    @property
    def needs_critic(self) -> bool:
        return self.crossover == "distillation"

    @property
    def needs_experience(self) -> bool:
        return self.needs_critic or self.mutation == "proximal"

    def start(self, policy: Policy, key: Key) -> Population:
        members = np.vstack([policy.weights, sample_mirrored(policy.weights, self.spread, self.size - 1, key)])
        return Population(policy.weights, members, ((),) * self.size)

    def ask(self, state: Population, key: Key) -> np.ndarray:
        return state.members[np.arange(self.size) % len(state.members)]  # `size` may differ from the state's.

    def tell(self, state: Population, generation: Generation, key: Key) -> Job[Population]:
        def build_member(index: int) -> Member:
            policy = generation.template.with_weights(generation.members[index])
            if not self.needs_experience:
                return Member(policy)
            inherited = () if index in generation.replaced_indices else state.memories[index % len(state.memories)]
            replay = trim_replay(inherited + generation.experience[index], MEMBER_REPLAY_CAPACITY)
            return Member(policy, replay, self.select_critic(generation, index) if generation.critics else None)

        ranked, rng = [build_member(index) for index in generation.rank_members()], key.rng()
        elite_count = max(math.ceil(self.elites * self.size), 1)
        winner_ranks = sorted(
            {int(rng.integers(self.size, size=self.tournament).min()) for _ in range(self.size - elite_count)}
        )
        parent_ranks = [(rank, rank) for rank in winner_ranks if rank >= elite_count]
        while elite_count + len(parent_ranks) < self.size:
            parent_ranks.append((int(rng.integers(elite_count)), int(rng.choice(winner_ranks))))
        children = yield from gather(
            self._create_child(ranked[max(ranks)], ranked[min(ranks)], key.child(index))
            for index, ranks in enumerate(parent_ranks)
        )
        population = ranked[:elite_count] + children
        members = np.array([member.policy.weights for member in population])
        return Population(members[0], members, tuple(member.replay for member in population))

    def select_critic(self, generation: Generation, index: int) -> Critic:
        """Return the critic that judges a crossover whose stronger parent is member `index`."""
        return generation.critics[0]

    def _create_child(self, weaker: Member, stronger: Member, key: Key) -> Job[Member]:
        child, policy = weaker, weaker.policy
        if weaker is not stronger and self.crossover == "neurons":
            crossed = variation.cross_neurons(
                policy.weights, stronger.policy.weights, policy.network, policy.shape, key.child("cross")
            )
            child = Member(policy.with_weights(crossed), stronger.replay)
        elif weaker is not stronger and self.crossover == "distillation" and stronger.critic:
            child = yield from variation.cross_by_distillation(weaker, stronger, stronger.critic, key.child("cross"))
        if key.child("chance").rng().random() >= self.mutation_chance:
            return child
        if self.mutation == "proximal":
            weights = yield from variation.mutate_proximally(child, self.mutation_strength, key)
        else:
            mutate = variation.mutate_sparsely if self.mutation == "sparse" else variation.mutate_gaussian
            weights = mutate(child.policy, self.mutation_strength, key)
        return Member(policy.with_weights(weights), child.replay)
