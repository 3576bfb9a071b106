"""A critic as plain arrays: one or more networks of the same shape, on a policy's normalised observations."""

import itertools
from dataclasses import replace
from typing import Self

import numpy as np

from agents.networks.layers import Activation
from agents.networks.normaliser import Normaliser, renormalise_layer
from agents.optimisation import Adam
from environments.core.keys import Key
from environments.core.stored import stored_as


@stored_as("Critic")
class Critic:
    sizes: tuple[int, ...]
    activation: Activation
    weights: np.ndarray
    """The weights of each ensemble member in turn, in the layout of `Policy.weights`."""
    copies: int
    adam: Adam

    @classmethod
    def create(cls, sizes: tuple[int, ...], activation: Activation, copies: int, key: Key) -> Self:
        rng, layers = key.rng(), []
        for inputs, outputs in itertools.pairwise(sizes):
            layers.append(rng.uniform(-1, 1, (copies, (inputs + 1) * outputs)) / np.sqrt(inputs))
        weights = np.concatenate(layers, 1, dtype=np.float32).ravel()
        return cls(sizes, activation, weights, copies, Adam.create(len(weights)))

    def renormalise(self, old: Normaliser, new: Normaliser) -> Self:
        """Return the same function of raw observations, under `new` in place of `old`."""
        weights = self.weights.reshape(self.copies, -1).copy()
        inputs, outputs = self.sizes[:2]
        for row in weights:
            renormalise_layer(row[: (inputs + 1) * outputs].reshape(inputs + 1, outputs), old, new)
        return replace(self, weights=weights.ravel())
