"""The `gated` network over sequences, with one sequence in each SIMD lane. Nothing here imports torch.

A lane plays several sequences in turn, so that short ones leave no lane idle. Each time step has one tape, as in
`passes`, whose inputs are the observation and then the state.
"""

from typing import NamedTuple

import numba
import numpy as np

from agents.networks.gated import Gated
from agents.networks.kernels.acting import compute_sigmoid, tanh
from agents.networks.kernels.batches import (
    PERCEPTRON_TYPE,
    BatchPerceptron,
    allocate_aligned,
    create_batch_perceptron,
    load_row,
)
from agents.networks.kernels.passes import (
    BLOCK,
    add_weight_gradients,
    backpropagate_layer,
    fill_tape,
    make_zero_block,
)
from agents.networks.network import Network, Sequences, Shape
from agents.networks.normaliser import Normaliser
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline, kernel
from environments.core.kernels.prefetch import CACHE_LINE_FLOATS, prefetch_element
from environments.core.kernels.vectors import absolute, load_vector, store_vector, where

_IDLE = -1
_MIN_GRADIENT = 1e-20
"""A gradient that decays for long would otherwise become denormal, which is slow."""
_CHUNK_STEPS = 8
"""The time steps whose weight gradients are summed in one pass."""
_INDICES, _TABLE, _FLOATS, _MATRIX = numba.int64[::1], numba.int64[:, ::1], numba.float32[::1], numba.float32[:, ::1]


class Schedule(NamedTuple):
    """What each lane plays. Both have shape (time steps, `BLOCK`)."""

    positions: np.ndarray
    """An index into the concatenated sequences, or `_IDLE`."""
    starts: np.ndarray
    """The index of the sequence that starts there, or `_IDLE`."""


_SCHEDULE_TYPE = numba.types.NamedUniTuple(_TABLE, 2, Schedule)


@entry_point(_INDICES, _INDICES, _INDICES, _SCHEDULE_TYPE)
def assign_lanes(lengths: np.ndarray, order: np.ndarray, loads: np.ndarray, schedule: Schedule) -> None:
    """Give each sequence, in `order`, to the least loaded lane. `lengths` is cumulative, from 0."""
    for sequence in order:
        lane, first, count = 0, lengths[sequence], lengths[sequence + 1] - lengths[sequence]
        for other in range(1, BLOCK):
            lane = other if loads[other] < loads[lane] else lane
        for offset in range(count):
            schedule.positions[loads[lane] + offset, lane] = first + offset
            schedule.starts[loads[lane] + offset, lane] = _IDLE if offset else sequence
        loads[lane] += count


def create_schedule(lengths: np.ndarray) -> Schedule:
    max_steps, loads = int(lengths.sum()) // BLOCK + int(lengths.max(initial=0)), np.zeros(BLOCK, np.int64)
    tables = np.full((2, max_steps, BLOCK), _IDLE, np.int64)
    assign_lanes(np.append(0, lengths.cumsum()), np.argsort(-lengths, kind="stable"), loads, Schedule(*tables))
    return Schedule(*tables[:, : loads.max()])


def create_cell(network: Network, shape: Shape, weights: np.ndarray, normaliser: Normaliser) -> BatchPerceptron:
    """Return the perceptron of a `gated` network."""
    assert isinstance(network, Gated)
    return create_batch_perceptron(*network.get_perceptron_sizes(shape), network.activation, weights, normaliser)


@inline
def load_lane(values: np.ndarray, vectors: np.ndarray, lane: int) -> None:
    for unit in range(len(values)):
        vectors[unit * BLOCK + lane] = values[unit]


@inline
def store_lane(vectors: np.ndarray, lane: int, values: np.ndarray) -> None:
    for unit in range(len(values)):
        values[unit] = vectors[unit * BLOCK + lane]


