"""Play one agent on several courses from the same seeds. `poet evaluate` and held-out evaluation share this."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import TypedDict

import numpy as np

from agents.external_policy import ExternalPolicy
from agents.policy import Policy
from agents.rollouts.jobs import Job, gather, play_all
from agents.rollouts.requests import Episodes, Outcomes
from environments.core.endings import FAILED
from environments.core.errors import UserError
from environments.core.keys import HELD_OUT_SEEDS, Key
from environments.domain import select_engine
from environments.genome import Genome
from environments.genome_protocols import WorstCaseCourse
from poet.config.held_out import Suite, list_suite_courses
from poet.loading.references import FoundAgent
from poet.metrics.standard_error import compute_standard_error

MAX_EPISODES = 1_000_000
_MAX_EPISODES_PER_ROUND = 8192
"""Bounds the memory for the episodes' courses."""


class ScoreStatistics(TypedDict):
    mean: float
    stderr: float | None
    median: float
    solved_rate: float
    fall_rate: float
    faults: int
    episodes: int
    env_steps: int
    returns: list[float]


def get_episode_seeds(seed: int, episodes: int) -> np.ndarray:
    if not 1 <= episodes <= MAX_EPISODES:
        raise UserError(f"--episodes must be from 1 to {MAX_EPISODES:,}, got {episodes}.")
    if not 0 <= seed <= HELD_OUT_SEEDS - episodes:
        raise UserError(
            f"--seed must be from 0 to {HELD_OUT_SEEDS - episodes:,}, got {seed}. Higher seeds are for training."
        )
    return seed + np.arange(episodes)


def get_suite_genomes(agent: FoundAgent, suite: str | Suite) -> dict[str, Genome]:
    return {name: agent.get_course(course, trust=False) for name, course in list_suite_courses(suite).items()}


def select_shared_engine(genomes: Collection[Genome], engine: str | None) -> str:
    """Select for the genome that supports the fewest engines."""
    return select_engine(min(genomes, key=lambda genome: len(genome.get_domain().get_engines(genome))), engine)


def check_suite_is_playable(agent: FoundAgent, genomes: Mapping[str, Genome], engine: str) -> None:
    """Raise a `UserError` that names the first of `genomes` which `agent` cannot play on `engine`."""
    for name, genome in genomes.items():
        try:
            agent.get_policy_for(genome)
            select_engine(genome, engine)
        except UserError as error:
            raise UserError(f"Course '{name}' of the suite cannot be played. {error}") from None


def play_courses(
    agent: FoundAgent, genomes: Mapping[str, Genome], seeds: np.ndarray, sample: bool, horizon: int | None = None
) -> Job[dict[str, Outcomes]]:
    """Play each of `seeds` on each of `genomes`. Every round has all the courses, so that they fill the workers.

    On a worst-case course, the seeds take the agent's worst levels in turn. A `horizon` applies to ranking them too.
    """
    policies = {name: agent.get_policy_for(genome, sample) for name, genome in genomes.items()}

    def play_course(name: str, course_seeds: np.ndarray) -> Job[np.ndarray]:
        requests = [
            Episodes(level, policies[name], part, horizon, sample=sample)
            for level, part in _assign_seeds(levels[name], course_seeds)
        ]
        return np.concatenate([outcomes.summaries for outcomes in (yield from play_all(requests))])

    levels = {}
    for name, genome in genomes.items():
        levels[name] = yield from _select_levels(genome, policies[name], sample, horizon)
    seeds_per_round, rounds = _MAX_EPISODES_PER_ROUND // len(genomes), []
    for start in range(0, len(seeds), seeds_per_round):
        rounds.append(
            (yield from gather(play_course(name, seeds[start : start + seeds_per_round]) for name in genomes))
        )
    return {
        name: Outcomes(np.concatenate(parts), [], genome.get_domain())
        for (name, genome), parts in zip(genomes.items(), zip(*rounds, strict=True), strict=True)
    }


def _assign_seeds(levels: Sequence[Genome], seeds: np.ndarray) -> list[tuple[Genome, np.ndarray]]:
    if len(levels) == 1:
        return [(levels[0], seeds)]
    return [(levels[seed % len(levels)], np.array([seed])) for seed in seeds.tolist()]


def _select_levels(
    genome: Genome, policy: Policy | ExternalPolicy, sample: bool, horizon: int | None
) -> Job[list[Genome]]:
    """Return `genome`, or the levels of a worst-case course with the fewest successes, in the order of their seeds."""
    if not isinstance(genome, WorstCaseCourse) or not (worst_case := genome.get_worst_case()):
        return [genome]
    levels, success_counts = [genome.get_instance(seed) for seed in range(worst_case.levels)], []
    # These seeds are above every evaluation seed.
    seeds = Key(0).child("worst case").seeds(len(levels) * worst_case.episodes).reshape(len(levels), -1)
    for entries in itertools.batched(zip(levels, seeds, strict=True), _MAX_EPISODES_PER_ROUND // worst_case.episodes):
        results = yield from play_all(Episodes(level, policy, row, horizon, sample=sample) for level, row in entries)
        success_counts += [genome.successes(outcomes.returns, outcomes.endings).sum() for outcomes in results]
    worst_indices = np.argsort(success_counts, kind="stable")[: max(round(worst_case.fraction * len(levels)), 1)]
    return [levels[index] for index in sorted(worst_indices)]


def compute_score_statistics(*courses: tuple[Genome, Outcomes]) -> ScoreStatistics:
    """Pool the episodes of `courses`, which share their seeds. Each genome decides which of its episodes succeeded."""
    returns = np.stack([outcomes.returns for _, outcomes in courses])
    successes = [genome.successes(outcomes.returns, outcomes.endings) for genome, outcomes in courses]
    return {
        "mean": float(returns.mean()),
        # The courses are fixed strata, so each seed gives one sample of the overall mean.
        "stderr": compute_standard_error(returns.mean(0)),
        "median": float(np.median(returns)),
        "solved_rate": float(np.mean(successes)),
        "fall_rate": float(np.mean([outcomes.endings == FAILED for _, outcomes in courses])),
        "faults": sum(outcomes.fault_count for _, outcomes in courses),
        "episodes": returns.size,
        "env_steps": sum(outcomes.env_steps for _, outcomes in courses),
        "returns": returns.ravel().round(4).tolist(),
    }
