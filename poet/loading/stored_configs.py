"""Distinguish a config that a run stored, which is untrusted, from one that the user wrote."""

import contextlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any

from poet.config.code_paths import relocate_code
from poet.storage.checkpoints import get_checkpoint_path, list_checkpoint_iterations


def find_stored_location(path: Path) -> Path | None:
    """Return the run's config.yaml that `path` is or links to, or None. A copy is the user's own file."""
    link = path
    while not _is_run_config(link):
        if not link.is_symlink():
            return None
        link = link.parent / link.readlink()
    return link


def _is_run_config(path: Path) -> bool:
    return path.name.lower() == "config.yaml" and bool(list_checkpoint_iterations(path.parent))


def relocate_stored_config(data: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return `data`, read from `path`, with the paths of the code that belongs with its run."""
    if not _is_run_config(path):
        return data
    run_directory, code_locations = Path(os.path.realpath(path.parent)), None
    newest_checkpoint = get_checkpoint_path(run_directory, list_checkpoint_iterations(run_directory)[-1])
    with (
        contextlib.suppress(OSError, KeyError, ValueError, zipfile.BadZipFile),
        zipfile.ZipFile(newest_checkpoint) as archive,
    ):
        code_locations = json.loads(archive.read("files.json"))["code_locations"]
    return relocate_code(data, code_locations, run_directory)
