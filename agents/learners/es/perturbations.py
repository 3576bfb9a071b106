"""Antithetic perturbations of a policy: the episodes to play, and the gradient estimate from their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from agents.networks.noise import draw_positions, get_noise_table
from agents.policy import Policy
from agents.rollouts.jobs import Job, play_all
from agents.rollouts.requests import Episodes, Outcomes
from environments.core.kernels.cache import entry_point
from environments.core.keys import Key
from environments.genome import Genome


@entry_point(numba.float32[::1], numba.int64[::1], numba.float32[::1], numba.float32[::1])
def sum_noise(table: np.ndarray, positions: np.ndarray, coefficients: np.ndarray, total: np.ndarray) -> None:
    for i in range(len(positions)):
        coefficient, noise = coefficients[i], table[positions[i] :]
        for j in range(len(total)):
            total[j] += coefficient * noise[j]


@dataclass(frozen=True, eq=False)
class Perturbations:
    policy: Policy
    sigma: float
    directions: int
    key: Key

    @property
    def positions(self) -> np.ndarray:
        return draw_positions(self.key.child("directions"), self.directions)

    def build_requests(self, genomes: Sequence[Genome], **options: Any) -> list[Episodes]:
        """Return requests that play +sigma and then -sigma along each direction, from one seed on one of `genomes`."""
        positions, seeds = self.positions.repeat(2), self.key.child("starts").seeds(self.directions).repeat(2)
        scales = np.tile(np.array([self.sigma, -self.sigma], np.float32), self.directions)
        boundaries = [2 * (self.directions * i // len(genomes)) for i in range(len(genomes) + 1)]
        return [
            Episodes(
                genome, self.policy, seeds[part], noise_positions=positions[part], noise_scales=scales[part], **options
            )
            for genome, part in zip(genomes, map(slice, boundaries, boundaries[1:]), strict=False)
            if part.start < part.stop
        ]

    def build_policies(self) -> list[Policy]:
        """Return the perturbed policies, in the order of the episodes of `build_requests`."""
        offsets = [self.sigma * self.policy.get_noise(position) for position in self.positions]
        return [self.policy.with_weights(self.policy.weights + sign * offset) for offset in offsets for sign in (1, -1)]

    def play(self, genomes: Sequence[Genome], **options: Any) -> Job[list[Outcomes]]:
        return play_all(self.build_requests(genomes, **options))

    def estimate_gradient(self, utilities: np.ndarray) -> np.ndarray:
        """Return the ES gradient estimate, given the utility of each episode."""
        weight_indices = self.policy.network.get_noise_offsets(self.policy.shape)
        total = np.zeros(weight_indices[-1] + 1, np.float32)
        coefficients = (utilities[0::2] - utilities[1::2]) / (self.directions * self.sigma)
        sum_noise(get_noise_table(), self.positions, coefficients.astype(np.float32), total)
        return total[weight_indices]
