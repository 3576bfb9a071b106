"""The updates of TD3 (Fujimoto et al., 2018) and SAC (Haarnoja et al., 2018), with a shared critic update."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, softplus

from agents.learners.experience import Replay, sample_rows
from agents.learners.off_policy.actor_losses import (
    compute_saturation_loss,
    compute_search_loss,
    create_peer_loss,
    search_actions,
)
from agents.learners.off_policy.mechanisms import PeerLoss
from agents.learners.trainable import Actor, CriticEnsemble, normalise_to_tensor, sample_normal, to_tensor
from agents.networks.q_search import QSearch
from agents.policy import Policy
from environments.core.keys import Key

if TYPE_CHECKING:
    from agents.learners.off_policy.learner import OffPolicy, OffPolicyState
    from agents.learners.off_policy.sac import Sac
    from agents.learners.off_policy.td3 import Td3

_CLONING_SATURATION_PENALTY = 0.1
_UPDATES_PER_DRAW = 64
"""Minibatches are drawn and prepared this many at a time."""


class Minibatch(NamedTuple):
    observations: Tensor
    critic_inputs: Tensor
    """Observations concatenated with actions."""
    next_observations: Tensor
    reward: Tensor
    discount: Tensor
    noise: Tensor
    """(2, batch, actions), standard normal."""


def sample_minibatches(learner: "OffPolicy", state: "OffPolicyState", count: int, key: Key) -> Iterator[Minibatch]:
    policy = state.policy
    observation_size, action_size = len(policy.layout.observations), len(policy.layout.actions)
    row_width = 2 * observation_size + action_size + 1 + len(state.feature_weights)
    for first in range(0, count, _UPDATES_PER_DRAW):
        size = min(_UPDATES_PER_DRAW, count - first)
        rows = sample_rows(state.replay, size * learner.batch, row_width, key.child(first).rng())
        observations, actions, next_observations, non_terminal, features = np.split(
            rows, np.cumsum([observation_size, action_size, observation_size, 1]), 1
        )
        inputs, reward = (
            normalise_to_tensor(policy, observations),
            np.einsum("ij,j->i", features, state.feature_weights)[:, None],
        )
        columns = (
            inputs,
            torch.cat([inputs, to_tensor(actions)], 1),
            normalise_to_tensor(policy, next_observations),
            to_tensor(reward),
            to_tensor(learner.discount * non_terminal),
        )
        noise = sample_normal((size, 2, learner.batch, action_size), key.child(first, "noise"))
        yield from map(Minibatch, *(column.split(learner.batch) for column in columns), noise)


class _Trainer:
    """The mutable networks of an `OffPolicyState` during its updates."""

    def __init__(self, learner: "OffPolicy", state: "OffPolicyState", peers: PeerLoss | None) -> None:
        self.learner, self.state = learner, state
        self.is_cloning = bool(learner.action_search and learner.action_search.actor_loss == "clone")
        """Whether the actor's mean learns from searched actions alone."""
        self._compute_peer_loss = peers and create_peer_loss(peers, state.policy)
        self.diagnostics: dict[str, Tensor] = {}
        """Of the latest minibatch."""
        self.actor, self.critic = Actor(state.policy, state.adam), CriticEnsemble(state.critic)
        self.target = CriticEnsemble(state.critic, state.target_critic)

    def select_target_actions(self, batch: Minibatch, actions: Tensor, key: Key) -> Tensor:
        """Return the actor's `actions` for the next observations, or the searched ones."""
        if (search := self.learner.action_search) and search.targets:
            return search_actions(search, self.critic.predict_value, batch.next_observations, actions, key)[0]
        return actions

    def fit_critic(self, batch: Minibatch, next_actions: Tensor, entropy_bonus: Tensor | None = None) -> None:
        next_inputs = torch.cat([batch.next_observations, next_actions], 1)
        next_values = self.target.predict_min_q_value(next_inputs)
        targets = torch.addcmul(
            batch.reward, batch.discount, next_values if entropy_bonus is None else next_values + entropy_bonus
        )
        values = self.critic(batch.critic_inputs)
        loss = mse_loss(values, targets.expand_as(values))
        self.diagnostics.update(critic_loss=loss, q_value=values)
        if regularisation := self.learner.self_regularisation:
            anchors, max_loss = self.critic(next_inputs).detach(), regularisation.loss_ratio * loss.item()
            for _ in range(regularisation.max_steps - 1):
                self.critic.minimise_loss(loss, self.learner.critic_learning_rate)
                values, next_values = self.critic(torch.cat([batch.critic_inputs, next_inputs])).chunk(2, 1)
                loss = mse_loss(values, targets.expand_as(values)) + mse_loss(next_values, anchors)
                if loss.item() < max_loss:
                    break
        self.critic.minimise_loss(loss, self.learner.critic_learning_rate)
        self.target.flat.lerp_(self.critic.flat, self.learner.target_rate)

    def fit_actor(self, loss: Tensor, batch: Minibatch, actions: Tensor, key: Key) -> None:
        """Minimise `loss` plus the terms of the mechanisms. `actions` are the actor's deterministic ones."""
        if search := self.learner.action_search:
            searched = search_actions(search, self.critic.predict_value, batch.observations, actions, key)
            if search.actor_loss == "clone":
                loss = loss + mse_loss(actions, searched[0])
            else:
                q_values = self.critic.predict_value(torch.cat([batch.observations, actions.detach()], 1))
                loss = loss + compute_search_loss(search.actor_loss, actions, q_values, searched)
        if self._compute_peer_loss:
            loss = loss + self._compute_peer_loss(batch.observations, actions)
        self.actor.minimise_loss(loss, self.learner.actor_learning_rate)
        self.diagnostics["actor_loss"] = loss

    def is_actor_update_due(self) -> bool:
        count, warm_up_end = self.critic.optimiser.count, self.state.critic_warm_up_start + self.learner.critic_warm_up
        return count % self.learner.actor_delay == 0 and count > warm_up_end

    def export_state(self, **changes: Any) -> "OffPolicyState":
        networks: dict[str, Any] = {"critic": self.critic.export_critic(), "target_critic": self.target.export_array()}
        changes["diagnostics"] = {name: value.detach().mean().item() for name, value in self.diagnostics.items()}
        return replace(
            self.state, policy=self.actor.export_policy(), adam=self.actor.export_adam(), **networks, **changes
        )


