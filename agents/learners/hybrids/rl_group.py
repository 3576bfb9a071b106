"""The RL learners of a hybrid: their rollouts, and their updates from their own and the population's experience."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agents.learners.experience import Experience, build_replay_chunks, join_chunks
from agents.learners.hybrids.search import Generation
from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.learners.reinforcement import RlLearner
from agents.policy import Policy
from agents.rollouts.jobs import Job, done, gather
from environments.core.keys import Key
from environments.genome import Genome

ReplayRouting = Literal["shared", "filtered", "private"]


@dataclass(frozen=True, eq=False)
class RlGroup[L: RlLearner]:
    learners: Sequence[L]
    states: tuple[Any, ...]

    def run_rollouts(self, counts: Sequence[int], genomes: Sequence[Genome], key: Key) -> Job[list[Experience]]:
        """Run `counts[i]` episodes with learner i, cycling through `genomes` from a random offset."""
        return gather(
            learner.collect_episodes(
                state, [genomes[(key.value + episode) % len(genomes)] for episode in range(count)], key.child(index)
            )
            for index, (learner, state, count) in enumerate(zip(self.learners, self.states, counts, strict=True))
        )

    def update_on_policy(self, rollouts: list[Experience], key: Key) -> Job[list[Any]]:
        return gather(
            learner.run_update(state, learner.split_shards(state, experience), key.child("learn", index))
            for index, (learner, state, experience) in enumerate(zip(self.learners, self.states, rollouts, strict=True))
        )

    def store_transitions(
        self: "RlGroup[OffPolicy]",
        rollouts: list[Experience],
        generation: Generation,
        routing: ReplayRouting,
        genomes: Sequence[Genome],
    ) -> "RlGroup[OffPolicy]":
        """Append the new transitions to each learner's replay buffer, as `routing` selects them.

        Learner i takes its rewards from the objective of `genomes[i]`.
        """
        rollout_chunks = [
            build_replay_chunks([trajectory for trajectory, _ in experience], learner.shaping)
            for learner, experience in zip(self.learners, rollouts, strict=True)
        ]
        member_indices = generation.rank_members()[: len(generation.members) // (2 if routing == "filtered" else 1)]
        parts = [] if routing == "private" else [*rollout_chunks, *(generation.experience[i] for i in member_indices)]
        shared_chunks = join_chunks(sum(parts, ()))
        states = tuple(
            learner.append_to_replay_buffer(state, private_chunks if routing == "private" else shared_chunks, genome)
            for learner, state, private_chunks, genome in zip(
                self.learners, self.states, rollout_chunks, genomes, strict=True
            )
        )
        return RlGroup(self.learners, states)

    def update_off_policy(
        self: "RlGroup[OffPolicy]", key: Key, target_policies: Sequence[Policy] = (), **options: Any
    ) -> Job[list[OffPolicyState]]:
        """Update each learner that has collected `steps` new transitions. See `OffPolicy.run_pending_updates`."""
        return gather(
            learner.run_pending_updates(state, key.child("learn", index), target_policies, **options)
            if learner.is_update_due(state)
            else done(state)
            for index, (learner, state) in enumerate(zip(self.learners, self.states, strict=True))
        )
