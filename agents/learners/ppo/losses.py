"""PPO's losses and their gradients with respect to a network's outputs, as kernels that serve every network."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numba
import numpy as np

from agents.networks.distributions import DISTRIBUTIONS, MAX_LOG_STD, MIN_LOG_STD
from environments.core.kernels.arithmetic import clamp
from environments.core.kernels.cache import entry_point
from environments.core.kernels.dialect import inline, kernel

if TYPE_CHECKING:
    from torch import Tensor

LOSS_KINDS = (*DISTRIBUTIONS, "value")
_GAUSSIAN, _DISCRETE, _VALUE = map(LOSS_KINDS.index, ("gaussian", "discrete", "value"))
STATISTICS = ("loss", "entropy", "kl", "clip_fraction")
_LOSS, _ENTROPY, _KL, _CLIP_FRACTION = range(len(STATISTICS))
_UNIT_GAUSSIAN_ENTROPY = math.log(2 * math.pi * math.e) / 2
_MAX_LOG_RATIO = 20.0
"""Keeps the probability ratio finite."""
_MEAN_BOUND = 1.1
"""Slightly beyond the action range, so that a noisy action can still be at the limit."""
_MIN_LOG_PROBABILITY = -40.0
"""Keeps probabilities, and the gradients that they scale, out of the denormal range, which is slow."""


class Loss(NamedTuple):
    """The clipped surrogate with an entropy bonus, or half the critic's squared error, summed over rows of a shard."""

    kind: int
    """An index of `LOSS_KINDS`."""
    targets: np.ndarray
    """A row for each step: its draws, or its value target. A NaN draw is of an action that the body lacks."""
    old_log_densities: np.ndarray
    advantages: np.ndarray
    log_std: np.ndarray
    inverse_std: np.ndarray
    clip: float
    entropy_coefficient: float
    bound_coefficient: float
    """Of half the squared distance by which each action's mean exceeds `_MEAN_BOUND`."""
    log_std_gradient: np.ndarray
    statistics: np.ndarray
    """The kernels add to this, in the order of `STATISTICS`, and to `log_std_gradient`."""

    def reset_totals(self, log_std: np.ndarray) -> None:
        """Zero the totals, and use a new `log_std`."""
        self.statistics.fill(0)
        if len(log_std):
            self.log_std[:], self.inverse_std[:], self.log_std_gradient[:] = log_std, np.exp(-log_std), 0


_FLOATS, _MATRIX, _INDICES = numba.float32[::1], numba.float32[:, ::1], numba.int64[::1]
LOSS_TYPE = numba.types.NamedTuple([numba.int64, _MATRIX, *[_FLOATS] * 4, *[numba.float32] * 3, _FLOATS, _FLOATS], Loss)


def create_loss(
    kind: str,
    targets: "np.ndarray | Tensor",
    log_std: np.ndarray,
    old_log_densities: np.ndarray | None = None,
    advantages: np.ndarray | None = None,
    clip: float = 0.0,
    entropy_coefficient: float = 0.0,
    bound_coefficient: float = 0.0,
) -> Loss:
    old_log_densities, advantages = (
        np.empty(0, np.float32) if x is None else x for x in (old_log_densities, advantages)
    )
    arrays = (
        np.require(x, np.float32, ("C", "W")) if isinstance(x, np.ndarray) else x
        for x in (targets, old_log_densities, advantages, log_std.copy(), np.exp(-log_std))
    )
    totals = np.zeros_like(log_std), np.zeros(len(STATISTICS), np.float32)
    coefficients = map(np.float32, (clip, entropy_coefficient, bound_coefficient))
    return Loss._make([LOSS_KINDS.index(kind), *arrays, *coefficients, *totals])


@inline
def _get_scale(loss: Loss, outputs: np.ndarray, channel: int) -> tuple[float, float]:
    """Return the log standard deviation of a Gaussian head's `channel`, and the inverse standard deviation."""
    if loss.kind != _GAUSSIAN:
        return loss.log_std[channel], loss.inverse_std[channel]
    log_std = clamp(outputs[len(loss.log_std) + channel], MIN_LOG_STD, MAX_LOG_STD)
    return log_std, math.exp(-log_std)


@inline
def _find_largest(values: np.ndarray) -> int:
    largest = 0
    for index in range(1, len(values)):
        largest = index if values[index] > values[largest] else largest
    return largest


