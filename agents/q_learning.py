"""Tabular Q-learning over named moves, for choosing evolution's operators. The state is how long it has stagnated."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from environments.core.settings import Fraction, Settings

type QValues = dict[tuple[int, str], float]
"""By state index and move."""
_INITIAL_Q_VALUE = 1.0
"""Optimistic, so that every move is tried."""


class MoveOutcome(NamedTuple):
    attempt_count: int
    total_reward: float


class QLearningRule(Settings):
    learning_rate: Fraction = 0.1
    discount: Fraction = 0.5
    epsilon: Fraction = 0.1

    def select_move(self, q_values: QValues, stagnation: int, moves: Sequence[str], rng: np.random.Generator) -> str:
        """`stagnation` is the number of rounds since the last success."""
        if rng.random() < self.epsilon:
            return moves[int(rng.integers(len(moves)))]
        state = _get_state_index(stagnation)
        return select_best_move(moves, [q_values.get((state, move), _INITIAL_Q_VALUE) for move in moves], rng)

    def update_q_values(
        self, q_values: QValues, stagnation: int, next_stagnation: int, outcomes: Mapping[str, MoveOutcome]
    ) -> QValues:
        """Return the values after one round's `outcomes`."""
        state, next_state, updated = _get_state_index(stagnation), _get_state_index(next_stagnation), dict(q_values)
        next_value = max((value for (index, _), value in q_values.items() if index == next_state), default=0.0)
        for move, (count, total_reward) in outcomes.items():
            target = total_reward / count + self.discount * next_value
            error = q_values.get((state, move), _INITIAL_Q_VALUE) - target
            updated[state, move] = target + error * (1 - self.learning_rate) ** count
        return updated


def select_best_move(moves: Sequence[str], values: Sequence[float], rng: np.random.Generator) -> str:
    """Ties are broken at random."""
    return moves[rng.choice(np.flatnonzero(np.array(values) == max(values)))]


def _get_state_index(stagnation: int) -> int:
    return 0 if not stagnation else 1 if stagnation < 5 else 2
