"""Find the runs beneath some directories, and read their summaries and logs as curves."""

import json
import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from environments.core.errors import UserError
from poet.metrics.statistics import FloatArray
from poet.storage.checkpoints import list_checkpoint_iterations, read_checkpoint_summary
from poet.storage.logs import HELD_OUT, METRICS, read_events, read_table

TRAINING_METRICS = (
    "env_steps",
    "seconds",
    "admitted",
    "solved",
    "mastered",
    "annecs",
    "hardest_solved",
    "hardest_mastered",
    "best_score",
)
OWN_COURSE = "own"
"""The name of a suite, and of its only course, in which each run's foremost agent plays its own environment."""
log = logging.getLogger("poet")


@dataclass(frozen=True)
class Curve:
    """A series of measurements. `values` has shape (points, ...)."""

    env_steps: FloatArray
    seconds: FloatArray
    values: FloatArray

    def get_positions(self, axis: str) -> FloatArray:
        return self.env_steps if axis == "env_steps" else self.seconds

    def interpolate_values(self, axis: str, positions: ArrayLike) -> FloatArray:
        """Interpolate linearly along `axis`, "env_steps" or "seconds". The result is NaN outside the curve."""
        return np.apply_along_axis(
            lambda values: np.interp(np.asarray(positions, float), self.get_positions(axis), values, np.nan, np.nan),
            0,
            self.values,
        )


@dataclass(frozen=True, order=True)
class Suite:
    """The evaluation protocol. Held-out scores are comparable only if their suites are equal."""

    name: str
    sample: bool
    courses: tuple[str, ...]
    definition: str = ""
    """The JSON of a user's courses, or of a built-in suite's name. It is empty once `name` has been made unique."""


@dataclass(frozen=True)
class HeldOutLog:
    """`returns` and `solved_rates` have values of shape (evaluations, courses), in the order of `suite.courses`."""

    suite: Suite
    returns: Curve
    solved_rates: Curve


@dataclass(frozen=True, order=True)
class Origin:
    """The checkpoint that a fork started from."""

    env_steps: int
    iteration: int
    digest: str


@dataclass(frozen=True, eq=False)
class Run:
    directory: Path
    config: dict[str, Any]
    seed: int
    env_steps: int
    is_finished: bool
    metrics: dict[str, Curve]
    held_out: HeldOutLog | None
    origin: Origin | None


def read_runs(directories: Sequence[str | Path]) -> list[Run]:
    """Read each run in or beneath `directories` once. An unreadable run is an error only if it is named directly."""
    runs: dict[Path, Run] = {}
    for root in map(Path, directories):
        if root.is_file() and len(directories) > 1:  # A shell pattern such as sweep/* also matches sweep.json.
            log.warning("Skipped %s: it is a file, not a run directory.", root)
            continue
        if not root.is_dir():
            raise UserError(f"There is no directory {root}. Give a directory that `poet run` or `poet sweep` wrote.")
        if not (candidates := list(_find_run_directories(root, set()))):
            raise UserError(f"{root} has no checkpoints and no runs beneath it, so it is not a run or a sweep.")
        for directory in candidates:
            if not list_checkpoint_iterations(directory):
                log.warning("Skipped %s: it has no checkpoints.", directory)
            elif (real_path := directory.resolve()) not in runs:
                try:
                    runs[real_path] = _read_run(directory)
                except UserError as error:
                    if directory == root:
                        raise
                    log.warning("Skipped %s: %s", directory, error)
    if not runs:
        raise UserError(f"There is no run with a readable checkpoint in: {', '.join(map(str, directories))}.")
    return list(runs.values())


