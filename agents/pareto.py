"""Several objectives at once: Pareto ranks, crowding and hypervolume. Every objective is maximised."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from agents.plots import Plot
from environments.core.settings import Settings
from environments.genome import Genome
from environments.objectives import EvolvedReward


class ParetoObjective(Settings):
    label: str = Field(min_length=1, max_length=64)
    weights: dict[str, float] = Field(min_length=1)
    """By reward feature."""
    reference: float = 0.0
    """The hypervolume counts only values above this."""

    def to_reward(self) -> EvolvedReward:
        return EvolvedReward(weights=self.weights)


ParetoObjectives = Annotated[tuple[ParetoObjective, ...], Field(min_length=2, max_length=4)]
SPEED_AND_ENERGY = (
    ParetoObjective(label="speed", weights={"progress": 1, "fall": -1}),
    ParetoObjective(label="energy saved", weights={"effort": -1}, reference=-100),
)


def check_objectives(objectives: Sequence[ParetoObjective], genome: Genome) -> None:
    """Raise a ValueError if one of `objectives` weights a reward feature that `genome` lacks."""
    for objective in objectives:
        objective.to_reward().check_setting(f"objectives: '{objective.label}'", genome.get_domain().reward_features)


def compute_objective_values(objectives: Sequence[ParetoObjective], genome: Genome, features: np.ndarray) -> np.ndarray:
    """Map (..., features) totals of episodes on `genome` to (..., objectives)."""
    weights = [objective.to_reward().get_weights(genome.get_domain().reward_features) for objective in objectives]
    return np.einsum("...f,of->...o", features.astype(float), np.array(weights, float))


def compute_pareto_ranks(values: np.ndarray) -> np.ndarray:
    """Return 0 for each row that no other dominates, 1 for those that only these dominate, and so on."""
    import moocore

    return moocore.pareto_rank(values, maximise=True)


def compute_crowded_order(values: np.ndarray) -> np.ndarray:
    """Return the row indices by Pareto rank, and then by descending crowding distance (Deb et al., 2002)."""
    ranks, distances = compute_pareto_ranks(values), np.zeros(len(values))
    for rank in np.unique(ranks):
        rows = np.flatnonzero(ranks == rank)
        for column in values[rows].T:
            order = column.argsort(kind="stable")
            padded = np.concatenate([[-np.inf], column[order], [np.inf]])
            distances[rows[order]] += (padded[2:] - padded[:-2]) / (np.ptp(column) or 1)
    return np.lexsort((-distances, ranks))


def compute_hypervolume(objectives: Sequence[ParetoObjective], values: np.ndarray) -> float:
    import moocore

    return float(moocore.hypervolume(values, [objective.reference for objective in objectives], maximise=True))


def plot_fronts(objectives: Sequence[ParetoObjective], fronts: Mapping[str, np.ndarray]) -> Iterator[Plot]:
    """Yield the values in `fronts` for the first objective against each other one."""
    for index, objective in enumerate(objectives[1:], 1):
        series = {label: values[:, [0, index]].tolist() for label, values in fronts.items()}
        yield Plot("front" if index == 1 else f"front-{index}", objectives[0].label, objective.label, series, True)
