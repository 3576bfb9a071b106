"""EPG's objective (Houthooft et al., 2018): the weights of a network that computes a policy's loss."""

import base64
import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from environments.core.settings import Positive, Seed
from environments.objectives import Features, Objective

MEMORY_SIZE, CONTEXT_SIZE = 32, 32
CONVOLUTIONS = ((6, 5, 16), (4, 2, 32))
"""(kernel size, stride, output channels) of each convolution."""
HEAD_SIZE = 16


class EvolvedLoss(Objective):
    name: str = "loss"
    observations: int = Field(24, ge=1, le=512)
    actions: int = Field(4, ge=1, le=64)
    """The sizes of the task. The defaults are the biped's."""
    seed: Seed = 0
    """Draws the weights while there are none."""
    weights: str | None = None
    """Little-endian float32, in base64."""
    step: Positive = 0.01
    """Standard deviation of a mutation."""
    gradient_inputs: Literal["density", "distribution"] = "density"
    """The differentiable inputs: the action's log density alone, or as published the policy's mean and log_std too.
    Through those a loss can hold a prior, but it must first evolve not to move the policy whatever the reward."""
    context_gain: Positive = 1.0
    """Multiplies the 64 inputs of the head that all steps share: the memory and the history's context. At 1, the
    random drift of their weights under ES outweighs a step's own inputs."""

    @model_validator(mode="after")
    def _check_weight_count(self) -> Self:
        size = sum(map(math.prod, self.get_layer_shapes()))
        if self.weights is not None and (len(self.get_vector()) != size or not np.isfinite(self.get_vector()).all()):
            raise ValueError(
                f"weights must hold {size} finite values for {self.observations} observations and {self.actions} "
                f"actions, got {len(self.get_vector())} values, "
                f"of which {np.isfinite(self.get_vector()).sum()} are finite"
            )
        return self

    def get_layer_shapes(self) -> list[tuple[int, int]]:
        """Return (inputs + 1, outputs) for both convolutions, the context layer and the head's two layers.

        One step's input is an observation, an action, a reward, a done flag, the policy's mean and log_std, and the
        action's log density.
        """
        step = self.observations + 3 * self.actions + 3
        (kernel1, _, channels1), (kernel2, _, channels2) = CONVOLUTIONS
        sizes = (
            (kernel1 * step, channels1),
            (kernel2 * channels1, channels2),
            (channels2, CONTEXT_SIZE),
            (step + MEMORY_SIZE + CONTEXT_SIZE, HEAD_SIZE),
            (HEAD_SIZE, 1),
        )
        return [(inputs + 1, outputs) for inputs, outputs in sizes]

    def get_vector(self) -> np.ndarray:
        """Return the flat float32 weights: `weights` decoded or, if that is None, an initialisation from `seed`."""
        if self.weights is not None:
            return np.frombuffer(base64.b64decode(self.weights), "<f4")
        rng = np.random.default_rng(self.seed)
        layers = [rng.standard_normal(shape).ravel() / math.sqrt(shape[0]) for shape in self.get_layer_shapes()]
        return np.concatenate(layers, dtype=np.float32)

    def with_vector(self, vector: np.ndarray) -> Self:
        return self.replace(weights=base64.b64encode(vector.astype("<f4").tobytes()).decode())

    def mutate(self, rng: np.random.Generator, features: Features) -> Self:
        vector = self.get_vector()
        return self.with_vector(vector + self.step * rng.standard_normal(len(vector)))

    def describe(self) -> str:
        displacement = self.get_vector() - self.replace(weights=None).get_vector()
        return f"loss, {math.sqrt((displacement * displacement).sum()):.2f} from its start"
