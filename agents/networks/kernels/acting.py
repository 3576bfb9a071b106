"""A perceptron on one observation, inside a kernel. Its weights are shared, and perturbed as they are read."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from agents.networks.layers import (
    ACTIVATIONS,
    MAX_HIDDEN_LAYERS,
    Activation,
    Sizes,
    get_padded_offsets,
    pad_width,
)
from agents.networks.noise import ALIGNMENT
from agents.networks.normaliser import Normaliser
from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.records import Index, Record
from environments.core.kernels.vectors import Real, get_registers, get_width, load_vector, select_max, store_vector

MAX_TILE = 80
"""The maximum width of `tile`. Buffers are padded by this many floats."""
RELU, _LINEAR = ACTIVATIONS.index("relu"), -1
_ZEROS = np.zeros(MAX_TILE, np.float32)


class Perceptron(Record):
    """The offsets of a perceptron's arrays in one array of parameters."""

    mean: Index
    inverse_std: Index
    weights: Index
    layer_count: int
    sizes: Annotated[list[int], MAX_HIDDEN_LAYERS + 2]
    activation: int


def pack_perceptrons(
    entries: Sequence[tuple[Sizes, Activation, np.ndarray, Normaliser]],
) -> tuple[np.ndarray, np.ndarray]:
    """Return a `Perceptron` for each entry of sizes, activation, weights and normaliser, and their parameters."""
    perceptrons, arrays, length = [], [], 0
    for sizes, activation, weights, normaliser in entries:
        offsets, padded_weights = get_padded_offsets(sizes), weights
        if len(weights) <= offsets[-1]:
            padded_weights = np.zeros(offsets[-1] + 1, np.float32)
            padded_weights[offsets] = weights
        starts = []
        for values in (normaliser.mean, 1 / normaliser.std, padded_weights):
            starts.append(length)
            arrays += [values, _ZEROS[: -len(values) % ALIGNMENT]]
            length += pad_width(len(values))
        padded_sizes = sizes + (0,) * (MAX_HIDDEN_LAYERS + 2 - len(sizes))
        perceptrons.append((*starts, len(sizes) - 1, padded_sizes, ACTIVATIONS.index(activation)))
    return np.array(perceptrons, Perceptron.dtype), np.concatenate([*arrays, _ZEROS])


@inline
def tanh(value: Real) -> Real:
    """Return tanh(`value`) by Lambert's continued fraction, with an error below 1e-5."""
    value = clamp(value, -7.0, 7.0)
    square = value * value
    numerator = 34459425.0 + square * (4729725.0 + square * (135135.0 + square * (990.0 + square)))
    denominator = 34459425.0 + square * (16216200.0 + square * (945945.0 + square * (13860.0 + square * 45.0)))
    return clamp(value * numerator / denominator, -1.0, 1.0)


@inline
def compute_sigmoid(logit: float) -> float:
    """Return the logistic sigmoid of `logit`."""
    return 0.5 + 0.5 * tanh(0.5 * logit)


@inline
def apply_activation(value: Real, activation: int) -> Real:
    return select_max(0.0, value) if activation == RELU else tanh(value)


class _Layer(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray
    """As long as a padded row of weights."""
    weights: np.ndarray
    noise: np.ndarray
    noise_scale: float
    activation: int


@inline
def _load_weight_row(layer: _Layer, row: int, column: int, tile: Real, perturbed: bool) -> Real:
    start = row * len(layer.outputs) + column
    weights = load_vector(tile, layer.weights, start)
    return weights + layer.noise_scale * load_vector(tile, layer.noise, start) if perturbed else weights


@inline
def _compute_weighted_sum(layer: _Layer, column: int, tile: Real, perturbed: bool) -> Real:
    """Return the pre-activations from `column` on. Two accumulators halve the dependency chain."""
    inputs, input_count = layer.inputs, len(layer.inputs)
    even, odd = _load_weight_row(layer, input_count, column, tile, perturbed), tile
    for pair in range(input_count >> 1):
        even += inputs[2 * pair] * _load_weight_row(layer, 2 * pair, column, tile, perturbed)
        odd += inputs[2 * pair + 1] * _load_weight_row(layer, 2 * pair + 1, column, tile, perturbed)
    if input_count & 1:
        even += inputs[input_count - 1] * _load_weight_row(layer, input_count - 1, column, tile, perturbed)
    return even + odd


@inline
def _compute_tile(layer: _Layer, column: int, tile: Real) -> int:
    """Store one vector of outputs, starting at `column`. Return the next column."""
    total = (
        _compute_weighted_sum(layer, column, tile, True)
        if layer.noise_scale
        else _compute_weighted_sum(layer, column, tile, False)
    )
    store_vector(
        layer.outputs, column, total if layer.activation == _LINEAR else apply_activation(total, layer.activation)
    )
    return column + get_width(tile)


@kernel
def evaluate_perceptron(
    network: Perceptron, parameters: np.ndarray, noise: np.ndarray, noise_scale: float, tile: Real, values: np.ndarray
) -> int:
    """Evaluate `network` on the observation at the start of `values`. Return the outputs' offset in `values`.

    `tile` is a zero vector that sets the SIMD width. Each half of `values` must hold a layer plus `MAX_TILE` floats.
    """
    for i in range(network.sizes[0]):
        values[i] = (values[i] - parameters[network.mean + i]) * parameters[network.inverse_std + i]
    start = buffer_offset = 0
    for layer_index in range(network.layer_count):
        inputs = values[buffer_offset : buffer_offset + network.sizes[layer_index]]
        buffer_offset, width = (
            (len(values) >> 1) - buffer_offset,
            (network.sizes[layer_index + 1] + ALIGNMENT - 1) & -ALIGNMENT,
        )
        activation = network.activation if layer_index + 1 < network.layer_count else _LINEAR
        weights = parameters[network.weights + start :]
        layer = _Layer(
            inputs, values[buffer_offset : buffer_offset + width], weights, noise[start:], noise_scale, activation
        )
        column = 0
        while width - column > get_width(get_registers(tile, 3)):
            column = _compute_tile(layer, column, tile)
        if width - column > get_width(get_registers(tile, 1)):
            _compute_tile(layer, column, get_registers(tile, 3))
        elif column < width:
            _compute_tile(layer, column, get_registers(tile, 1))
        start += (len(inputs) + 1) * width
    return buffer_offset
