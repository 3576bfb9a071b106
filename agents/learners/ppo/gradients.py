"""A network's outputs, and the gradient of a `Loss` with respect to its weights.

The `mlp` and `gated` networks have kernels for both, so PPO on them does not import torch. Others go through torch.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from agents.learners.ppo.losses import LOSS_TYPE, Loss, differentiate_loss, differentiate_rows
from agents.networks.body import BodyNetwork
from agents.networks.gated import Gated
from agents.networks.kernels.batches import (
    PERCEPTRON_TYPE,
    BatchPerceptron,
    compute_outputs,
    create_batch_perceptron,
    forward_chunk,
)
from agents.networks.kernels.passes import CHUNK_ROWS, backward_blocks
from agents.networks.kernels.sequences import SequencePass, create_cell
from agents.networks.layers import Activation, Sizes
from agents.networks.mlp import Mlp
from agents.networks.network import Sequences
from agents.networks.normaliser import Normaliser
from agents.policy import Policy
from environments.core.kernels.cache import entry_point
from environments.core.kernels.prefetch import CACHE_LINE_FLOATS, prefetch_element

_BLOCK_ROWS = 2048
"""Rows at a time in a pass of torch over a whole shard, so that activations stay in the cache."""
_FLOATS, _MATRIX = numba.float32[::1], numba.float32[:, ::1]


class Selection(NamedTuple):
    """Some rows of a shard."""

    rows: np.ndarray
    sequences: Sequences | None
    """How `rows` form sequences, for a recurrent network."""


type GradientFunction = Callable[[Selection], np.ndarray]
"""Returns the gradient of a loss summed over the selected rows, and adds to that loss's totals."""


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


def split_rows(
    row_count: int, sequences: Sequences | None, part_count: int, rng: np.random.Generator | None = None
) -> Iterator[Selection]:
    """Yield `part_count` parts of about equal size, shuffled if `rng` is given. Sequences stay whole."""
    unit_count = len(sequences.lengths) if sequences else row_count
    stops = sequences.lengths.cumsum() if sequences else None
    for units in np.array_split(rng.permutation(unit_count) if rng else np.arange(unit_count), part_count):
        if sequences and stops is not None:
            lengths = sequences.lengths[units]
            rows = concatenate_ranges(stops[units] - lengths, lengths)
            yield Selection(rows, Sequences(lengths, sequences.initial_states[units]))
        else:
            yield Selection(units, None)


class Model:
    """A network as a function of its weights and of raw observations. Threads may share it."""

    def compute_outputs(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences | None) -> np.ndarray:
        raise NotImplementedError

    def compute_states(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences) -> np.ndarray:
        """Return a recurrent network's carried state after each row of `inputs`."""
        raise NotImplementedError

    def split_rows(
        self, inputs: np.ndarray, sequences: Sequences | None, part_count: int, rng: np.random.Generator
    ) -> Iterator[Selection]:
        """Yield shuffled minibatches."""
        return split_rows(len(inputs), sequences, part_count, rng)

    def create_gradient_function(self, weights: np.ndarray, inputs: np.ndarray, loss: Loss) -> GradientFunction:
        """`weights` and `loss` may change in place between calls of the result, which is for one thread at a time."""
        raise NotImplementedError


