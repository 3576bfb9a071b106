"""Write a run directory: its lock, config, logs and checkpoints, and their retention."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from environments.core.errors import UserError
from environments.core.file_locks import acquire_file_lock
from poet.state.world import World
from poet.storage.checkpoints import (
    CorruptCheckpointError,
    get_checkpoint_path,
    list_checkpoint_iterations,
    quote_path,
    read_checkpoint,
)
from poet.storage.chunks import list_chunk_files
from poet.storage.config_copy import CONFIG_NAME, save_config
from poet.storage.files import create_numbered_directory
from poet.storage.log_writer import LogWriter, render_logs
from poet.storage.logs import HELD_OUT, LOGS, METRICS, SCORES
from poet.storage.migrations import Document
from poet.storage.snapshots import Snapshot, save_snapshot

RESUMABLE_CHECKPOINTS, MILESTONES = 3, 8
_LOCK_NAME = ".lock"
_OWN_NAMES = {"checkpoints", "chunks", CONFIG_NAME, *LOGS}


def select_iterations_to_keep(iterations: list[int]) -> list[int]:
    """Return the newest three, and up to eight earlier ones spread over the run."""
    recent, earlier = iterations[-RESUMABLE_CHECKPOINTS:], iterations[:-RESUMABLE_CHECKPOINTS]
    while len(earlier) > MILESTONES:
        neighbours = [0, *earlier, recent[0]]
        del earlier[min(range(len(earlier)), key=lambda i: neighbours[i + 2] - neighbours[i])]
    return earlier + recent


@contextlib.contextmanager
def report_os_errors(run: Path, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write to {str(run):.300}: {error.strerror or error}.{advice}") from None


def check_directory_is_unused(run: Path) -> None:
    with report_os_errors(run):
        if list_checkpoint_iterations(run):
            raise UserError(
                f"{run} already holds a run. Continue it with `poet resume {quote_path(run)}`, or choose another --out."
            )
        if os.path.lexists(run) and not (run.is_dir() and _is_uninitialised_run(run)):
            raise UserError(f"{run} is not an empty directory. Choose another --out.")


def _is_uninitialised_run(run: Path) -> bool:
    """Whether `run` is empty, or holds only what a run that was killed before its first checkpoint leaves."""
    names = {path.name.removesuffix(".partial") for path in run.iterdir()}
    if names and not (_LOCK_NAME in names and all(name in _OWN_NAMES or name.startswith(_LOCK_NAME) for name in names)):
        return False
    return not any((run / name).read_bytes().count(b"\n") > 1 for name in LOGS if (run / name).exists())


@contextlib.contextmanager
def lock_run(run: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with report_os_errors(run):
            run.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(acquire_file_lock(run / _LOCK_NAME, timeout=0))
            except filelock.Timeout:
                raise UserError(f"{run} is in use by another run. Stop that one first.") from None
        yield


class RunWriter:
    """Create it with the run's lock held. Whatever can be refused is checked before the first write."""

    def __init__(
        self, run: Path, world: World, resumed: Snapshot | None = None, log_contents: Mapping[str, bytes] | None = None
    ) -> None:
        """A fork passes `log_contents`, its origin's logs. Any other run continues its own."""
        self.run = run
        self._origin: Document | None = resumed.status.get("origin") if resumed else None
        self._platforms: list[Document] = resumed.status["platforms"] if resumed else []
        self._saved_iteration: int | None = None
        log_contents = log_contents or render_logs(run, world.iteration)
        with self._report_failure():
            for name in ("checkpoints", "chunks"):
                (run / name).mkdir(exist_ok=True)
            self._back_up_damaged_files(world.iteration, resumed.damaged_chunks if resumed else ())
            self.logs = LogWriter(run, log_contents)
            save_config(run, world.config)
        self.checkpoint(world, resumed.status["seconds"] if resumed else 0.0)

    def _report_failure(self) -> contextlib.AbstractContextManager[None]:
        advice = f" The last checkpoint is intact. Correct the cause, then `poet resume {quote_path(self.run)}`."
        return report_os_errors(self.run, advice if list_checkpoint_iterations(self.run) else "")

    def _back_up_damaged_files(self, iteration: int, damaged_chunks: Sequence[Path]) -> None:
        """Checkpoints after `iteration` are corrupt. They go to a backup, with all that resuming would discard."""
        skipped = [
            get_checkpoint_path(self.run, later) for later in list_checkpoint_iterations(self.run) if later > iteration
        ]
        if not (skipped or damaged_chunks):
            return
        backup = create_numbered_directory(self.run / "backups", "damaged")
        for path in [*(self.run / name for name in LOGS), get_checkpoint_path(self.run, iteration)]:
            if path.exists():
                shutil.copyfile(path, backup / path.name)
        unreferenced_chunks = self._find_unreferenced_chunks(iteration) if skipped else []
        for path in [*skipped, *damaged_chunks, *unreferenced_chunks]:
            if path.exists():
                path.replace(backup / path.name)

    def record(self, world: World, seconds: float) -> None:
        """Log the iteration that produced `world`."""
        scores = [
            {key: value for key, value in event.items() if key != "event"}
            for event in world.events
            if event["event"] == "scored"
        ]
        with self._report_failure():
            self.logs.append_events([event for event in world.events if event["event"] != "scored"])
            self.logs.append_rows(METRICS, [{**world.get_summary(), "seconds": round(seconds, 3)}])
            self.logs.append_rows(SCORES, scores)

    def record_held_out(self, rows: Sequence[Mapping[str, object]]) -> None:
        with self._report_failure():
            self.logs.append_rows(HELD_OUT, rows)

    def truncate_log(self, name: str, last_iteration: int) -> None:
        with self._report_failure():
            self.logs.truncate_table(name, last_iteration)

    def checkpoint(self, world: World, seconds: float) -> None:
        if world.iteration == self._saved_iteration:
            return
        with self._report_failure():
            self.logs.sync_files()
            save_snapshot(self.run, world, seconds, self._platforms, self._origin)
            self._saved_iteration = world.iteration
            self._prune_checkpoints(world.iteration)

    def _prune_checkpoints(self, last_iteration: int) -> None:
        """Only names that POET generates are deleted."""
        iterations = list_checkpoint_iterations(self.run)
        obsolete = set(iterations) - set(select_iterations_to_keep(iterations))
        for path in [
            *(get_checkpoint_path(self.run, iteration) for iteration in obsolete),
            *self.run.glob(f"checkpoints/{'[0-9]' * 9}.zip.partial"),
            *self._find_unreferenced_chunks(last_iteration),
        ]:
            path.unlink()

    def _find_unreferenced_chunks(self, last_iteration: int) -> list[Path]:
        """Return the chunk files that no resumable checkpoint up to `last_iteration` uses."""
        if not (chunk_files := list_chunk_files(self.run)):
            return []
        iterations = [iteration for iteration in list_checkpoint_iterations(self.run) if iteration <= last_iteration]
        referenced = set()
        for iteration in iterations[-RESUMABLE_CHECKPOINTS:]:
            with contextlib.suppress(CorruptCheckpointError):
                referenced.update(
                    read_checkpoint(get_checkpoint_path(self.run, iteration), ["files.json"]).files["chunks"]
                )
        return [path for path, digest in chunk_files.items() if digest not in referenced]
