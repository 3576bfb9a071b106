"""Score the latest agents of finished runs on another suite or on their own courses, for `poet compare --on`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from environments.core.errors import UserError
from environments.core.settings import normalise_name
from environments.core.user_code import trust_scope
from poet.executors.launch import Start, launch
from poet.loading.references import find_agent
from poet.loading.suites import SuiteLike, find_suite
from poet.metrics.course_scores import (
    check_suite_is_playable,
    compute_score_statistics,
    get_suite_genomes,
    play_courses,
    select_shared_engine,
)
from poet.metrics.runs import OWN_COURSE, Curve, HeldOutLog, Run, Suite
from poet.metrics.samples import Samples, SuiteSamples

_MAX_EXCESS_STEPS = 0.05
"""The fraction by which a run may exceed the budget, since a run ends only with a whole iteration."""


def score_latest_agents(
    samples: Samples, on: SuiteLike, seeds: np.ndarray, engine: str | None, threads: int | None, trust: bool
) -> Samples:
    """Return `samples` with the scores on `on`, a suite or `OWN_COURSE`, in place of the logged ones."""
    is_own_course = isinstance(on, str) and normalise_name(on) == OWN_COURSE
    suite = None if is_own_course else find_suite(on, trust)
    if not suite and not is_own_course:
        raise UserError(f"--on must be a suite's name or file, or '{OWN_COURSE}', got '{on}'.")
    suite_name = OWN_COURSE if not suite else suite if isinstance(suite, str) else suite.name
    for run in (run for runs in samples.groups.values() for run in runs):
        if run.env_steps > (1 + _MAX_EXCESS_STEPS) * samples.env_steps:
            raise UserError(
                f"--on scores each run's latest agent, but {run.directory} has {run.env_steps:,} steps and the "
                f"comparison is at {samples.env_steps:,}. Compare runs of equal length."
            )

    def score_run(run: Run) -> HeldOutLog:
        def play_suite(start: Start) -> HeldOutLog:
            agent = find_agent(run.directory)
            genomes = get_suite_genomes(agent, suite) if suite else {OWN_COURSE: agent.get_course(None, trust)}
            first, names = next(iter(genomes.values())), tuple(sorted(genomes))
            engine_name, sample = select_shared_engine(genomes.values(), engine), agent.is_sampled_by_default(first)
            check_suite_is_playable(agent, genomes, engine_name)
            executor = start(first.domain_name, engine_name, agent.imports)
            outcomes = executor.run(play_courses(agent, genomes, seeds, sample))
            scores = [compute_score_statistics((genomes[name], outcomes[name])) for name in names]
            position = np.array([samples.env_steps], float), run.metrics["seconds"].values[-1:]
            return HeldOutLog(
                Suite(suite_name, sample, names),
                Curve(*position, np.array([[each["mean"] for each in scores]])),
                Curve(*position, np.array([[each["solved_rate"] for each in scores]])),
            )

        with trust_scope(trust):
            return launch(play_suite, threads)

    groups_by_suite: dict[Suite, dict[str, dict[int, HeldOutLog]]] = defaultdict(dict)
    for label, runs in samples.groups.items():
        for run in runs:
            scores = score_run(run)
            groups_by_suite[scores.suite].setdefault(label, {})[run.seed] = scores
    suites = [SuiteSamples(protocol, samples.env_steps, groups) for protocol, groups in groups_by_suite.items()]
    return replace(samples, suites=suites)