def _find_run_directories(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield runs, including those that have not written a checkpoint. `visited` stops symbolic link cycles."""
    if (real_path := directory.resolve()) in visited:
        return
    visited.add(real_path)
    if list_checkpoint_iterations(directory):
        yield directory
        return
    try:
        children = sorted(directory.iterdir(), key=_make_natural_sort_key)
    except OSError as error:
        log.warning("Skipped %s: %s.", directory, error.strerror)
        return
    nested_runs = [run for child in children if child.is_dir() for run in _find_run_directories(child, visited)]
    yield from nested_runs
    has_run_files = any(child.name in (".lock", "checkpoints") for child in children)
    if not nested_runs and (has_run_files or re.fullmatch(r"seed-\d+", directory.name)):
        yield directory


def _make_natural_sort_key(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _read_run(directory: Path) -> Run:
    summary = read_checkpoint_summary(directory)
    config, status = summary.config, summary.status
    origin = status.get("origin")
    return Run(
        directory,
        config,
        config["seed"],
        status["env_steps"],
        compute_used_fraction(config, status) >= 1,
        _read_metrics(directory, status),
        _read_held_out(directory, config.get("held_out") or {}, status["iteration"]),
        Origin(origin["env_steps"], origin["iteration"], origin["digest"]) if origin else None,
    )


def compute_used_fraction(config: dict[str, Any], summary: dict[str, Any]) -> float:
    """Return the largest used fraction of the limits in `config`. `summary` is a status or a row of metrics.csv."""
    seconds = summary["seconds"] + 0.001  # It was rounded to milliseconds.
    used = {"iterations": summary["iteration"], "env_steps": summary["env_steps"], "minutes": seconds / 60}
    return max((used[key] / config[key] if config[key] else 1.0 for key in used if config[key] is not None), default=0)


def _is_finite(*values: object) -> bool:
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def _read_metrics(directory: Path, status: dict[str, Any]) -> dict[str, Curve]:
    rows: list[dict[str, Any]] = [*read_table(directory, METRICS, status["iteration"]), status]
    if rows[0].get("iteration") == 1:
        rows.insert(0, {**dict.fromkeys(TRAINING_METRICS, 0), "best_score": None})
    columns = {name: np.array([row.get(name) for row in rows], float) for name in TRAINING_METRICS}
    columns |= _compute_mastery_columns(directory, status, [row.get("iteration", 0) for row in rows])
    env_steps, seconds = columns["env_steps"], columns["seconds"]
    masks = {name: np.isfinite(env_steps + seconds + values) for name, values in columns.items()}
    return {
        name: Curve(env_steps[mask], seconds[mask], columns[name][mask]) for name, mask in masks.items() if mask.any()
    }


def _compute_mastery_columns(directory: Path, status: dict[str, Any], iterations: list[float]) -> dict[str, FloatArray]:
    """Return the count and the highest class of mastered pairs at each of `iterations`, from the run's events."""
    events = read_events(directory, status["iteration"]) if status.get("mastered") else []
    events = sorted((event for event in events if event.get("event") == "mastered"), key=lambda e: e["iteration"])
    counts = np.searchsorted([event["iteration"] for event in events], iterations, "right")
    levels = np.maximum.accumulate([0, *(event.get("level", 0) for event in events)])[counts]
    counts[-1], levels[-1] = status.get("mastered", 0), status.get("hardest_mastered", 0)
    return {"mastered": counts.astype(float), "hardest_mastered": levels.astype(float)}


def _read_held_out(directory: Path, settings: dict[str, Any], last_iteration: int) -> HeldOutLog | None:
    evaluations: dict[float, dict[str, dict[str, Any]]] = defaultdict(dict)
    rows: Sequence[dict[str, Any]] = read_table(directory, HELD_OUT, last_iteration)
    for row in rows:
        if row.get("course") is not None and _is_finite(row.get("env_steps"), row.get("seconds")):
            evaluations[row["env_steps"]][row["course"]] = row
    ordered = [evaluations[env_steps] for env_steps in sorted(evaluations)]
    if len(ordered) > 1 and ordered[-1].keys() < ordered[-2].keys():  # The last evaluation was only partly written.
        ordered.pop()
    # The suite may have changed on resuming, and the config describes the latest.
    courses = tuple(sorted(ordered[-1])) if ordered else ()
    complete = [
        [evaluation[course] for course in courses]
        for evaluation in ordered
        if evaluation.keys() == set(courses)
        and all(_is_finite(row.get("mean"), row.get("solved_rate")) for row in evaluation.values())
    ]
    if not complete:
        return None
    env_steps, seconds, returns, solved_rates = (
        np.array([[row[column] for row in evaluation] for evaluation in complete], float)
        for column in ("env_steps", "seconds", "mean", "solved_rate")
    )
    suite = settings.get("suite") or "held-out"
    name, definition = (suite["name"], suite["courses"]) if isinstance(suite, dict) else (suite, suite)
    return HeldOutLog(
        Suite(name, bool(settings.get("sample")), courses, json.dumps(definition, sort_keys=True)),
        Curve(env_steps[:, 0], seconds[:, 0], returns),
        Curve(env_steps[:, 0], seconds[:, 0], solved_rates),
    )
