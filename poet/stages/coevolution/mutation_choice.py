"""Which mutation makes each child: a random choice, or a learner that is rewarded by admissions.

A move is an operator and a step size, which is how many times it is applied.
"""

import math
from collections.abc import Callable
from dataclasses import field
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from agents.q_learning import MoveOutcome, QLearningRule, QValues, select_best_move
from environments.core.settings import Component, NonNegative
from environments.core.stored import stored_as
from environments.genome import Genome
from poet.state.proposals import MutationStatistics
from poet.state.world import World

Mutator = Callable[[Genome, np.random.Generator], tuple[Genome, str]]
"""Returns a child, and the name of the move that made it."""


class MutationChoice(Component):
    default_member: ClassVar[str] = "random"

    repeats: tuple[Annotated[int, Field(ge=1, le=100)], ...] = Field((1,), min_length=1)
    """The step sizes to choose among."""

    def begin_round(self, world: World) -> Mutator:
        raise NotImplementedError


def _apply_move(genome: Genome, operator: str | None, repeats: int, rng: np.random.Generator) -> Genome:
    for _ in range(repeats):
        genome = genome.operators()[operator](rng) if operator else genome.mutate(rng)
    return genome


class RandomChoice(MutationChoice):
    """The genome's own mutation."""

    name: str = "random"

    def begin_round(self, world: World) -> Mutator:
        def mutate(genome: Genome, rng: np.random.Generator) -> tuple[Genome, str]:
            repeats = self.repeats[rng.integers(len(self.repeats))]
            return _apply_move(genome, None, repeats, rng), f"mutate x{repeats}"

        return mutate


class _OperatorChoice(MutationChoice):
    def choose_move(self, world: World, moves: list[str], rng: np.random.Generator) -> str:
        raise NotImplementedError

    def begin_round(self, world: World) -> Mutator:
        def mutate(genome: Genome, rng: np.random.Generator) -> tuple[Genome, str]:
            moves = {f"{name} x{repeats}": (name, repeats) for name in genome.operators() for repeats in self.repeats}
            move = self.choose_move(world, list(moves), rng)
            return _apply_move(genome, *moves[move], rng), move

        return mutate


class UniformChoice(_OperatorChoice):
    """One of the genome's operators, so that a child differs from its parent in one respect."""

    name: str = "operator"

    def choose_move(self, world: World, moves: list[str], rng: np.random.Generator) -> str:
        return moves[rng.integers(len(moves))]


class Bandit(_OperatorChoice):
    """UCB on each move's admissions per attempt."""

    name: str = "bandit"
    exploration: NonNegative = 0.2

    def choose_move(self, world: World, moves: list[str], rng: np.random.Generator) -> str:
        statistics = world.get_state(MutationStatistics)
        attempt_counts = [statistics.attempt_counts.get(move, 0) for move in moves]
        upper_bounds = [
            statistics.admission_counts.get(move, 0) / count
            + self.exploration * math.sqrt(math.log(sum(attempt_counts)) / count)
            if count
            else math.inf
            for move, count in zip(moves, attempt_counts, strict=True)
        ]
        return select_best_move(moves, upper_bounds, rng)


@stored_as("MoveQTable")
class MoveQTable:
    q_values: QValues = field(default_factory=dict)
    rounds_without_admission: int = 0
    statistics: MutationStatistics = field(default_factory=MutationStatistics)
    admitted_count: int = 0
    """With `statistics`, the world's totals at the start of the previous round."""


class QLearning(QLearningRule, _OperatorChoice):
    """The state is how long it has been since an admission: no rounds, up to four, or more."""

    name: str = "q-learning"

    def begin_round(self, world: World) -> Mutator:
        previous, statistics = world.get_state(MoveQTable), world.get_state(MutationStatistics)
        attempt_counts = _subtract_counts(statistics.attempt_counts, previous.statistics.attempt_counts)
        admission_counts = _subtract_counts(statistics.admission_counts, previous.statistics.admission_counts)
        has_admitted = world.admitted_count > previous.admitted_count
        round_count = 0 if has_admitted else previous.rounds_without_admission + bool(attempt_counts)
        outcomes = {move: MoveOutcome(count, admission_counts.get(move, 0)) for move, count in attempt_counts.items()}
        q_values = self.update_q_values(previous.q_values, previous.rounds_without_admission, round_count, outcomes)
        world.set_state(MoveQTable(q_values, round_count, statistics, world.admitted_count))
        return super().begin_round(world)

    def choose_move(self, world: World, moves: list[str], rng: np.random.Generator) -> str:
        table = world.get_state(MoveQTable)
        return self.select_move(table.q_values, table.rounds_without_admission, moves, rng)


def _subtract_counts(counts: dict[str, int], earlier: dict[str, int]) -> dict[str, int]:
    return {move: count - earlier.get(move, 0) for move, count in counts.items() if count > earlier.get(move, 0)}
