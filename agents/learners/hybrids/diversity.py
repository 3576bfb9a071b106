"""QD-PG's diversity policy gradient (Pierrot et al., 2020): a second critic, whose reward is a state's novelty."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from agents.learners.behaviour import Behaviour, compute_nearest_distances
from agents.learners.experience import sample_rows
from agents.learners.hybrids.mechanisms import GradientMembers
from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Count
from environments.core.stored import Chunk


class DiversityMembers(GradientMembers):
    """Some members take policy gradient steps towards states that the population has rarely visited.

    A state's descriptor is its `behaviour` channels, so this suits continuous ones, such as a position.
    """

    k: Count = 10
    """A state's reward is its mean distance to this many nearest of the reference states."""
    reference_states: int = Field(256, ge=1, le=100_000)
    """Drawn from the replay buffer for each round of updates."""
    transitions: int = Field(2048, ge=1, le=10**6)
    """How many are drawn and rewarded for each round of updates."""

    def update_critic(
        self,
        learner: OffPolicy,
        state: OffPolicyState | None,
        source: OffPolicyState,
        behaviour: Behaviour,
        key: Key,
    ) -> Job[OffPolicyState]:
        """Return the diversity learner's state after as many updates as `source`, the RL learner's, has pending."""
        layout, rng = source.policy.layout, key.rng()
        reward_column = 2 * len(layout.observations) + len(layout.actions) + 1
        rows = sample_rows(source.replay, self.transitions + self.reference_states, reward_column, rng)
        next_observations = rows[:, reward_column - 1 - len(layout.observations) :]
        descriptors, references = np.split(
            next_observations[:, behaviour.get_channel_indices(layout)], [self.transitions]
        )
        novelty = compute_nearest_distances(descriptors, references, self.k)
        rewarded = np.column_stack([rows[: self.transitions], novelty / (novelty.mean() + 1e-12)]).astype(np.float32)
        state = replace(
            state or learner.init(source.policy, key),
            replay=(Chunk.from_array(rewarded),),
            feature_weights=np.ones(1, np.float32),
            pending_steps=source.pending_steps,
        )
        return (yield from learner.run_pending_updates(state, key.child("learn")))
