"""The `Rollout` request: a fixed number of steps of lanes that carry on from where they stopped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.policy import Policy
from agents.rollouts.transitions import Transitions
from environments.core.endings import UNSTABLE
from environments.core.keys import Key
from environments.core.stored import stored_as
from environments.genome import Genome


@stored_as("OpenEpisodes")
class OpenEpisodes:
    """The episode in progress in each lane. It is restored by replaying its actions, so engines need no saved state."""

    genomes: tuple[Genome, ...]
    seeds: np.ndarray
    step_counts: np.ndarray
    actions: np.ndarray
    """Those of each lane in turn: indices if discrete, and otherwise rows."""
    network_states: np.ndarray
    feature_sums: np.ndarray | None = None
    """(lanes, features), over the steps so far. None counts as zero."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """`step_count` steps of `lane_count` lanes. A lane whose episode ends starts another at once."""

    genomes: Sequence[Genome]
    """New episodes take these in turn. All have the policy's channels."""
    policy: Policy
    step_count: int
    lane_count: int
    key: Key
    """Draws the seeds of new episodes."""
    open_episodes: OpenEpisodes | None = None
    """From the previous `Segment`. With None, every lane starts an episode."""
    horizon: int | None = None
    patience: int | None = None
    sample: bool = True
    jitter: float = 0.0
    """These four are as in `Episodes`. `horizon` and `patience` must stay the same while lanes carry on."""

    def __post_init__(self) -> None:
        if not self.genomes or min(self.step_count, self.lane_count, self.horizon or 1, self.patience or 1) < 1:
            raise ValueError("Rollout needs at least one genome, and its counts and limits must be at least 1")
        if self.policy.network.drives_any_body:
            raise ValueError("a 'body' network plays whole episodes only; request Episodes")
        if self.open_episodes and len(self.open_episodes.seeds) != self.lane_count:
            raise ValueError(f"open_episodes has {len(self.open_episodes.seeds)} lanes, not {self.lane_count}")


@dataclass(frozen=True, eq=False)
class Segment:
    """The result of a `Rollout`."""

    transitions: Transitions
    """The part of each episode that is in this segment, lane by lane, so its rows reshape to (lanes, steps)."""
    episode_lengths: np.ndarray
    feature_sums: np.ndarray
    """Both have a row for each trajectory, and cover its episode's earlier segments too."""
    open_episodes: OpenEpisodes

    @property
    def env_steps(self) -> int:
        return len(self.transitions.observations)

    @property
    def fault_count(self) -> int:
        return int(np.count_nonzero(self.transitions.endings >= UNSTABLE))
