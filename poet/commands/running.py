"""Start, fork and resume runs."""

from pathlib import Path

from environments.core.errors import UserError
from environments.core.user_code import trust_scope
from poet.commands.preflight import check_runnable
from poet.commands.progress import display_progress
from poet.config.step_counts import MAX_STEP_COUNT, StepCount, parse_step_count
from poet.executors.executor import Executor
from poet.executors.launch import Start, launch
from poet.forking.fork import create_fork, load_origin
from poet.loading.config_layers import Overrides, Source, load_config, parse_overrides
from poet.loop import Limits, advance
from poet.metrics.sink_group import check_sinks
from poet.presets import DEFAULT_PRESET
from poet.state.world import World
from poet.storage.checkpoints import require_run, status
from poet.storage.config_copy import apply_config_edits
from poet.storage.files import create_numbered_directory
from poet.storage.migrations import Document
from poet.storage.run_directory import RunWriter, check_directory_is_unused, lock_run, report_os_errors
from poet.storage.snapshots import load_snapshot

_DEFAULT_PARENT = Path("runs")
_MAX_MINUTES = 1e8


def run(
    config: Source | None = None,
    out: str | Path | None = None,
    *,
    seed: int | None = None,
    iterations: int | None = None,
    minutes: float | None = None,
    steps: StepCount | None = None,
    from_run: str | Path | None = None,
    set: Overrides = (),
    engine: str | None = None,
    threads: int | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Document:
    """Run a preset (by default `poet`), a YAML file or a mapping. Return the run's status, with its `folder`.

    `iterations`, `minutes` or `steps` replaces all of the config's own limits. `from_run`, DIR or DIR@ITERATION, forks
    a stored run in place of `config`; the limits then count as for `resume`.
    """

    def build_overrides(elapsed_seconds: float) -> dict[str, object]:
        overrides = dict(parse_overrides(set))
        overrides = _apply_limits(overrides, iterations, minutes, steps, elapsed_seconds)
        return overrides | {key: value for key, value in {"seed": seed, "engine": engine}.items() if value is not None}

    def start_run(start: Start) -> Document:
        if from_run is None:
            world = World(load_config(DEFAULT_PRESET if config is None else config, build_overrides(0.0)))
            seconds, snapshot, log_contents = 0.0, None, None
        elif config is None:
            origin_directory, origin = load_origin(from_run, Path(out or _DEFAULT_PARENT))
            seconds = origin.status["seconds"]
            snapshot, log_contents = create_fork(origin_directory, origin, build_overrides(seconds))
            world = snapshot.world
        else:
            raise UserError("--from uses the origin's config, so it takes no PRESET or FILE. Use --set to change it.")
        if not world.pairs:
            check_runnable(world.config)
        if out:
            check_directory_is_unused(Path(out))
        executor = start(world.config.genome.domain_name, world.config.engine_name, world.config.imports)
        directory = Path(out) if out else _create_default_directory(world.config.title)
        with lock_run(directory):
            check_directory_is_unused(directory)
            return _advance_run(world, seconds, executor, RunWriter(directory, world, snapshot, log_contents), quiet)

    with trust_scope(trust):
        return launch(start_run, threads)


def resume(
    folder: str | Path,
    *,
    iterations: int | None = None,
    minutes: float | None = None,
    steps: StepCount | None = None,
    threads: int | None = None,
    trust: bool = False,
    quiet: bool = False,
) -> Document:
    """Continue a run to `iterations` or `steps` in total, or for `minutes` more, or else to its last limits."""

    def resume_run(start: Start) -> Document:
        require_run(Path(folder))
        with lock_run(Path(folder)):
            snapshot = load_snapshot(Path(folder), trust=trust, to_resume=True)
            world, seconds = snapshot.world, snapshot.status["seconds"]
            world.config = apply_config_edits(Path(folder), world.config, snapshot.checkpoint)
            world.config = world.config.replace(**_apply_limits({}, iterations, minutes, steps, seconds))
            check_sinks(world.config)
            executor = start(world.config.genome.domain_name, world.config.engine_name, world.config.imports)
            writer = RunWriter(Path(folder), world, snapshot)
            return _advance_run(world, seconds, executor, writer, quiet)

    with trust_scope(trust):
        return launch(resume_run, threads)


def _advance_run(world: World, seconds: float, executor: Executor, writer: RunWriter, quiet: bool) -> Document:
    limits = Limits.from_config(world.config)
    with display_progress(world, seconds, limits, writer.run, executor.workers, quiet) as show_progress:
        advance(world, seconds, limits, executor, writer, show_progress)
    return {**status(writer.run), "folder": str(writer.run), "interrupted": executor.stop.is_set()}


def _apply_limits(
    overrides: dict[str, object],
    iterations: int | None,
    minutes: float | None,
    steps: StepCount | None,
    elapsed_seconds: float,
) -> dict[str, object]:
    """Return `overrides` with the given limits. Any limit removes the others, unless `overrides` sets them."""
    if iterations is not None and not 0 <= iterations <= MAX_STEP_COUNT:
        raise UserError(f"--iterations must be from 0 to {MAX_STEP_COUNT:.0e}, got {iterations}.")
    if minutes is not None and not 0 < minutes <= _MAX_MINUTES:
        raise UserError(f"--minutes must be above 0 and at most {_MAX_MINUTES:.0e}, got {minutes}.")
    limits = {
        "iterations": iterations,
        "minutes": minutes and minutes + elapsed_seconds / 60,
        "env_steps": None if steps is None else parse_step_count(steps),
    }
    given_limits = {key: value for key, value in limits.items() if value is not None}
    return {**limits, **overrides, **given_limits} if given_limits else overrides


def _create_default_directory(title: str) -> Path:
    stem = "".join(letter if letter.isalnum() else "-" for letter in title).strip("-")[:60] or "run"
    with report_os_errors(_DEFAULT_PARENT):
        return create_numbered_directory(_DEFAULT_PARENT, stem)
