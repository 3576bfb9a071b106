"""An update-gate RNN (Collins et al., 2017) whose cell is one perceptron.

    outputs, gate, candidate = perceptron(inputs, state)
    state = state + sigmoid(gate) * (tanh(candidate) - state)

The gate reads the state, so training is sequential in time. Its kernels run sequences side by side instead.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from agents.networks.arrays import Array, get_namespace
from agents.networks.layered import LayeredNetwork
from agents.networks.layers import MAX_WIDTH, Hidden, Sizes, apply_layers, split_layers
from agents.networks.network import Shape
from environments.core.keys import Key

_GATE_BIAS_RANGE = (-3.0, 3.0)
"""The initial time constants of the state's units then range from about 20 steps to 1."""


class Gated(LayeredNetwork):
    """One perceptron that reads the observation and a state, and gives the outputs and a gated update of the state."""

    name: str = "gated"
    hidden: Hidden = (128,)
    """The widths of the hidden layers."""
    state_size: int = Field(32, ge=1, le=MAX_WIDTH)
    """The number of recurrent units."""

    def get_state_size(self) -> int:
        return self.state_size

    def get_perceptron_sizes(self, shape: Shape) -> tuple[Sizes]:
        return ((shape.input_count + self.state_size, *self.hidden, shape.output_count + 2 * self.state_size),)

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        weights = super().init_weights(shape, key)
        state_update = self.split_layers(weights, shape)[-1][:, shape.output_count :]
        state_update[:-1] = key.child("state").rng().standard_normal(state_update[:-1].shape) / len(state_update) ** 0.5
        state_update[-1] = np.pad(np.linspace(*_GATE_BIAS_RANGE, self.state_size), (0, self.state_size))
        return weights

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        xp, layers = get_namespace(inputs), split_layers(weights, *self.get_perceptron_sizes(shape))
        results = apply_layers(layers, self.activation, xp.concatenate([inputs, state], -1))
        gate = 0.5 + 0.5 * xp.tanh(0.5 * results[..., shape.output_count : -self.state_size])
        return results[..., : shape.output_count], state + gate * (xp.tanh(results[..., -self.state_size :]) - state)

    def split_matrices(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        """The last layer is two matrices: that of the state's update, and then that of the outputs."""
        *hidden, last = super().split_matrices(weights, shape)
        return [*hidden, last[:, shape.output_count :], last[:, : shape.output_count]]

    def remap_weights(
        self, weights: np.ndarray, shape: Shape, input_sources: Sequence[int], output_sources: Sequence[int]
    ) -> np.ndarray:
        state_columns = range(shape.output_count, shape.output_count + 2 * self.state_size)
        return super().remap_weights(weights, shape, input_sources, [*output_sources, *state_columns])
