"""EPG's inner update, for many lifetimes at once: the leading axis of every tensor is the lifetime."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from agents.learners.experience import compute_advantages
from agents.learners.trainable import (
    CriticEnsemble,
    Parameters,
    compute_clipped_surrogate,
    to_tensor,
)
from agents.networks.distributions import MAX_LOG_STD, MIN_LOG_STD
from agents.networks.kernels.perceptrons import Perceptrons
from agents.networks.mlp import Mlp
from environments.core.keys import Key
from environments.evolved_loss import CONVOLUTIONS, MEMORY_SIZE, EvolvedLoss

if TYPE_CHECKING:
    from agents.learners.epg.learner import Epg, Lifetimes

_CLIP, _DISCOUNT, _TRACE_DECAY = 0.2, 0.99, 0.95


def _split_layers(flat: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
    return [
        view.unflatten(1, shape)
        for view, shape in zip(flat.split([math.prod(shape) for shape in shapes], 1), shapes, strict=True)
    ]


def _apply_dense(inputs: Tensor, layer: Tensor) -> Tensor:
    return torch.baddbmm(layer[:, -1:], inputs, layer[:, :-1])


def compute_evolved_loss(
    layers: list[Tensor], history: Tensor, steps: Tensor, memory: Tensor, context_gain: float
) -> Tensor:
    """Return the loss of each of `steps`, given a context from temporal convolutions over `history`."""
    context = history
    for layer, (kernel, stride, _) in zip(layers, CONVOLUTIONS, strict=False):
        context = leaky_relu(_apply_dense(context.unfold(1, kernel, stride).flatten(2), layer))
    shared = context_gain * torch.cat([memory[:, None], _apply_dense(context.mean(1, keepdim=True), layers[2])], 2)
    inputs = torch.cat([steps, shared.expand(-1, steps.shape[1], -1)], 2)
    return _apply_dense(leaky_relu(_apply_dense(inputs, layers[3])), layers[4]).squeeze(2)


def update_lifetimes(
    epg: "Epg",
    lifetimes: "Lifetimes",
    losses: np.ndarray,
    objective: EvolvedLoss,
    lengths: list[int],
    guide: float,
    key: Key,
) -> "Lifetimes":
    """Run one epoch over each lifetime's newest `lengths` steps. `guide` is the weight of PPO's loss.

    Each row of `losses` replaces the weights of `objective` for one lifetime.
    """
    template, history = lifetimes.template, to_tensor(lifetimes.history)
    loss_layers = _split_layers(to_tensor(losses), objective.get_layer_shapes())
    observation_size, action_size = len(template.mean), len(template.log_std)
    parameters = Parameters(lifetimes.learned.ravel(), [lifetimes.learned.shape], lifetimes.adam)
    assert isinstance(template.network, Mlp)
    policies = Perceptrons(*template.network.get_perceptron_sizes(template.shape), template.network.activation)

    def compute_distribution() -> tuple[Tensor, Tensor, Tensor]:
        weights, log_std, memory = parameters.tensors[0].split([len(template.weights), action_size, MEMORY_SIZE], 1)
        outputs = policies(weights, history[:, :, :observation_size])
        mean, log_std = template.distribution.get_parameters(outputs, log_std[:, None])
        return mean, log_std.clamp(MIN_LOG_STD, MAX_LOG_STD).expand_as(mean), memory.tanh()

    draws, first = history[:, :, observation_size : observation_size + action_size], history.shape[1] - max(lengths)
    is_new = to_tensor(np.arange(history.shape[1])[::-1] < np.array(lengths)[:, None])
    if guide:
        critic = CriticEnsemble(lifetimes.critic)
        step_advantages, value_targets = _compute_ppo_targets(
            lifetimes, critic, history[:, :, :observation_size], lengths
        )
        with torch.no_grad():
            old_log_density = compute_log_density(draws, *compute_distribution()[:2])

    for rows in torch.from_numpy(first + key.rng().permutation(max(lengths))).split(epg.minibatch):
        mean, log_std, memory = compute_distribution()
        log_density = compute_log_density(draws, mean, log_std)
        weight, loss = is_new[:, rows] / len(rows), torch.zeros(())
        if guide < 1:
            distribution = (
                (mean, log_std) if objective.gradient_inputs == "distribution" else (mean.detach(), log_std.detach())
            )
            steps = torch.cat([history, *distribution, log_density[:, :, None]], 2)
            loss = (1 - guide) * compute_evolved_loss(
                loss_layers, steps, steps[:, rows], memory, objective.context_gain
            )
        if guide:
            log_ratio = (log_density - old_log_density)[:, rows]
            loss = loss - guide * compute_clipped_surrogate(log_ratio, step_advantages[:, rows], _CLIP)
            error = critic(history[:, rows, :observation_size]).squeeze(2) - value_targets[:, rows]
            critic.minimise_loss((weight * error.square()).sum(), epg.learning_rate)
        parameters.minimise_loss((weight * loss).sum(), epg.learning_rate)
    trained = parameters.export_array().reshape(lifetimes.learned.shape)
    return replace(
        lifetimes,
        learned=trained,
        adam=parameters.export_adam(),
        critic=critic.export_critic() if guide else lifetimes.critic,
    )


def _compute_ppo_targets(
    lifetimes: "Lifetimes", critic: CriticEnsemble, inputs: Tensor, lengths: list[int]
) -> tuple[Tensor, Tensor]:
    """Return standardised advantages and value targets, with shape (lifetimes, history)."""
    with torch.no_grad():
        values = critic(inputs).squeeze(2).numpy()
    standardised, targets = np.zeros_like(values), np.zeros_like(values)
    for i, length in enumerate(lengths):
        if length:
            value, (rewards, terminal) = values[i, -length:], lifetimes.history[i, -length:, -2:].T
            final_value = np.where(terminal[-1:], 0, value[-1:])
            gae = compute_advantages(rewards, value, final_value, np.array([length]), _DISCOUNT, _TRACE_DECAY)
            standardised[i, -length:], targets[i, -length:] = (gae - gae.mean()) / (gae.std() + 1e-8), gae + value
    return to_tensor(standardised), to_tensor(targets)


def compute_log_density(draws: torch.Tensor, mean: torch.Tensor, log_std: torch.Tensor) -> torch.Tensor:
    """Return a Gaussian's, up to a constant. `torch.distributions` takes about twice as long for a minibatch."""
    return (-0.5 * ((draws - mean) * (-log_std).exp()).square() - log_std).sum(-1)
