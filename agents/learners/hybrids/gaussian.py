"""Searches that sample from a Gaussian around one centre: random search, CEM, ARS, CMA-ES and ESAC's ES."""

import copy
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from agents.learners.hybrids.search import Generation, Search, sample_mirrored
from agents.learners.hybrids.variation import cross_neurons
from agents.networks.network import Shape
from agents.optimisation import Adam, Schedule, compute_centred_ranks, compute_weighted_sum
from agents.policy import Policy
from agents.rollouts.jobs import Job, done
from environments.core.keys import Key
from environments.core.settings import Fraction, NonNegative, Positive
from environments.core.stored import stored_as

if TYPE_CHECKING:
    from cmaes import CMA, SepCMA


@stored_as("Centre")
class GaussianState:
    best: np.ndarray
    """The centre of the distribution."""
    std: np.ndarray | float
    """The standard deviation, for searches that adapt it."""
    generations: int = 0
    extra: Any = None
    """State that is specific to the search."""


class Spawn(Search):
    """Gaussian samples around the centre, which moves to the best sample."""

    name: str = "spawn"
    sigma: Positive = 0.02

    def start(self, policy: Policy, key: Key) -> GaussianState:
        return GaussianState(policy.weights, self.sigma)

    def ask(self, state: GaussianState, key: Key) -> np.ndarray:
        return sample_mirrored(state.best, self.get_std(state), self.size, key)

    def tell(self, state: GaussianState, generation: Generation, key: Key) -> Job[GaussianState]:
        return done(replace(self.update_distribution(state, generation, key), generations=state.generations + 1))

    def get_std(self, state: GaussianState) -> np.ndarray | float:
        return self.sigma

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        return replace(state, best=generation.members[generation.rank_members()[0]])


class Cem(Spawn):
    """The cross-entropy method with a diagonal covariance, as in CEM-RL (Pourchot and Sigaud, 2019)."""

    name: str = "cem"
    sigma: Positive = 0.0316
    """Initial standard deviation."""
    elites: Fraction = 0.5
    extra_variance: Schedule = Schedule(start=1e-3, decay=0.95, end=1e-5)

    def get_std(self, state: GaussianState) -> np.ndarray | float:
        return state.std

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        elite_count = max(round(self.elites * self.size), 1)
        elites = generation.members[generation.rank_members()[:elite_count]]
        coefficients = np.log((elite_count + 1) / np.arange(1, elite_count + 1))
        coefficients /= coefficients.sum()
        variance = compute_weighted_sum(coefficients / elite_count, (elites - state.best) ** 2)
        std = np.sqrt(variance + self.extra_variance.get_value(state.generations))
        return replace(state, best=compute_weighted_sum(coefficients, elites), std=std)


class Ars(Spawn):
    """Augmented random search (Mania et al., 2018): the top directions, scaled by the deviation of their returns."""

    name: str = "ars"
    size: int = Field(32, ge=2, le=10_000, multiple_of=2)
    sigma: Positive = 0.05
    top: Fraction = 0.5
    step_size: Positive = 0.03

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        scores, is_sampled = generation.compute_selection_scores(), mask_sampled_members(generation)
        centre, is_intact_pair = state.best, is_sampled.reshape(-1, 2).all(1)
        if is_intact_pair.any():
            pair_scores = scores.reshape(-1, 2)[is_intact_pair]
            directions = (generation.members[0::2] - generation.members[1::2])[is_intact_pair] / (2 * self.sigma)
            top = np.argsort(-pair_scores.max(1), kind="stable")[: max(round(self.top * len(pair_scores)), 1)]
            coefficients = (pair_scores[top, 0] - pair_scores[top, 1]) / (len(top) * pair_scores[top].std() + 1e-8)
            centre = centre + self.step_size * compute_weighted_sum(coefficients, directions[top])
        return replace(state, best=select_centre(centre, generation.members, scores, is_sampled))


class CmaEs(Spawn):
    """Separable CMA-ES from the cmaes package. A full covariance matrix is too large at thousands of weights."""

    name: str = "cma-es"
    size: int = Field(32, ge=4, le=10_000)
    sigma: Positive = 0.1
    """Initial step size."""

    def _restore_optimiser(self, state: GaussianState, key: Key) -> "SepCMA":
        from cmaes import SepCMA

        optimiser = SepCMA(state.best.astype(float), self.sigma, population_size=self.size)
        return restore_optimiser(optimiser, state.extra and {**state.extra, "_mean": optimiser.mean}, key)

    def ask(self, state: GaussianState, key: Key) -> np.ndarray:
        optimiser = self._restore_optimiser(state, key)
        return np.array([optimiser.ask() for _ in range(self.size)], np.float32)

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        optimiser, members = self._restore_optimiser(state, key), generation.members.astype(float)
        # The update assumes samples of its own distribution. Limit any other member's Mahalanobis distance to that
        # of a sample, or one distant member inflates the step size and the covariance.
        attributes, dimension = optimiser.__getstate__(), len(state.best)
        max_distance = math.sqrt(dimension) + 2 * dimension / (dimension + 2)
        for index in generation.replaced_indices:
            offset = members[index] - state.best
            distance = math.sqrt((offset**2 / attributes["_C"]).sum()) / attributes["_sigma"]
            members[index] = state.best + offset * max_distance / max(distance, max_distance)
        optimiser.tell(list(zip(members, -generation.compute_selection_scores(), strict=True)))
        return replace(state, best=optimiser.mean.astype(np.float32), extra=export_optimiser(optimiser))


