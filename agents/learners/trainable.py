"""Small networks in torch, over one flat vector each, so that an optimiser step is a handful of operations."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from agents.learners.optimiser import Optimiser
from agents.networks.critic import Critic
from agents.networks.distributions import MAX_LOG_STD, MIN_LOG_STD
from agents.networks.kernels.perceptrons import Perceptrons
from agents.networks.network import Sequences
from agents.networks.torch_threads import limit_current_thread
from agents.optimisation import Adam, copy_finite_weights
from agents.policy import Policy
from environments.core.keys import Key


def to_tensor(array: np.ndarray) -> Tensor:
    """Copy `array` into torch's aligned memory, because its kernels' rounding can depend on alignment."""
    return torch.tensor(array, dtype=torch.float32)


def sample_normal(shape: Sequence[int], key: Key) -> Tensor:
    return to_tensor(key.rng().standard_normal(shape, np.float32))


class Parameters:
    """A flat vector with differentiable views of the given `shapes`. Without `adam` it is frozen."""

    def __init__(self, values: np.ndarray, shapes: Sequence[tuple[int, ...]], adam: Adam | None) -> None:
        limit_current_thread()
        self.flat = to_tensor(values)
        views = self.flat.split([math.prod(shape) for shape in shapes])
        self.tensors = [
            view.view(shape).detach().requires_grad_(adam is not None)
            for view, shape in zip(views, shapes, strict=True)
        ]
        if adam is not None:
            self.optimiser = Optimiser(self.flat.numpy(), adam)

    def minimise_loss(self, loss: Tensor, learning_rate: float, max_norm: float | None = None) -> None:
        gradients = torch.autograd.grad(loss, self.tensors, materialize_grads=True)
        gradient = torch.cat([view.reshape(-1) for view in gradients])
        self.optimiser.apply_gradient(gradient.numpy(), learning_rate, max_norm)

    def export_array(self) -> np.ndarray:
        return copy_finite_weights(self.flat.numpy())

    def export_adam(self) -> Adam:
        return self.optimiser.export_adam()


class Actor(Parameters):
    """A policy's weights followed by its log_std."""

    def __init__(self, policy: Policy, adam: Adam | None = None) -> None:
        shapes = policy.weights.shape, policy.log_std.shape
        super().__init__(np.concatenate([policy.weights, policy.log_std]), shapes, adam)
        self.original = policy
        self.weights, self.log_std = self.tensors

    def compute_distribution(self, inputs: Tensor, sequences: Sequences | None = None) -> tuple[Tensor, Tensor]:
        """Return the mean (or logits) and log_std of the unbounded action, for normalised `inputs`."""
        policy = self.original
        outputs = policy.network.forward_sequence(self.weights, policy.shape, inputs, sequences)
        return policy.distribution.get_parameters(outputs, self.log_std)

    def bound_actions(self, outputs: Tensor) -> Tensor:
        """For a discrete head, return bounded logits, whose change measures a change of behaviour."""
        return outputs.tanh() if self.original.layout.discrete else self.original.distribution.to_actions(outputs)

    def act(self, inputs: Tensor) -> Tensor:
        return self.bound_actions(self.compute_distribution(inputs)[0])

    def export_policy(self) -> Policy:
        weights, log_std = np.split(self.export_array(), [len(self.original.weights)])
        return replace(self.original, weights=weights, log_std=log_std.clip(MIN_LOG_STD, MAX_LOG_STD))


class CriticEnsemble(Parameters):
    """A critic ensemble."""

    def __init__(self, critic: Critic, weights: np.ndarray | None = None) -> None:
        """If `weights` is given, the ensemble is frozen at those weights."""
        self.original, self.networks = critic, Perceptrons(critic.sizes, critic.activation)
        shapes = [(critic.copies, self.networks.weight_count)]
        super().__init__(
            critic.weights if weights is None else weights, shapes, critic.adam if weights is None else None
        )
        self.detached_weights = self.tensors[0].detach()

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return shape (copies, batch, 1). `inputs` is one shared batch, or one batch for each copy."""
        return self.networks(self.tensors[0], inputs)

    def predict_value(self, inputs: Tensor) -> Tensor:
        """Return the first copy's values, with shape (batch, 1). Only `inputs` receives gradients."""
        return self.networks(self.detached_weights[0], inputs)

    def predict_min_q_value(self, inputs: Tensor) -> Tensor:
        """Return the minimum over the ensemble, with shape (batch, 1). Only `inputs` receives gradients."""
        return self.networks(self.detached_weights, inputs).amin(0)

    def export_critic(self) -> Critic:
        return replace(self.original, weights=self.export_array(), adam=self.export_adam())


def normalise_to_tensor(policy: Policy, observations: np.ndarray) -> Tensor:
    return to_tensor(policy.normalise(observations))


def compute_clipped_surrogate(log_ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Return PPO's clipped objective for each transition."""
    ratio = log_ratio.exp()
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
