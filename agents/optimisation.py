"""The arithmetic that learners share. It avoids BLAS, whose rounding depends on the thread count."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from environments.core.errors import UserError
from environments.core.settings import Fraction, NonNegative, Positive, Settings
from environments.core.stored import stored_as

_MIN_MOMENTUM = 1e-12
"""Adam's smaller first moments become zero. An inactive unit's would otherwise stay denormal, which makes Muon slow."""


def compute_centred_ranks(scores: np.ndarray) -> np.ndarray:
    """Map scores to [-0.5, 0.5]. Ties share a rank, so the result does not depend on their order."""
    # Equivalent to scipy.stats.rankdata, whose import would add 0.6 s to the start of every ES run.
    ordered = np.sort(scores)
    lower, upper = np.searchsorted(ordered, scores, "left"), np.searchsorted(ordered, scores, "right")
    return (lower + upper - len(scores)) / (2 * max(len(scores) - 1, 1))


def compute_weighted_sum(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.einsum("i,ij->j", coefficients.astype(rows.dtype), rows)


@stored_as("Adam")
class Adam:
    mean: np.ndarray
    square: np.ndarray
    count: int

    @classmethod
    def create(cls, size: int) -> Self:
        return cls(np.zeros(size, np.float32), np.zeros(size, np.float32), 0)

    def step(self, gradient: np.ndarray, momentum: float = 0.9) -> tuple["Adam", np.ndarray]:
        """Return the new moments, and the bias-corrected ascent step for a learning rate of 1."""
        adam, step = Adam(self.mean.copy(), self.square.copy(), self.count + 1), gradient.astype(np.float32)
        update_adam_in_place(adam.mean, adam.square, adam.count, step, np.empty_like(step), momentum)
        return adam, step


def update_adam_in_place(
    mean: np.ndarray, square: np.ndarray, count: int, gradient: np.ndarray, scratch: np.ndarray, momentum: float = 0.9
) -> None:
    """Update the moments `mean` and `square` for update number `count`, and overwrite `gradient` with the step."""
    mean *= momentum
    mean += np.multiply(gradient, 1 - momentum, out=scratch)
    mean *= np.abs(mean, out=scratch) > _MIN_MOMENTUM
    gradient *= np.multiply(gradient, 0.001, out=scratch)
    gradient += 1e-33  # Keeps the second moments of inactive units out of the denormal range, which is slow.
    square *= 0.999
    square += gradient
    np.sqrt(square, out=scratch)
    scratch += 1e-8
    np.multiply(mean, (1 - 0.999**count) ** 0.5 / (1 - momentum**count), out=gradient)
    gradient /= scratch


def copy_finite_weights(weights: np.ndarray) -> np.ndarray:
    if not np.isfinite(weights).all():
        raise UserError("Training diverged: a network's weights are no longer finite. Lower the learning rate.")
    return weights.copy()


class Schedule(Settings):
    """Exponential decay from `start` by `decay` per update, with floor `end`. A bare number is a constant."""

    start: Positive
    decay: Fraction = 1.0
    end: NonNegative = 0.0

    @model_validator(mode="before")
    @classmethod
    def _expand_constant(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Schedule) else {"start": data}

    def get_value(self, update: int) -> float:
        return max(self.start * self.decay**update, min(self.end, self.start), 1e-12)


class CoefficientSchedule(Schedule):
    """A schedule that may be zero."""

    start: NonNegative