def update_td3(
    td3: "Td3", state: "OffPolicyState", count: int, key: Key, train_actor: bool, peers: PeerLoss | None
) -> "OffPolicyState":
    """Run `count` updates. A `q-search` policy has no actor to train, and becomes the first critic."""
    trainer, has_actor = _Trainer(td3, state, peers), not isinstance(state.policy.network, QSearch)
    actor, critic, target_actor = trainer.actor, trainer.critic, Actor(state.policy.with_weights(state.target_actor))
    for index, batch in enumerate(sample_minibatches(td3, state, count, key)):
        next_actions = target_actor.act(batch.next_observations) if has_actor else torch.zeros_like(batch.noise[0])
        next_actions = trainer.select_target_actions(batch, next_actions, key.child(index, "next"))
        if td3.target_noise:
            next_actions = next_actions.add_(batch.noise[0].clamp(-2.5, 2.5), alpha=td3.target_noise).clamp_(-1, 1)
        trainer.fit_critic(batch, next_actions)
        if not (has_actor and train_actor and trainer.is_actor_update_due()):
            continue
        outputs = actor.compute_distribution(batch.observations)[0]
        actions, loss = actor.bound_actions(outputs), td3.saturation_penalty * compute_saturation_loss(outputs)
        if not trainer.is_cloning:
            loss = loss - critic.predict_value(torch.cat([batch.observations, actions], 1)).mean()
        trainer.fit_actor(loss, batch, actions, key.child(index))
        target_actor.flat.lerp_(actor.flat, min(td3.target_rate * td3.actor_delay, 1))
    state = trainer.export_state(target_actor=target_actor.export_policy().weights)
    if has_actor:
        return state
    return replace(state, policy=state.policy.with_weights(state.critic.weights[: len(state.policy.weights)]))


def _sample_actions(actor: Actor, mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return reparameterised actions, and their log densities with shape (batch, 1)."""
    outputs = torch.addcmul(mean, log_std.exp(), noise)
    tanh_correction = softplus(-2 * outputs).add(outputs)  # log(1 - tanh²) is 2 (log 2 - this).
    log_density = torch.addcmul(tanh_correction.mul(2).sub(log_std), noise, noise, value=-0.5)
    return actor.bound_actions(outputs), log_density.sum(1, keepdim=True) - noise.shape[1] * math.log(
        4 * math.sqrt(2 * math.pi)
    )


def update_sac(
    sac: "Sac", state: "OffPolicyState", count: int, key: Key, train_actor: bool, peers: PeerLoss | None
) -> "OffPolicyState":
    trainer, log_temperature = _Trainer(sac, state, peers), math.log(state.temperature)
    actor, critic = trainer.actor, trainer.critic
    for index, batch in enumerate(sample_minibatches(sac, state, count, key)):
        temperature = math.exp(log_temperature)
        with torch.no_grad():
            distribution = actor.compute_distribution(batch.next_observations)
            next_actions, next_log_density = _sample_actions(actor, *distribution, batch.noise[0])
        next_actions = trainer.select_target_actions(batch, next_actions, key.child(index, "next"))
        trainer.fit_critic(batch, next_actions, -temperature * next_log_density)
        if not (train_actor and trainer.is_actor_update_due()):
            continue
        mean, log_std = actor.compute_distribution(batch.observations)
        sampled_mean = mean.detach() if trainer.is_cloning else mean
        actions, log_density = _sample_actions(actor, sampled_mean, log_std, batch.noise[1])
        mean_log_density = log_density.mean()
        q_value = critic.predict_min_q_value(torch.cat([batch.observations, actions], 1)).mean()
        loss = temperature * mean_log_density - q_value
        if trainer.is_cloning:  # The entropy term no longer keeps the mean from saturating.
            loss = loss + _CLONING_SATURATION_PENALTY * compute_saturation_loss(mean)
        trainer.fit_actor(loss, batch, actor.bound_actions(mean), key.child(index))
        trainer.diagnostics["entropy"] = -mean_log_density
        entropy_error = sac.target_entropy + mean_log_density.item() / actions.shape[1]
        log_temperature += sac.temperature_learning_rate * min(max(entropy_error, -1), 1)
    return trainer.export_state(temperature=math.exp(log_temperature))


def sample_observations(policy: Policy, replay: Replay, count: int, key: Key) -> Tensor:
    """Return `count` normalised observations from `replay`."""
    return normalise_to_tensor(policy, sample_rows(replay, count, len(policy.mean), key.rng()))
