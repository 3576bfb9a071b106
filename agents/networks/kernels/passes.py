"""The forward and backward passes of small perceptrons over a batch, as kernels.

A batch is split into blocks with one sample per lane, so layers need no padding and a block stays in the cache through
all of them. A block's tape has one vector per unit, and after each layer a vector of ones for the next layer's bias.
"""

from typing import Any

import numba
import numpy as np

from agents.networks.kernels.acting import RELU, apply_activation
from agents.networks.layers import Sizes
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.processor import REGISTER_WIDTH
from environments.core.kernels.vectors import (
    Real,
    extract_lane,
    load_vector,
    make_constant_vector,
    store_vector,
    sum_lanes,
    where,
)

_REGISTERS = 4 if REGISTER_WIDTH == 16 else 3
"""Registers per block. Four accumulators of this size must fit in the register file."""
BLOCK = _REGISTERS * REGISTER_WIDTH
CHUNK_ROWS = 256 // BLOCK * BLOCK
"""The rows of one backward pass. Their activations and gradients stay in the level 2 cache."""
_PANEL_COLUMNS = 16
"""The output units whose gradients stay in the level 1 cache while a layer's inputs pass by."""
make_zero_block, _make_zero_register = (
    make_constant_vector([0.0] * REGISTER_WIDTH, _REGISTERS),
    make_constant_vector([0.0] * REGISTER_WIDTH),
)

Triple = tuple[Any, Any, Any]
Quad = tuple[Any, Any, Any, Any]
_SIZES, _MATRIX, _MATRICES = numba.int64[::1], numba.float32[:, ::1], numba.float32[:, :, ::1]


def get_tape_length(sizes: Sizes) -> int:
    return (sum(sizes) + len(sizes) - 1) * BLOCK


@inline
def get_quad_indices(first: int, count: int) -> Quad:
    """Return four consecutive indices from `first`, clamped to `count` - 1 so that no remainder loop is needed."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@inline
def _accumulate_products(sums: Quad, vector: Real, factors: Quad) -> Quad:
    return (
        sums[0] + vector * factors[0],
        sums[1] + vector * factors[1],
        sums[2] + vector * factors[2],
        sums[3] + vector * factors[3],
    )


@inline
def compute_weighted_sums(
    vectors: np.ndarray, vector_stride: int, count: int, weights: np.ndarray, stride: int, starts: Quad
) -> Quad:
    """Return four weighted sums of `count` vectors. Sum i weights vector k by `weights[starts[i] + k * stride]`."""
    sums = make_zero_block(), make_zero_block(), make_zero_block(), make_zero_block()
    for unit in range(count):
        row = unit * stride
        factors = weights[row + starts[0]], weights[row + starts[1]], weights[row + starts[2]], weights[row + starts[3]]
        sums = _accumulate_products(sums, load_vector(make_zero_block(), vectors, unit * vector_stride), factors)
    return sums


@inline
def _load_block(batch: np.ndarray, block: int, activations: np.ndarray) -> None:
    """Transpose the samples of `block` from `batch` (samples, units) into `activations`, padding with zeros."""
    samples = batch[block * BLOCK : (block + 1) * BLOCK]
    for unit in range(samples.shape[1]):
        store_vector(activations, unit * BLOCK, make_zero_block())
        for lane in range(len(samples)):
            activations[unit * BLOCK + lane] = samples[lane, unit]


@inline
def _store_block(activations: np.ndarray, batch: np.ndarray, block: int) -> None:
    """Transpose `activations` into the samples of `block` in `batch` (samples, units)."""
    samples = batch[block * BLOCK : (block + 1) * BLOCK]
    for unit in range(samples.shape[1]):
        for lane in range(len(samples)):
            samples[lane, unit] = activations[unit * BLOCK + lane]


@kernel
def fill_tape(sizes: np.ndarray, activation: int, weights: np.ndarray, tape: np.ndarray) -> None:
    """Fill `tape` from the inputs at its start. It then ends with the outputs."""
    activations, layer = tape, weights
    for layer_index in range(1, len(sizes)):
        count, width = sizes[layer_index - 1] + 1, sizes[layer_index]
        store_vector(activations, (count - 1) * BLOCK, make_zero_block() + 1.0)
        for first in range(0, width, 4):
            columns = get_quad_indices(first, width)
            sums = compute_weighted_sums(activations, BLOCK, count, layer, width, columns)
            for i in range(4):
                value = apply_activation(sums[i], activation) if layer_index + 1 < len(sizes) else sums[i]
                store_vector(activations, (count + columns[i]) * BLOCK, value)
        activations, layer = activations[count * BLOCK :], layer[count * width :]


@inline
def forward_block(
    sizes: np.ndarray, activation: int, weights: np.ndarray, tape: np.ndarray, outputs: np.ndarray, block: int
) -> None:
    """Fill `tape`, and store the samples of `block` in `outputs`."""
    fill_tape(sizes, activation, weights, tape)
    _store_block(tape[len(tape) - outputs.shape[1] * BLOCK :], outputs, block)


@entry_point(_SIZES, numba.int64, _MATRIX, _MATRICES, _MATRICES, _MATRICES)
def forward_pass(
    sizes: np.ndarray, activation: int, weights: np.ndarray, inputs: np.ndarray, tapes: np.ndarray, outputs: np.ndarray
) -> None:
    """Fill `tapes` (copies, blocks, tape length) and `outputs` (copies, batch, outputs).

    `weights` has shape (copies, weight count), and `inputs` has shape (copies or 1, batch, inputs).
    """
    for copy_index in range(len(weights)):
        for block in range(tapes.shape[1]):
            tape = tapes[copy_index][block]
            _load_block(inputs[copy_index % len(inputs)], block, tape)
            forward_block(sizes, activation, weights[copy_index], tape, outputs[copy_index], block)


@inline
def backpropagate_layer(
    count: int,
    width: int,
    layer: np.ndarray,
    activation: int,
    is_hidden: bool,
    activations: np.ndarray,
    gradient_tape: np.ndarray,
) -> None:
    """Compute the gradients of a layer's `count` inputs, at which `activations` and `gradient_tape` start."""
    for first in range(0, count, 4):
        rows = get_quad_indices(first, count)
        starts = rows[0] * width, rows[1] * width, rows[2] * width, rows[3] * width
        sums = compute_weighted_sums(gradient_tape[(count + 1) * BLOCK :], BLOCK, width, layer, 1, starts)
        for i in range(4):
            value, gradient = load_vector(make_zero_block(), activations, rows[i] * BLOCK), sums[i]
            if is_hidden:
                gradient = where(value > 0.0, gradient, 0.0) if activation == RELU else gradient * (1.0 - value * value)
            store_vector(gradient_tape, rows[i] * BLOCK, gradient)


