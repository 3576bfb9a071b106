"""A whole perceptron as one torch operation. At these sizes, torch's per-layer operations are several times slower."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.networks.kernels.passes import BLOCK, CHUNK_ROWS, backward_pass, forward_pass, get_tape_length
from agents.networks.layers import ACTIVATIONS, Activation, Sizes, count_weights


class Perceptrons:
    """Copies of one architecture, each with its own flat weight vector in a policy's layout."""

    def __init__(self, sizes: tuple[int, ...], activation: Activation) -> None:
        self.sizes, self.activation = np.array(sizes, np.int64), ACTIVATIONS.index(activation)
        self.inputs, self.outputs, self.weight_count = sizes[0], sizes[-1], count_weights(sizes)
        self.tape_length = get_tape_length(sizes)

    def __call__(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """Weights (copies, count) and inputs (batch, inputs) or (copies, batch, inputs) give (copies, batch, outputs).

        The weights of a single network may be flat, and then the result has no axis of copies.
        """
        has_valid_widths = weights.shape[-1] == self.weight_count and inputs.shape[-1] == self.inputs
        if not has_valid_widths or inputs.shape[:-2] not in ((), weights.shape[:-1]):  # The kernels check no bounds.
            raise ValueError(
                f"weights {tuple(weights.shape)} and inputs {tuple(inputs.shape)} do not fit layer sizes "
                f"{self.sizes.tolist()}: expected (copies, {self.weight_count}) and ([copies,] batch, {self.inputs})"
            )
        return _PerceptronFunction.apply(weights, inputs, self)


@functools.lru_cache(maxsize=256)
def get_perceptrons(sizes: Sizes, activation: Activation) -> Perceptrons:
    return Perceptrons(sizes, activation)


def _to_contiguous_array(values: Tensor) -> np.ndarray:
    return np.ascontiguousarray(values.detach().numpy())


def _to_stacked_array(values: Tensor) -> np.ndarray:
    return _to_contiguous_array(values).reshape(-1, *values.shape[-2:])


class _PerceptronFunction(torch.autograd.Function):
    """Tapes are allocated by torch, which aligns them to cache lines."""

    @staticmethod
    def forward(context: Any, weights: Tensor, inputs: Tensor, perceptrons: Perceptrons) -> Tensor:
        weight_rows, batch_size = _to_contiguous_array(weights).reshape(-1, perceptrons.weight_count), inputs.shape[-2]
        tapes = torch.empty(
            len(weight_rows), -(-batch_size // BLOCK), perceptrons.tape_length, dtype=torch.float32
        ).numpy()
        outputs = torch.empty(*weights.shape[:-1], batch_size, perceptrons.outputs, dtype=torch.float32)
        forward_pass(
            perceptrons.sizes,
            perceptrons.activation,
            weight_rows,
            _to_stacked_array(inputs),
            tapes,
            _to_stacked_array(outputs),
        )
        context.saved = perceptrons, weight_rows, tapes, weights.shape
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        perceptrons, weight_rows, tapes, weights_shape = context.saved
        needs_weight_gradients, needs_input_gradients, _ = context.needs_input_grad
        weight_gradients = np.zeros((len(weight_rows), perceptrons.weight_count * needs_weight_gradients), np.float32)
        input_gradients = np.empty(
            (len(weight_rows) * needs_input_gradients, output_gradients.shape[-2], perceptrons.inputs), np.float32
        )
        gradient_tapes = torch.empty(CHUNK_ROWS // BLOCK, perceptrons.tape_length, dtype=torch.float32).numpy()
        arguments = perceptrons.sizes, perceptrons.activation, weight_rows, tapes, _to_stacked_array(output_gradients)
        backward_pass(*arguments, gradient_tapes, weight_gradients, input_gradients)
        return (
            torch.from_numpy(weight_gradients).view(weights_shape) if needs_weight_gradients else None,
            torch.from_numpy(input_gradients)
            if needs_input_gradients
            else None,  # Autograd sums over copies that shared inputs.
            None,
        )
