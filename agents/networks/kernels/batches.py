"""One perceptron over rows of raw observations, a cache-sized chunk at a time. Nothing here imports torch."""

from typing import NamedTuple

import numba
import numpy as np

from agents.networks.kernels.passes import BLOCK, CHUNK_ROWS, forward_block, get_tape_length
from agents.networks.layers import ACTIVATIONS, Activation, Sizes, count_weights
from agents.networks.normaliser import Normaliser
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.prefetch import CACHE_LINE_FLOATS


class BatchPerceptron(NamedTuple):
    """A perceptron with its normaliser and scratch space, so one thread may use it at a time."""

    sizes: np.ndarray
    activation: int
    weights: np.ndarray
    mean: np.ndarray
    inverse_std: np.ndarray
    tapes: np.ndarray
    """(blocks, tape length), for one chunk."""
    gradient_tapes: np.ndarray


_FLOATS, _MATRIX = numba.float32[::1], numba.float32[:, ::1]
PERCEPTRON_TYPE = numba.types.NamedTuple(
    [numba.int64[::1], numba.int64, _FLOATS, _FLOATS, _FLOATS, _MATRIX, _MATRIX], BatchPerceptron
)


def allocate_aligned(*shape: int) -> np.ndarray:
    """Return uninitialised floats that start on a cache line, so that no vector load spans two."""
    size = int(np.prod(shape))
    buffer = np.empty(size + CACHE_LINE_FLOATS, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % CACHE_LINE_FLOATS
    return buffer[start : start + size].reshape(shape)


def create_batch_perceptron(
    sizes: Sizes, activation: Activation, weights: np.ndarray, normaliser: Normaliser
) -> BatchPerceptron:
    """Inputs beyond the channels of `normaliser` are not normalised. Writable float32 `weights` are not copied."""
    if weights.shape != (count_weights(sizes),):  # The kernels check no bounds.
        raise ValueError(f"weights of shape {weights.shape} do not fit layer sizes {sizes}")
    mean, inverse_std = np.zeros(sizes[0], np.float32), np.ones(sizes[0], np.float32)
    mean[: len(normaliser.mean)], inverse_std[: len(normaliser.std)] = normaliser.mean, 1 / normaliser.std
    weights, tapes = (
        np.require(weights, np.float32, ("C", "W")),
        allocate_aligned(2, CHUNK_ROWS // BLOCK, get_tape_length(sizes)),
    )
    return BatchPerceptron(np.array(sizes, np.int64), ACTIVATIONS.index(activation), weights, mean, inverse_std, *tapes)


@inline
def load_row(network: BatchPerceptron, values: np.ndarray, tape: np.ndarray, lane: int) -> None:
    for unit in range(len(values)):
        tape[unit * BLOCK + lane] = (values[unit] - network.mean[unit]) * network.inverse_std[unit]


@kernel
def predict_rows(network: BatchPerceptron, inputs: np.ndarray, outputs: np.ndarray) -> None:
    """Fill a row of `outputs` for each row of `inputs`. A row's result does not depend on the others."""
    tape = network.tapes[0]
    for block in range((len(inputs) + BLOCK - 1) // BLOCK):
        for lane in range(BLOCK):
            load_row(network, inputs[min(block * BLOCK + lane, len(inputs) - 1)], tape, lane)
        forward_block(network.sizes, network.activation, network.weights, tape, outputs, block)


@kernel
def forward_chunk(network: BatchPerceptron, inputs: np.ndarray, rows: np.ndarray, outputs: np.ndarray) -> None:
    """Fill `outputs` and the tapes from `inputs[rows]`, of which there are at most `CHUNK_ROWS`."""
    for block in range((len(rows) + BLOCK - 1) // BLOCK):
        tape = network.tapes[block]
        for lane in range(BLOCK):
            load_row(network, inputs[rows[min(block * BLOCK + lane, len(rows) - 1)]], tape, lane)
        forward_block(network.sizes, network.activation, network.weights, tape, outputs, block)


@entry_point(PERCEPTRON_TYPE, _MATRIX, _MATRIX)
def predict_batch(network: BatchPerceptron, inputs: np.ndarray, outputs: np.ndarray) -> None:
    predict_rows(network, inputs, outputs)


def compute_outputs(network: BatchPerceptron, inputs: np.ndarray) -> np.ndarray:
    if inputs.shape[1:] != (network.sizes[0],):  # The kernel checks no bounds.
        raise ValueError(f"inputs of shape {inputs.shape} do not fit layer sizes {network.sizes.tolist()}")
    outputs = np.empty((len(inputs), network.sizes[-1]), np.float32)
    predict_batch(network, np.require(inputs, np.float32, ("C", "W")), outputs)
    return outputs
