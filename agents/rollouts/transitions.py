"""Trajectories as flat arrays, which learners and kernels read without a Python object for each episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

from agents.rollouts.requests import Trajectory
from environments.core.endings import FAILED, FINISHED, UNSTABLE
from environments.core.kernels.cache import entry_point
from environments.genome import Genome


# np.add.reduceat is ten times slower on rows this short.
@entry_point(numba.float32[:, ::1], numba.int64[::1], numba.float64[:, ::1])
def add_trajectory_sums(values: np.ndarray, lengths: np.ndarray, sums: np.ndarray) -> None:
    start = 0
    for index in range(len(lengths)):
        for row in range(start, start + lengths[index]):
            for column in range(values.shape[1]):
                sums[index, column] += values[row, column]
        start += lengths[index]


@dataclass(frozen=True, eq=False)
class Transitions:
    """Consecutive trajectories. Fields up to `features` have a row per step, and later ones per trajectory."""

    observations: np.ndarray
    actions: np.ndarray
    """One-hot if discrete."""
    draws: np.ndarray
    """The actions before the policy's head bounded them."""
    features: np.ndarray
    lengths: np.ndarray
    endings: np.ndarray
    """`RUNNING` if the episode continues after the trajectory."""
    final_observations: np.ndarray
    initial_states: np.ndarray
    """The network's carried state before the first step."""
    genomes: Sequence[Genome]
    outputs: np.ndarray | None = None
    """The network's outputs at each step, if the engine recorded them."""
    states: np.ndarray | None = None
    """The network's carried state after each step, if the engine recorded it."""

    @classmethod
    def from_trajectories(cls, entries: Sequence[tuple[Trajectory, Genome]], first_state: np.ndarray) -> Self:
        """`first_state` is the network's carried state at the start of an episode."""
        parts = [trajectory for trajectory, _ in entries]
        return cls(
            observations=np.concatenate([part.observations[:-1] for part in parts]),
            actions=np.concatenate([part.actions for part in parts]),
            draws=np.concatenate([part.draws for part in parts]),
            features=np.concatenate([part.features for part in parts]),
            lengths=np.array([len(part.actions) for part in parts]),
            endings=np.array([part.ending for part in parts]),
            final_observations=np.array([part.observations[-1] for part in parts]),
            initial_states=np.array(
                [first_state if part.initial_state is None else part.initial_state for part in parts]
            ),
            genomes=[genome for _, genome in entries],
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """All of `parts` must have the same optional fields."""
        arrays = {
            name: [vars(part)[name] for part in parts]
            for name, value in vars(parts[0]).items()
            if name != "genomes" and value is not None
        }
        genomes = [genome for part in parts for genome in part.genomes]
        return cls(**{name: np.concatenate(values) for name, values in arrays.items()}, genomes=genomes)

    @property
    def is_terminal(self) -> np.ndarray:
        """As `Trajectory.terminal`."""
        return (self.endings == FAILED) | (self.endings == FINISHED)

    @property
    def first_rows(self) -> np.ndarray:
        return self.lengths.cumsum() - self.lengths

    def sum_features(self) -> np.ndarray:
        """Return a row for each trajectory."""
        sums = np.zeros((len(self.lengths), self.features.shape[1]))
        add_trajectory_sums(np.require(self.features, np.float32, ("C", "W")), self.lengths, sums)
        return sums

    def split_trajectories(self) -> list[tuple[Trajectory, Genome]]:
        entries = []
        for index, (start, length) in enumerate(zip(self.first_rows.tolist(), self.lengths.tolist(), strict=True)):
            rows = slice(start, start + length)
            observations = np.vstack([self.observations[rows], self.final_observations[index]])
            steps = self.actions[rows], self.draws[rows], self.features[rows]
            trajectory = Trajectory(observations, *steps, int(self.endings[index]), None, self.initial_states[index])
            entries.append((trajectory, self.genomes[index]))
        return entries

    def drop_faults(self) -> "Transitions":
        """Return the trajectories that do not end in a fault."""
        is_kept = self.endings < UNSTABLE
        if is_kept.all():
            return self
        rows = is_kept.repeat(self.lengths)
        return Transitions(
            *(self.observations[rows], self.actions[rows], self.draws[rows], self.features[rows]),
            lengths=self.lengths[is_kept],
            endings=self.endings[is_kept],
            final_observations=self.final_observations[is_kept],
            initial_states=self.initial_states[is_kept],
            genomes=[self.genomes[index] for index in np.flatnonzero(is_kept).tolist()],
            outputs=None if self.outputs is None else self.outputs[rows],
            states=None if self.states is None else self.states[rows],
        )