@kernel
def step_block(network: BatchPerceptron, state_size: int, tape: np.ndarray, next_states: np.ndarray) -> int:
    """Fill `tape` from its inputs, and write the vectors of `next_states`. Return the outputs' offset in `tape`.

    The gates and candidates are stored after their activations.
    """
    fill_tape(network.sizes, network.activation, network.weights, tape)
    states = tape[(network.sizes[0] - state_size) * BLOCK :]
    gates = tape[len(tape) - 2 * state_size * BLOCK :]
    candidates = gates[state_size * BLOCK :]
    for start in range(0, state_size * BLOCK, BLOCK):
        gate = compute_sigmoid(load_vector(make_zero_block(), gates, start))
        candidate = tanh(load_vector(make_zero_block(), candidates, start))
        state = load_vector(make_zero_block(), states, start)
        store_vector(gates, start, gate)
        store_vector(candidates, start, candidate)
        store_vector(next_states, start, state + gate * (candidate - state))
    return len(tape) - network.sizes[len(network.sizes) - 1] * BLOCK


@entry_point(PERCEPTRON_TYPE, _SCHEDULE_TYPE, _MATRIX, _INDICES, _MATRIX, _MATRIX, _MATRIX, _MATRIX)
def forward_sequences(
    network: BatchPerceptron,
    schedule: Schedule,
    inputs: np.ndarray,
    rows: np.ndarray,
    initial_states: np.ndarray,
    tapes: np.ndarray,
    outputs: np.ndarray,
    states: np.ndarray,
) -> None:
    """Fill `outputs` and `states` from `inputs[rows]`. Either may have no columns. `tapes` is used as a ring."""
    state_start = inputs.shape[1] * BLOCK
    for start in range(0, network.sizes[0] * BLOCK, BLOCK):
        store_vector(tapes[0], start, make_zero_block())
    for step in range(len(schedule.positions)):
        tape, next_states = tapes[step % len(tapes)], tapes[(step + 1) % len(tapes)][state_start:]
        positions, starts = schedule.positions[step], schedule.starts[step]
        for lane in range(BLOCK):
            load_row(network, inputs[rows[max(positions[lane], 0)]], tape, lane)
            if starts[lane] != _IDLE:
                load_lane(initial_states[starts[lane]], tape[state_start:], lane)
        results = tape[step_block(network, initial_states.shape[1], tape, next_states) :]
        next_positions = schedule.positions[min(step + 1, len(schedule.positions) - 1)]
        for lane in range(BLOCK):
            for column in range(0, inputs.shape[1], CACHE_LINE_FLOATS):
                prefetch_element(inputs, rows[max(next_positions[lane], 0)] * inputs.shape[1] + column)
            if positions[lane] != _IDLE:
                store_lane(results, lane, outputs[positions[lane]])
                store_lane(next_states, lane, states[positions[lane]])


@kernel
def _backpropagate_step(
    network: BatchPerceptron, tape: np.ndarray, gradient_tape: np.ndarray, state_gradients: np.ndarray
) -> None:
    """Fill `gradient_tape`, which has the outputs' gradients, and move `state_gradients` one time step back."""
    sizes, state_length = network.sizes, len(state_gradients)
    state_start, gate_start = sizes[0] * BLOCK - state_length, len(tape) - 2 * state_length
    for start in range(0, state_length, BLOCK):
        gradient = load_vector(make_zero_block(), state_gradients, start)
        state = load_vector(make_zero_block(), tape, state_start + start)
        gate = load_vector(make_zero_block(), tape, gate_start + start)
        candidate = load_vector(make_zero_block(), tape, gate_start + state_length + start)
        gated = gradient * gate
        store_vector(gradient_tape, gate_start + start, gated * (1.0 - gate) * (candidate - state))
        store_vector(gradient_tape, gate_start + state_length + start, gated * (1.0 - candidate * candidate))
        store_vector(state_gradients, start, gradient - gated)

    unit, weight_start = len(tape) // BLOCK - sizes[len(sizes) - 1], len(network.weights)
    for layer_index in range(len(sizes) - 2, -1, -1):
        # Of the first layer's inputs, only the state needs a gradient.
        count, width = sizes[layer_index] if layer_index else state_length // BLOCK, sizes[layer_index + 1]
        unit, weight_start = unit - (count + 1), weight_start - (sizes[layer_index] + 1) * width
        layer = network.weights[weight_start + (sizes[layer_index] - count) * width :]
        activations, gradients = tape[unit * BLOCK :], gradient_tape[unit * BLOCK :]
        backpropagate_layer(count, width, layer, network.activation, layer_index > 0, activations, gradients)
    for start in range(0, state_length, BLOCK):
        gradient = load_vector(make_zero_block(), state_gradients, start)
        gradient += load_vector(make_zero_block(), gradient_tape, state_start + start)
        store_vector(state_gradients, start, where(absolute(gradient) > _MIN_GRADIENT, gradient, 0.0))


