"""Score an agent on a course, or on a suite of courses."""

import time
from typing import NotRequired

from environments.core.user_code import trust_scope
from poet.executors.launch import Start, launch
from poet.loading.references import AgentLike, CourseLike, find_agent
from poet.loading.suites import SuiteLike, find_suite
from poet.metrics.course_scores import (
    ScoreStatistics,
    check_suite_is_playable,
    compute_score_statistics,
    get_episode_seeds,
    get_suite_genomes,
    play_courses,
    select_shared_engine,
)
from poet.state.return_scale import get_return_scale


class Evaluation(ScoreStatistics):
    courses: NotRequired[dict[str, ScoreStatistics]]
    steps_per_second: float
    sampled: bool
    engine: str
    domain: str
    return_scale: float


def evaluate(
    agent: AgentLike,
    on: CourseLike | SuiteLike | None = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    sample: bool | None = None,
    engine: str | None = None,
    threads: int | None = None,
    trust: bool = False,
) -> Evaluation:
    """Episode i starts from `seed + i`. If `on` is a suite, `courses` has the statistics of each of its courses.

    `agent` may also be a function or a torch module that maps a batch of observations to actions.
    If `sample` is None, the domain decides whether a network's actions are sampled.
    """

    def run_evaluation(start: Start) -> Evaluation:
        found, seeds = find_agent(agent), get_episode_seeds(seed, episodes)
        if suite := find_suite(on):
            genomes = get_suite_genomes(found, suite)
            engine_name = select_shared_engine(genomes.values(), engine)
            check_suite_is_playable(found, genomes, engine_name)
        else:
            assert on is None or isinstance(on, CourseLike)
            genomes = {"course": found.get_course(on, trust)}
            engine_name = select_shared_engine(genomes.values(), engine)
        first_genome = next(iter(genomes.values()))
        is_sampled = found.is_sampled_by_default(first_genome) if sample is None else sample
        executor = start(first_genome.domain_name, engine_name, found.imports)
        executor.run(play_courses(found, genomes, seeds[:1], is_sampled, horizon=1))  # Compiles, outside the timing.
        start_time = time.perf_counter()
        outcomes = executor.run(play_courses(found, genomes, seeds, is_sampled))
        seconds = time.perf_counter() - start_time

        courses = {name: (genome, outcomes[name]) for name, genome in genomes.items()}
        overall = compute_score_statistics(*courses.values())
        result: Evaluation = {
            **overall,
            "steps_per_second": overall["env_steps"] / seconds,
            "sampled": is_sampled,
            "engine": engine_name,
            "domain": first_genome.domain_name,
            "return_scale": get_return_scale(first_genome),
        }
        if suite:
            result["courses"] = {name: compute_score_statistics(course) for name, course in courses.items()}
        return result

    with trust_scope(trust):
        return launch(run_evaluation, threads)
