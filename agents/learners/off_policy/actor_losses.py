"""Terms of an off-policy actor's loss besides the policy gradient."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import mse_loss, softshrink

from agents.learners.off_policy.mechanisms import ActionSearch, PeerLoss
from agents.learners.trainable import Actor, to_tensor
from agents.policy import Policy
from environments.core.keys import Key

_EMBEDDING_STATE_COUNT = 20
_KERNEL_JITTER = 1e-3
"""Keeps the log-determinant finite for identical policies."""


def compute_saturation_loss(outputs: Tensor) -> Tensor:
    """Return the mean squared excess of the actor's unbounded `outputs` over ±1."""
    return softshrink(outputs, 1.0).square().mean()


def search_actions(
    search: ActionSearch, predict_value: Callable[[Tensor], Tensor], observations: Tensor, start: Tensor, key: Key
) -> tuple[Tensor, Tensor]:
    """Return the best action that was found for each observation, and its Q-value."""
    inputs = observations[:, None].expand(-1, search.samples, -1)

    def evaluate(candidates: Tensor) -> Tensor:
        return predict_value(torch.cat([inputs, candidates], 2).flatten(0, 1)).view(len(inputs), -1)

    start = start.detach() if search.from_actor else torch.zeros_like(start)
    return search.maximise_value(evaluate, start, to_tensor(search.sample_noise(start.shape[1], key)))


def compute_search_loss(
    kind: Literal["filtered", "weighted"], actions: Tensor, q_values: Tensor, searched: tuple[Tensor, Tensor]
) -> Tensor:
    """Return the squared distance from the `searched` actions, weighted by how much higher their Q-values are."""
    searched_actions, searched_values = searched
    advantages = (searched_values[:, None] - q_values.detach()).clamp(min=0)
    return ((advantages > 0 if kind == "filtered" else advantages) * (actions - searched_actions).square()).mean()


def create_peer_loss(terms: PeerLoss, policy: Policy) -> Callable[[Tensor, Tensor], Tensor]:
    """Return a function of observations, under the normaliser of `policy`, and of its actions for them."""
    leaders, peers = (
        [Actor(other.with_normaliser(policy.mean, policy.std)) for other in others]
        for others in ([terms.leader] if terms.leader else [], terms.peers if terms.repulsion else ())
    )

    def compute_loss(observations: Tensor, actions: Tensor) -> Tensor:
        loss = torch.zeros(())
        for leader in leaders:
            loss = loss + terms.attraction * mse_loss(actions, leader.act(observations))
        if peers:
            states = observations[:_EMBEDDING_STATE_COUNT]
            embeddings = torch.stack([actions[: len(states)], *(peer.act(states) for peer in peers)]).flatten(1)
            distances = (embeddings[:, None] - embeddings).square().mean(2)
            kernel = (distances / (-2 * terms.length_scale**2)).exp() + _KERNEL_JITTER * torch.eye(len(embeddings))
            loss = loss - terms.repulsion * kernel.logdet()
        return loss

    return compute_loss
