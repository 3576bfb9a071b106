"""The base of networks that are built from perceptrons. These have kernels, and can move between bodies."""

import itertools
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from agents.networks.layers import (
    Activation,
    Hidden,
    Sizes,
    count_weights,
    get_padded_offsets,
    join_layers,
    split_layers,
)
from agents.networks.network import MAX_WEIGHTS, Network, Shape, draw_layer_weights, select_rows
from environments.core.errors import UserError
from environments.core.keys import Key


class LayeredNetwork(Network):
    supports_remapping: ClassVar[bool] = True
    has_row_kernel: ClassVar[bool] = True

    hidden: Hidden = (40, 40)
    """The widths of the hidden layers."""
    activation: Activation = "tanh"
    init: Literal["scaled", "poet"] = "scaled"
    """`scaled` keeps activations near unit size and starts with small actions; `poet` draws all from N(0, 0.01)."""

    def get_perceptron_sizes(self, shape: Shape) -> tuple[Sizes, ...]:
        """Each perceptron's first inputs are the network's, and the last one's outputs are the network's."""
        raise NotImplementedError

    def get_noise_offsets(self, shape: Shape) -> np.ndarray:
        perceptrons = self.get_perceptron_sizes(shape)
        if (count := sum(map(count_weights, perceptrons))) <= MAX_WEIGHTS:
            offsets = get_padded_offsets(*perceptrons)
            if (count := int(offsets[-1]) + 1) <= MAX_WEIGHTS:
                return offsets
        raise UserError(
            f"A policy has at most {MAX_WEIGHTS:,} weights, and this needs {count:,}. "
            "Use smaller layers or fewer observations."
        )

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        return draw_layer_weights(self, shape, key, 0.1 if self.init == "poet" else None)

    def split_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        return split_layers(weights, *self.get_perceptron_sizes(shape))

    def split_matrices(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        return [layer[:-1] for layer in self.split_layers(weights, shape)]

    def _get_input_layer_indices(self, shape: Shape) -> list[int]:
        layer_counts = [len(sizes) - 1 for sizes in self.get_perceptron_sizes(shape)]
        return [0, *itertools.accumulate(layer_counts[:-1])]

    def split_input_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        layers = self.split_layers(weights, shape)
        return [layers[index] for index in self._get_input_layer_indices(shape)]

    def remap_weights(
        self, weights: np.ndarray, shape: Shape, input_sources: Sequence[int], output_sources: Sequence[int]
    ) -> np.ndarray:
        layers = self.split_layers(weights, shape)
        for index in self._get_input_layer_indices(shape):
            input_rows, other_rows = np.split(layers[index], [shape.input_count])
            layers[index] = np.vstack([select_rows(input_rows, input_sources, 0), other_rows])
        layers[-1] = select_rows(layers[-1].T, output_sources, 0).T
        return join_layers(layers)
