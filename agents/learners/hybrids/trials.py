"""Differential evolution and particle swarms, whose operators and parameters Q-learning may choose."""

import itertools
from dataclasses import field, replace
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from agents.learners.hybrids.search import Evaluator, Generation, Search, sample_mirrored
from agents.optimisation import compute_centred_ranks
from agents.policy import Policy
from agents.q_learning import MoveOutcome, QLearningRule, QValues
from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Fraction, NonNegative, Positive
from environments.core.stored import stored_as


@stored_as("TrialPopulation")
class TrialPopulation:
    """Each array but `best` has a row for each individual."""

    best: np.ndarray
    incumbents: np.ndarray
    """The best weights that the individual has had."""
    fitness: np.ndarray
    trials: np.ndarray
    """What it evaluates next."""
    velocities: np.ndarray
    """For a particle: the last change of its trial."""
    moves: tuple[str, ...] = ()
    """What made each trial; empty at the start."""
    q_values: QValues = field(default_factory=dict)
    stagnation: int = 0
    """Generations since the best fitness rose."""


class TrialSearch(Search):
    """Each individual proposes one trial in a generation, by one of several moves, and keeps it if it is no worse."""

    has_centre: ClassVar[bool] = False
    stores_fitness: ClassVar[bool] = True
    selects_by_score: ClassVar[bool] = False

    size: int = Field(32, ge=4, le=10_000)
    spread: Positive = 0.1
    """Standard deviation of the initial members around the initial policy."""
    control: QLearningRule | None = None
    """Chooses each trial's move, and is rewarded by its gain in rank. If null, moves are uniformly random."""

    def list_options(self) -> tuple[tuple[Any, ...], ...]:
        """Return the values of each parameter. Every combination is a move."""
        raise NotImplementedError

    def create_trial(self, state: TrialPopulation, index: int, rng: np.random.Generator, *move: Any) -> np.ndarray:
        raise NotImplementedError

    def start(self, policy: Policy, key: Key) -> TrialPopulation:
        members = np.vstack([policy.weights, sample_mirrored(policy.weights, self.spread, self.size - 1, key)])
        return TrialPopulation(policy.weights, members, np.full(self.size, -np.inf), members, 0 * members)

    def ask(self, state: TrialPopulation, key: Key) -> np.ndarray:
        return state.trials[np.arange(self.size) % len(state.trials)]  # `size` may differ from the state's.

    def tell(self, state: TrialPopulation, generation: Generation, key: Key) -> Job[TrialPopulation]:
        rows, rng = np.arange(self.size) % len(state.trials), key.rng()
        fitness = np.maximum(generation.fitness, state.fitness[rows])
        incumbents = np.where((generation.fitness == fitness)[:, None], generation.members, state.incumbents[rows])
        stagnation = 0 if fitness.max() > state.fitness.max() else state.stagnation + 1
        q_values = state.q_values
        if self.control and state.moves:
            outcomes = _measure_outcomes([state.moves[row] for row in rows], state.fitness[rows], generation)
            q_values = self.control.update_q_values(q_values, state.stagnation, stagnation, outcomes)

        options = {" ".join(map(str, move)): move for move in itertools.product(*self.list_options())}
        names = list(options)
        moves = tuple(
            self.control.select_move(q_values, stagnation, names, rng) if self.control else str(rng.choice(names))
            for _ in rows
        )
        best, members = incumbents[fitness.argmax()], generation.members
        state = TrialPopulation(best, incumbents, fitness, members, state.velocities[rows], moves, q_values, stagnation)
        trials = np.array(
            [self.create_trial(state, i, rng, *options[move]) for i, move in enumerate(moves)], np.float32
        )
        return done(replace(state, trials=trials, velocities=trials - members))

    def reevaluate_members(self, state: TrialPopulation, evaluate: Evaluator) -> Job[TrialPopulation]:
        if not state.moves:
            return state
        fitness = (yield from evaluate(state.incumbents)).fitness
        return replace(state, best=state.incumbents[fitness.argmax()], fitness=fitness)


def _measure_outcomes(moves: list[str], previous: np.ndarray, generation: Generation) -> dict[str, MoveOutcome]:
    """A trial's reward is its gain in rank over its incumbent. Mere success would favour the smallest steps."""
    old_ranks, new_ranks = compute_centred_ranks(np.concatenate([previous, generation.fitness])).reshape(2, -1)
    outcomes: dict[str, MoveOutcome] = {}
    for index, (move, gain) in enumerate(zip(moves, (new_ranks - old_ranks).clip(0).tolist(), strict=True)):
        if index not in generation.replaced_indices:
            count, total_reward = outcomes.get(move, (0, 0.0))
            outcomes[move] = MoveOutcome(count + 1, total_reward + gain)
    return outcomes


class DifferentialEvolution(TrialSearch):
    """Storn and Price, 1997, with binomial crossover."""

    name: str = "de"
    strategies: tuple[Literal["rand", "best", "current-to-best"], ...] = Field(("rand",), min_length=1)
    """What a scaled difference of two incumbents is added to."""
    scales: tuple[Positive, ...] = Field((0.5,), min_length=1, max_length=16)
    """F."""
    crossover_rates: tuple[Fraction, ...] = Field((0.9,), min_length=1, max_length=16)
    """CR."""

    def list_options(self) -> tuple[tuple[Any, ...], ...]:
        return self.strategies, self.scales, self.crossover_rates

    def create_trial(self, state: TrialPopulation, index: int, rng: np.random.Generator, *move: Any) -> np.ndarray:
        (strategy, scale, crossover_rate), current = move, state.incumbents[index]
        others = (index + 1 + rng.choice(self.size - 1, 3, replace=False)) % self.size
        base, first, second = state.incumbents[others]
        if strategy != "rand":
            base = state.best if strategy == "best" else current + scale * (state.best - current)
        is_crossed = rng.random(len(current), np.float32) < crossover_rate
        is_crossed[rng.integers(len(current))] = True
        return np.where(is_crossed, base + scale * (first - second), current)


class ParticleSwarm(TrialSearch):
    """Kennedy and Eberhart, 1995, with inertia and one global leader."""

    name: str = "pso"
    inertias: tuple[Fraction, ...] = Field((0.73,), min_length=1, max_length=16)
    cognitive: tuple[NonNegative, ...] = Field((1.5,), min_length=1, max_length=16)
    """Accelerations towards the particle's own best."""
    social: tuple[NonNegative, ...] = Field((1.5,), min_length=1, max_length=16)
    """Accelerations towards the swarm's best."""
    max_speed: Positive = 0.1
    """The largest change of a weight in one generation."""

    def list_options(self) -> tuple[tuple[Any, ...], ...]:
        return self.inertias, self.cognitive, self.social

    def create_trial(self, state: TrialPopulation, index: int, rng: np.random.Generator, *move: Any) -> np.ndarray:
        (inertia, cognitive, social), position = move, state.trials[index]
        own_factors, swarm_factors = rng.random((2, len(position)), np.float32)
        velocity = inertia * state.velocities[index] + cognitive * own_factors * (state.incumbents[index] - position)
        velocity += social * swarm_factors * (state.best - position)
        return position + velocity.clip(-self.max_speed, self.max_speed)