@inline
def _add_layer_gradients(
    count: int, width: int, unit: int, tapes: np.ndarray, gradient_tape: np.ndarray, layer: np.ndarray
) -> None:
    """Add input times output gradient, summed over samples, to `layer`. The layer's inputs start at `unit`."""
    for panel in range(0, width, _PANEL_COLUMNS):
        for first_row in range(0, count, 3):
            rows = get_quad_indices(first_row, count)
            for first_column in range(panel, min(panel + _PANEL_COLUMNS, width), 4):
                columns = get_quad_indices(first_column, width)
                first, second, third, fourth = _sum_products(tapes, gradient_tape, unit, unit + count, rows, columns)
                for i in range(3):
                    if first_row + i < count:
                        sums = sum_lanes(first[i], second[i], third[i], fourth[i])
                        _add_quad(layer[rows[i] * width + first_column :], sums, width - first_column)


@inline
def _add_quad(target: np.ndarray, values: Real, count: int) -> None:
    """Add the first `count` of the 4 lanes of `values` to `target`."""
    if count >= 4:
        store_vector(target, 0, load_vector(values, target, 0) + values)
    else:
        for lane in range(count):
            target[lane] += extract_lane(values, lane)


@inline
def _sum_products(
    tapes: np.ndarray, gradient_tape: np.ndarray, input_unit: int, output_unit: int, rows: Quad, columns: Quad
) -> Quad:
    """Return, for each of `columns` and the first three `rows`, each lane's sum of input times output gradient.

    The 12 sums, 3 inputs and 1 gradient fill AVX2's 16 registers.
    """
    zero = _make_zero_register()
    first = second = third = fourth = zero, zero, zero
    for block in range(len(gradient_tape)):
        for lane in range(0, BLOCK, REGISTER_WIDTH):
            inputs, gradients = input_unit * BLOCK + lane, output_unit * BLOCK + lane
            values = (
                _load_unit(tapes[block], inputs, rows[0]),
                _load_unit(tapes[block], inputs, rows[1]),
                _load_unit(tapes[block], inputs, rows[2]),
            )
            first = _accumulate_triple(first, _load_unit(gradient_tape[block], gradients, columns[0]), values)
            second = _accumulate_triple(second, _load_unit(gradient_tape[block], gradients, columns[1]), values)
            third = _accumulate_triple(third, _load_unit(gradient_tape[block], gradients, columns[2]), values)
            fourth = _accumulate_triple(fourth, _load_unit(gradient_tape[block], gradients, columns[3]), values)
    return first, second, third, fourth


