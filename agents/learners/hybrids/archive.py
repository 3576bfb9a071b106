"""MAP-Elites (Mouret and Clune, 2015): the best policy in each cell of a pyribs grid over behaviour descriptors."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from agents.learners.hybrids.search import Evaluator, Generation, Search, sample_mirrored
from agents.policy import Policy
from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import NonNegative, Positive
from environments.core.stored import stored_as

if TYPE_CHECKING:
    from ribs.archives import GridArchive


@stored_as("Elites")
class Elites:
    best: np.ndarray
    solutions: np.ndarray
    fitness: np.ndarray
    behaviours: np.ndarray
    parent_probabilities: np.ndarray | None = None
    """The probability of selecting each solution as a parent; None for uniform selection."""
    emitter: Any = None
    """The state of a search that adapts how it proposes members."""


class MapElites(Search):
    name: str = "map-elites"
    has_centre: ClassVar[bool] = False
    stores_fitness: ClassVar[bool] = True
    needs_behaviours: ClassVar[bool] = True

    size: int = Field(64, ge=2, le=10_000)
    cells: int = Field(10, ge=1, le=64)
    """Grid cells along each behaviour channel."""
    bounds: tuple[float, float] = (0.0, 1.0)
    """[low, high] of each behaviour channel."""
    spread: Positive = 0.2
    """Standard deviation of the initial members around the initial policy."""
    sigma: NonNegative = 0.02
    line_sigma: NonNegative = 0.1
    """Standard deviation of a child's displacement along the line to a second elite (Iso+LineDD)."""
    floor: float = -120.0
    """QD-score offset: the score sums the elites' fitness above this value."""

    @field_validator("bounds")
    @classmethod
    def _check_bounds(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] >= bounds[1]:
            raise ValueError(f"expected [low, high] with low < high, got {list(bounds)}")
        return bounds

    def start(self, policy: Policy, key: Key) -> Elites:
        return Elites(policy.weights, np.empty((0, len(policy.weights)), np.float32), np.empty(0), np.empty(0))

    def ask(self, state: Elites, key: Key) -> np.ndarray:
        if not len(state.solutions):
            return np.vstack([state.best, sample_mirrored(state.best, self.spread, self.size - 1, key)])
        rng = key.rng()
        parents, mates = rng.choice(state.solutions, (2, self.size), p=state.parent_probabilities)
        line_steps = self.line_sigma * rng.standard_normal((self.size, 1), np.float32) * (mates - parents)
        return parents + line_steps + self.sigma * rng.standard_normal(parents.shape, np.float32)

    def sample_parents(self, state: Elites, members: np.ndarray, key: Key) -> np.ndarray:
        """Return elites as they are, so that gradient steps replace line variation."""
        if not len(state.solutions):
            return members
        return key.rng().choice(state.solutions, len(members), p=state.parent_probabilities)

    def tell(self, state: Elites, generation: Generation, key: Key) -> Job[Elites]:
        solutions = np.vstack([state.solutions, generation.members])
        fitness = np.concatenate([state.fitness, generation.fitness])
        behaviours = np.vstack([state.behaviours.reshape(-1, generation.behaviours.shape[1]), generation.behaviours])
        rows = self._select_elite_rows(fitness, behaviours)
        probabilities = None
        if generation.blend_with_novelty:  # Linear ranking selection. The archive itself keeps returns.
            ranks = generation.blend_with_novelty(fitness[rows], behaviours[rows])
            selection_weights = ranks + 0.5 + 1 / len(rows)
            probabilities = selection_weights / selection_weights.sum()
        return done(
            Elites(solutions[fitness.argmax()], solutions[rows], fitness[rows], behaviours[rows], probabilities)
        )

    def reevaluate_members(self, state: Elites, evaluate: Evaluator) -> Job[Elites]:
        if not len(state.solutions):
            return state
        evaluated = yield from evaluate(state.solutions)
        rows = self._select_elite_rows(evaluated.fitness, evaluated.behaviours)
        best = state.solutions[evaluated.fitness.argmax()]
        columns = state.solutions[rows], evaluated.fitness[rows], evaluated.behaviours[rows]
        return Elites(best, *columns, emitter=state.emitter)

    def _select_elite_rows(self, fitness: np.ndarray, behaviours: np.ndarray) -> np.ndarray:
        """Return the index of the highest fitness in each occupied cell."""
        return np.sort(self.build_archive(fitness, behaviours).data("solution").ravel().astype(int))

    def build_archive(self, fitness: np.ndarray, behaviours: np.ndarray) -> "GridArchive":
        """Its solutions are row indices, so that rebuilding it in each generation copies no weights."""
        from ribs.archives import GridArchive

        channel_count = behaviours.shape[1]
        archive = GridArchive(solution_dim=1, dims=[self.cells] * channel_count, ranges=[self.bounds] * channel_count)
        archive.add(np.arange(len(fitness))[:, None], fitness, behaviours)
        return archive

    def report(self, state: Elites) -> dict[str, float]:
        return {"cells": len(state.fitness), "qd score": round(float((state.fitness - self.floor).clip(0).sum()), 1)}
