"""The ask-tell interface of a population optimiser over flat weight vectors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from agents.learners.experience import Replay
from agents.networks.critic import Critic
from agents.plots import Plot
from agents.policy import Policy
from agents.rollouts.jobs import Job, call, done
from environments.core.keys import Key
from environments.core.settings import Component
from environments.genome import Genome
from environments.objectives import Objective


@dataclass(frozen=True, eq=False)
class Generation:
    """The evaluated members of one generation."""

    template: Policy
    members: np.ndarray
    fitness: np.ndarray
    """Mean training returns, or the critic's estimates in a surrogate generation. Never ranks."""
    behaviours: np.ndarray
    experience: list[Replay]
    """Each member's new transitions; empty unless the search or an RL learner uses them."""
    critics: tuple[Critic, ...] = ()
    """Those of the RL learners."""
    replaced_indices: tuple[int, ...] = ()
    """The members that a mechanism changed after `Search.ask`, which are therefore not samples of the search."""
    blend_with_novelty: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """Maps fitness and behaviours to centred ranks that include the novelty bonus."""
    features: np.ndarray | None = None
    genome: Genome | None = None
    """Each member's mean reward features, and an environment that they came from. None in a surrogate generation."""

    def compute_critic_gradient(self, weights: np.ndarray, key: Key) -> Job[np.ndarray | None]:
        """Return the policy gradient at `weights` on this generation's states, or None if the critic is untrained."""
        from agents.learners.hybrids.member_updates import compute_policy_gradient

        if not (self.critics[0].adam.count and (replay := sum(self.experience, ()))):
            return done(None)
        return call(compute_policy_gradient, self.template.with_weights(weights), self.critics[0], replay, key)

    def compute_selection_scores(self) -> np.ndarray:
        """Return the scores that order the members. They are comparable only within this generation."""
        return self.blend_with_novelty(self.fitness, self.behaviours) if self.blend_with_novelty else self.fitness

    def rank_members(self) -> np.ndarray:
        """Return the member indices in descending order of selection score."""
        return np.argsort(-self.compute_selection_scores(), kind="stable")


type Evaluator = Callable[[np.ndarray], Job[Generation]]


class Search(Component):
    default_member: ClassVar[str] = "ga"
    member_modules: ClassVar[tuple[str, ...]] = tuple(
        f"agents.learners.hybrids.{module}"
        for module in ("genetic", "gaussian", "archive", "guided", "trials", "arborescence", "nondominated")
    )
    has_centre: ClassVar[bool] = True
    """Whether `ask` samples from a distribution centred on the state's `best`."""
    stores_fitness: ClassVar[bool] = False
    """Whether the state keeps fitness values across generations. If so, override `reevaluate_members`."""
    needs_behaviours: ClassVar[bool] = False
    selects_by_score: ClassVar[bool] = True
    """Whether it can select by something other than measured returns: a novelty bonus, or a critic's estimates."""

    size: int = Field(10, ge=2, le=10_000)
    """Population size."""

    def start(self, policy: Policy, key: Key) -> Any:
        """Return an initial state whose `best` is `policy.weights`."""
        raise NotImplementedError

    def ask(self, state: Any, key: Key) -> np.ndarray:
        """Return the members to evaluate, with shape (size, weights). Injection overwrites the last rows."""
        raise NotImplementedError

    def sample_parents(self, state: Any, members: np.ndarray, key: Key) -> np.ndarray:
        """Return the weights from which each of `members` starts if it takes gradient steps."""
        return members

    def get_rl_objectives(self) -> tuple[Objective, ...]:
        """Return an objective for each RL learner, or none if they have the genome's."""
        return ()

    def check(self, genome: Genome) -> None:
        """Raise a ValueError if this search cannot train on `genome`."""

    def tell(self, state: Any, generation: Generation, key: Key) -> Job[Any]:
        raise NotImplementedError

    def reevaluate_members(self, state: Any, evaluate: Evaluator) -> Job[Any]:
        """Replace the fitness values in `state`, which were measured on another environment or reward scale."""
        return done(state)

    def report(self, state: Any) -> dict[str, float]:
        return {}

    def get_plots(self, state: Any) -> list[Plot]:
        return []

    @property
    def needs_critic(self) -> bool:
        return False

    @property
    def needs_experience(self) -> bool:
        return self.needs_critic


def sample_mirrored(centre: np.ndarray, std: np.ndarray | float, count: int, key: Key) -> np.ndarray:
    """Return `count` Gaussian samples around `centre`. Rows 2i and 2i + 1 are an antithetic pair."""
    noise = key.rng().standard_normal(((count + 1) // 2, len(centre)), np.float32)
    return interleave_mirrored(centre, std * noise)[:count]


def interleave_mirrored(centre: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return `centre` plus and then minus each of `offsets`."""
    return (centre + np.stack([offsets, -offsets], 1).reshape(-1, len(centre))).astype(np.float32)
