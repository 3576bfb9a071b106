"""A recurrent network whose core is the minimal GRU (Feng et al., 2024).

    gate, candidate = encoder(inputs)
    state = state + sigmoid(gate) * (tanh(candidate) - state)
    outputs = decoder(inputs, state)

The gate does not read the state, so training runs both perceptrons on all steps at once, with only a scan between them.
"""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from agents.networks.arrays import Array, get_namespace
from agents.networks.layered import LayeredNetwork
from agents.networks.layers import MAX_WIDTH, Hidden, Sizes, apply_layers, count_weights, split_layers
from agents.networks.network import Sequences, Shape
from environments.core.keys import Key

if TYPE_CHECKING:
    from torch import Tensor

_GATE_BIAS_RANGE = (-4.0, 2.0)
"""The initial time constants of the state's units then range from about 55 steps to 1."""


class Recurrent(LayeredNetwork):
    """An encoder, a minimal GRU, and a decoder that reads the observation and the GRU's state."""

    name: str = "recurrent"
    hidden: Hidden = (64,)
    """The widths of the hidden layers, of the encoder and of the decoder."""
    state_size: int = Field(64, ge=1, le=MAX_WIDTH)
    """The number of recurrent units."""

    def get_state_size(self) -> int:
        return self.state_size

    def get_perceptron_sizes(self, shape: Shape) -> tuple[Sizes, Sizes]:
        encoder = shape.input_count, *self.hidden, 2 * self.state_size
        return encoder, (shape.input_count + self.state_size, *self.hidden, shape.output_count)

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        weights = super().init_weights(shape, key)
        encoder_output = self.split_layers(weights, shape)[len(self.hidden)]
        encoder_output[-1, : self.state_size] = np.linspace(*_GATE_BIAS_RANGE, self.state_size)
        return weights

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        xp, depth = get_namespace(inputs), len(self.hidden) + 1
        layers = split_layers(weights, *self.get_perceptron_sizes(shape))
        encoded = apply_layers(layers[:depth], self.activation, inputs)
        gate = 0.5 + 0.5 * xp.tanh(0.5 * encoded[..., : self.state_size])
        state = state + gate * (xp.tanh(encoded[..., self.state_size :]) - state)
        return apply_layers(layers[depth:], self.activation, xp.concatenate([inputs, state], -1)), state

    def compute_states(self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences) -> "Tensor":
        from agents.networks.kernels.perceptrons import get_perceptrons
        from agents.networks.kernels.scan import scan_states

        sizes, _ = self.get_perceptron_sizes(shape)
        return scan_states(get_perceptrons(sizes, self.activation)(weights[: count_weights(sizes)], inputs), *sequences)

    def forward_sequence(
        self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences | None = None
    ) -> "Tensor":
        from agents.networks.kernels.perceptrons import get_perceptrons

        if sequences is None:
            raise ValueError("a recurrent network needs `sequences`")
        _, sizes = self.get_perceptron_sizes(shape)
        features = get_namespace(inputs).cat([inputs, self.compute_states(weights, shape, inputs, sequences)], 1)
        return get_perceptrons(sizes, self.activation)(weights[-count_weights(sizes) :], features)
