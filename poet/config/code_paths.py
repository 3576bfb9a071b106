"""Find the .py files that a run, an agent file or a genome file names, after it has been copied or moved.

In memory a path is absolute, so that every MPI rank imports the same file whatever its working directory. A stored
file also records where it was written, which gives the path relative to itself. A run has that record in its
`code_locations`. An agent or genome file has it in the path: `/project/agents/./../parts.py` was named by a file in
`/project/agents`.
"""

import filecmp
import functools
import logging
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from environments.core.settings import Settings, normalise_key

_FILE_REFERENCE = re.compile(r"(.+\.py)(:\w+)?", re.DOTALL)
_FACTORY_DIRECTORY = re.compile(rb'("factory": ?")(?:[^"\\]|\\.)*(?:/|\\\\)(?=(?:[^"\\/]|\\u)+\.py:)')
_ANCHOR = f"{os.sep}.{os.sep}"
_MAX_SEARCH_DEPTH = 4
log = logging.getLogger("poet")


def map_code_names(data: Any, convert: Callable[[str], object]) -> Any:
    """Return a copy of `data` with `convert` applied to each name under a top-level `imports` or any `factory` key."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        if isinstance(value, Settings):
            fields = value.to_dict()
            converted_fields = visit(fields)
            return value if converted_fields == fields else type(value).model_validate(converted_fields)
        if isinstance(value, dict):
            return type(value)({key: visit_entry(normalise_key(key), item) for key, item in value.items()})
        return value

    def visit_entry(key: str, value: Any) -> Any:
        if key == "factory" and isinstance(value, str):
            return convert(value)
        return value if key == "arguments" else visit(value)

    result = visit(data)
    if isinstance(result, dict) and isinstance(result.get("imports"), list):
        result["imports"] = [convert(name) for name in result["imports"]]
    return result


def _map_code_files(data: Any, convert: Callable[[str], object]) -> Any:
    """As `map_code_names`, for the paths of .py files only."""

    @functools.cache
    def convert_name(name: str) -> str:
        match = _FILE_REFERENCE.fullmatch(name)
        return f"{convert(match[1])}{match[2] or ''}" if match and "\0" not in name else name

    return map_code_names(data, convert_name)


def _resolve_parent(path: str | Path) -> Path:
    return Path(os.path.realpath(Path(path).parent), Path(path).name)


def resolve_code_paths(data: Any, directory: Path) -> Any:
    """Make each path in `data` absolute, taking a relative one from `directory`."""
    return _map_code_files(data, lambda file: _resolve_parent(directory / file))


def anchor_code_paths(data: Any, output_path: Path) -> Any:
    """Record the directory of `output_path` in each path in `data`, for `relocate_code` to read."""
    directory = Path(os.path.realpath(output_path)).parent
    return _map_code_files(
        data, lambda file: f"{directory}{_ANCHOR}{os.path.relpath(_resolve_parent(file), directory)}"
    )


def describe_code_locations(config: Settings, run_directory: Path) -> dict[str, str]:
    """Return the JSON value that a checkpoint stores for `relocate_code`. It is empty if `config` names no file."""
    files: list[str] = []
    _map_code_files(config.to_dict(), files.append)
    return {"run_directory": os.path.realpath(run_directory)} if files else {}


def strip_code_directories(state_json: bytes) -> bytes:
    """Return `state_json` with each factory's path reduced to its file name, for a location-independent digest."""
    return _FACTORY_DIRECTORY.sub(rb"\1", state_json)


def relocate_code(stored_json: Any, code_locations: dict[str, str] | None, stored_path: Path) -> Any:
    """Return `stored_json` with the paths of the code that belongs with the run or file now at `stored_path`."""
    if code_locations == {}:
        return stored_json
    stored_path = Path(os.path.realpath(stored_path))
    directory = stored_path if stored_path.is_dir() else stored_path.parent

    def relocate(file: str) -> Path:
        origin_directory, anchor, _ = file.rpartition(_ANCHOR)
        original = Path(os.path.normpath(file))
        if not original.is_absolute() and (code_locations or directory != stored_path):
            return _resolve_parent(directory / file)
        if code_locations:
            origin = Path(code_locations["run_directory"])
            return _choose_file(original, directory / os.path.relpath(original, origin), origin)
        if anchor:
            origin = Path(origin_directory, stored_path.name)
            return _choose_file(original, directory / os.path.relpath(original, origin.parent), origin)
        return next(_search_ancestors(original, stored_path), original).absolute()

    return _map_code_files(stored_json, relocate)


def _choose_file(original: Path, relative: Path, origin: Path) -> Path:
    """Prefer `relative`, unless the stored file has left `origin` without `original` and `relative` is other code."""
    relative = Path(os.path.normpath(relative))
    if not os.path.isfile(relative):
        return original
    if not os.path.isfile(original) or os.path.exists(origin) or filecmp.cmp(original, relative, shallow=False):
        return relative
    log.warning("Using %s, which %s named before it was moved, not the different file %s.", original, origin, relative)
    return original


def _search_ancestors(original: Path, stored_path: Path) -> Iterator[Path]:
    """Yield counterparts of `original` near `stored_path`, for format 1, which did not record where it was written.

    While `original` exists, a counterpart counts only if `stored_path` has one too, as after copying a project.
    """
    directories = [stored_path, *stored_path.parents] if not original.is_absolute() else stored_path.parents
    for root in directories[:_MAX_SEARCH_DEPTH]:
        if root.stat().st_mode & stat.S_ISVTX:  # A shared directory such as /tmp is no project.
            return
        for original_root in reversed(original.parents):
            candidate = root / original.relative_to(original_root)
            is_copy = os.path.exists(original_root / stored_path.relative_to(root))
            if os.path.isfile(candidate) and (is_copy or not os.path.isfile(original)):
                yield candidate
