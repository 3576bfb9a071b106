"""Score the agents that have changed, keep each pair's best policy, and decide what is solved and mastered."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Literal

from pydantic import Field

from agents.policy import Policy
from agents.rollouts.jobs import Job, gather, play
from environments.core.keys import Key
from environments.core.settings import Count, NonNegative
from environments.genome import Genome
from poet.stages.capabilities import SCORES_PAIRS, TRAINS_FIRST_AGENT, Capability
from poet.stages.confirmation import MASTERED_TEST, SOLVED_TEST, SuccessTest
from poet.stages.stage import Stage
from poet.state.rounding import round_score
from poet.state.score_requests import ScoreRequests
from poet.state.world import Pair, World
from transfer.scores import build_score_request

RECENT_SCORE_COUNT = 5
_MIN_BATCH_SIZE = 16


@dataclass
class _Confirmation:
    """The confirming episodes of one policy. Its tests share them, and each plays more as it needs them."""

    policy: Policy
    key: Key
    episode_count: int = 0
    success_count: int = 0
    total_return: float = 0.0


class Score(Stage):
    """Solved means success in over half of the starts, and mastered in over 90%. Sequential tests confirm both."""

    name: str = "score"
    provides: ClassVar[tuple[Capability, ...]] = (SCORES_PAIRS,)
    episodes: Count = 16
    confirm: int = Field(100, ge=0, le=10**6)
    """The fewest fresh starts with which a confirming test passes. With 0, success in half of `episodes` solves a
    pair, and none is mastered."""
    mastery_level: int | None = Field(None, ge=0)
    """Pairs of at least this difficulty class have the goal of being mastered: `train`, `transfer`, `admit` and
    `retire` treat them as unsolved until then. 0 is every pair, and null none."""
    mastery_gain: NonNegative | None = None
    """If set, a pair has that goal only while its difficulty is at least this far above every mastered course's."""
    mastery_timeout: Count | None = None
    """Scores without progress after which a solved pair gives up that goal."""
    margin: NonNegative = 5.0
    """A rise in the best score that counts as progress, and that is worth confirming on a solved pair."""
    sample: bool | None = None
    """Whether actions are sampled from the policy's distribution, or deterministic. If null, the domain decides."""
    keep_best: bool = True
    """If not, only scores are recorded: nothing counts as solved, and the pair's policy is always its latest."""
    levels: int = Field(64, ge=0, le=100_000)
    """The most levels of a generalist to score each time: those with the fewest scores, and of those the newest."""
    level_episodes: Count = 1
    """Starts for each level's score."""

    def is_due(self, world: World) -> bool:
        """A recipe that trains only the first agent is also scored in iteration 1, where its score curve starts."""
        return super().is_due(world) or (world.iteration == 1 and world.config.has_capability(TRAINS_FIRST_AGENT))

    def __call__(self, world: World, key: Key) -> Job[None]:
        self._update_goals(world)
        requested_ids, active_ids = world.pop_state(ScoreRequests).pair_ids, set(world.active_ids)
        pair_ids = [id for id in (world.agents if requested_ids is None else requested_ids) if id in active_ids]
        levels = [pair for pair in world.get_active_pairs() if pair.agent != pair.id and pair.id not in pair_ids]
        levels = sorted(levels, key=lambda level: (len(level.scores), -level.id))[: self.levels]
        yield from gather(
            [
                *(self._score_pair(world, world.pairs[id], key.child(id)) for id in pair_ids),
                *(self._score_level(world, level, key.child(level.id)) for level in levels),
            ]
        )

    def _update_goals(self, world: World) -> None:
        mastered = [pair.difficulty for pair in world.pairs.values() if pair.mastered is not None]
        min_difficulty = max(mastered) + self.mastery_gain if mastered and self.mastery_gain is not None else -math.inf
        for pair in world.get_active_pairs():
            is_eligible = bool(self.confirm) and self.mastery_level is not None and pair.level >= self.mastery_level
            is_stalled = pair.solved is not None and pair.stalled_score_count >= (self.mastery_timeout or math.inf)
            is_pursued = pair.mastered is not None or (pair.difficulty >= min_difficulty and not is_stalled)
            if pair.needs_mastery != (is_eligible and is_pursued):
                world.update(pair, needs_mastery=not pair.needs_mastery)

    def _evaluate_policy(self, policy: Policy, genome: Genome, episodes: int, key: Key) -> Job[tuple[float, float]]:
        """Return the mean return and the success rate on `episodes` fresh starts."""
        outcomes = yield from play(build_score_request(genome, policy, key.seeds(episodes), sample=self.sample))
        return float(outcomes.returns.mean()), float(genome.successes(outcomes.returns, outcomes.endings).mean())

    def _score_level(self, world: World, level: Pair, key: Key) -> Job[None]:
        policy = world.get_policy(level)
        score, success_rate = yield from self._evaluate_policy(policy, level.genome, self.level_episodes, key)
        _record_score(world, level, score)
        world.update(level, success_rate=success_rate)

    def _score_pair(self, world: World, pair: Pair, key: Key) -> Job[None]:
        policy = world.get_policy(pair)
        score, success_rate = yield from self._evaluate_policy(policy, pair.genome, self.episodes, key)
        pair = _record_score(world, pair, score)
        if not self.keep_best:
            world.update(pair, success_rate=success_rate)
            return
        pair = self._record_trend(world, pair)
        gain = math.inf if pair.best_score is None else score - pair.best_score

        confirmation = _Confirmation(policy, key.child("confirm"))
        passed_test = yield from self._run_tests(world, pair, success_rate, gain, confirmation)
        if passed_test:
            score = confirmation.total_return / confirmation.episode_count if self.confirm else score
            if pair.solved is None:
                _mark_milestone(world, pair, "solved", score)
            if pair.mastered is None and passed_test is MASTERED_TEST:
                _mark_milestone(world, pair, "mastered", score)
        elif pair.solved is not None or gain <= 0:
            return
        if passed_test or gain > self.margin:
            world.update(pair, improved=world.iteration, stalled_score_count=0)
        # The starts above selected this policy, so their success rate is biased upwards.
        episode_count = max(self.episodes, self.confirm) if passed_test else self.episodes
        _, success_rate = yield from self._evaluate_policy(
            policy, pair.genome, episode_count, key.child("success-rate")
        )
        world.update(pair, best_score=score, best_policy=policy, success_rate=success_rate)

    def _record_trend(self, world: World, pair: Pair) -> Pair:
        """Count a rise in the mean of the recent scores as progress. One lucky best score would hide a slow rise."""
        if len(pair.scores) == RECENT_SCORE_COUNT:
            mean_score = fmean(pair.scores)
            if pair.best_mean_score is None:
                world.update(pair, best_mean_score=mean_score)
            elif mean_score > pair.best_mean_score + self.margin:
                return world.update(pair, best_mean_score=mean_score, improved=world.iteration, stalled_score_count=0)
        return world.update(pair, stalled_score_count=pair.stalled_score_count + 1)

    def _run_tests(
        self, world: World, pair: Pair, success_rate: float, gain: float, confirmation: _Confirmation
    ) -> Job[SuccessTest | None]:
        """Return the strictest test by which the policy reaches a milestone, or replaces a best policy that has."""
        is_challenger = gain > self.margin
        if not self.confirm:
            is_solution = success_rate >= SOLVED_TEST.threshold and (pair.solved is None or is_challenger)
            return SOLVED_TEST if is_solution and pair.mastered is None else None
        for test, is_reached in ((MASTERED_TEST, pair.mastered is not None), (SOLVED_TEST, pair.solved is not None)):
            if success_rate >= test.threshold and (is_challenger or not is_reached):
                min_score = pair.best_score if is_reached else None
                if (yield from self._run_test(world, pair, test, min_score, confirmation)):
                    return test
            if is_reached:
                break
        return None

    def _run_test(
        self, world: World, pair: Pair, test: SuccessTest, min_score: float | None, confirmation: _Confirmation
    ) -> Job[bool]:
        """Play batches until `test` is decided. The test also fails once the mean return is not above `min_score`."""
        counter = "mastered_test_count" if test is MASTERED_TEST else "solved_test_count"
        test_number = getattr(world.pairs[pair.id], counter) + 1
        world.update(pair, **{counter: test_number})
        while True:
            count = confirmation.episode_count
            if count and min_score is not None and confirmation.total_return / count <= min_score:
                return False
            verdict = test.compute_verdict(confirmation.success_count, count, self.confirm, test_number)
            if verdict != "undecided":
                return verdict == "passed"
            batch_size = max(_MIN_BATCH_SIZE, count // 2)
            batch_size = min(batch_size, self.confirm - count) if count < self.confirm else batch_size
            score, success_rate = yield from self._evaluate_policy(
                confirmation.policy, pair.genome, batch_size, confirmation.key.child(count)
            )
            confirmation.episode_count += batch_size
            confirmation.success_count += round(success_rate * batch_size)
            confirmation.total_return += score * batch_size


def _mark_milestone(world: World, pair: Pair, milestone: Literal["solved", "mastered"], score: float) -> None:
    world.update(pair, **{milestone: world.iteration})
    details = {"level": pair.level, "difficulty": round(pair.difficulty, 3), "novel": pair.novel}
    world.log(milestone, pair=pair.id, score=round_score(score), **details)


def _record_score(world: World, pair: Pair, score: float) -> Pair:
    world.log("scored", pair=pair.id, score=round_score(score))
    return world.update(pair, scores=(*pair.scores, score)[-RECENT_SCORE_COUNT:])
