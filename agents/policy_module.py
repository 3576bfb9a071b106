"""A policy as an ordinary torch module."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

if TYPE_CHECKING:
    from agents.policy import Policy
from environments.action_space import ActionSpace


class ActionSpaceModule(nn.Module):
    """`ActionSpace.scale_actions` in torch."""

    scaling: torch.Tensor

    def __init__(self, space: ActionSpace) -> None:
        super().__init__()
        self.discrete, self.is_integer, self.action_shape = space.discrete, space.is_integer, space.low.shape
        self.start = int(space.low) if space.discrete else 0
        self.action_dtype = torch.tensor(space.low).dtype
        self.register_buffer("scaling", torch.tensor(np.stack(space.scaling)), persistent=False)

    def forward(self, actions: torch.Tensor) -> torch.Tensor:
        if self.discrete:
            return (self.start + actions).to(self.action_dtype)
        centre, radius, minimum, maximum = self.scaling.unbind()
        values = centre + radius * actions.to(centre.dtype).reshape(actions.shape[:-1] + self.action_shape)
        return (values.round() if self.is_integer else values).clamp(minimum, maximum).to(self.action_dtype)


class PolicyModule(nn.Module):
    """Maps observations to deterministic actions. A recurrent one maps (observations, state) to (actions, state)."""

    mean: torch.Tensor
    std: torch.Tensor
    log_std: torch.Tensor

    def __init__(self, policy: "Policy") -> None:
        super().__init__()
        self.network, self.shape, self.distribution = policy.network, policy.shape, policy.distribution
        self.weights = nn.Parameter(torch.tensor(policy.weights))
        for name in ("mean", "std", "log_std"):
            self.register_buffer(name, torch.tensor(getattr(policy, name)))
        self.to_action_space = ActionSpaceModule(policy.action_space) if policy.action_space else nn.Identity()

    def forward(
        self, observations: torch.Tensor, state: torch.Tensor | None = None
    ) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
        inputs = (observations - self.mean) / self.std
        if state is None:
            state = torch.tensor(self.network.init_state(*inputs.shape[:-1])).to(inputs)
        outputs, state = self.network.forward_step(self.weights, self.shape, inputs, state)
        mean, _ = self.distribution.get_parameters(outputs, self.log_std)
        actions = self.to_action_space(self.distribution.to_actions(mean))
        return (actions, state) if self.network.get_state_size() else actions
