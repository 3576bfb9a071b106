"""DERL's lifetime (Gupta et al., 2021): each new pair learns once, and is measured as the paper measures it."""

from collections import defaultdict
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from pydantic import Field

from agents.plots import Plot
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather, metered, play
from agents.rollouts.requests import Episodes
from environments.core.endings import FAILED
from environments.core.keys import Key
from environments.core.settings import Count, Steps
from environments.core.stored import stored_as
from environments.genome_protocols import Embodied, check_protocol
from poet.stages.capabilities import UPDATES_PAIR_AGENTS, Capability
from poet.stages.stage import Stage
from poet.state.rounding import round_score
from poet.state.world import Agent, Pair, World
from transfer.scores import build_score_request

if TYPE_CHECKING:
    from poet.config.schema import Config

_STABILITY_TEST_STEPS = 400
_CRITERION_PERCENTILE = 75


@stored_as("LifetimeRecord")
class LifetimeRecord:
    learning_curve: tuple[tuple[int, float], ...]
    """(environment steps, score) at each check."""
    is_stable: bool
    cost_of_work: float | None
    """None if the body did not move forwards."""


@stored_as("LifetimeTable")
class LifetimeTable:
    records: dict[int, LifetimeRecord] = field(default_factory=dict)
    """By pair id, for each pair that has had its lifetime."""


class Lifetime(Stage):
    """A body's fitness is its pair's latest score: the last check's, until the `score` stage gives another."""

    name: str = "lifetime"
    provides: ClassVar[tuple[Capability, ...]] = (UPDATES_PAIR_AGENTS,)
    env_steps: Steps = 200_000
    """Of learning, for each body."""
    checks: int = Field(4, ge=1, le=1000)
    """Evaluations during a lifetime, which give its learning curve."""
    episodes: Count = 4

    def __call__(self, world: World, key: Key) -> Job[None]:
        records = world.get_state(LifetimeTable).records
        new_pairs = [pair for pair in world.get_active_pairs() if pair.id not in records]
        new_records = yield from gather(self._run_lifetime(world, pair, key.child(pair.id)) for pair in new_pairs)
        world.set_state(LifetimeTable(records | dict(zip((pair.id for pair in new_pairs), new_records, strict=True))))
        world.request_scores(new_pairs)

    def _run_lifetime(self, world: World, pair: Pair, key: Key) -> Job[LifetimeRecord]:
        learner, state = world.agents[pair.agent].learner, world.agents[pair.agent].state
        curve, env_steps = [], 0
        for check in range(1, self.checks + 1):
            remaining_steps = self.env_steps * check // self.checks - env_steps
            trained = yield from metered(learner.train(state, [pair.genome], key.child(check), 0, remaining_steps))
            state, env_steps = trained.value, env_steps + trained.env_steps
            outcomes = yield from play(
                build_score_request(pair.genome, learner.policy(state), key.seeds(self.episodes))
            )
            curve.append((env_steps, round_score(outcomes.returns.mean())))
        world.agents[pair.agent] = Agent(learner, state)
        world.update(pair, scores=(curve[-1][1],))

        cost_of_work = cast(Embodied, pair.genome).compute_cost_of_work(outcomes.summaries["features"].sum(0))
        is_stable = yield from _test_passive_stability(pair, learner.policy(state), key)
        return LifetimeRecord(tuple(curve), is_stable, cost_of_work)

    def check(self, config: "Config") -> None:
        check_protocol(config.genome, Embodied, "stage 'lifetime'", "Use train and score.")

    def get_pair_metrics(self, world: World, pair: Pair) -> dict[str, float]:
        record = world.get_state(LifetimeTable).records.get(pair.id)
        if record is None:
            return {}
        metrics = {"fitness": pair.score, "depth": _get_lineage_depth(world, pair), "stable": record.is_stable}
        return metrics | ({} if record.cost_of_work is None else {"cost of work": record.cost_of_work})

    def get_report(self, world: World) -> list[dict[str, Any]]:
        """Return a row for each lineage depth.

        Steps to learn are those to the founders' upper-quartile fitness, or the whole lifetime if it is not reached.
        """
        records, pairs_by_depth = world.get_state(LifetimeTable).records, defaultdict(list)
        if not records:
            return []
        for pair in (world.pairs[pair_id] for pair_id in records):
            pairs_by_depth[_get_lineage_depth(world, pair)].append(pair)
        criterion = np.percentile([pair.score for pair in pairs_by_depth[min(pairs_by_depth)]], _CRITERION_PERCENTILE)

        def count_steps_to_learn(record: LifetimeRecord) -> int:
            curve = record.learning_curve
            return next((env_steps for env_steps, score in curve if score >= criterion), curve[-1][0])

        def build_row(depth: int, pairs: list[Pair]) -> dict[str, Any]:
            lifetimes = [records[pair.id] for pair in pairs]
            costs = [record.cost_of_work for record in lifetimes if record.cost_of_work is not None]
            return {
                "depth": depth,
                "bodies": len(pairs),
                "fitness": round(float(np.mean([pair.score for pair in pairs])), 1),
                "steps to learn": round(np.mean([count_steps_to_learn(record) for record in lifetimes])),
                "stable share": round(float(np.mean([record.is_stable for record in lifetimes])), 2),
                "cost of work": round(float(np.median(costs)), 2) if costs else None,
            }

        return [build_row(depth, pairs_by_depth[depth]) for depth in sorted(pairs_by_depth)]

    def get_plots(self, world: World) -> list[Plot]:
        rows, records = self.get_report(world), world.get_state(LifetimeTable).records
        births = [(world.pairs[pair_id].admitted, world.pairs[pair_id].score) for pair_id in records]
        steps_by_depth = [(row["depth"], row["steps to learn"]) for row in rows]
        return [
            Plot("fitness", "Generation", "Fitness", {"bodies": births}, is_scatter=True),
            Plot("steps-to-learn", "Lineage depth", "Steps to learn", {"mean": steps_by_depth}),
        ] * bool(rows)


def _test_passive_stability(pair: Pair, policy: Policy, key: Key) -> Job[bool]:
    zero_policy = policy.with_weights(np.zeros_like(policy.weights))
    outcomes = yield from play(Episodes(pair.genome, zero_policy, key.seeds(1), horizon=_STABILITY_TEST_STEPS))
    return bool(outcomes.endings[0] != FAILED and not outcomes.fault_count)


def _get_lineage_depth(world: World, pair: Pair) -> int:
    depth = 0
    while pair.parent is not None and pair.parent in world.pairs:
        pair, depth = world.pairs[pair.parent], depth + 1
    return depth
