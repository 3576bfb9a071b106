"""The ways in which the members of a team influence each other."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from agents.learners.experience import Replay
from agents.learners.off_policy.mechanisms import adapt_attraction, measure_action_distance
from agents.policy import Policy
from environments.core.keys import Key
from environments.core.settings import Count, Fraction, NonNegative, Positive, Settings


class Attraction(Settings):
    """Each actor's loss penalises its distance from the best member, as in P3S (Jung et al., 2020).

    The weight adapts so that the members stay spread around the best, by a multiple of how far they last moved.
    """

    spread_ratio: NonNegative = 2.0
    min_distance: Positive = 0.02
    """The minimum target for the mean squared action difference."""

    def adapt_weight(
        self, weight: float, leader: Policy, before: Sequence[Policy], after: Sequence[Policy], replay: Replay, key: Key
    ) -> float:
        """`before` and `after` are the other members' policies around an update."""
        spread = np.mean([measure_action_distance(policy, leader, replay, key) for policy in after])
        change = np.mean([measure_action_distance(*pair, replay, key) for pair in zip(before, after, strict=True)])
        return adapt_attraction(weight, float(spread), max(self.spread_ratio * float(change), self.min_distance))


class Repulsion(Settings):
    """The actors maximise the volume that their actions span, as in DvD (Parker-Holder et al., 2020)."""

    weights: tuple[NonNegative, ...] = Field((0.0, 0.5), min_length=1, max_length=16)
    """Thompson sampling picks one for each update. It succeeds if the best member's score rises."""
    length_scale: Positive = 0.5
    """Of the kernel, as a root mean square action difference."""

    def select_arm(self, outcome_counts: np.ndarray, key: Key) -> int:
        """`outcome_counts` has the failures and successes of each of `weights`."""
        return int(key.rng().beta(1 + outcome_counts[:, 1], 1 + outcome_counts[:, 0]).argmax())


class Handover(Settings):
    """A member adopts the policy of an earlier member that outscores it, as in CSPC (Zheng et al., 2020)."""

    margin: NonNegative = 20.0

    def select_donor(self, scores: np.ndarray, index: int) -> int | None:
        return int(scores[:index].argmax()) if index and scores[:index].max() > scores[index] + self.margin else None


class EliteReplay(Settings):
    """CSPC's local memory: the episodes of members without a buffer that beat the weakest member's score."""

    capacity: Count = 20_000
    share: Fraction = 0.3
    """The fraction of off-policy updates that draw from it."""
