"""A level score of your own: the variance of success, p(1 - p), from a level's counts of successes and failures.

poet run plr --set imports=examples/level_score.py --set stages.curate.regret=success-variance
"""

import poet


@poet.stored
class OutcomeCounts:
    success_count: int = 0
    episode_count: int = 0


class SuccessVariance(poet.LevelScore):
    """Highest on levels that the agent solves half of the time."""

    name: str = "success-variance"
    prior_count: float = 1.0
    """Successes, and as many failures, assumed before a level's first episode."""

    def compute_regret(self, genome, episodes, state):
        previous = state or OutcomeCounts()
        counts = OutcomeCounts(
            previous.success_count + sum(episode.success for episode in episodes),
            previous.episode_count + len(episodes),
        )
        success_rate = (counts.success_count + self.prior_count) / (counts.episode_count + 2 * self.prior_count)
        return success_rate * (1 - success_rate), counts

    def get_metrics(self, state):
        return {"successes": state.success_count, "episodes": state.episode_count}