def restore_optimiser[T: "CMA | SepCMA"](optimiser: T, attributes: dict[str, Any] | None, key: Key) -> T:
    """Load `attributes` into a new `optimiser` of the cmaes package, unless their population size differs."""
    if attributes and attributes["_popsize"] == optimiser.population_size:
        optimiser.__setstate__(copy.deepcopy(attributes))
    optimiser.reseed_rng(key.value % 2**32)
    return optimiser


def export_optimiser(optimiser: "CMA | SepCMA") -> dict[str, Any]:
    # `_funhist_values` serves only the termination criteria, and starts as uninitialised memory.
    return {name: value for name, value in optimiser.__getstate__().items() if name != "_funhist_values"}


class WinnersEs(Spawn):
    """ESAC's ES (Suri et al., 2020): crossover with the previous generation's winners, and an adaptive sigma."""

    name: str = "winners-es"
    size: int = Field(20, ge=2, le=10_000)
    learning_rate: Positive = 0.01
    winners: Fraction = 0.4
    """The fraction of members that are crossed into the next generation. One antithetic pair is never crossed."""
    max_sigma_change: NonNegative = 1e-4
    """The largest change of sigma in one generation."""
    max_sigma_ratio: float = Field(2.0, ge=1, le=1e6)
    """The adapted sigma stays within this factor of `sigma`."""

    def start(self, policy: Policy, key: Key) -> GaussianState:
        return GaussianState(
            policy.weights, self.sigma, extra=(Adam.create(len(policy.weights)), (policy.network, *policy.shape), [])
        )

    def get_std(self, state: GaussianState) -> float:
        return self._clip_sigma(float(state.std))

    def ask(self, state: GaussianState, key: Key) -> np.ndarray:
        members, (_, (network, *shape), winners) = super().ask(state, key), state.extra
        for index, winner in enumerate(winners[: self.size - 2]):
            members[index] = cross_neurons(members[index], winner, network, Shape(*shape), key.child(index))
        return members

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        adam, structure, previous_winners = state.extra
        scores, is_sampled = generation.compute_selection_scores(), mask_sampled_members(generation)
        is_sampled[: min(len(previous_winners), self.size - 2)] = False
        centre, sigma = state.best, self.get_std(state)
        if is_sampled.any():
            perturbations = generation.members[is_sampled] - centre
            adam, step = adam.step(compute_weighted_sum(compute_centred_ranks(scores[is_sampled]), perturbations))
            centre = centre + self.learning_rate * step
            sigma = self._adapt_sigma(sigma, generation.fitness[is_sampled])
        winners = list(generation.members[generation.rank_members()[: math.floor(self.winners * self.size)]])
        centre = select_centre(centre, generation.members, scores, is_sampled)
        return replace(state, best=centre, std=sigma, extra=(adam, structure, winners))

    def _adapt_sigma(self, sigma: float, fitness: np.ndarray) -> float:
        """Raise sigma on a plateau or if `fitness` is skewed upwards; lower it if skewed downwards, as at a peak."""
        upside, downside = fitness.max() - fitness.mean(), fitness.mean() - fitness.min()
        skew = (upside - downside) / np.ptp(fitness) if np.ptp(fitness) else 1.0  # In [-1, 1] at any reward scale.
        return self._clip_sigma(sigma + self.max_sigma_change * float(skew))

    def _clip_sigma(self, sigma: float) -> float:
        return min(max(sigma, self.sigma / self.max_sigma_ratio), self.sigma * self.max_sigma_ratio)


def mask_sampled_members(generation: Generation) -> np.ndarray:
    return ~np.isin(np.arange(len(generation.members)), generation.replaced_indices)


def select_centre(
    updated_centre: np.ndarray, members: np.ndarray, scores: np.ndarray, is_sampled: np.ndarray
) -> np.ndarray:
    """Return `updated_centre`, or the best member if it outscores every sample.

    An injected or crossed member carries no information about the gradient at the centre, so it acts by selection.
    """
    return members[scores.argmax()] if scores.max() > scores[is_sampled].max(initial=-np.inf) else updated_centre
