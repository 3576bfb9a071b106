"""Prioritised level replay (Jiang et al., 2021): the stored levels, and the probability of replaying each."""

import functools
from dataclasses import field
from typing import Any

import numpy as np

from environments.core.stored import stored_as
from environments.genome import Genome

type NewLevel = tuple[Genome, int | None]
"""A genome, and the id of the level that it is a mutant of."""


@stored_as("LevelRecord")
class LevelRecord:
    regret: float
    score_state: Any
    """What the `LevelScore` carries from one rating of this level to the next."""
    last_played: int
    """An iteration."""
    training_return: float
    """The mean true return of the latest training episodes, which have sampled actions and the learner's limits."""
    replay_count: int = 0
    """The number of iterations in which the level was replayed."""


@stored_as("LevelBuffer")
class LevelBuffer:
    records: dict[int, LevelRecord] = field(default_factory=dict)
    """By the id of the pair that holds the level's genome, oldest first."""
    unrated: tuple[NewLevel, ...] = ()
    """New levels whose first episodes are still in progress in a learner's lanes."""


@functools.lru_cache(maxsize=4)
def _compute_rank_weights(level_count: int, temperature: float) -> np.ndarray:
    return np.arange(1.0, level_count + 1) ** (-1 / temperature)


def compute_replay_probabilities(
    regrets: np.ndarray, ages: np.ndarray, temperature: float, staleness: float
) -> np.ndarray:
    """Mix a distribution by rank of regret with one by age. Tied regrets share their ranks' probability."""
    order, by_rank = np.argsort(-regrets), _compute_rank_weights(len(regrets), temperature)
    sorted_regrets, group = regrets[order], np.zeros(len(regrets), np.intp)
    np.cumsum(sorted_regrets[1:] != sorted_regrets[:-1], out=group[1:])
    by_regret = np.empty(len(regrets))
    by_regret[order] = (np.bincount(group, by_rank) / np.bincount(group))[group]
    by_age = ages / ages.sum() if ages.any() else np.full(len(ages), 1 / len(ages))
    return (1 - staleness) * by_regret / by_regret.sum() + staleness * by_age
