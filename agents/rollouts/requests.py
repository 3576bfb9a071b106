"""The `Episodes` request and its result. An executor decides where the episodes are played."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from agents.external_policy import ExternalPolicy
from agents.policy import Policy
from environments.core.endings import FAILED, FAULT_RETURN, FINISHED, UNSTABLE
from environments.domain import Domain
from environments.genome import Genome
from environments.objectives import Objective


@dataclass(frozen=True, eq=False)
class Episodes:
    """One episode for each seed. They may be split among workers anywhere."""

    genome: Genome
    policy: Policy | ExternalPolicy
    seeds: np.ndarray
    horizon: int | None = None
    """Ends episodes earlier than the genome's own limit."""
    patience: int | None = None
    """No-progress timeout: truncates an episode after this many steps without progress, where that is measured."""
    noise_positions: np.ndarray | None = None
    noise_scales: np.ndarray | None = None
    """Episode i adds `noise_scales[i] * policy.get_noise(noise_positions[i])` to the weights."""
    sample: bool = False
    """Draw actions from the policy's distribution."""
    jitter: float = 0.0
    """Standard deviation of noise added to continuous actions after the head."""
    record: Literal["nothing", "moments", "transitions", "poses"] = "nothing"

    def __post_init__(self) -> None:
        object.__setattr__(self, "seeds", np.asarray(self.seeds, np.int64).reshape(-1))
        if not len(self.seeds) or any(limit is not None and limit < 1 for limit in (self.horizon, self.patience)):
            raise ValueError("Episodes needs at least one seed, and any horizon or patience must be at least 1.")

    @property
    def step_limit(self) -> int:
        return min(self.horizon or self.genome.horizon, self.genome.horizon)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """T consecutive steps of one episode. Its `ending` is `RUNNING` if the episode continues after them."""

    observations: np.ndarray
    """(T + 1, observations)."""
    actions: np.ndarray
    """(T, actions); one-hot if discrete."""
    draws: np.ndarray
    """(T, actions): the actions before the policy's head bounded them."""
    features: np.ndarray
    """(T, features)."""
    ending: int
    poses: np.ndarray | None = None
    """(T + 1, ...): what `Lanes.get_poses` gives, if it was requested."""
    initial_state: np.ndarray | None = None
    """The network's carried state before the first step; None at the start of an episode."""

    @property
    def terminal(self) -> bool:
        """Whether nothing could have followed. If not, the episode was cut short and values bootstrap."""
        return self.ending in (FAILED, FINISHED)


@functools.cache
def get_summary_dtype(feature_count: int) -> np.dtype:
    return np.dtype([("score", "f4"), ("steps", "i4"), ("ending", "i4"), ("features", "f4", (feature_count,))])


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The answer to `Episodes`, in the order of its seeds."""

    summaries: np.ndarray
    recordings: list[Any]
    """If any were asked for: `Moments` or a `Trajectory` for each episode that was not a fault."""
    domain: Domain

    @property
    def returns(self) -> np.ndarray:
        """The true task return."""
        return self.summaries["score"].astype(float)

    @property
    def steps(self) -> np.ndarray:
        return self.summaries["steps"]

    @property
    def endings(self) -> np.ndarray:
        return self.summaries["ending"]

    @property
    def faults(self) -> np.ndarray:
        return self.endings >= UNSTABLE

    @property
    def env_steps(self) -> int:
        return int(self.steps.sum())

    @property
    def fault_count(self) -> int:
        return int(np.count_nonzero(self.faults))

    def fitness(self, objective: Objective | np.ndarray) -> np.ndarray:
        """Each episode's return under an objective, or under weights for its features."""
        weights = objective.get_weights(self.domain.reward_features) if isinstance(objective, Objective) else objective
        fitness = (self.summaries["features"] * weights).sum(1, dtype=float)
        return np.where(self.faults, min(FAULT_RETURN, fitness[~self.faults].min(initial=0) - 1), fitness)
