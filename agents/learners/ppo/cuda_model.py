"""A perceptron on a GPU. torch makes its passes, and the loss is the kernel that the processor runs too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from agents.learners.ppo.gradients import GradientFunction, Model, Selection
from agents.learners.ppo.losses import Loss, compute_log_density, create_loss, differentiate_rows
from agents.networks.layers import Activation, Sizes, apply_layers, split_layers
from agents.networks.network import Sequences
from agents.policy import Policy
from agents.rollouts.registry import get_process_gpu
from environments.core.kernels.gpu import cuda, cuda_kernel

_BLOCK_SIZE = 128
_FLOATS, _MATRIX = numba.float32[::1], numba.float32[:, ::1]


@cuda_kernel(numba.int64, *[numba.float32] * 3, _MATRIX, *[_FLOATS] * 3, numba.int64[::1], *[_MATRIX] * 3)
def differentiate_cuda_loss(
    kind: int,
    clip: float,
    entropy_coefficient: float,
    bound_coefficient: float,
    targets: np.ndarray,
    old_log_densities: np.ndarray,
    advantages: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
    outputs: np.ndarray,
    gradients: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`scales` is `log_std` and then `inverse_std`. Each thread adds to its own row of `totals`."""
    index, count = cuda.grid(1), len(scales) >> 1
    if index < len(rows):
        loss = Loss(
            *(kind, targets, old_log_densities, advantages, scales[:count], scales[count:], clip, entropy_coefficient),
            *(bound_coefficient, totals[index][:count], totals[index][count:]),
        )
        differentiate_rows(loss, rows[index : index + 1], outputs[index : index + 1], gradients[index : index + 1])


@cuda_kernel(numba.int64, _MATRIX, _FLOATS, _MATRIX, _MATRIX, _FLOATS)
def write_cuda_log_densities(
    kind: int, draws: np.ndarray, scales: np.ndarray, outputs: np.ndarray, scratch: np.ndarray, results: np.ndarray
) -> None:
    index, count, zero = cuda.grid(1), len(scales) >> 1, numba.float32(0)
    if index < len(results):
        unused = scales[:0]
        loss = Loss(kind, draws, unused, unused, scales[:count], scales[count:], zero, zero, zero, unused, unused)
        results[index], _ = compute_log_density(loss, draws[index], outputs[index], scratch[index])


def _upload_scales(loss: Loss, device: torch.device) -> Tensor:
    """The last entry is padding, because an empty tensor has no address."""
    return torch.tensor([*loss.log_std, *loss.inverse_std, 0], dtype=torch.float32, device=device)


def compute_cuda_log_densities(policy: Policy, draws: Tensor, outputs: Tensor) -> Tensor:
    loss, results = create_loss(policy.head, draws, policy.log_std), outputs.new_empty(len(outputs))
    arguments = loss.kind, draws, _upload_scales(loss, draws.device), outputs, torch.empty_like(outputs), results
    get_process_gpu().launch_kernel(write_cuda_log_densities, len(results), _BLOCK_SIZE, *arguments)
    return results


@dataclass(frozen=True)
class CudaModel(Model):
    """Its inputs are normalised already. They, the outputs and the per-row arrays of a `Loss` are tensors."""

    sizes: Sizes
    activation: Activation

    def compute_outputs(self, weights: np.ndarray, inputs: Any, sequences: Sequences | None) -> Any:
        layers = split_layers(torch.tensor(weights, device=inputs.device), self.sizes)
        return apply_layers(layers, self.activation, inputs)

    def split_rows(
        self, inputs: Any, sequences: Sequences | None, part_count: int, rng: np.random.Generator
    ) -> Iterator[Selection]:
        generator = torch.Generator(inputs.device).manual_seed(int(rng.integers(2**63)))
        order: Any = torch.randperm(len(inputs), generator=generator, device=inputs.device)
        return (Selection(rows, None) for rows in order.tensor_split(part_count))

    def create_gradient_function(self, weights: np.ndarray, inputs: Any, loss: Loss) -> GradientFunction:
        device_weights = inputs.new_empty(len(weights))
        layers = [layer.requires_grad_() for layer in split_layers(device_weights, self.sizes)]
        # The value loss reads neither column.
        columns = [each if len(each) else device_weights for each in (loss.old_log_densities, loss.advantages)]
        constants = loss.kind, loss.clip, loss.entropy_coefficient, loss.bound_coefficient, loss.targets, *columns
        boundaries = np.cumsum([len(weights), len(loss.log_std)])

        def compute_gradient(selection: Selection) -> np.ndarray:
            device_weights.copy_(torch.from_numpy(weights))
            scales, rows = _upload_scales(loss, inputs.device), selection.rows
            outputs = apply_layers(layers, self.activation, inputs[rows])
            output_gradients = torch.empty_like(outputs)
            totals = inputs.new_zeros(len(rows), len(loss.log_std) + len(loss.statistics))
            arguments = *constants, scales, rows, outputs.detach(), output_gradients, totals
            get_process_gpu().launch_kernel(differentiate_cuda_loss, len(rows), _BLOCK_SIZE, *arguments)
            gradients = torch.autograd.grad(outputs, layers, output_gradients)
            results = torch.cat([*map(torch.ravel, gradients), totals.sum(0)]).cpu().numpy()
            gradient, log_std_gradient, statistics = np.split(results, boundaries)
            loss.log_std_gradient[:] += log_std_gradient
            loss.statistics[:] += statistics
            return gradient

        return compute_gradient
