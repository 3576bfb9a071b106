"""Show a sweep's progress on stderr: a bar on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from poet.executors.launcher import is_under_launcher

_SECONDS_BETWEEN_LINES = 30.0
_RATE_WINDOW_SECONDS = 600.0


class SweepProgress:
    def __init__(self, run_count: int, quiet: bool) -> None:
        self._run_count, self._ended_count, self._quiet = run_count, 0, quiet
        self._line_time = time.monotonic()
        self._bar = Progress(
            *(TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()),
            *(TimeElapsedColumn(), TimeRemainingColumn()),
            console=Console(stderr=True),
            speed_estimate_period=_RATE_WINDOW_SECONDS,
            transient=True,
            redirect_stdout=False,
            disable=quiet
            or not sys.stderr.isatty()
            or is_under_launcher(),  # Launchers make pipes look like terminals.
        )
        self._bar_id = self._bar.add_task(f"0/{run_count} runs", total=run_count)

    @contextlib.contextmanager
    def display_bar(self) -> Iterator[None]:
        with contextlib.nullcontext() if self._bar.disable else self._bar:
            yield

    def print_line(self, line: str) -> None:
        if not self._quiet:
            print(line, file=sys.stderr, flush=True)

    def add_ended_run(self, description: str) -> None:
        self._ended_count += 1
        self.print_line(f"[{self._ended_count}/{self._run_count}] {description}")

    def set_running_fraction(self, fraction_sum: float) -> None:
        completed, description = self._ended_count + fraction_sum, f"{self._ended_count}/{self._run_count} runs"
        self._bar.update(self._bar_id, completed=completed, description=description)
        if self._bar.disable and time.monotonic() - self._line_time >= _SECONDS_BETWEEN_LINES:
            self._line_time = time.monotonic()
            self.print_line(f"{description}, {completed / self._run_count:.0%} of the work")
