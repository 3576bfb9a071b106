"""Level scores estimate a level's regret from training episodes. `curate` replays and keeps levels by regret."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np

from agents.learners.experience import compute_positive_value_loss
from agents.learners.recorded_step import EpisodeRecord
from environments.core.settings import Component
from environments.genome import Genome

_INITIAL_MASTERY_WEIGHT = 0.7
"""Scales the first success, so that a level that is solved in its first episode is still replayed."""
_MASTERY_DECAY = 0.7
"""The weight of the previous mastery in its exponential moving average."""


class LevelScore(Component):
    """Subclass this, set `name`, add fields for the settings, and write `compute_regret`."""

    default_member: ClassVar[str] = "critic"
    requires_critic: ClassVar[bool] = False
    """If true, episode records include `values` and `advantages`, and the learner must have a critic of states."""

    def compute_regret(self, genome: Genome, episodes: Sequence[EpisodeRecord], state: Any) -> tuple[float, Any]:
        """Return the level's regret and its new state, given its latest `episodes`, of which there is at least one.

        `state` is None for a new level, and otherwise what the previous call returned. Checkpoints store it.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a compute_regret(genome, episodes, state) method")

    def get_metrics(self, state: Any) -> dict[str, float]:
        """Return figures from a level's `state`, by the label that the gallery shows."""
        return {}


class PositiveValueLoss(LevelScore):
    """The mean positive advantage, as in PLR and ACCEL."""

    name: str = "critic"
    requires_critic: ClassVar[bool] = True

    def compute_regret(self, genome: Genome, episodes: Sequence[EpisodeRecord], state: None) -> tuple[float, None]:
        losses = [
            compute_positive_value_loss(episode.advantages) for episode in episodes if episode.advantages is not None
        ]
        return float(np.mean(losses)), None


class MaxMonteCarlo(LevelScore):
    """MaxMC (Jiang et al., 2021): the best return ever seen on the level, less the critic's mean value."""

    name: str = "max-mc"
    requires_critic: ClassVar[bool] = True

    def compute_regret(
        self, genome: Genome, episodes: Sequence[EpisodeRecord], state: float | None
    ) -> tuple[float, float]:
        best_return = max(*(episode.shaped_return for episode in episodes), -math.inf if state is None else state)
        values = [float(each.values.mean()) * each.reward_scale for each in episodes if each.values is not None]
        return best_return - fmean(values), best_return

    def get_metrics(self, state: float) -> dict[str, float]:
        return {"best return": state}


class Learnability(LevelScore):
    """m(1 - m), where the mastery m is a moving average of success (after Rutherford et al., 2024)."""

    name: str = "learnability"

    def compute_regret(
        self, genome: Genome, episodes: Sequence[EpisodeRecord], state: float | None
    ) -> tuple[float, float]:
        success = float(np.mean([_grade_success(episode, genome.solved_return) for episode in episodes]))
        if state is None:
            mastery = _INITIAL_MASTERY_WEIGHT * success
        else:
            mastery = _MASTERY_DECAY * state + (1 - _MASTERY_DECAY) * success
        return (1 - mastery) * mastery, mastery

    def get_metrics(self, state: float) -> dict[str, float]:
        return {"mastery": state}


def _grade_success(episode: EpisodeRecord, solved_return: float) -> float:
    """Return a value from 0 to 1. It is binary unless `solved_return` is positive, so that returns can be scaled."""
    if solved_return <= 0:
        return float(episode.success)
    # Squared, because an impassable level still rewards the progress up to its first obstacle.
    return min(max(episode.shaped_return / solved_return, 0.0), 1.0) ** 2
