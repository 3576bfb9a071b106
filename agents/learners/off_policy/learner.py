"""The base of TD3 and SAC: a replay buffer, a critic ensemble with target networks, and an update-to-data ratio."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np
from pydantic import Field

from agents.learners.experience import Replay, build_replay_chunks, count_transitions, trim_replay
from agents.learners.off_policy.mechanisms import ActionSearch, PeerLoss, SelfRegularisation
from agents.learners.reinforcement import RlLearner
from agents.learners.shaping import Shaping
from agents.networks.critic import Critic
from agents.networks.mlp import Mlp
from agents.networks.network import Network
from agents.networks.q_search import QSearch
from agents.optimisation import Adam
from agents.policy import Policy
from agents.rollouts.jobs import Job
from agents.rollouts.segments import OpenEpisodes
from agents.rollouts.transitions import Transitions
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, Positive, Steps
from environments.core.stored import stored_as
from environments.genome import Genome

_CRITIC_COPY_SPREAD = 0.5
"""The other critics of a `q-search` policy start at its weights plus this fraction of a random initialisation."""


@stored_as("OffPolicyState")
class OffPolicyState:
    policy: Policy
    adam: Adam
    target_actor: np.ndarray
    critic: Critic
    target_critic: np.ndarray
    temperature: float
    replay: Replay
    feature_weights: np.ndarray
    """The latest objective's weights, which turn stored reward features into rewards."""
    episode_length: float
    pending_steps: int = 0
    """Transitions stored since the last update, not counting those before `warm_up`."""
    critic_warm_up_start: int = 0
    """The critic's update count at the last adoption."""
    open_episodes: tuple[OpenEpisodes, ...] = ()
    """Of each shard, with `lanes`."""
    diagnostics: dict[str, float] = field(default_factory=dict)


