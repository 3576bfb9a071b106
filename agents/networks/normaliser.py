"""The observation normaliser: running moments, and changing it without changing a network's function."""

from typing import NamedTuple, Self

import numpy as np

from environments.core.stored import stored_as


class Normaliser(NamedTuple):
    """A network's inputs are `(observations - mean) / std`."""

    mean: np.ndarray
    std: np.ndarray


@stored_as("Moments")
class Moments:
    """The count, sum and sum of squares of samples."""

    count: float
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> Self:
        values = samples.astype(float)
        return cls(float(len(values)), values.sum(0), (values * values).sum(0))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.squares + other.squares)

    def to_normaliser(self, min_std: float | np.ndarray) -> Normaliser:
        mean = self.total / self.count
        return Normaliser(mean, np.sqrt(np.maximum(self.squares / self.count - mean * mean, min_std**2)))


def renormalise_layer(layer: np.ndarray, old: Normaliser, new: Normaliser) -> None:
    """Edit `layer` to give the same outputs under `new`. Its first rows read the inputs; the last is a bias."""
    matrix = layer[: len(old.mean)] / old.std[:, None]
    layer[-1] = layer[-1] + ((new.mean - old.mean)[:, None] * matrix).sum(0)
    layer[: len(old.mean)] = matrix * new.std[:, None]
