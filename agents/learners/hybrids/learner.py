"""A population search, RL learners, and the mechanisms between them. Named hybrids are in `recipes.yaml`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from agents.learners.composition import hash_fitness_context
from agents.learners.experience import Experience
from agents.learners.hybrids.evaluation import MemberEvaluator
from agents.learners.hybrids.mechanisms import (
    Allocation,
)
from agents.learners.hybrids.rl_group import RlGroup
from agents.learners.hybrids.search import Generation
from agents.learners.hybrids.settings import HybridSettings
from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.off_policy.mechanisms import PeerLoss
from agents.networks.critic import Critic
from agents.plots import Plot
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather
from environments.core.keys import Key
from environments.core.stored import stored_as
from environments.genome import Genome

_MAX_EVALUATION_GENOMES = 4
_MAX_TARGET_POLICIES = 5


@stored_as("HybridState")
class HybridState:
    template: Policy
    """The architecture and normaliser that all members and learners share."""
    search: Any
    learners: tuple[Any, ...]
    allocation: Allocation
    novelty_archive: np.ndarray
    imitation_weight: float = 1.0
    generation: int = 0
    """Generations evaluated since `init` or `adopt`."""
    fitness_context: str | None = None
    """The `hash_fitness_context` of the fitness values in `search` and `allocation`."""
    diversity: OffPolicyState | None = None
    """The learner of `diversity_members`."""


class Hybrid(HybridSettings):
    name: str = "hybrid"

    def init(self, policy: Policy, key: Key) -> HybridState:
        learners = enumerate(self.build_rl_learners())
        return self._create_state(
            policy, [learner.init(policy, key.child("learner", i)) for i, learner in learners], key
        )

    def adopt(self, state: HybridState, policy: Policy, key: Key) -> HybridState:
        """Restart the search around `policy`. The RL learners keep their critics and replay buffers."""
        learner_states = [
            learner.adopt(learner_state, policy, key.child("learner", index))
            for index, (learner, learner_state) in enumerate(zip(self.build_rl_learners(), state.learners, strict=True))
        ]
        return replace(self._create_state(policy, learner_states, key), novelty_archive=state.novelty_archive)

    def _create_state(self, policy: Policy, learner_states: list[Any], key: Key) -> HybridState:
        search, allocation = self.search.start(policy, key.child("search")), Allocation.create(len(learner_states))
        return HybridState(policy, search, tuple(learner_states), allocation, np.empty(0))

    def policy(self, state: HybridState) -> Policy:
        return state.learners[0].policy if self.follow else state.template.with_weights(state.search.best)

    def report(self, state: HybridState) -> dict[str, float]:
        counts = zip(self.portfolio.discounts if self.portfolio else (), state.allocation.rollouts, strict=False)
        rollouts = {f"rollouts at {discount}": int(count) for discount, count in counts}
        return {**self.search.report(state.search), **rollouts}

    def get_plots(self, state: HybridState) -> list[Plot]:
        return self.search.get_plots(state.search)

    def step(self, state: HybridState, genomes: Sequence[Genome], key: Key) -> Job[HybridState]:
        genomes = self._select_genomes(genomes, key)
        if not state.generation:
            state = self.adopt(
                state, (yield from self.shaping.calibrate_normaliser(state.template, genomes[0], key)), key
            )
        if self.follow:
            state = replace(state, search=replace(state.search, best=state.learners[0].policy.weights))
        if self._is_surrogate_generation(state, key):
            return (yield from self._run_surrogate_generation(state, key))

        behaviour = self.behaviour if self._uses_behaviours else None
        evaluator = MemberEvaluator(state.template, genomes, key.seeds(self.episodes), self.shaping, behaviour)
        state = yield from self._refresh_stored_fitness(state, evaluator)
        members, replaced_indices = yield from self._propose_members(state, key)
        record_transitions = self.search.needs_experience or self._shares_replay
        jobs: list[Job[Any]] = [
            evaluator.evaluate_members(members, record_transitions),
            self._run_rollouts(state, genomes, key.child("explore")),
            self._evaluate_followed_actor(state, evaluator),
        ]
        generation, rollouts, actor_fitness = yield from gather(jobs)
        generation = replace(generation, critics=self.get_critics(state), replaced_indices=replaced_indices)
        state, generation = self._add_novelty(state, generation)
        jobs = [
            self.search.tell(state.search, generation, key.child("tell")),
            self._update_rl_learners(state, generation, rollouts, genomes[0], key),
        ]
        search, state = yield from gather(jobs)
        state = self._install_search_state(state, search, has_improved=generation.fitness.max() > actor_fitness)
        return replace(state, generation=state.generation + 1)

    def get_critics(self, state: HybridState) -> tuple[Critic, ...]:
        return tuple(learner_state.critic for learner_state in state.learners) if self.search.needs_critic else ()

    @property
    def _stores_fitness(self) -> bool:
        return self.search.stores_fitness or bool(self.portfolio)

    def _select_genomes(self, genomes: Sequence[Genome], key: Key) -> list[Genome]:
        """Return the genomes on which this generation is evaluated.

        One random genome suffices to compare members with each other. Stored fitness stays valid only while the
        genomes stay the same, so a small set, such as that of `train.fresh_courses`, is used whole.
        """
        if self._stores_fitness and len(distinct := list(dict.fromkeys(genomes))) <= _MAX_EVALUATION_GENOMES:
            return distinct
        return [genomes[key.value % len(genomes)]]

    def _refresh_stored_fitness(self, state: HybridState, evaluator: MemberEvaluator) -> Job[HybridState]:
        """Re-evaluate the search's members and reset the portfolio if their fitness belongs to another context."""
        if not self._stores_fitness:
            return state
        context = hash_fitness_context(*evaluator.genomes, self.shaping, self.behaviour)
        if context == state.fitness_context:
            return state
        search = yield from self.search.reevaluate_members(state.search, evaluator.evaluate_members)
        return replace(state, search=search, allocation=Allocation.create(len(state.learners)), fitness_context=context)

    def _is_surrogate_generation(self, state: HybridState, key: Key) -> bool:
        if not (self.surrogate and self.surrogate.use == "generations" and state.generation):
            return False
        return self.surrogate.is_ready(state.learners[0]) and key.child("imagine").rng().random() < self.surrogate.share

    def _run_surrogate_generation(self, state: HybridState, key: Key) -> Job[HybridState]:
        """Select by the critic's estimates alone. The current best is member 0, and is ranked first."""
        assert self.surrogate
        members = self.search.ask(state.search, key.child("ask"))
        members[0] = state.search.best
        fitness = yield from self.surrogate.estimate_fitness(members, state.template, state.learners[0], key)
        has_improved = fitness.max() > fitness[0]
        fitness[0] = fitness.max()
        critics = self.get_critics(state)
        generation = Generation(state.template, members, fitness, np.empty(0), [()] * len(members), critics, (0,))
        search = yield from self.search.tell(state.search, generation, key.child("tell"))
        return self._install_search_state(state, search, has_improved)

    def _propose_members(self, state: HybridState, key: Key) -> Job[tuple[np.ndarray, tuple[int, ...]]]:
        """Return the members to evaluate, and the indices of those that differ from the search's samples."""
        samples = self.search.ask(state.search, key.child("ask"))
        members = samples.copy()
        if self.surrogate and self.surrogate.use == "prefilter" and self.surrogate.is_ready(state.learners[0]):
            pool = np.vstack([self.search.ask(state.search, key.child("pool", i)) for i in range(self.surrogate.pool)])
            estimates = yield from self.surrogate.estimate_fitness(pool, state.template, state.learners[0], key)
            count = round(self.surrogate.share * len(members))
            members[:count] = pool[np.argsort(-estimates, kind="stable")[:count]]
        stop = len(members)
        for label, mechanism, learner_state in (
            ("improve", self.gradient_members, state.learners[0] if state.learners else None),
            ("diversify", self.diversity_members, state.diversity),
        ):
            rows = slice(max(stop - (mechanism.count_members(len(members)) if mechanism else 0), 0), stop)
            if (
                mechanism
                and learner_state
                and isinstance(self.rl, OffPolicy)
                and self.rl.is_critic_ready(learner_state)
            ):
                parents = self.search.sample_parents(state.search, members[rows], key.child(label, "parents"))
                members[rows] = yield from mechanism.improve_members(
                    parents, state.template, self.rl, learner_state, key.child(label)
                )
            stop = rows.start
        if self.inject_every and (state.generation + 1) % self.inject_every == 0:
            members[-len(state.learners) :] = [learner_state.policy.weights for learner_state in state.learners]
        return members, tuple(np.flatnonzero((members != samples).any(1)).tolist())

    def _evaluate_followed_actor(self, state: HybridState, evaluator: MemberEvaluator) -> Job[float]:
        if not (self.follow and self.follow.only_if_better):
            return -np.inf
        return (yield from evaluator.evaluate_members(state.learners[0].policy.weights[None])).fitness[0]

    def _run_rollouts(self, state: HybridState, genomes: Sequence[Genome], key: Key) -> Job[list[Experience]]:
        learners, total = self.build_rl_learners(), self.rollouts
        if learners and not isinstance(self.rl, OffPolicy):  # An on-policy batch cannot span generations.
            total = max(total, learners[0].get_batch_size(state.learners[0], genomes[0]))
        if self.portfolio:
            counts = self.portfolio.allocate_rollouts(state.allocation, total, key)
        else:
            counts = [-(-total // len(learners)) for _ in learners]
        return RlGroup(learners, state.learners).run_rollouts(counts, genomes, key)

    def _add_novelty(self, state: HybridState, generation: Generation) -> tuple[HybridState, Generation]:
        if not self.novelty:
            return state, generation
        archive = np.vstack([state.novelty_archive.reshape(-1, generation.behaviours.shape[1]), generation.behaviours])
        return (
            replace(state, novelty_archive=archive[-self.novelty.archive_size :]),
            replace(generation, blend_with_novelty=functools.partial(self.novelty.blend_ranks, archive)),
        )

    def _update_rl_learners(
        self, state: HybridState, generation: Generation, rollouts: list[Experience], genome: Genome, key: Key
    ) -> Job[HybridState]:
        group = RlGroup(self.build_rl_learners(), state.learners)
        returns = [
            [float(self.shaping.compute_rewards(*episode).sum()) for episode in episodes] for episodes in rollouts
        ]
        if self.portfolio:
            state = replace(state, allocation=self.portfolio.record_returns(state.allocation, returns))
        if not isinstance(self.rl, OffPolicy):
            return replace(state, learners=tuple((yield from group.update_on_policy(rollouts, key))))

        genomes = [genome.replace(objective=objective) for objective in self.search.get_rl_objectives()]
        group = group.store_transitions(rollouts, generation, self.replay, genomes or [genome] * len(group.states))
        options: dict[str, Any] = {}
        is_update_due = self.rl.is_update_due(group.states[0])
        if self.imitation and is_update_due and self.imitation.is_due(returns[0], generation.fitness):
            teacher = state.template.with_weights(generation.members[generation.fitness.argmax()])
            weight = self.imitation.adapt_weight(state.imitation_weight, group.states[0], teacher, key)
            state, options["peers"] = replace(state, imitation_weight=weight), PeerLoss(teacher, weight)
        if self.diversity_members and is_update_due:
            arguments = group.learners[0], state.diversity, group.states[0], self.behaviour, key.child("diversity")
            state = replace(state, diversity=(yield from self.diversity_members.update_critic(*arguments)))
        learner_states = yield from group.update_off_policy(key, self._select_target_policies(generation), **options)
        return replace(state, learners=tuple(learner_states))

    def _select_target_policies(self, generation: Generation) -> list[Policy]:
        """Return the members that supply the critic's target actions if the RL actor never acts, as in CEM-RL."""
        if self.rollouts or self.inject_every or self.follow:
            return []
        count = self.gradient_members.count_members(len(generation.members)) if self.gradient_members else 0
        members = generation.members[-count:][-_MAX_TARGET_POLICIES:]  # A count of 0 selects all.
        return [generation.template.with_weights(weights) for weights in members]

    def _install_search_state(self, state: HybridState, search: Any, has_improved: bool) -> HybridState:
        """Replace the search state. With `follow`, add a fraction of the centre's change to each RL actor."""
        if self.follow and (has_improved or not self.follow.only_if_better):
            change = self.follow.rate * (search.best - state.search.best)
            learner_states = (
                learner.with_policy(old, old.policy.with_weights(old.policy.weights + change))
                for learner, old in zip(self.build_rl_learners(), state.learners, strict=True)
            )
            state = replace(state, learners=tuple(learner_states))
        return replace(state, search=search)