@entry_point(PERCEPTRON_TYPE, _SCHEDULE_TYPE, _MATRIX, _MATRIX, _MATRIX, _FLOATS, _FLOATS)
def backward_sequences(
    network: BatchPerceptron,
    schedule: Schedule,
    tapes: np.ndarray,
    output_gradients: np.ndarray,
    gradient_tapes: np.ndarray,
    state_gradients: np.ndarray,
    weight_gradients: np.ndarray,
) -> None:
    """Add to `weight_gradients`. `gradient_tapes` is scratch space, and `state_gradients` is zeroed scratch space."""
    sizes, step_count = network.sizes, len(schedule.positions)
    output_start = tapes.shape[1] - sizes[len(sizes) - 1] * BLOCK
    for step in range(step_count - 1, -1, -1):
        gradient_tape, positions = gradient_tapes[step % len(gradient_tapes)], schedule.positions[step]
        for unit in range(output_gradients.shape[1]):
            store_vector(gradient_tape, output_start + unit * BLOCK, make_zero_block())
        for lane in range(BLOCK):
            if positions[lane] != _IDLE:
                load_lane(output_gradients[positions[lane]], gradient_tape[output_start:], lane)
        _backpropagate_step(network, tapes[step], gradient_tape, state_gradients)
        for lane in range(BLOCK):
            if schedule.starts[step, lane] != _IDLE:
                for index in range(lane, len(state_gradients), BLOCK):
                    state_gradients[index] = 0.0
        if step % len(gradient_tapes) == 0:
            add_weight_gradients(sizes, tapes[step:], gradient_tapes[: step_count - step], weight_gradients)


class SequencePass:
    """One forward pass of a `gated` network over `inputs[rows]`, which form `sequences`."""

    def __init__(self, network: BatchPerceptron, inputs: np.ndarray, rows: np.ndarray, sequences: Sequences) -> None:
        lengths, self._state_size = sequences.lengths, sequences.initial_states.shape[1]
        is_valid = lengths.sum() == len(rows) and len(lengths) == len(sequences.initial_states) and lengths.min() >= 0
        if not is_valid or inputs.shape[1] + self._state_size != network.sizes[0]:  # The kernels check no bounds.
            raise ValueError(
                f"{len(rows)} rows of inputs {inputs.shape} do not fit lengths {lengths}, "
                f"initial_states {sequences.initial_states.shape} and layer sizes {network.sizes.tolist()}"
            )
        self._network, self._schedule, self._row_count = network, create_schedule(lengths), len(rows)
        inputs, initial_states = (
            np.require(array, np.float32, ("C", "W")) for array in (inputs, sequences.initial_states)
        )
        self._arguments = network, self._schedule, inputs, rows, initial_states
        self._tapes = network.tapes

    def compute_outputs(self, keep_tapes: bool = False) -> np.ndarray:
        """With `keep_tapes`, `compute_gradient` may follow."""
        if keep_tapes:
            self._tapes = allocate_aligned(len(self._schedule.positions) + 1, self._tapes.shape[1])
        outputs = self._allocate_rows(self._network.sizes[-1] - 2 * self._state_size)
        forward_sequences(*self._arguments, self._tapes, outputs, self._allocate_rows(0))
        return outputs

    def compute_states(self) -> np.ndarray:
        """Return the state after each row."""
        states = self._allocate_rows(self._state_size)
        forward_sequences(*self._arguments, self._tapes, self._allocate_rows(0), states)
        return states

    def compute_gradient(self, output_gradients: np.ndarray) -> np.ndarray:
        """Return the gradient of the weights, given that of the outputs."""
        gradient, state_gradients = np.zeros_like(self._network.weights), allocate_aligned(self._state_size * BLOCK)
        state_gradients.fill(0)
        scratch = allocate_aligned(_CHUNK_STEPS, self._tapes.shape[1]), state_gradients
        backward_sequences(self._network, self._schedule, self._tapes, output_gradients, *scratch, gradient)
        return gradient

    def _allocate_rows(self, column_count: int) -> np.ndarray:
        return np.empty((self._row_count, column_count), np.float32)
