"""Display the progress of a run: a live table on a terminal, plain lines anywhere else."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from poet.commands.tables import build_pairs_table, format_counts, format_duration
from poet.executors.launcher import is_under_launcher
from poet.loop import Limits, ProgressCallback
from poet.metrics.score_format import format_score
from poet.state.return_scale import get_return_scale
from poet.state.world import World

_SECONDS_BETWEEN_LINES = 10.0
_PRINTED_EVENTS = ("admitted", "solved", "mastered")
_MAX_ROWS = 20
_SECONDS_BETWEEN_REDRAWS = 0.25


@contextlib.contextmanager
def display_progress(
    start: World, start_seconds: float, limits: Limits, run_directory: Path, worker_count: int, quiet: bool
) -> Iterator[ProgressCallback]:
    start_fraction, return_scale = limits.get_used_fraction(start, start_seconds), get_return_scale(start.config.genome)

    def format_summary(world: World, seconds: float) -> str:
        elapsed, fraction = max(seconds - start_seconds, 1e-9), limits.get_used_fraction(world, seconds)
        rate = (world.env_steps - start.env_steps) / elapsed
        time_left = (
            f", {format_duration(max(elapsed * (1 - fraction) / (fraction - start_fraction), 0))} left"
            if fraction > start_fraction
            else ""
        )
        return f"{format_counts(world.get_status_summary(), return_scale)} | {rate:,.0f} steps/s{time_left}"

    if quiet:
        yield lambda world, seconds: None
        return
    config = start.config
    worker_text = f"{worker_count} worker{'s' * (worker_count > 1)}"
    _print_line(f"{config.title}: seed {config.seed}, {config.engine_name} engine, {worker_text}, in {run_directory}")
    if start_fraction >= 1:
        _print_line("It has reached its limit. To go further, give --iterations, --steps or --minutes.")
    elif limits == Limits():
        _print_line("It has no limit. Ctrl-C saves and stops.")
    # Launchers make pipes look like terminals.
    display = _display_live if sys.stderr.isatty() and not is_under_launcher() else _display_lines
    with display(format_summary, return_scale) as show_progress:
        yield show_progress


def _print_line(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def _display_lines(format_summary: Callable[[World, float], str], return_scale: float) -> Iterator[ProgressCallback]:
    last_print_seconds = -_SECONDS_BETWEEN_LINES

    def show_progress(world: World, seconds: float) -> None:
        nonlocal last_print_seconds
        for event in world.events:
            if event["event"] in _PRINTED_EVENTS and "score" in event:
                environment = world.pairs[event["pair"]].genome.describe()
                score = format_score(event["score"], return_scale)
                _print_line(f"  pair {event['pair']} {event['event']}, score {score}: {environment}")
        if seconds - last_print_seconds >= _SECONDS_BETWEEN_LINES:
            last_print_seconds = seconds
            _print_line(format_summary(world, seconds))

    yield show_progress


@contextlib.contextmanager
def _display_live(format_summary: Callable[[World, float], str], return_scale: float) -> Iterator[ProgressCallback]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    last_draw_seconds = -1.0
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:

        def show_progress(world: World, seconds: float) -> None:
            nonlocal last_draw_seconds
            if seconds - last_draw_seconds >= _SECONDS_BETWEEN_REDRAWS:
                last_draw_seconds = seconds
                rows = [pair.to_status_row() for pair in world.get_active_pairs()[-_MAX_ROWS:]]
                summary = Text(format_summary(world, seconds))
                live.update(Group(build_pairs_table(rows, return_scale), summary), refresh=True)

        yield show_progress
