"""The interface of a network: how weights, an observation and a carried state give the action distribution's inputs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from agents.networks.arrays import Array
from agents.networks.distributions import MAX_LOG_STD, MIN_LOG_STD
from environments.core.errors import UserError
from environments.core.keys import Key
from environments.core.settings import Component
from environments.genome import Genome, Layout

if TYPE_CHECKING:
    from torch import Tensor

MAX_WEIGHTS = 1_000_000
"""Including padding. Any policy's perturbation then fits in one slice of the noise table."""


class Shape(NamedTuple):
    input_count: int
    output_count: int


class Sequences(NamedTuple):
    """How the rows of a batch form sequences: they are consecutive, in the order of `lengths`."""

    lengths: np.ndarray
    initial_states: np.ndarray
    """(sequences, state_size): the carried state before each sequence's first row."""


class Network(Component):
    """The architecture of a new policy. An adopted policy keeps its own."""

    default_member: ClassVar[str] = "mlp"
    member_modules: ClassVar[tuple[str, ...]] = tuple(
        f"agents.networks.{module}"
        for module in ("mlp", "recurrent", "gated", "lstm", "body", "q_search", "torch_module")
    )
    supports_remapping: ClassVar[bool] = False
    """Whether it implements `remap_weights`, which an evolving body needs."""
    drives_any_body: ClassVar[bool] = False
    """Whether one policy plays every body without remapping, through the channels of `get_layout`."""
    is_differentiable: ClassVar[bool] = True
    """Whether its outputs have a gradient with respect to its weights."""
    has_row_kernel: ClassVar[bool] = False
    """Whether `RowKernel` computes `forward_step`."""

    head: Literal["squashed", "clipped", "gaussian"] = "squashed"
    """The action distribution. Ignored where actions are discrete."""
    log_std: float = Field(-0.5, ge=MIN_LOG_STD, le=MAX_LOG_STD)
    """The initial log standard deviation of sampled actions."""

    def get_layout(self, genome: Genome) -> Layout:
        """Return the channels of a new policy for `genome`."""
        return genome.layout()

    def mask_unnormalised_channels(self, layout: Layout) -> np.ndarray:
        return np.zeros(len(layout.observations), bool)

    def get_state_size(self) -> int:
        """Return the length of the state that is carried between steps, which is 0 for a stateless network."""
        return 0

    def init_state(self, *batch_shape: int) -> np.ndarray:
        """Return the state at the start of an episode."""
        return np.zeros((*batch_shape, self.get_state_size()), np.float32)

    def init_weights(self, shape: Shape, key: Key) -> np.ndarray:
        """Return the initial weights, as one flat float32 vector."""
        raise NotImplementedError

    def get_noise_offsets(self, shape: Shape) -> np.ndarray:
        """Return each weight's offset in a slice of the noise table. Its length is the number of weights."""
        raise NotImplementedError

    def forward_step(self, weights: Array, shape: Shape, inputs: Array, state: Array) -> tuple[Array, Array]:
        """Return the outputs and the next state for normalised `inputs`, of one step or a batch of them.

        This is the reference for the kernels. It takes NumPy arrays or torch tensors.
        """
        raise NotImplementedError

    def forward_population(self, weights: np.ndarray, shape: Shape, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs of a stateless network, where row i of `inputs` has row i of `weights`."""
        state = self.init_state()
        return np.array([self.forward_step(row, shape, x, state)[0] for row, x in zip(weights, inputs, strict=True)])

    def forward_sequence(
        self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences | None = None
    ) -> "Tensor":
        """Return the differentiable outputs for (rows, input_count) `inputs`. A stateful network needs `sequences`."""
        if not self.get_state_size():
            return self.forward_step(weights, shape, inputs, inputs[:, :0])[0]
        if sequences is None:
            raise ValueError("a recurrent network needs `sequences`")
        states = self.compute_states(weights, shape, inputs, sequences).roll(1, 0)
        states[sequences.lengths.cumsum() - sequences.lengths] = states.new_tensor(sequences.initial_states)
        return self.forward_step(weights, shape, inputs, states)[0]

    def compute_states(self, weights: "Tensor", shape: Shape, inputs: "Tensor", sequences: Sequences) -> "Tensor":
        """Return the carried state after each row of `inputs`."""
        return unroll_sequences(
            lambda rows, state: self.forward_step(weights, shape, rows, state)[1], inputs, sequences
        )

    def split_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        """Return 2-D views that cover `weights`, with a column for each unit."""
        raise NotImplementedError

    def split_matrices(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        """As `split_layers`, without the biases."""
        raise NotImplementedError

    def split_input_layers(self, weights: np.ndarray, shape: Shape) -> list[np.ndarray]:
        """Return views of all affine layers that read the inputs, or none if they are not known.

        In each, the first `input_count` rows multiply the inputs and the last row is the bias.
        """
        return []

    def remap_weights(
        self, weights: np.ndarray, shape: Shape, input_sources: Sequence[int], output_sources: Sequence[int]
    ) -> np.ndarray:
        """Return weights for other channels. A source is an index of the old channel, or -1 for a new one."""
        raise UserError(f"A '{self.name}' network cannot move to an environment with other observations or actions.")


def draw_layer_weights(network: Network, shape: Shape, key: Key, std: float | None = None) -> np.ndarray:
    """Return Gaussian weights for `split_layers`. Without `std`, they are scaled by fan-in, and biases are zero."""
    weights = key.rng().standard_normal(len(network.get_noise_offsets(shape)), np.float32)
    for layer in (layers := network.split_layers(weights, shape)):
        layer *= std or (0.1 if layer is layers[-1] else 1) / np.sqrt(len(layer))
        if not std:
            layer[-1] = 0
    if network.head == "gaussian":
        layers[-1][-1, shape.output_count // 2 :] = network.log_std
    return weights


def select_rows(rows: np.ndarray, sources: Sequence[int], fill_value: float) -> np.ndarray:
    """Return `rows[sources]`, with `fill_value` where a source is -1."""
    return np.concatenate([rows, np.full_like(rows[:1], fill_value)])[list(sources)]


def unroll_sequences(
    advance_state: Callable[["Tensor", "Tensor"], "Tensor"], inputs: "Tensor", sequences: Sequences
) -> "Tensor":
    """Return the state after each row of `inputs`. `advance_state` maps (inputs, states) to the next states."""
    import torch

    lengths, order = sequences.lengths, np.argsort(-sequences.lengths, kind="stable")
    offsets, ranks = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    rows = torch.from_numpy((lengths.cumsum() - lengths)[order][ranks] + offsets)
    states = [torch.tensor(sequences.initial_states[order], dtype=inputs.dtype)]
    for step_inputs in inputs[rows].split(np.bincount(offsets).tolist()):
        states.append(advance_state(step_inputs, states[-1][: len(step_inputs)]))
    return torch.cat(states[1:])[rows.argsort()]
