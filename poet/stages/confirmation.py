"""The sequential test that confirms a success rate, with a bound on false positives that survives repeated testing."""

import math
from dataclasses import dataclass
from typing import Literal

type Verdict = Literal["passed", "failed", "undecided"]

FALSE_POSITIVE_PROBABILITY = 0.05
"""The most probability that any of a pair's tests against one threshold passes a policy that is at or below it."""
_REJECTION_LOG_RATIO = -1.5
_MIN_EPISODE_LIMIT = 400


@dataclass(frozen=True)
class SuccessTest:
    """Wald's sequential probability ratio test of the success rate `threshold` against `alternative`.

    By Ville's inequality, the ratio of a policy at or below `threshold` ever reaches 1 / alpha with probability at
    most alpha. Test number k of a pair has alpha = FALSE_POSITIVE_PROBABILITY / (k (k + 1)), which sums to that bound.
    """

    threshold: float
    alternative: float

    def compute_verdict(self, success_count: int, episode_count: int, min_episodes: int, test_number: int) -> Verdict:
        """A policy may fail at any `episode_count`, and pass only from `min_episodes` on. `test_number` starts at 1."""
        log_ratio = success_count * math.log(self.alternative / self.threshold)
        log_ratio += (episode_count - success_count) * math.log((1 - self.alternative) / (1 - self.threshold))
        alpha = FALSE_POSITIVE_PROBABILITY / (test_number * (test_number + 1))
        if episode_count >= min_episodes and log_ratio >= -math.log(alpha):
            return "passed"
        is_exhausted = episode_count >= max(_MIN_EPISODE_LIMIT, 4 * min_episodes)
        return "failed" if is_exhausted or log_ratio <= _REJECTION_LOG_RATIO else "undecided"


SOLVED_TEST = SuccessTest(0.5, 0.68)
MASTERED_TEST = SuccessTest(0.9, 0.96)
