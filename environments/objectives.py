"""Objective genes: what an agent is trained to maximise, as opposed to the true return that it is scored by."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from pydantic import field_validator

from environments.core.errors import format_suggestion
from environments.core.settings import Component, NonNegative, Positive, make_validation_error, normalise_name

type Features = Mapping[str, float]
"""A domain's reward features, with their weights in the true reward."""


class Objective(Component):
    default_member: ClassVar[str] = "task"
    member_modules: ClassVar[tuple[str, ...]] = ("environments.evolved_loss",)

    def get_weights(self, features: Features) -> np.ndarray:
        """Return the weight of each feature in a step's reward."""
        return np.array(list(features.values()), np.float32)

    def check_features(self, features: Features) -> None:
        """Raise a ValueError if the objective needs a feature that is not in `features`."""

    def check_setting(self, setting_name: str, features: Features) -> None:
        """As `check_features`, with `setting_name` in the message."""
        try:
            self.check_features(features)
        except ValueError as error:
            raise ValueError(f"{setting_name} has an {error}") from None

    def mutate(self, rng: np.random.Generator, features: Features) -> "Objective":
        return self

    def describe(self) -> str:
        return self.name

    def identity(self) -> str:
        return repr(self)


class TaskReward(Objective):
    """The environment's own reward. Mutation turns it into an evolved one."""

    name: str = "task"

    def mutate(self, rng: np.random.Generator, features: Features) -> Objective:
        return EvolvedReward().mutate(rng, features)


class EvolvedReward(Objective):
    """A weighted sum of reward features, as in FTW (Jaderberg et al., 2019)."""

    name: str = "reward"
    weights: dict[str, float] | None = None
    """By feature; one that is left out has weight 0. With null, the true reward's."""
    step: Positive = 0.2
    """Standard deviation of a mutation. It is additive, so that a weight can change sign."""
    log_step: NonNegative = 0.0
    """A mutation first multiplies a weight by a log-normal factor, whose logarithm has this standard deviation."""

    @field_validator("weights")
    @classmethod
    def _normalise_names(cls, weights: dict[str, float] | None) -> dict[str, float] | None:
        return weights and dict(sorted((normalise_name(name), weight) for name, weight in weights.items()))

    def check_features(self, features: Features) -> None:
        for name in self.weights or ():
            if name not in features:
                message = f"unknown feature '{name}'. {format_suggestion(name, features)}"
                raise make_validation_error("objective.weights", message)

    def get_weights(self, features: Features) -> np.ndarray:
        weights = features if self.weights is None else self.weights
        return np.array([weights.get(name, 0.0) for name in features], np.float32)

    def mutate(self, rng: np.random.Generator, features: Features) -> Self:
        is_changed = rng.random(len(features)) < 0.3
        is_changed[rng.integers(len(features))] = True
        changes = is_changed * rng.normal(0, self.step, len(features))
        factors = np.where(is_changed, rng.lognormal(0, self.log_step, len(features)), 1) if self.log_step else 1
        return self._with_direction(factors * self.get_weights(features) + changes, features)

    def sample(self, rng: np.random.Generator, features: Features) -> Self:
        return self._with_direction(rng.uniform(-1, 1, len(features)), features)

    def _with_direction(self, weights: np.ndarray, features: Features) -> Self:
        # The norm is held at the true reward's, so that evolution cannot change the learning rate instead.
        weights = weights * np.linalg.norm(list(features.values())) / np.linalg.norm(weights)
        named_weights = zip(features, weights.tolist(), strict=True)
        return self.replace(weights={name: round(weight, 3) for name, weight in named_weights if weight})

    def describe(self) -> str:
        largest = sorted((self.weights or {}).items(), key=lambda item: -abs(item[1]))[:5]
        return " ".join(f"{weight:+.2f} {name}" for name, weight in largest) or self.name
