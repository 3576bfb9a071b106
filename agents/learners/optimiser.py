"""Adam and Muon over one flat vector of parameters, for the minibatches of an update."""

import math
from collections.abc import Callable

import numpy as np

from agents.networks.kernels.orthogonalisation import orthogonalise_matrix
from agents.optimisation import Adam, update_adam_in_place

_MUON_STEP_SIZE = 0.2
"""The root mean square of a step's entries, for a learning rate of 1."""


class Optimiser:
    """Gradient descent on `parameters`, in place, by Adam or by Muon (Jordan et al., 2024).

    For Muon, `split_matrices` gives the views of a flat vector whose step is their orthogonalised momentum. That is
    scaled to the size of a typical Adam step, so both take one learning rate. All other parameters use Adam.
    """

    def __init__(
        self,
        parameters: np.ndarray,
        adam: Adam,
        split_matrices: Callable[[np.ndarray], list[np.ndarray]] | None = None,
    ) -> None:
        self.parameters, self._split_matrices = parameters, split_matrices
        self._mean, self._square, self.count = adam.mean.copy(), adam.square.copy(), adam.count
        self._scratch = np.empty_like(adam.mean)

    def apply_gradient(self, gradient: np.ndarray, learning_rate: float, max_norm: float | None = None) -> None:
        """Overwrites `gradient`."""
        if max_norm is not None:
            gradient *= min(1.0, max_norm / (math.sqrt(np.square(gradient, out=self._scratch).sum()) + 1e-12))
        self.count += 1
        update_adam_in_place(self._mean, self._square, self.count, gradient, self._scratch)
        if split := self._split_matrices:
            for step, momentum in zip(split(gradient), split(self._mean), strict=True):
                np.multiply(orthogonalise_matrix(momentum), _MUON_STEP_SIZE * math.sqrt(max(step.shape)), out=step)
        gradient *= learning_rate
        self.parameters -= gradient

    def export_adam(self) -> Adam:
        return Adam(self._mean.copy(), self._square.copy(), self.count)
