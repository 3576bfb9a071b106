"""Run configs x seeds x varied settings, skipping the runs that are finished and resuming the rest."""

import contextlib
import json
import logging
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict

from environments.core.errors import UserError
from environments.core.user_code import trust_scope
from poet.config.schema import Config
from poet.config.step_counts import StepCount, parse_step_count
from poet.executors.launch import check_thread_count, get_communicator
from poet.executors.launcher import is_leader, is_under_launcher
from poet.executors.signals import defer_stop_signals
from poet.executors.thread_limits import get_core_count
from poet.loading.config_layers import Overrides, Source, parse_overrides
from poet.storage.checkpoints import quote_path
from poet.sweeps.arguments import Seeds, Variations, normalise_dotted_key, parse_seeds, parse_shard, parse_variations
from poet.sweeps.directory import check_group_directory, check_sweep_directory, inspect_run, update_manifest
from poet.sweeps.grid import build_groups
from poet.sweeps.progress import SweepProgress
from poet.sweeps.ranks import RankWorker, relay_tasks, release_ranks
from poet.sweeps.scheduler import run_tasks
from poet.sweeps.tasks import State, Task, TaskResult, can_run_in_worker, create_task
from poet.sweeps.workers import InlineWorker, ProcessWorker, Worker

log = logging.getLogger("poet")


class RunSummary(TypedDict):
    group: str
    seed: int
    directory: str
    state: State
    error: str | None
    digest: str | None
    env_steps: int | None


class SweepSummary(TypedDict):
    directory: str
    interrupted: bool
    runs: list[RunSummary]


def sweep(
    configs: Source | Sequence[Source],
    out: str | Path,
    *,
    seeds: Seeds = "0-4",
    vary: Variations = (),
    set: Overrides = (),
    steps: StepCount | None = None,
    iterations: int | None = None,
    shard: str | None = None,
    threads: int | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> SweepSummary:
    """Run each of `configs` with each combination of the values in `vary` and each seed, in `out`/GROUP/seed-N.

    `steps` or `iterations` replaces all of the configs' own limits. `threads` is the total on this machine, or under
    MPI the number for each rank. A run that fails has the state "failed" and an `error`, and raises nothing.
    """
    directory = Path(out)

    def run_sweep(comm: Any, stop: threading.Event) -> SweepSummary:
        seed_list, shard_slice = parse_seeds(seeds), parse_shard(shard)
        settings = parse_overrides(set)
        limits = {"env_steps": None if steps is None else parse_step_count(steps), "iterations": iterations}
        groups = build_groups(
            [configs] if isinstance(configs, str | Path | Mapping | Config) else configs,
            parse_variations(vary),
            {normalise_dotted_key(key): value for key, value in settings},
            {key: value for key, value in limits.items() if value is not None},
            len(seed_list),
        )
        check_sweep_directory(directory)
        templates = [create_task(group, directory, trust) for group in groups]
        for template in templates:
            check_group_directory(template)
        # Ordered by seed, so that an unfinished sweep has some runs of every group.
        tasks = [template.with_seed(seed) for seed in seed_list for template in templates][shard_slice]
        results = {task.directory: inspect_run(task) for task in tasks}
        workers = _create_workers(comm, threads, stop, all(map(can_run_in_worker, templates)))
        update_manifest(directory, groups, seed_list)
        _run_pending_tasks(tasks, results, workers, comm, threads, stop, quiet)
        runs = [_summarise_run(task, results[task.directory]) for task in tasks]
        is_interrupted = any(run["state"] in ("pending", "stopped") for run in runs)
        return {"directory": str(directory), "interrupted": is_interrupted, "runs": runs}

    check_thread_count(threads)
    comm = get_communicator() if is_under_launcher() else None
    with trust_scope(trust), defer_stop_signals() as stop:
        return run_sweep(None, stop) if comm is None else _run_on_ranks(comm.Dup(), stop, run_sweep)


def _run_on_ranks(
    comm: Any, stop: threading.Event, run_sweep: Callable[[Any, threading.Event], SweepSummary]
) -> SweepSummary:
    """Only rank 0 calls `run_sweep`. Every rank returns its result, or raises its `UserError`."""
    result: SweepSummary | UserError
    try:
        if comm.rank:
            result = relay_tasks(comm)
        else:
            try:
                result = run_sweep(comm, stop)
            except UserError as error:
                result = UserError(str(error))
            release_ranks(comm, result)
    except BaseException:
        traceback.print_exc()
        comm.Abort(1)  # The other ranks would block indefinitely.
    if isinstance(result, UserError):
        raise result
    return result


def _create_workers(comm: Any, threads: int | None, stop: threading.Event, is_importable: bool) -> list[Worker]:
    """A worker starts its process with its first task."""
    cause = "A config uses a class or function that other processes cannot import"
    advice = "Move it to a file that `imports` or `factory` names."
    if comm is not None:
        if not is_importable:
            raise UserError(f"{cause}. {advice}")
        return [*(RankWorker(comm, rank) for rank in range(1, comm.size)), ProcessWorker()]
    if not is_importable:
        log.warning("%s, so runs are made one at a time. %s", cause, advice)
        return [InlineWorker(stop)]
    return [ProcessWorker() for _ in range(threads or get_core_count())]


def _run_pending_tasks(
    tasks: Sequence[Task],
    results: dict[Path, TaskResult],
    workers: Sequence[Worker],
    comm: Any,
    threads: int | None,
    stop: threading.Event,
    quiet: bool,
) -> None:
    """Update `results`, which is keyed by run directory."""
    pending = [replace(task, thread_count=threads or 1) for task in tasks if results[task.directory].state == "pending"]
    progress = SweepProgress(len(pending), quiet)

    def report_result(task: Task, result: TaskResult) -> None:
        results[task.directory] = result
        progress.add_ended_run(f"{task.directory}: {result.state}")
        if result.error:
            progress.print_line(result.error)

    progress.print_line(f"{len(pending)} of {len(tasks)} runs to do, {min(len(workers), len(pending))} at a time.")
    with contextlib.ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.close)
        stack.enter_context(progress.display_bar())
        shared_core_count = threads or get_core_count() if comm is None else None
        run_tasks(pending, workers, shared_core_count, stop, report_result, progress.set_running_fraction)


def _summarise_run(task: Task, result: TaskResult) -> RunSummary:
    summary = {"group": task.directory.parent.name, "seed": task.config["seed"], "directory": str(task.directory)}
    return summary | asdict(result)  # type: ignore[return-value]


def run_sweep_command(configs: Sequence[str], out: Path, as_json: bool, **options: Any) -> int:
    """Run `sweep`, print its summary, and return the exit status: 1 if any run failed."""
    summary = sweep(configs, out, **options)
    if is_leader():
        print(json.dumps(summary) if as_json else _format_summary(summary), flush=True)
    return int(any(run["state"] == "failed" for run in summary["runs"]))


def _format_summary(summary: SweepSummary) -> str:
    failures = [
        f"{run['directory']} failed: {run['error'].splitlines()[-1]}" for run in summary["runs"] if run["error"]
    ]
    counts = ", ".join(f"{count} {state}" for state, count in Counter(run["state"] for run in summary["runs"]).items())
    advice = (
        "Run the same command to continue."
        if failures or summary["interrupted"]
        else f"Compare them with `poet compare {quote_path(Path(summary['directory']))}`."
    )
    return "\n".join([*failures, f"Runs in {summary['directory']}: {counts or 'none in this shard'}. {advice}"])
