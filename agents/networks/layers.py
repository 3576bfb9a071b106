"""The layout of a perceptron's weights in a flat vector: each layer is a row-major matrix followed by its bias."""

import functools
import itertools
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from agents.networks.arrays import Array, get_namespace
from agents.networks.noise import ALIGNMENT

Activation = Literal["tanh", "relu"]
ACTIVATIONS: tuple[Activation, ...] = ("tanh", "relu")
MAX_HIDDEN_LAYERS, MAX_WIDTH = 4, 512
Hidden = Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_WIDTH)], ...], Field(max_length=MAX_HIDDEN_LAYERS)]
type Sizes = tuple[int, ...]
"""The widths of a perceptron's input, hidden layers and output."""


def count_weights(sizes: Sizes) -> int:
    return sum((input_count + 1) * output_count for input_count, output_count in itertools.pairwise(sizes))


def split_layers(weights: Array, *perceptrons: Sizes) -> list[Array]:
    """Return views of shape (inputs + 1, outputs), whose last row is the bias."""
    layers, start = [], 0
    for sizes in perceptrons:
        for input_count, output_count in itertools.pairwise(sizes):
            stop = start + (input_count + 1) * output_count
            layers.append(weights[start:stop].reshape(input_count + 1, output_count))
            start = stop
    return layers


def join_layers(layers: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)


def apply_layers(layers: list[Array], activation: Activation, values: Array, is_hidden: bool = False) -> Array:
    """Apply `layers` with `activation` between them. If `is_hidden`, `values` are pre-activations of a hidden layer."""
    for depth, layer in enumerate(layers):
        if depth or is_hidden:
            values = get_namespace(values).tanh(values) if activation == "tanh" else values.clip(0)
        values = values @ layer[:-1] + layer[-1]
    return values


def pad_width(width: int) -> int:
    return -(-width // ALIGNMENT) * ALIGNMENT


@functools.lru_cache(maxsize=256)
def get_padded_offsets(*perceptrons: Sizes) -> np.ndarray:
    """Return each weight's index when every row is padded to `ALIGNMENT`, as the acting kernel reads them."""
    layers, start = [], 0
    for sizes in perceptrons:
        for input_count, output_count in itertools.pairwise(sizes):
            rows = start + pad_width(output_count) * np.arange(input_count + 1)
            layers.append((rows[:, None] + np.arange(output_count)).ravel())
            start += (input_count + 1) * pad_width(output_count)
    return np.concatenate(layers)
