"""Derivative-free maximisation of a function of actions, for a batch of states at once, in NumPy or torch."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from agents.networks.arrays import Array, get_namespace
from environments.core.keys import Key
from environments.core.settings import Positive, Settings

_INERTIA, _ACCELERATION = 0.7298, 1.4962
"""The constriction coefficients of particle swarm optimisation (Clerc and Kennedy, 2002)."""


class ActionOptimiser(Settings):
    method: Literal["cem", "pso"] = "cem"
    """The cross-entropy method, or particle swarm optimisation."""
    samples: int = Field(16, ge=1, le=4096)
    """Candidates in each iteration."""
    elites: int = Field(4, ge=1)
    """For `cem`: the candidates to which the next Gaussian is fitted."""
    iterations: int = Field(2, ge=1, le=100)
    """1 is best-of-N."""
    std: Positive = 0.7
    """Of the first candidates."""

    @model_validator(mode="after")
    def _check_elite_count(self) -> Self:
        if self.elites > self.samples:
            raise ValueError(f"elites ({self.elites}) must be <= samples ({self.samples})")
        return self

    def sample_noise(self, action_count: int, key: Key) -> np.ndarray:
        """Return the random numbers of one search, which all states of a batch share."""
        rng, shape = key.rng(), (self.iterations, 2, self.samples, action_count)
        noise = rng.standard_normal(shape, np.float32) if self.method == "cem" else rng.random(shape, np.float32)
        noise[0, 0] = rng.standard_normal(shape[2:], np.float32)
        noise[0, 0, 0] = 0
        return noise

    def maximise_value(self, evaluate: Callable[[Array], Array], start: Array, noise: Array) -> tuple[Array, Array]:
        """Return the best action in [-1, 1] that was found for each row of `start`, and its value.

        `evaluate` maps (batch, samples, actions) to (batch, samples). `start` is itself the first candidate.
        """
        xp = get_namespace(start)
        rows = xp.arange(len(start))
        candidates = best = (start[:, None] + self.std * noise[0, 0]).clip(-1, 1)
        values = best_values = evaluate(candidates)
        velocities = 0 * candidates
        for first_noise, second_noise in noise[1:]:
            if self.method == "cem":
                elites = candidates[rows[:, None], (-values).argsort(1)[:, : self.elites]]
                mean = elites.mean(1)[:, None]
                candidates = mean + ((elites - mean) ** 2).mean(1)[:, None] ** 0.5 * first_noise
            else:
                leader = best[rows, best_values.argmax(1)][:, None]
                attraction = first_noise * (best - candidates) + second_noise * (leader - candidates)
                velocities = _INERTIA * velocities + _ACCELERATION * attraction
                candidates = candidates + velocities
            values = evaluate(candidates := candidates.clip(-1, 1))
            is_better = values > best_values
            best, best_values = xp.where(is_better[..., None], candidates, best), xp.maximum(values, best_values)
        winners = best_values.argmax(1)
        return best[rows, winners], best_values[rows, winners]