class OffPolicy(RlLearner):
    network: Network = Mlp(hidden=(64, 64), activation="relu")
    shaping: Shaping = Shaping(patience=200)
    discount: Fraction = 0.98
    steps: int = Field(2048, ge=1, le=10**7)
    """Environment steps between updates."""
    updates_per_step: float = Field(0.125, gt=0, le=100)
    """Update-to-data ratio. The papers use 1, but on the fast engine a step costs a thousandth of an update."""
    batch: int = Field(256, ge=1, le=65_536)
    capacity: int = Field(300_000, ge=1, le=10**8)
    """Replay buffer size."""
    warm_up: Steps = 5000
    """Steps before learning starts (`learning_starts`)."""
    critic_warm_up: Steps = 1000
    """Critic-only updates after `init` or an adoption, so that an inaccurate critic does not degrade the actor."""
    critics: int = Field(2, ge=1, le=16)
    actor_delay: Count = 2
    actor_learning_rate: Positive = 1e-3
    critic_learning_rate: Positive = 1e-3
    target_rate: Fraction = 0.01
    """Polyak averaging coefficient (tau). With 1, there are in effect no target networks."""
    action_search: ActionSearch | None = None
    self_regularisation: SelfRegularisation | None = None

    def init(self, policy: Policy, key: Key) -> OffPolicyState:
        self.check_network(policy.network)
        critic = self._create_critic(policy, key.child("critic"))
        adam = Adam.create(len(policy.weights) + len(policy.log_std))
        return OffPolicyState(policy, adam, policy.weights, critic, critic.weights, 1.0, (), np.empty(0), 0.0)

    def _create_critic(self, policy: Policy, key: Key) -> Critic:
        if not isinstance(network := policy.network, QSearch):
            sizes = len(policy.mean) + len(policy.log_std), *self.critic_hidden, 1
            return Critic.create(sizes, "relu", self.critics, key)
        critic = Critic.create(*network.get_perceptron_sizes(policy.shape), network.activation, self.critics, key)
        offsets = _CRITIC_COPY_SPREAD * critic.weights.reshape(self.critics, -1)
        offsets[0] = 0
        return replace(critic, weights=(policy.weights + offsets).ravel())

    def adopt(self, state: OffPolicyState, policy: Policy, key: Key) -> OffPolicyState:
        """Keep the critics, the replay buffer and the temperature, and restart the critic's warm-up."""
        if not state.critic.adam.count or isinstance(policy.network, QSearch):  # That policy brings its own critic.
            return replace(self.init(policy, key), replay=state.replay, pending_steps=state.pending_steps)
        adam = state.adam if policy.has_same_structure(state.policy) else self.init(policy, key).adam
        state = self.with_policy(state, policy)
        return replace(
            state, adam=adam, open_episodes=(), critic_warm_up_start=state.critic.adam.count, episode_length=0.0
        )

    def with_policy(self, state: OffPolicyState, policy: Policy) -> OffPolicyState:
        if isinstance(policy.network, QSearch) and not state.critic.adam.count:
            change = np.tile(policy.weights - state.policy.weights, state.critic.copies)
            critic = replace(state.critic, weights=state.critic.weights + change)
            state = replace(state, critic=critic, target_critic=critic.weights)
        old = state.policy
        has_same_normaliser = np.array_equal(old.mean, policy.mean) and np.array_equal(old.std, policy.std)
        if state.critic.adam.count and not has_same_normaliser:  # The critics read the policy's normalised inputs.
            target = replace(state.critic, weights=state.target_critic).renormalise(old.normaliser, policy.normaliser)
            state = replace(
                state, critic=state.critic.renormalise(old.normaliser, policy.normaliser), target_critic=target.weights
            )
        return replace(state, policy=policy, target_actor=policy.weights)

    def learn(self, state: OffPolicyState, experience: Sequence[Transitions], key: Key) -> Job[OffPolicyState]:
        trajectories = [trajectory for part in experience for trajectory, _ in part.split_trajectories()]
        chunks = build_replay_chunks(trajectories, self.shaping)
        return self.run_pending_updates(self.append_to_replay_buffer(state, chunks, experience[0].genomes[0]), key)

    def append_to_replay_buffer(self, state: OffPolicyState, chunks: Replay, genome: Genome) -> OffPolicyState:
        replay = trim_replay(state.replay + chunks, self.capacity)
        is_warm = count_transitions(replay) >= min(self.warm_up, self.capacity)
        return replace(
            state,
            replay=replay,
            feature_weights=self.shaping.get_feature_weights(genome).astype(np.float32),
            pending_steps=state.pending_steps + count_transitions(chunks) if is_warm else 0,
        )

    def is_update_due(self, state: OffPolicyState) -> bool:
        """Return whether `steps` transitions have been stored since the last update."""
        return state.pending_steps >= self.steps

    def is_critic_ready(self, state: OffPolicyState) -> bool:
        return state.critic.adam.count > state.critic_warm_up_start + self.critic_warm_up

    def run_pending_updates(
        self, state: OffPolicyState, key: Key, target_policies: Sequence[Policy] = (), **options: Any
    ) -> Job[OffPolicyState]:
        """Run `updates_per_step` updates for each pending transition.

        If `target_policies` is given, only the critics are updated, with target actions from each of them in turn.
        """
        count, state = math.ceil(self.updates_per_step * state.pending_steps), replace(state, pending_steps=0)
        if not target_policies:
            return (yield from self.update(state, count, key, **options)) if count else state
        actor = state.policy
        for index, policy in enumerate(target_policies):
            if policy_update_count := len(range(index, count, len(target_policies))):
                state = self.with_policy(state, policy)
                state = yield from self.update(state, policy_update_count, key.child(index), train_actor=False)
        return self.with_policy(state, actor)

    def update(
        self, state: OffPolicyState, count: int, key: Key, train_actor: bool = True, peers: PeerLoss | None = None
    ) -> Job[OffPolicyState]:
        raise NotImplementedError

    def check_network(self, network: Network) -> None:
        super().check_network(network)
        if network.get_state_size() or network.drives_any_body:
            raise UserError(
                f"'{self.name}' cannot train a '{network.name}' network. Use ppo or es, or network.name: mlp."
            )

    def check(self, genome: Genome) -> None:
        super().check(genome)
        if genome.layout().discrete:
            raise ValueError(f"'{self.name}' needs continuous actions. For discrete ones use ppo or es.")
