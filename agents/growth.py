"""Enlarge a perceptron without changing its actions (Net2Net: Chen et al., 2016)."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from agents.networks.layers import MAX_HIDDEN_LAYERS, MAX_WIDTH, join_layers
from agents.networks.mlp import Mlp
from agents.policy import Policy
from environments.core.settings import Fraction, Settings


class Growth(Settings):
    probability: Fraction = 0.3
    units: int = Field(16, ge=1, le=MAX_WIDTH)
    """Added to one hidden layer."""
    max_width: int = Field(256, ge=1, le=MAX_WIDTH)
    layer_probability: Fraction = 0.2
    """The probability that a growth adds a layer instead. That needs `activation: relu`, which is idempotent."""

    def grow_policy(self, policy: Policy, rng: np.random.Generator) -> Policy | None:
        """Return a larger policy with the same actions, or None if it does not grow."""
        network, layers = policy.network, policy.split_layers()
        if type(network) is not Mlp or not network.hidden or rng.random() >= self.probability:
            return None
        index = int(rng.integers(len(network.hidden)))
        width, can_deepen = (
            network.hidden[index],
            network.activation == "relu" and len(network.hidden) < MAX_HIDDEN_LAYERS,
        )
        if can_deepen and rng.random() < self.layer_probability:
            layers.insert(index + 1, np.eye(width + 1, width, dtype=np.float32))
        elif width + self.units <= self.max_width:  # New units have random inputs, and no effect until they learn.
            incoming = rng.standard_normal((len(layers[index]), self.units)) / np.sqrt(len(layers[index]))
            layers[index] = np.hstack([layers[index], incoming])
            layers[index + 1] = np.insert(layers[index + 1], [width] * self.units, 0, axis=0)
        else:
            return None
        hidden = [layer.shape[1] for layer in layers[:-1]]
        return replace(policy, network=network.replace(hidden=hidden), weights=join_layers(layers))
