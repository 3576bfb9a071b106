"""Evolution strategies that search a subspace of likely gradients, or that reuse their samples."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from agents.learners.hybrids.gaussian import GaussianState, Spawn, mask_sampled_members, select_centre
from agents.learners.hybrids.search import Generation, interleave_mirrored
from agents.optimisation import Adam, compute_centred_ranks, compute_weighted_sum
from agents.policy import Policy
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Fraction, NonNegative, Positive
from environments.core.stored import stored_as

_SHARE_FACTOR, _SHARE_BOUNDS = 1.05, (0.1, 0.8)


@stored_as("Subspace")
class Subspace:
    adam: Adam
    gradients: np.ndarray
    """The latest ones, oldest first."""
    share: float
    """For `self-guided`: the probability that a direction lies in their span."""

    def compute_basis(self) -> np.ndarray:
        """Return orthonormal rows. This is Gram-Schmidt, as LAPACK's rounding depends on the thread count."""
        basis = self.gradients[:0]
        for gradient in self.gradients[::-1]:
            residual = gradient - _project_rows(gradient[None], basis)[0]
            if (norm := np.sqrt((residual**2).sum())) > 1e-3 * np.sqrt((gradient**2).sum()):
                basis = np.vstack([basis, residual / norm])
        return basis


def _project_rows(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.einsum("ik,kj->ij", np.einsum("ij,kj->ik", rows, basis), basis)


class SubspaceEs(Spawn):
    """Adam on the ranks of antithetic samples, which are stretched along recent gradients."""

    size: int = Field(32, ge=2, le=10_000, multiple_of=2)
    sigma: Positive = 0.05
    learning_rate: Positive = 0.02
    gradient_count: int = Field(4, ge=1, le=100)
    """The most gradients that span the subspace."""
    subspace_sigma: NonNegative | None = None
    """The standard deviation along each axis of the subspace. If null, offsets there are as long as isotropic ones."""

    def start(self, policy: Policy, key: Key) -> GaussianState:
        subspace = Subspace(Adam.create(len(policy.weights)), np.empty((0, len(policy.weights)), np.float32), 0.5)
        return GaussianState(policy.weights, self.sigma, extra=subspace)

    def ask(self, state: GaussianState, key: Key) -> np.ndarray:
        rng, basis = key.rng(), state.extra.compute_basis()
        isotropic = self.sigma * rng.standard_normal((self.size // 2, len(state.best)), np.float32)
        if (sigma := self.subspace_sigma) is None:
            sigma = self.sigma * (len(state.best) / self.gradient_count) ** 0.5
        coefficients = sigma * rng.standard_normal((len(isotropic), len(basis)), np.float32)
        offsets = self.combine_offsets(state.extra, isotropic, np.einsum("ik,kj->ij", coefficients, basis), basis, rng)
        return interleave_mirrored(state.best, offsets)

    def combine_offsets(
        self, subspace: Subspace, isotropic: np.ndarray, guided: np.ndarray, basis: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        raise NotImplementedError

    def step_centre(self, state: GaussianState, generation: Generation) -> tuple[GaussianState, np.ndarray]:
        """Return the state with its new centre, and the gradient estimate."""
        scores, is_sampled = generation.compute_selection_scores(), mask_sampled_members(generation)
        offsets = generation.members[is_sampled] - state.best
        gradient = compute_weighted_sum(compute_centred_ranks(scores[is_sampled]), offsets)
        adam, step = state.extra.adam.step(gradient)
        centre = select_centre(state.best + self.learning_rate * step, generation.members, scores, is_sampled)
        return replace(state, best=centre, extra=replace(state.extra, adam=adam)), gradient

    def append_gradient(self, state: GaussianState, gradient: np.ndarray) -> GaussianState:
        gradients = np.vstack([state.extra.gradients, gradient])[-self.gradient_count :]
        return replace(state, extra=replace(state.extra, gradients=gradients))


class GuidedEs(SubspaceEs):
    """Guided ES (Maheswaranathan et al., 2019). The surrogate gradients are those of the RL critic at the centre."""

    name: str = "guided"

    @property
    def needs_critic(self) -> bool:
        return True

    def combine_offsets(
        self, subspace: Subspace, isotropic: np.ndarray, guided: np.ndarray, basis: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return isotropic + guided

    def tell(self, state: GaussianState, generation: Generation, key: Key) -> Job[GaussianState]:
        state, _ = self.step_centre(state, generation)
        gradient = yield from generation.compute_critic_gradient(state.best, key)
        return state if gradient is None else self.append_gradient(state, gradient)


class SelfGuidedEs(SubspaceEs):
    """SGES (Liu et al., 2020): a direction lies in the span of past estimates or in its orthogonal complement.

    The probability of the first rises while its directions score higher.
    """

    name: str = "self-guided"

    def combine_offsets(
        self, subspace: Subspace, isotropic: np.ndarray, guided: np.ndarray, basis: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        is_guided = rng.random((len(guided), 1)) < subspace.share * (len(basis) >= self.gradient_count)
        return np.where(is_guided, guided, isotropic - is_guided.any() * _project_rows(isotropic, basis))

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        offsets, share = generation.members[::2] - state.best, state.extra.share
        residuals = offsets - _project_rows(offsets, state.extra.compute_basis())
        is_guided = (residuals**2).sum(1) < 1e-3 * (offsets**2).sum(1)
        if 0 < is_guided.sum() < len(is_guided):
            scores = generation.compute_selection_scores().reshape(-1, 2).max(1)
            factor = _SHARE_FACTOR if scores[is_guided].mean() > scores[~is_guided].mean() else 1 / _SHARE_FACTOR
            share = float(np.clip(share * factor, *_SHARE_BOUNDS))
        state = replace(state, extra=replace(state.extra, share=share))
        return self.append_gradient(*self.step_centre(state, generation))

    def report(self, state: GaussianState) -> dict[str, float]:
        return {"subspace share": round(state.extra.share, 3)}


class TrustRegionEs(Spawn):
    """TRES (Liu et al., 2019): several epochs on one generation, with a clipped importance ratio for each weight."""

    name: str = "trust-region"
    size: int = Field(32, ge=2, le=10_000)
    sigma: Positive = 0.05
    epochs: int = Field(8, ge=1, le=1000)
    step_size: Positive = 0.3
    """Of one epoch, in units of `sigma`."""
    clip: Fraction = 0.5

    def update_distribution(self, state: GaussianState, generation: Generation, key: Key) -> GaussianState:
        scores, is_sampled = generation.compute_selection_scores(), mask_sampled_members(generation)
        samples, shift = (generation.members[is_sampled] - state.best) / self.sigma, np.zeros_like(state.best)
        ranks = compute_centred_ranks(scores[is_sampled]).astype(np.float32)
        utilities, signs = ranks / (np.sqrt(len(ranks) * (ranks**2).sum()) + 1e-12), np.sign(ranks)[:, None]
        for _ in range(self.epochs):
            ratios = np.exp(shift * (samples - shift / 2))
            ratios *= signs * (ratios - 1) < self.clip
            shift += self.step_size * compute_weighted_sum(utilities, ratios * (samples - shift))
        centre = state.best + self.sigma * shift
        return replace(state, best=select_centre(centre, generation.members, scores, is_sampled))
