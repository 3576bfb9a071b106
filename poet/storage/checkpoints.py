"""Find and open a run's checkpoints. Only the standard library is imported, so that `poet status` is quick."""

import json
import logging
import os
import shlex
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from environments.core.errors import UserError
from poet.storage.migrations import Document, check_format, upgrade_config, upgrade_state, upgrade_status

SUMMARY_MEMBERS = ("status.json", "config.json", "files.json")
ALL_MEMBERS = (*SUMMARY_MEMBERS, "state.json", "arrays.bin")
log = logging.getLogger("poet")


class CorruptCheckpointError(Exception):
    """A checkpoint is not as it was written."""


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's members. Each access parses its document again and upgrades it to the current format."""

    path: Path
    format_version: int
    members: dict[str, bytes]

    @property
    def status(self) -> Document:
        return upgrade_status(json.loads(self.members["status.json"]), self.format_version)

    @property
    def config(self) -> Document:
        return upgrade_config(json.loads(self.members["config.json"]), self.format_version)

    @property
    def files(self) -> Document:
        return json.loads(self.members["files.json"])

    @property
    def state(self) -> Document:
        return upgrade_state(json.loads(self.members["state.json"]), self.config, self.format_version)


def quote_path(path: Path) -> str:
    """Return `path` as an argument of a shell command."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def get_checkpoint_path(run: Path, iteration: int) -> Path:
    return run / "checkpoints" / f"{iteration:09d}.zip"


def list_checkpoint_iterations(run: Path) -> list[int]:
    return sorted(int(path.stem) for path in (run / "checkpoints").glob("[0-9]" * 9 + ".zip"))


def read_checkpoint(path: Path, names: Collection[str] = ALL_MEMBERS) -> Checkpoint:
    """Read the members in `names`, verifying their checksums."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > os.fstat(file.fileno()).st_size:
                raise CorruptCheckpointError("it is compressed, and checkpoints never are")
            version = check_format(json.loads(archive.read("status.json"))["format_version"], path)
            return Checkpoint(path, version, {name: archive.read(name) for name in names})
    except PermissionError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise CorruptCheckpointError(f"{type(error).__name__}: {error}") from error


def require_run(run: Path) -> list[int]:
    """Return the iterations of the checkpoints in `run`, which must have at least one."""
    if not os.path.isdir(run):
        raise UserError(f"There is no directory {str(run):.300}. Give the directory that `poet run` wrote to.")
    if not (iterations := list_checkpoint_iterations(run)):
        raise UserError(f"{run} has no checkpoints, so it is not a run. Start one with `poet run`.")
    return iterations


def read_latest_valid_checkpoint(
    run: Path, iteration: int | None = None, names: Collection[str] = ALL_MEMBERS
) -> Checkpoint:
    """Read the newest checkpoint that is not corrupt, or exactly the one of `iteration`."""
    iterations = require_run(run)
    if iteration is not None and iteration not in iterations:
        raise UserError(
            f"{run} kept no checkpoint of iteration {iteration}. It has: {', '.join(map(str, iterations))}."
        )
    for candidate in reversed(iterations) if iteration is None else [iteration]:
        path = get_checkpoint_path(run, candidate)
        try:
            return read_checkpoint(path, names)
        except CorruptCheckpointError as error:
            log.warning("Checkpoint %s is damaged (%.200s), so it is skipped.", path, error)
    raise UserError(f"{run} has no valid checkpoint to read. Restore one from a backup.")


def read_checkpoint_summary(run: Path) -> Checkpoint:
    """Read the status and config of the newest checkpoint in which they are intact, without its state."""
    return read_latest_valid_checkpoint(run, names=SUMMARY_MEMBERS)


def status(run: str | Path) -> Document:
    """Return the status of `run` at its last checkpoint."""
    return read_latest_valid_checkpoint(Path(run)).status