@inline
def _load_unit(tape: np.ndarray, start: int, unit: int) -> Real:
    return load_vector(_make_zero_register(), tape, start + unit * BLOCK)


@inline
def _accumulate_triple(sums: Triple, vector: Real, factors: Triple) -> Triple:
    return sums[0] + vector * factors[0], sums[1] + vector * factors[1], sums[2] + vector * factors[2]


@kernel
def backward_blocks(
    sizes: np.ndarray,
    activation: int,
    weights: np.ndarray,
    tapes: np.ndarray,
    output_gradients: np.ndarray,
    gradient_tapes: np.ndarray,
    weight_gradients: np.ndarray,
    reaches_inputs: bool,
) -> None:
    """Backpropagate `output_gradients` (samples, outputs), and add to `weight_gradients` unless that is empty.

    With `reaches_inputs`, each of `gradient_tapes` then starts with the gradients of its block's inputs.
    """
    gradient_tapes = gradient_tapes[: (len(output_gradients) + BLOCK - 1) // BLOCK]
    for block in range(len(gradient_tapes)):
        unit, start = gradient_tapes.shape[1] // BLOCK - sizes[len(sizes) - 1], len(weights)
        _load_block(output_gradients, block, gradient_tapes[block][unit * BLOCK :])
        for layer_index in range(len(sizes) - 2, -1 if reaches_inputs else 0, -1):
            count, width = sizes[layer_index], sizes[layer_index + 1]
            unit, start = unit - (count + 1), start - (count + 1) * width
            activations, gradients = tapes[block][unit * BLOCK :], gradient_tapes[block][unit * BLOCK :]
            backpropagate_layer(count, width, weights[start:], activation, layer_index > 0, activations, gradients)
    if len(weight_gradients):
        add_weight_gradients(sizes, tapes, gradient_tapes, weight_gradients)


@kernel
def add_weight_gradients(
    sizes: np.ndarray, tapes: np.ndarray, gradient_tapes: np.ndarray, weight_gradients: np.ndarray
) -> None:
    """Add to `weight_gradients` for each block of `gradient_tapes`."""
    unit = start = 0
    for layer_index in range(len(sizes) - 1):
        count, width = sizes[layer_index] + 1, sizes[layer_index + 1]
        _add_layer_gradients(count, width, unit, tapes, gradient_tapes, weight_gradients[start:])
        unit, start = unit + count, start + count * width


@entry_point(_SIZES, numba.int64, _MATRIX, _MATRICES, _MATRICES, _MATRIX, _MATRIX, _MATRICES)
def backward_pass(
    sizes: np.ndarray,
    activation: int,
    weights: np.ndarray,
    tapes: np.ndarray,
    output_gradients: np.ndarray,
    gradient_tape: np.ndarray,
    weight_gradients: np.ndarray,
    input_gradients: np.ndarray,
) -> None:
    """Add to `weight_gradients` (copies, weight count or 0), and fill `input_gradients` unless it has no copies.

    `gradient_tape` is scratch space for the blocks of one chunk.
    """
    chunk_rows, reaches_inputs = len(gradient_tape) * BLOCK, len(input_gradients) > 0
    for copy_index in range(len(weights)):
        for first_block in range(0, tapes.shape[1], len(gradient_tape)):
            first_row = first_block * BLOCK
            backward_blocks(
                sizes,
                activation,
                weights[copy_index],
                tapes[copy_index][first_block:],
                output_gradients[copy_index][first_row : first_row + chunk_rows],
                gradient_tape,
                weight_gradients[copy_index],
                reaches_inputs,
            )
            for block in range(min(len(gradient_tape), tapes.shape[1] - first_block) if reaches_inputs else 0):
                _store_block(gradient_tape[block], input_gradients[copy_index], first_block + block)
