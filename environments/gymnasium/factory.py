"""Any Gymnasium environment as a genome: a factory, and ranges for the arguments that evolve."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from environments.core.settings import Positive, Settings
from environments.core.user_code import import_user_function, require_trust
from environments.genome import Difficulty, Genome

if TYPE_CHECKING:
    import gymnasium


class Parameter(Settings):
    """One evolving argument. Difficulty is measured as distance from `start`."""

    low: float
    high: float
    start: float
    value: float | None = None
    """The current value; `start` if null."""
    step: Positive = 0.15
    """Standard deviation of a mutation, as a fraction of the range."""
    integer: bool = False

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if not (self.low < self.high and all(self.low <= value <= self.high for value in (self.start, self.current))):
            raise ValueError(
                "needs low < high, with start and value between them, "
                f"got low {self.low:g}, high {self.high:g}, start {self.start:g}, value {self.current:g}"
            )
        return self

    @property
    def current(self) -> float:
        value = self.start if self.value is None else self.value
        return round(value) if self.integer else value

    @property
    def normalised_offset(self) -> float:
        return (self.current - self.start) / (self.high - self.low)

    def mutate(self, rng: np.random.Generator) -> Self:
        change = rng.normal(0, self.step * (self.high - self.low))
        change = np.sign(change) * np.ceil(abs(change)) if self.integer else change
        return self.replace(value=min(max(float(f"{self.current + change:.6g}"), self.low), self.high))

    def sample(self, rng: np.random.Generator) -> Self:
        """Return this parameter with a value drawn uniformly from [low, high]."""
        if self.integer:
            return self.replace(value=int(rng.integers(math.ceil(self.low), math.floor(self.high), endpoint=True)))
        return self.replace(value=rng.uniform(self.low, self.high))


class FactoryGenome(Genome):
    name: str = "factory"
    factory: str
    """A Gymnasium id, `module:function` or `file.py:function`. It is called with the arguments by keyword."""
    ranges: dict[str, Parameter] = Field(min_length=1)
    """The arguments that evolve."""
    arguments: dict[str, Any] = {}
    """The arguments that do not."""
    solved_return: float

    @field_validator("factory")
    @classmethod
    def _check_trust(cls, factory: str) -> str:
        require_trust(factory)
        return factory

    def make_env(self, render_mode: str | None = None) -> "gymnasium.Env":
        import gymnasium

        arguments = copy.deepcopy(self.arguments)  # The factory, or its environment, may modify them.
        keywords = {**arguments, **self.genes(), **({"render_mode": render_mode} if render_mode else {})}
        module, _, function = self.factory.rpartition(":")
        if not module or not function.isidentifier():
            return gymnasium.make(self.factory, disable_env_checker=True, **keywords)
        return import_user_function(self.factory)(**keywords)

    def mutate(self, rng: np.random.Generator) -> Self:
        chosen = list(self.ranges)[rng.integers(len(self.ranges))]
        return self._mutate_parameters(rng, [name for name in self.ranges if name == chosen or rng.random() < 0.5])

    def sample(self, rng: np.random.Generator) -> Self:
        """Return a genome drawn uniformly from `ranges`."""
        return self.replace(ranges={name: parameter.sample(rng) for name, parameter in self.ranges.items()})

    def operators(self) -> dict[str, Callable[[np.random.Generator], Self]]:
        return {name: functools.partial(self._mutate_parameters, names=[name]) for name in self.ranges}

    def _mutate_parameters(self, rng: np.random.Generator, names: Sequence[str]) -> Self:
        return self.replace(ranges={**self.ranges, **{name: self.ranges[name].mutate(rng) for name in names}})

    def genes(self) -> dict[str, object]:
        return {name: parameter.current for name, parameter in self.ranges.items()}

    def parameters(self) -> np.ndarray:
        return np.array([parameter.normalised_offset for parameter in self.ranges.values()])

    def difficulty(self) -> Difficulty:
        return Difficulty(0, float(np.abs(self.parameters()).sum()))
