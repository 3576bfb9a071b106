"""CMA-MEGA (Fontaine and Nikolaidis, 2021), with its gradients approximated as in Tjanaka et al. (2022)."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from agents.learners.hybrids.archive import Elites, MapElites
from agents.learners.hybrids.gaussian import export_optimiser, mask_sampled_members, restore_optimiser
from agents.learners.hybrids.search import Generation, sample_mirrored
from agents.optimisation import compute_centred_ranks, compute_weighted_sum
from agents.policy import Policy
from agents.rollouts.jobs import Job
from environments.core.keys import Key
from environments.core.settings import Positive
from environments.core.stored import stored_as

if TYPE_CHECKING:
    from cmaes import CMA


@stored_as("Arborescence")
class Arborescence:
    point: np.ndarray
    optimiser: dict[str, Any] | None = None
    """Of the CMA-ES over gradient coefficients."""
    jacobian: np.ndarray | None = None
    """Unit gradients at `point`: of the return, and then of each behaviour channel. None until they are estimated."""
    coefficients: np.ndarray | None = None
    """Of each branch."""


class GradientArborescence(MapElites):
    """Generations alternate: one estimates gradients at a point, and the next branches along their combinations."""

    name: str = "mega"
    selects_by_score: ClassVar[bool] = False

    size: int = Field(32, ge=4, le=10_000)
    sigma: Positive = 0.05
    """Of the samples that estimate the gradients."""
    coefficient_sigma: Positive = 1.0
    """CMA-ES's initial step size."""
    return_gradient: Literal["samples", "critic"] = "samples"

    @property
    def needs_critic(self) -> bool:
        return self.return_gradient == "critic"

    def start(self, policy: Policy, key: Key) -> Elites:
        return replace(super().start(policy, key), emitter=Arborescence(policy.weights))

    def _is_branching(self, emitter: Arborescence) -> bool:
        return emitter.coefficients is not None and len(emitter.coefficients) == self.size

    def ask(self, state: Elites, key: Key) -> np.ndarray:
        if not self._is_branching(emitter := state.emitter):
            return sample_mirrored(emitter.point, self.sigma, self.size, key)
        return emitter.point + np.einsum("ik,kj->ij", emitter.coefficients.astype(np.float32), emitter.jacobian)

    def tell(self, state: Elites, generation: Generation, key: Key) -> Job[Elites]:
        elites = yield from super().tell(state, generation, key)
        if self._is_branching(state.emitter):
            return replace(elites, emitter=self._follow_branches(state, generation, key))
        return replace(elites, emitter=(yield from self._plan_branches(state.emitter, generation, key)))

    def _restore_optimiser(self, emitter: Arborescence, dimension: int, key: Key) -> "CMA":
        from cmaes import CMA

        optimiser = CMA(np.zeros(dimension), self.coefficient_sigma, population_size=self.size)
        is_compatible = emitter.optimiser and len(emitter.optimiser["_mean"]) == dimension
        return restore_optimiser(optimiser, emitter.optimiser if is_compatible else None, key)

    def _plan_branches(self, emitter: Arborescence, generation: Generation, key: Key) -> Job[Arborescence]:
        is_sampled = mask_sampled_members(generation)
        offsets = generation.members[is_sampled] - emitter.point
        measures = np.column_stack([generation.fitness, generation.behaviours])[is_sampled]
        jacobian = np.array([compute_weighted_sum(compute_centred_ranks(column), offsets) for column in measures.T])
        if self.needs_critic:
            gradient = yield from generation.compute_critic_gradient(emitter.point, key)
            jacobian[0] = jacobian[0] if gradient is None else gradient
        jacobian /= np.sqrt((jacobian**2).sum(1, keepdims=True)) + 1e-12
        optimiser = self._restore_optimiser(emitter, len(jacobian), key)
        return replace(emitter, jacobian=jacobian, coefficients=np.array([optimiser.ask() for _ in range(self.size)]))

    def _follow_branches(self, state: Elites, generation: Generation, key: Key) -> Arborescence:
        """Rank new cells first, and then by improvement. If no branch enters the archive, restart at an elite."""
        emitter, archive = state.emitter, self.build_archive(state.fitness, state.behaviours)
        feedback = archive.add(np.zeros((self.size, 1)), generation.fitness, generation.behaviours)
        status = np.where(mask_sampled_members(generation), feedback["status"], -1)
        if status.max() <= 0:
            return Arborescence(key.child("restart").rng().choice(state.solutions))
        order = np.lexsort((-feedback["value"], -status))
        optimiser = self._restore_optimiser(emitter, len(emitter.jacobian), key)
        optimiser.tell(list(zip(emitter.coefficients, order.argsort().tolist(), strict=True)))
        weights = np.log(self.size // 2 + 0.5) - np.log(np.arange(1, self.size // 2 + 1))
        point = compute_weighted_sum(weights / weights.sum(), generation.members[order[: len(weights)]])
        return Arborescence(point, export_optimiser(optimiser))
