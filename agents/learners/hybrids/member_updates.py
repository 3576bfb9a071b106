"""Gradient and critic computations for the members of a population."""

import numpy as np
import torch

from agents.learners.experience import Replay
from agents.learners.off_policy.actor_losses import compute_saturation_loss
from agents.learners.off_policy.update import sample_observations
from agents.learners.trainable import Actor, CriticEnsemble
from agents.networks.critic import Critic
from agents.optimisation import Adam
from agents.policy import Policy
from environments.core.keys import Key

_DISTILLATION_BATCH_SIZE, _DISTILLATION_LEARNING_RATE = 128, 1e-3
_SENSITIVITY_BATCH_SIZE, _GRADIENT_BATCH_SIZE = 256, 1024


def _create_trainable_actor(policy: Policy) -> Actor:
    return Actor(policy, Adam.create(len(policy.weights) + len(policy.log_std)))


def improve_policy(
    policy: Policy,
    critic: Critic,
    replay: Replay,
    update_count: int,
    batch_size: int,
    learning_rate: float,
    saturation_penalty: float,
    key: Key,
) -> np.ndarray:
    """Return the weights of `policy` after `update_count` Adam steps on TD3's actor loss."""
    actor, q_network = _create_trainable_actor(policy), CriticEnsemble(critic, critic.weights)
    for observations in sample_observations(policy, replay, update_count * batch_size, key).split(batch_size):
        outputs = actor.compute_distribution(observations)[0]
        q_values = q_network.predict_value(torch.cat([observations, actor.bound_actions(outputs)], 1))
        actor.minimise_loss(saturation_penalty * compute_saturation_loss(outputs) - q_values.mean(), learning_rate)
    return actor.export_policy().weights


def compute_policy_gradient(policy: Policy, critic: Critic, replay: Replay, key: Key) -> np.ndarray:
    """Return the gradient of the mean Q-value over observations from `replay`, with respect to the weights."""
    actor, observations = (
        _create_trainable_actor(policy),
        sample_observations(policy, replay, _GRADIENT_BATCH_SIZE, key),
    )
    inputs = torch.cat([observations, actor.act(observations)], 1)
    q_value = CriticEnsemble(critic, critic.weights).predict_value(inputs).mean()
    return torch.autograd.grad(q_value, actor.weights)[0].numpy()


def estimate_fitness(
    template: Policy, members: np.ndarray, critic: Critic, replay: Replay, state_count: int, key: Key
) -> np.ndarray:
    """Return each member's mean Q-value over `state_count` observations from `replay`."""
    q_network, observations = (
        CriticEnsemble(critic, critic.weights),
        sample_observations(template, replay, state_count, key),
    )
    member_actions = (Actor(template.with_weights(weights)).act(observations) for weights in members)
    return np.array(
        [q_network.predict_value(torch.cat([observations, actions], 1)).mean().item() for actions in member_actions]
    )


def distil_parents(
    weaker: Policy, stronger: Policy, critic: Critic, replay: Replay, update_count: int, key: Key
) -> np.ndarray:
    """PDERL's crossover: train a copy of `weaker` to imitate the parent with the higher Q-value in each state."""
    q_network, child = CriticEnsemble(critic, critic.weights), _create_trainable_actor(weaker)
    observations = sample_observations(weaker, replay, update_count * _DISTILLATION_BATCH_SIZE, key)
    parent_actions = Actor(weaker).act(observations), Actor(stronger).act(observations)
    weaker_q, stronger_q = (
        q_network.predict_value(torch.cat([observations, actions], 1)) for actions in parent_actions
    )
    target_actions = torch.where(weaker_q > stronger_q, *parent_actions)
    batches = (values.split(_DISTILLATION_BATCH_SIZE) for values in (observations, target_actions))
    for inputs, targets in zip(*batches, strict=True):
        actions = child.act(inputs)
        child.minimise_loss((actions - targets).square().sum() + actions.square().mean(), _DISTILLATION_LEARNING_RATE)
    return child.export_policy().weights


def compute_sensitivity(policy: Policy, replay: Replay, key: Key) -> np.ndarray:
    """Return, for each weight, the norm over actions of the gradient of the batch's summed action."""
    actor = _create_trainable_actor(policy)
    totals = actor.act(sample_observations(policy, replay, _SENSITIVITY_BATCH_SIZE, key)).sum(0)
    gradients = [torch.autograd.grad(total, actor.weights, retain_graph=True)[0] for total in totals]
    return torch.stack(gradients).norm(dim=0).numpy()
