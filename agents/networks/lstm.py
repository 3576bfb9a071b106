"""The published student of the maze benchmark (Dennis et al., 2020): a convolution, an LSTM and a small head."""

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from agents.networks.arrays import Array, get_namespace
from agents.networks.layers import MAX_WIDTH, Hidden, Sizes, apply_layers, count_weights, split_layers
from agents.networks.network import MAX_WEIGHTS, Network, Sequences, Shape, draw_layer_weights, unroll_sequences
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Count

if TYPE_CHECKING:
    from torch import Tensor

_KERNEL_SIDE = 3


class Lstm(Network):
    """A 3 x 3 convolution of an image and a linear embedding of the other inputs, then an LSTM and a perceptron."""

    name: str = "lstm"
    image: tuple[Count, Count, Count] = (5, 5, 3)
    """The shape of the image with which an observation starts. Channels are last."""
    filters: int = Field(16, ge=1, le=MAX_WIDTH)
    embedding_size: int = Field(5, ge=1, le=MAX_WIDTH)
    """The width of the embedding of the inputs that follow the image."""
    units: int = Field(256, ge=1, le=MAX_WIDTH)
    """The width of the LSTM. The carried state is its output and then its cell."""
    hidden: Hidden = (32,)
    """The widths of the hidden layers after the LSTM."""

    def get_state_size(self) -> int:
        return 2 * self.units

    def _get_sizes(self, shape: Shape) -> tuple[Sizes, ...]:
        """Return those of the convolution, the embedding, the LSTM's gates and the head."""
        other_count = shape.input_count - math.prod(self.image)
        if other_count < 0 or min(self.image[:2]) < _KERNEL_SIDE:
            raise UserError(
                f"network.image {list(self.image)} must have sides of at least {_KERNEL_SIDE}, and at most the "
                f"{shape.input_count} values of an observation. For observations without an image, use network: gated."
            )
        patch_count, patch_size = _get_patch_indices(self.image).shape
        gates = patch_count * self.filters + self.embedding_size + self.units, 4 * self.units
        head = self.units, *self.hidden, shape.output_count
        return (patch_size, self.filters), (other_count, self.embedding_size), gates, head

    def get_noise_offsets(self, shape: Shape) -> np.ndarray:
        if (count := sum(map(count_weights, self._get_sizes(shape)))) > MAX_WEIGHTS:
            raise UserError(f"A policy has at most {MAX_WEIGHTS:,} weights, and this needs {count:,}. Lower `units`.")
        return np.arange(count)

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        return draw_layer_weights(self, shape, key)

    def split_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        return split_layers(weights, *self._get_sizes(shape))

    def split_matrices(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        return [layer[:-1] for layer in self.split_layers(weights, shape)]

    def _encode_inputs(self, layers: list[Array], inputs: Array) -> Array:
        """Return the inputs' contribution to the gates' logits."""
        convolution, embedding, gates = layers[:3]
        patches = apply_layers([convolution], "relu", inputs[..., _get_patch_indices(self.image)]).clip(0)
        embedded = apply_layers([embedding], "relu", inputs[..., math.prod(self.image) :])
        features = get_namespace(inputs).concatenate([patches.reshape(*inputs.shape[:-1], -1), embedded], -1)
        return apply_layers([gates[self.units :]], "relu", features)

    def _advance_state(self, recurrent_weights: Array, encoded: Array, state: Array) -> Array:
        xp, units = get_namespace(state), self.units
        logits = encoded + state[..., :units] @ recurrent_weights
        gates = 0.5 + 0.5 * xp.tanh(0.5 * logits[..., units:])
        cell = gates[..., :units] * xp.tanh(logits[..., :units]) + gates[..., units:-units] * state[..., units:]
        return xp.concatenate([gates[..., -units:] * xp.tanh(cell), cell], -1)

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        layers = split_layers(weights, *self._get_sizes(shape))
        state = self._advance_state(layers[2][: self.units], self._encode_inputs(layers, inputs), state)
        return apply_layers(layers[3:], "relu", state[..., : self.units]), state

    def compute_states(self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences) -> "Tensor":
        layers = split_layers(weights, *self._get_sizes(shape))
        advance_state = functools.partial(self._advance_state, layers[2][: self.units])
        return unroll_sequences(advance_state, self._encode_inputs(layers, inputs), sequences)

    def forward_sequence(
        self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences | None = None
    ) -> "Tensor":
        if sequences is None:
            raise ValueError("a recurrent network needs `sequences`")
        states = self.compute_states(weights, shape, inputs, sequences)
        return apply_layers(split_layers(weights, *self._get_sizes(shape))[3:], "relu", states[:, : self.units])


@functools.cache
def _get_patch_indices(image: tuple[int, int, int]) -> np.ndarray:
    """Return a row of input indices for each position of the kernel."""
    indices, window = np.arange(math.prod(image)).reshape(image), (_KERNEL_SIDE, _KERNEL_SIDE, image[2])
    return np.lib.stride_tricks.sliding_window_view(indices, window).reshape(-1, math.prod(window)).copy()
