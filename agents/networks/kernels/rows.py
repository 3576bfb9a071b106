"""One step of many layered policies, a row each. A row's result does not depend on the other rows."""

from collections.abc import Sequence

import numba
import numpy as np

from agents.networks.kernels.acting import (
    MAX_TILE,
    Perceptron,
    compute_sigmoid,
    evaluate_perceptron,
    pack_perceptrons,
    tanh,
)
from agents.networks.layered import LayeredNetwork
from agents.networks.layers import MAX_WIDTH, Activation, Sizes, count_weights, get_padded_offsets, pad_width
from agents.networks.network import Shape
from agents.networks.noise import get_noise_table
from agents.networks.normaliser import Normaliser
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline
from environments.core.kernels.processor import REGISTER_WIDTH
from environments.core.kernels.records import Index, Record
from environments.core.kernels.vectors import make_constant_vector

_tile = make_constant_vector([0.0] * REGISTER_WIDTH, 4)
_FLOATS, _MATRIX = numba.float32[::1], numba.float32[:, ::1]


class LaneNetwork(Record):
    perceptron: Index
    """The index of an MLP or a `gated` cell, or of an encoder whose decoder follows it."""
    noise_position: Index
    decoder_noise_position: Index
    noise_scale: float


@inline
def _update_state(state: np.ndarray, logits: np.ndarray) -> None:
    """`logits` starts with those of the gates, and then has those of the candidates."""
    for unit in range(len(state)):
        state[unit] += compute_sigmoid(logits[unit]) * (tanh(logits[len(state) + unit]) - state[unit])


@entry_point(
    *(Perceptron.get_array_type(), _FLOATS, _FLOATS, LaneNetwork.get_array_type(), numba.int64[::1]),
    *(_MATRIX, _MATRIX, _FLOATS, _MATRIX),
)
def forward_rows(
    perceptrons: list[Perceptron],
    parameters: np.ndarray,
    noise: np.ndarray,
    networks: list[LaneNetwork],
    lanes: np.ndarray,
    observations: np.ndarray,
    states: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`observations` and `outputs` have a row for each of `lanes`, and `states` for every lane. `values` is scratch."""
    input_count, state_size = observations.shape[1], states.shape[1]
    for row in range(len(lanes)):
        network, state, observation = networks[lanes[row]], states[lanes[row]], observations[row]
        result, is_gated = values, perceptrons[network.perceptron].sizes[0] > input_count
        for stage in range(2 if state_size and not is_gated else 1):
            if stage:
                _update_state(state, result)
            for unit in range(state_size):
                values[input_count + unit] = state[unit]
            for channel in range(input_count):
                values[channel] = observation[channel]
            perturbation = noise[network.decoder_noise_position if stage else network.noise_position :]
            perceptron = perceptrons[np.int64(network.perceptron) + stage]
            result = values[
                evaluate_perceptron(perceptron, parameters, perturbation, network.noise_scale, _tile(), values) :
            ]
        if is_gated:
            _update_state(state, result[outputs.shape[1] :])
        for channel in range(outputs.shape[1]):
            outputs[row][channel] = result[channel]


class RowKernel:
    """All networks must have the same `shape` and state size."""

    def __init__(
        self,
        networks: Sequence[tuple[LayeredNetwork, np.ndarray, Normaliser]],
        shape: Shape,
        network_indices: np.ndarray,
        noise_positions: np.ndarray,
        noise_scales: np.ndarray,
    ) -> None:
        """`networks` holds each with its weights and normaliser. The other arrays have an entry for each lane."""
        entries: list[tuple[Sizes, Activation, np.ndarray, Normaliser]] = []
        first_entries, decoder_offsets, state_size = [], [], networks[0][0].get_state_size()
        for network, weights, (mean, std) in networks:
            perceptrons = network.get_perceptron_sizes(shape)
            encoder_size = count_weights(perceptrons[0])
            first_entries.append(len(entries))
            decoder_offsets.append(get_padded_offsets(*perceptrons)[encoder_size % len(weights)])
            for sizes, part in zip(perceptrons, np.split(weights, [encoder_size]), strict=False):
                padding = 0, sizes[0] - shape.input_count  # The state is not normalised.
                padded = (np.pad(mean, padding), np.pad(std, padding, constant_values=1)) if padding[1] else (mean, std)
                entries.append((sizes, network.activation, part, Normaliser(*padded)))
        self._perceptrons, self._parameters = pack_perceptrons(entries)
        self._networks = LaneNetwork.array(len(network_indices))
        self._networks["perceptron"] = np.array(first_entries)[network_indices]
        self._networks["noise_position"], self._networks["noise_scale"] = noise_positions, noise_scales
        self._networks["decoder_noise_position"] = noise_positions + np.array(decoder_offsets)[network_indices]
        max_width = max(shape.input_count + state_size, shape.output_count + 2 * MAX_WIDTH)
        self._shape, self._values = shape, np.zeros(2 * (pad_width(max_width) + MAX_TILE), np.float32)

    def forward(self, lanes: np.ndarray, observations: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return the outputs for `lanes`, and advance their rows of `states`."""
        if observations.shape != (len(lanes), self._shape.input_count):  # The kernel checks no bounds.
            raise ValueError(
                f"observations of shape {observations.shape} do not fit {len(lanes)} lanes of {self._shape}"
            )
        outputs = np.empty((len(lanes), self._shape.output_count), np.float32)
        tables = self._perceptrons, self._parameters, get_noise_table(), self._networks
        forward_rows(*tables, lanes, observations, states, self._values, outputs)
        return outputs
