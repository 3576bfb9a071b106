"""A genetic algorithm with NSGA-II's selection (Deb et al., 2002), and an RL learner for each objective."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from agents.learners.hybrids.genetic import Genetic, Population
from agents.learners.hybrids.search import Generation
from agents.networks.critic import Critic
from agents.pareto import (
    SPEED_AND_ENERGY,
    ParetoObjectives,
    check_objectives,
    compute_crowded_order,
    compute_hypervolume,
    compute_objective_values,
    compute_pareto_ranks,
    plot_fronts,
)
from agents.plots import Plot
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Count, Fraction
from environments.genome import Genome
from environments.objectives import Objective


class NondominatedSorting(Genetic):
    """The pair's policy is the member with the highest training return."""

    name: str = "nsga2"
    selects_by_score: ClassVar[bool] = False

    size: int = Field(32, ge=2, le=10_000)
    elites: Fraction = 0.5
    tournament: Count = 2
    objectives: ParetoObjectives = SPEED_AND_ENERGY

    def check(self, genome: Genome) -> None:
        check_objectives(self.objectives, genome)

    def get_rl_objectives(self) -> tuple[Objective, ...]:
        return tuple(objective.to_reward() for objective in self.objectives)

    def _compute_values(self, generation: Generation) -> np.ndarray:
        assert generation.genome and generation.features is not None
        return compute_objective_values(self.objectives, generation.genome, generation.features)

    def tell(self, state: Population, generation: Generation, key: Key) -> Job[Population]:
        values = self._compute_values(generation)
        ranked = replace(generation, fitness=-compute_crowded_order(values).argsort())
        population = yield from super().tell(state, ranked, key)
        best = generation.members[generation.fitness.argmax()]
        return replace(population, best=best, front=values[compute_pareto_ranks(values) == 0])

    def select_critic(self, generation: Generation, index: int) -> Critic:
        """Return that of the objective in which member `index` ranks highest."""
        values = self._compute_values(generation)
        return generation.critics[int((values[index] > values).sum(0).argmax())]

    def report(self, state: Population) -> dict[str, float]:
        if state.front is None:
            return {}
        return {
            "front size": len(state.front),
            "hypervolume": round(compute_hypervolume(self.objectives, state.front), 1),
        }

    def get_plots(self, state: Population) -> list[Plot]:
        return [] if state.front is None else list(plot_fronts(self.objectives, {"members": state.front}))
