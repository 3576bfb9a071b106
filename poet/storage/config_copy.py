"""A run's `config.yaml`: written for reading, and checked for edits before the run resumes."""

import json
from collections.abc import Iterator
from pathlib import Path

from environments.core.errors import UserError
from poet.config.checking import validate_settings
from poet.config.schema import Config
from poet.config.yaml_files import read_mapping, to_yaml
from poet.storage.checkpoints import Checkpoint, quote_path
from poet.storage.files import create_numbered_directory, open_atomic_writer
from poet.storage.migrations import Document

CONFIG_NAME = "config.yaml"
_EDITABLE_KEYS = ("iterations", "minutes", "env_steps", "checkpoint_seconds", "sinks")
"""They do not affect what an iteration computes."""
_MISSING = "(nothing)"


def _find_differences(stored: object, edited: object, path: str = "") -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(edited, dict):
        for key in {**stored, **edited}:
            if f"{path}{key}" not in _EDITABLE_KEYS:
                yield from _find_differences(stored.get(key, _MISSING), edited.get(key, _MISSING), f"{path}{key}.")
        if path == "stages." and stored.keys() == edited.keys() and list(stored) != list(edited):
            yield "the order of stages was changed"
    elif stored != edited:
        yield f"{path[:-1]} was changed from {stored!s:.60} to {edited!s:.60}"


def _convert_to_json_types(data: Document) -> Document:
    return json.loads(json.dumps(data, default=str))


def apply_config_edits(run: Path, config: Config, checkpoint: Checkpoint) -> Config:
    """Return `config` with the limits and sinks of the run's `config.yaml`. Any other edit is refused."""
    path = run / CONFIG_NAME
    if not path.exists():
        return config
    data, origins = read_mapping(path)
    data = _convert_to_json_types(data)
    # The file is written just before a checkpoint, so it has either that checkpoint's format or the current one.
    versions = json.loads(checkpoint.members["config.json"]), _convert_to_json_types(config.to_dict())
    if differences := min((list(_find_differences(version, data)) for version in versions), key=len):
        raise UserError(
            f"{path} was edited: {'; '.join(differences[:5])}. A run keeps its settings, except for "
            f"{', '.join(_EDITABLE_KEYS)}. Undo the edit, or branch with `poet run --from {quote_path(run)} --set ...`."
        )
    return validate_settings(
        Config, dict(config) | {key: data[key] for key in _EDITABLE_KEYS if key in data}, origins, str(path)
    )


def save_config(run: Path, config: Config) -> None:
    """Write `config.yaml` if its values are out of date. A file with the user's comments or layout is backed up."""
    path, data = run / CONFIG_NAME, config.to_dict()
    if path.exists():
        previous = read_mapping(path)[0]
        if _convert_to_json_types(previous) == _convert_to_json_types(data):
            return
        if path.read_bytes() != to_yaml(previous).encode():
            (create_numbered_directory(run / "backups", "config") / CONFIG_NAME).write_bytes(path.read_bytes())
    with open_atomic_writer(path) as file:
        file.write(to_yaml(data).encode())
