"""A user's callable or torch module as a policy, so that an agent that was trained elsewhere can be scored."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from environments.action_space import ActionSpace
from environments.core.errors import UserError
from environments.genome import Genome, Layout


@dataclass(frozen=True, eq=False)
class ExternalPolicy:
    """`function` maps a (batch, observations) float32 array, or tensor for a module, to the environment's actions.

    For discrete actions it may return a row of logits in place of each action.
    """

    function: Callable[[Any], Any]
    layout: Layout
    action_space: ActionSpace

    @classmethod
    def for_genome(cls, function: Callable[[Any], Any], genome: Genome) -> "ExternalPolicy":
        layout = genome.layout()
        normalised_space = ActionSpace.create_normalised(len(layout.actions), layout.discrete)
        return cls(function, layout, genome.get_domain().get_action_space(genome) or normalised_space)

    def select_actions(self, observations: np.ndarray) -> np.ndarray:
        """Return normalised actions: indices, or rows clipped to [-1, 1]."""
        outputs, space = self._call_function(observations), self.action_space
        expected_shape, flat_shape = (len(observations), *space.low.shape), (len(observations), space.channel_count)
        if outputs.shape not in (expected_shape, flat_shape) or np.isnan(outputs).any():
            found = "NaN" if np.isnan(outputs).any() else f"shape {outputs.shape}"
            raise UserError(
                f"The agent must map observations of shape {observations.shape} to actions of shape {expected_shape}, "
                f"but returned {found}."
            )
        if not space.discrete:
            return space.normalise_actions(outputs.reshape(expected_shape)).clip(-1, 1)
        if outputs.ndim == 2:
            return outputs.argmax(1)
        if not np.isin(outputs, int(space.low) + np.arange(space.channel_count)).all():
            raise UserError(f"The agent's actions must be integers from {space.low} to {space.high}, got {outputs}.")
        return space.normalise_actions(outputs)

    def _call_function(self, observations: np.ndarray) -> np.ndarray:
        torch = sys.modules.get("torch")
        if torch and isinstance(self.function, torch.nn.Module):
            parameter = next(self.function.parameters(), torch.empty(0))
            with torch.no_grad():
                outputs = self.function(torch.tensor(observations).to(parameter))
        else:
            outputs = self.function(observations)
        if torch and isinstance(outputs, torch.Tensor):
            outputs = outputs.detach().cpu().double().numpy()
        try:
            return np.asarray(outputs, float)
        except (TypeError, ValueError, RuntimeError):
            raise UserError(f"The agent must return an array of actions, got a {type(outputs).__name__}.") from None