@entry_point(PERCEPTRON_TYPE, _MATRIX, numba.int64[::1], LOSS_TYPE, numba.float32[:, :, ::1], _FLOATS)
def add_perceptron_gradient(
    network: BatchPerceptron,
    inputs: np.ndarray,
    rows: np.ndarray,
    loss: Loss,
    scratch: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """`scratch` has shape (2, `CHUNK_ROWS`, outputs)."""
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows[start : start + CHUNK_ROWS]
        for row in chunk:
            for column in range(0, inputs.shape[1] + CACHE_LINE_FLOATS - 1, CACHE_LINE_FLOATS):
                prefetch_element(inputs[row], min(column, inputs.shape[1] - 1))
            prefetch_element(loss.targets[row], 0)
            if len(loss.advantages):
                prefetch_element(loss.advantages, row)
                prefetch_element(loss.old_log_densities, row)
        outputs, output_gradients = scratch[0][: len(chunk)], scratch[1][: len(chunk)]
        forward_chunk(network, inputs, chunk, outputs)
        differentiate_rows(loss, chunk, outputs, output_gradients)
        sizes, activation, weights, _, _, tapes, gradient_tapes = network
        backward_blocks(sizes, activation, weights, tapes, output_gradients, gradient_tapes, gradient, False)


@dataclass(frozen=True)
class PerceptronModel(Model):
    sizes: Sizes
    activation: Activation
    normaliser: Normaliser

    def compute_outputs(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences | None) -> np.ndarray:
        return compute_outputs(create_batch_perceptron(self.sizes, self.activation, weights, self.normaliser), inputs)

    def create_gradient_function(self, weights: np.ndarray, inputs: np.ndarray, loss: Loss) -> GradientFunction:
        network = create_batch_perceptron(self.sizes, self.activation, weights, self.normaliser)
        inputs, scratch = (
            np.require(inputs, np.float32, ("C", "W")),
            np.empty((2, CHUNK_ROWS, self.sizes[-1]), np.float32),
        )

        def compute_gradient(selection: Selection) -> np.ndarray:
            gradient = np.zeros(len(weights), np.float32)
            add_perceptron_gradient.unchecked(network, inputs, selection.rows, loss, scratch, gradient)
            return gradient

        return compute_gradient


@dataclass(frozen=True)
class GatedModel(Model):
    policy: Policy

    def _create_cell(self, weights: np.ndarray) -> BatchPerceptron:
        return create_cell(self.policy.network, self.policy.shape, weights, self.policy.normaliser)

    def compute_outputs(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences | None) -> np.ndarray:
        assert sequences
        return SequencePass(self._create_cell(weights), inputs, np.arange(len(inputs)), sequences).compute_outputs()

    def compute_states(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences) -> np.ndarray:
        return SequencePass(self._create_cell(weights), inputs, np.arange(len(inputs)), sequences).compute_states()

    def create_gradient_function(self, weights: np.ndarray, inputs: np.ndarray, loss: Loss) -> GradientFunction:
        cell = self._create_cell(weights)

        def compute_gradient(selection: Selection) -> np.ndarray:
            assert selection.sequences
            sequence_pass = SequencePass(cell, inputs, selection.rows, selection.sequences)
            outputs = sequence_pass.compute_outputs(keep_tapes=True)
            output_gradients = np.empty_like(outputs)
            differentiate_loss(loss, selection.rows, outputs, output_gradients)
            return sequence_pass.compute_gradient(output_gradients)

        return compute_gradient


@dataclass(frozen=True)
class TorchModel(Model):
    policy: Policy

    def _run_blocks(
        self, method: str, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences | None
    ) -> np.ndarray:
        import torch

        from agents.learners.trainable import normalise_to_tensor, to_tensor
        from agents.networks.torch_threads import limit_current_thread

        limit_current_thread()
        policy, weight_tensor = self.policy, to_tensor(weights)
        function = getattr(policy.network, method)
        with torch.no_grad():
            blocks = [
                function(weight_tensor, policy.shape, normalise_to_tensor(policy, inputs[rows]), block_sequences)
                for rows, block_sequences in split_rows(len(inputs), sequences, 1 + len(inputs) // _BLOCK_ROWS)
                if len(rows)
            ]
        return torch.cat(blocks).numpy()

    def compute_outputs(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences | None) -> np.ndarray:
        return self._run_blocks("forward_sequence", weights, inputs, sequences)

    def compute_states(self, weights: np.ndarray, inputs: np.ndarray, sequences: Sequences) -> np.ndarray:
        return self._run_blocks("compute_states", weights, inputs, sequences)

    def create_gradient_function(self, weights: np.ndarray, inputs: np.ndarray, loss: Loss) -> GradientFunction:
        return functools.partial(self._compute_gradient, weights, inputs, loss)

    def _compute_gradient(
        self, weights: np.ndarray, inputs: np.ndarray, loss: Loss, selection: Selection
    ) -> np.ndarray:
        import torch

        from agents.learners.trainable import normalise_to_tensor, to_tensor
        from agents.networks.torch_threads import limit_current_thread

        limit_current_thread()
        policy, weight_tensor = self.policy, to_tensor(weights).requires_grad_()
        normalised = normalise_to_tensor(policy, inputs[selection.rows])
        outputs = policy.network.forward_sequence(weight_tensor, policy.shape, normalised, selection.sequences)
        output_gradients = torch.empty(outputs.shape, dtype=torch.float32)
        differentiate_loss(loss, selection.rows, outputs.detach().contiguous().numpy(), output_gradients.numpy())
        return torch.autograd.grad(outputs, weight_tensor, output_gradients, materialize_grads=True)[0].numpy()


def create_actor_model(policy: Policy) -> Model:
    if type(network := policy.network) in (Mlp, BodyNetwork):
        assert isinstance(network, Mlp)
        return PerceptronModel(*network.get_perceptron_sizes(policy.shape), network.activation, policy.normaliser)
    return GatedModel(policy) if type(network) is Gated else TorchModel(policy)
