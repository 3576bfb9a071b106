"""The minimal GRU's recurrence over a batch of sequences, as one torch operation."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from agents.networks.kernels.acting import compute_sigmoid, tanh
from environments.core.kernels.cache import entry_point

_MATRIX, _LENGTHS = numba.float32[:, ::1], numba.int64[::1]


@entry_point(_MATRIX, _LENGTHS, _MATRIX, _MATRIX)
def scan_forward(encoded: np.ndarray, lengths: np.ndarray, initial_states: np.ndarray, states: np.ndarray) -> None:
    """A row of `encoded` is the gates' logits, then the candidates'."""
    size, start = states.shape[1], 0
    for sequence in range(len(lengths)):
        for row in range(start, start + lengths[sequence]):
            previous = initial_states[sequence] if row == start else states[row - 1]
            gates, candidates, state = encoded[row], encoded[row][size:], states[row]
            for unit in range(size):
                state[unit] = previous[unit] + compute_sigmoid(gates[unit]) * (tanh(candidates[unit]) - previous[unit])
        start += lengths[sequence]


@entry_point(_MATRIX, _LENGTHS, _MATRIX, _MATRIX, _MATRIX, numba.float32[::1], _MATRIX)
def scan_backward(
    encoded: np.ndarray,
    lengths: np.ndarray,
    initial_states: np.ndarray,
    states: np.ndarray,
    state_gradients: np.ndarray,
    carried: np.ndarray,
    encoded_gradients: np.ndarray,
) -> None:
    """`carried` is scratch space for the gradient that later rows pass to one state."""
    size, start = states.shape[1], 0
    for sequence in range(len(lengths)):
        for unit in range(size):
            carried[unit] = 0.0
        for row in range(start + lengths[sequence] - 1, start - 1, -1):
            previous = initial_states[sequence] if row == start else states[row - 1]
            gates, candidates, state_gradient = encoded[row], encoded[row][size:], state_gradients[row]
            gate_gradients, candidate_gradients = encoded_gradients[row], encoded_gradients[row][size:]
            for unit in range(size):
                gate, candidate = compute_sigmoid(gates[unit]), tanh(candidates[unit])
                gradient = state_gradient[unit] + carried[unit]
                gate_gradients[unit] = gradient * gate * (1.0 - gate) * (candidate - previous[unit])
                candidate_gradients[unit] = gradient * gate * (1.0 - candidate * candidate)
                # A gradient that decays for long would become denormal, which is slow.
                carried[unit] = gradient * (1.0 - gate) if abs(gradient) > 1e-20 else 0.0
        start += lengths[sequence]


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, encoded: Tensor, lengths: np.ndarray, initial_states: np.ndarray) -> Tensor:
        states = np.empty((len(encoded), initial_states.shape[1]), np.float32)
        context.arrays = encoded.detach().contiguous().numpy(), lengths, initial_states, states
        scan_forward(*context.arrays)
        return torch.from_numpy(states)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, state_gradients: Tensor) -> tuple[Tensor, None, None]:
        carried, encoded_gradients = np.empty(state_gradients.shape[1], np.float32), np.empty_like(context.arrays[0])
        scan_backward(*context.arrays, state_gradients.contiguous().numpy(), carried, encoded_gradients)
        return torch.from_numpy(encoded_gradients), None, None


def scan_states(encoded: Tensor, lengths: np.ndarray, initial_states: np.ndarray) -> Tensor:
    """Return the state after each row of `encoded`."""
    expected_shape = int(lengths.sum()), 2 * initial_states.shape[1]
    if encoded.shape != expected_shape or len(lengths) != len(initial_states) or lengths.min() < 0:
        raise ValueError(  # The kernels check no bounds.
            f"encoded {tuple(encoded.shape)} does not fit lengths {lengths} and initial_states {initial_states.shape}"
        )
    return _Scan.apply(encoded, np.array(lengths, np.int64), np.array(initial_states, np.float32, order="C"))
