"""Score a run's foremost agent on a suite during training. It reads the world and never changes it."""

from typing import TypedDict

import numpy as np

from environments.core.errors import UserError
from environments.core.keys import Key
from poet.config.schema import Config
from poet.executors.executor import Executor
from poet.loading.references import FoundAgent
from poet.metrics.course_scores import (
    check_suite_is_playable,
    compute_score_statistics,
    get_suite_genomes,
    play_courses,
)
from poet.state.world import World
from poet.storage.logs import HELD_OUT, read_table
from poet.storage.run_directory import RunWriter


class HeldOutRow(TypedDict):
    iteration: int
    env_steps: int
    seconds: float
    course: str
    mean: float
    solved_rate: float
    pair: int


def check_held_out(config: Config) -> None:
    """Raise a `UserError` if the agents of `config` cannot play its held-out suite."""
    if config.held_out is None:
        return
    for learner in config.learners:
        agent = FoundAgent(learner.create_policy(learner.network.get_layout(config.genome), Key(0)), config.genome)
        try:
            check_suite_is_playable(agent, get_suite_genomes(agent, config.get_held_out_suite()), config.engine_name)
        except UserError as error:
            raise UserError(f"held_out.suite: {error}") from None


class HeldOutEvaluator:
    """Its schedule follows from the rows of `held_out.csv`, so a checkpoint holds no state for it."""

    def __init__(self, world: World, is_finished: bool, executor: Executor, writer: RunWriter) -> None:
        self._settings, self._executor = world.config.held_out, executor
        rows = read_table(writer.run, HELD_OUT, world.iteration) if self._settings else []
        evaluations = list({int(row["iteration"]): int(row["env_steps"]) for row in rows}.items())
        # An evaluation that only marked an earlier limit is not in the log of a run that went straight past it.
        is_extended = len(evaluations) > 1 and evaluations[-1][0] == world.iteration and not is_finished
        if is_extended and not self._crosses_multiple(evaluations[-2][1], evaluations[-1][1]):
            writer.truncate_log(HELD_OUT, evaluations.pop()[0] - 1)
        self._last_iteration: int | None = evaluations[-1][0] if evaluations else None
        self._last_env_steps = evaluations[-1][1] if evaluations else 0

    def _crosses_multiple(self, earlier_steps: int, later_steps: int) -> bool:
        assert self._settings
        return later_steps // self._settings.every_steps > earlier_steps // self._settings.every_steps

    def evaluate_if_due(self, world: World, seconds: float, is_finished: bool) -> list[HeldOutRow]:
        """Return a row for each course, or no rows if no evaluation is due after this iteration."""
        if self._settings is None or not world.pairs or world.iteration == self._last_iteration:
            return []
        is_first = self._last_iteration is None
        if not (is_first or is_finished or self._crosses_multiple(self._last_env_steps, world.env_steps)):
            return []
        pair = world.get_foremost_pair()
        agent = FoundAgent(world.get_best_policy(pair), pair.genome)
        genomes = get_suite_genomes(agent, world.config.get_held_out_suite())
        job = play_courses(agent, genomes, np.arange(self._settings.episodes), bool(self._settings.sample))
        statistics = {
            name: compute_score_statistics((genomes[name], outcomes))
            for name, outcomes in self._executor.run(job).items()
        }
        self._last_iteration, self._last_env_steps = world.iteration, world.env_steps
        return [
            HeldOutRow(
                iteration=world.iteration,
                env_steps=world.env_steps,
                seconds=round(seconds, 3),
                course=name,
                mean=scores["mean"],
                solved_rate=scores["solved_rate"],
                pair=pair.id,
            )
            for name, scores in statistics.items()
        ]