@inline
def compute_log_density(loss: Loss, draws: np.ndarray, outputs: np.ndarray, scratch: np.ndarray) -> tuple[float, float]:
    """Return the log density of `draws`, up to a constant, and the entropy.

    For a discrete head, `scratch` receives the probabilities. Otherwise it receives the standardised draws.
    """
    log_density = entropy = 0.0
    if loss.kind == _DISCRETE:
        largest, total = outputs[_find_largest(outputs)], 0.0
        for action in range(len(outputs)):
            scratch[action] = math.exp(max(outputs[action] - largest, _MIN_LOG_PROBABILITY))
            total += scratch[action]
        log_total, inverse_total = largest + math.log(total), 1.0 / total
        for action in range(len(outputs)):
            scratch[action] *= inverse_total
            entropy -= scratch[action] * (outputs[action] - log_total)
        return outputs[_find_largest(draws)] - log_total, entropy
    for channel in range(len(draws)):
        if draws[channel] != draws[channel]:
            continue
        log_std, inverse_std = _get_scale(loss, outputs, channel)
        scratch[channel] = (draws[channel] - outputs[channel]) * inverse_std
        log_density -= 0.5 * scratch[channel] * scratch[channel] + log_std
        entropy += log_std + _UNIT_GAUSSIAN_ENTROPY
    return log_density, entropy


@inline
def _differentiate_policy_loss(loss: Loss, row: int, outputs: np.ndarray, gradients: np.ndarray) -> None:
    draws, advantage, bonus = loss.targets[row], loss.advantages[row], loss.entropy_coefficient
    log_density, entropy = compute_log_density(loss, draws, outputs, gradients)
    log_ratio = clamp(log_density - loss.old_log_densities[row], -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    ratio = math.exp(log_ratio)
    surrogate, clipped = ratio * advantage, clamp(ratio, 1.0 - loss.clip, 1.0 + loss.clip) * advantage
    slope = -surrogate if surrogate <= clipped else 0.0  # Of the loss, with respect to the log density.
    loss.statistics[_LOSS] -= min(surrogate, clipped)
    loss.statistics[_ENTROPY] += entropy
    loss.statistics[_KL] += ratio - 1.0 - log_ratio
    loss.statistics[_CLIP_FRACTION] += 1.0 if abs(ratio - 1.0) > loss.clip else 0.0

    if loss.kind == _DISCRETE:
        chosen = _find_largest(draws)
        log_total = outputs[chosen] - log_density
        for action in range(len(outputs)):
            gradients[action] *= bonus * (outputs[action] - log_total + entropy) - slope
        gradients[chosen] += slope
        return
    for channel in range(len(draws)):
        deviation, (log_std, inverse_std) = gradients[channel], _get_scale(loss, outputs, channel)
        is_used = draws[channel] == draws[channel]
        bound_gradient = loss.bound_coefficient * (
            outputs[channel] - clamp(outputs[channel], -_MEAN_BOUND, _MEAN_BOUND)
        )
        gradients[channel] = slope * deviation * inverse_std + bound_gradient if is_used else 0.0
        log_std_gradient = slope * (deviation * deviation - 1.0) - bonus if is_used else 0.0
        if loss.kind == _GAUSSIAN:
            gradients[len(draws) + channel] = log_std_gradient if log_std == outputs[len(draws) + channel] else 0.0
        else:
            loss.log_std_gradient[channel] += log_std_gradient


@kernel
def differentiate_rows(loss: Loss, rows: np.ndarray, outputs: np.ndarray, gradients: np.ndarray) -> None:
    """Fill `gradients` from `outputs`. Both have a row for each of `rows`, which index the arrays of `loss`."""
    for index in range(len(rows)):
        if loss.kind == _VALUE:
            # Not Huber's loss, under which the critic would ignore the risk of a rare, large penalty.
            gradients[index, 0] = error = outputs[index, 0] - loss.targets[rows[index], 0]
            loss.statistics[_LOSS] += 0.5 * error * error
        else:
            _differentiate_policy_loss(loss, rows[index], outputs[index], gradients[index])


@entry_point(LOSS_TYPE, _INDICES, _MATRIX, _MATRIX)
def differentiate_loss(loss: Loss, rows: np.ndarray, outputs: np.ndarray, gradients: np.ndarray) -> None:
    differentiate_rows(loss, rows, outputs, gradients)


@entry_point(LOSS_TYPE, _MATRIX, _FLOATS, _FLOATS)
def write_log_densities(loss: Loss, outputs: np.ndarray, scratch: np.ndarray, log_densities: np.ndarray) -> None:
    for row in range(len(outputs)):
        log_densities[row], _ = compute_log_density(loss, loss.targets[row], outputs[row], scratch)


def compute_log_densities(head: str, draws: np.ndarray, outputs: np.ndarray, log_std: np.ndarray) -> np.ndarray:
    log_densities, scratch = np.empty(len(outputs), np.float32), np.empty(outputs.shape[1], np.float32)
    write_log_densities(
        create_loss(head, draws, log_std), np.require(outputs, np.float32, ("C", "W")), scratch, log_densities
    )
    return log_densities
