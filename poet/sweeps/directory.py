"""A sweep's directory: GROUP/seed-N for each run, and sweep.json, which lists the groups."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from environments.core.errors import UserError
from environments.core.file_locks import acquire_file_lock
from poet.storage.checkpoints import list_checkpoint_iterations, read_checkpoint_summary, read_latest_valid_checkpoint
from poet.storage.files import open_atomic_writer
from poet.storage.migrations import Document
from poet.storage.run_directory import check_directory_is_unused, report_os_errors
from poet.sweeps.grid import Group
from poet.sweeps.tasks import Task, TaskResult, check_stored_code, check_stored_config, is_finished

MANIFEST_NAME = "sweep.json"
_FORMAT = "poet-sweep"


def check_sweep_directory(directory: Path) -> None:
    if "\0" in str(directory):
        raise UserError(f"Cannot write {str(directory)!r}: the path contains a NUL byte.")
    _check_is_container(directory)
    _read_manifest(directory)


def _check_is_container(directory: Path) -> None:
    with report_os_errors(directory):
        if os.path.lexists(directory) and not directory.is_dir():
            raise UserError(f"{directory} is not a directory. Choose another --out.")
        if list_checkpoint_iterations(directory):
            raise UserError(f"{directory} holds a single run, not a sweep. Choose another --out.")


def check_group_directory(task: Task) -> None:
    """Raise `UserError` if any seed in the group of `task` was run with other settings."""
    _check_is_container(task.directory.parent)
    for path in sorted(task.directory.parent.glob("seed-*")):
        if match := re.fullmatch(r"seed-(0|[1-9]\d*)", path.name, re.ASCII):
            try:
                checkpoint = read_checkpoint_summary(path)
            except UserError:  # It has not started, or is reported as a failure when its task runs.
                continue
            check_stored_config(task.with_seed(int(match[1])), checkpoint)


def inspect_run(task: Task) -> TaskResult:
    """Return whether `task` is skipped, pending or unreadable. Raise `UserError` if it must not be run."""
    if not list_checkpoint_iterations(task.directory):
        check_directory_is_unused(task.directory)
        return TaskResult("pending")
    try:
        checkpoint = read_latest_valid_checkpoint(task.directory)
    except UserError as error:
        return TaskResult("failed", str(error))
    if is_finished(task, checkpoint.status):
        return TaskResult.from_status("skipped", checkpoint.status)
    check_stored_code(task, checkpoint)
    return TaskResult.from_status("pending", checkpoint.status)


def _read_manifest(directory: Path) -> Document:
    path = directory / MANIFEST_NAME
    if not os.path.lexists(path):
        return {"format": _FORMAT, "groups": {}}
    with report_os_errors(path):
        content = path.read_bytes()
    try:
        manifest = json.loads(content)
        if manifest["format"] == _FORMAT and all(
            type(seed) is int for group in manifest["groups"].values() for seed in group["seeds"]
        ):
            return manifest
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"{path} is damaged, or was not written by `poet sweep`. Move it away, or choose another --out.")


def update_manifest(directory: Path, groups: Sequence[Group], seeds: Sequence[int]) -> None:
    """Add `groups` and `seeds` to those already listed. The shards of a sweep may call this concurrently."""
    with report_os_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with acquire_file_lock(directory / ".sweep.lock", timeout=-1):
            manifest = _read_manifest(directory)
            for group in groups:
                entry = manifest["groups"].setdefault(group.name, {"seeds": []})
                entry.update(config=group.source, vary=group.varied_settings, seeds=sorted({*entry["seeds"], *seeds}))
            with open_atomic_writer(directory / MANIFEST_NAME) as file:
                file.write(f"{json.dumps(manifest, indent=2)}\n".encode())
