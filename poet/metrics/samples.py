"""Select the runs that count as independent samples, and the step budget at which they are compared."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from environments.core.errors import UserError
from poet.metrics.recipes import group_by_recipe
from poet.metrics.runs import HeldOutLog, Run, Suite

_MIN_LENGTH_FRACTION = 0.5
log = logging.getLogger("poet")


@dataclass(frozen=True)
class SuiteSamples:
    """The held-out logs of one suite, by group label and then by seed. Each has a value at `env_steps`."""

    suite: Suite
    env_steps: int
    groups: dict[str, dict[int, HeldOutLog]]


@dataclass(frozen=True)
class Samples:
    """Runs by group label, one for each seed, that all reached `env_steps`. The most used suite comes first."""

    env_steps: int
    groups: dict[str, list[Run]]
    suites: list[SuiteSamples]


def select_samples(runs: Sequence[Run], steps: int | None = None, ignore: Sequence[str] = ()) -> Samples:
    """Group `runs` at the budget `steps`, or by default the largest that they all reached. Log each exclusion."""
    candidates = group_by_recipe(runs, ignore)
    unique = {label: _drop_repeated_seeds(members) for label, members in candidates.items()}
    budget = _select_budget([run for members in unique.values() for run in members], steps)
    groups = {
        label: included
        for label, members in unique.items()
        if (included := [run for run in members if run.env_steps >= budget])
    }
    for label, members in groups.items():
        _report_forks(label, members, budget)
    # A repeated seed may hold the only evaluation of that seed on some suite.
    return Samples(budget, groups, _select_suites({label: candidates[label] for label in groups}, budget))


def _report_forks(label: str, runs: Sequence[Run], budget: int) -> None:
    origins = [run.origin for run in runs if run.origin and run.origin.env_steps]
    if len(set(origins)) < len(origins):
        log.warning("Runs of '%s' share an origin, so its intervals omit the variation before the fork.", label)
    if any(origin.env_steps >= budget for origin in origins):
        log.warning("'%s' is compared at a step before its fork. Extend the shorter runs, or give --steps.", label)


def _drop_repeated_seeds(runs: Iterable[Run]) -> list[Run]:
    """Keep the longest run of each seed."""
    by_seed: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, -run.env_steps)):
        if (kept := by_seed.setdefault(run.seed, run)) is not run:
            log.warning(
                "%s has the same recipe and seed (%d) as %s, so they count as one sample.",
                *(run.directory, run.seed, kept.directory),
            )
    return list(by_seed.values())


def _select_budget(runs: Sequence[Run], steps: int | None) -> int:
    """Return `steps`, or else the length of the shortest run that is not empty and did not stop very early."""
    lengths = [run.env_steps for run in runs]
    if steps is None:
        started = [length for length in lengths if length] or [0]
        finished = [run.env_steps for run in runs if run.is_finished and run.env_steps]
        reference = min(finished, default=statistics.median_high(started))
        steps = min(length for length in started if length >= _MIN_LENGTH_FRACTION * reference)
    elif not 0 < steps <= max(lengths):
        raise UserError(f"steps ({steps:,}) must be from 1 to {max(lengths):,}, the length of the longest run.")
    for run in runs:
        length = f"{run.env_steps:,} steps"
        if run.env_steps < steps:
            log.warning("Excluded %s: it has %s, and the comparison is at %s.", run.directory, length, f"{steps:,}")
        elif not run.is_finished:
            log.warning("%s is unfinished, at %s.", run.directory, length)
        elif run.env_steps == steps < _MIN_LENGTH_FRACTION * max(lengths):
            log.warning("%s has only %s, so longer runs are compared at that budget.", run.directory, length)
    return steps


def _select_suites(groups: dict[str, list[Run]], budget: int) -> list[SuiteSamples]:
    logs_by_suite: dict[Suite, list[tuple[str, Run, HeldOutLog]]] = defaultdict(list)
    for label, runs in groups.items():
        for run in sorted(runs, key=lambda run: (run.seed, -run.env_steps)):
            if run.held_out and run.env_steps >= budget:
                logs_by_suite[run.held_out.suite].append((label, run, run.held_out))
    suites = []
    name_counts: Counter[tuple[str, bool]] = Counter()
    for suite, logs in sorted(logs_by_suite.items(), key=lambda item: (-len(item[1]), item[0])):
        # An unfinished run's last evaluation precedes its last step.
        ends = [min(int(held_out.returns.env_steps[-1]), budget) for _, _, held_out in logs]
        suite_budget = min(end for end in ends if end >= _MIN_LENGTH_FRACTION * max(ends))
        selected: dict[str, dict[int, HeldOutLog]] = {}
        for label, run, held_out in logs:
            if held_out.returns.env_steps[0] <= suite_budget <= held_out.returns.env_steps[-1]:
                selected.setdefault(label, {}).setdefault(run.seed, held_out)
            else:
                log.warning("The held-out scores of %s do not span step %s.", run.directory, f"{suite_budget:,}")
        if selected:
            name_counts[suite.name, suite.sample] += 1
            count = name_counts[suite.name, suite.sample]
            name = suite.name if count == 1 else f"{suite.name} ({count})"
            suites.append(SuiteSamples(Suite(name, suite.sample, suite.courses), suite_budget, selected))
    if len(suites) > 1:
        log.warning("The runs were scored on %d different held-out suites, which are compared separately.", len(suites))
    return suites
