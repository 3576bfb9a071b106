"""One run of a sweep: compare its directory with its config, then start or resume it."""

import importlib
import json
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from environments.core.errors import UserError
from environments.core.settings import Settings
from environments.core.user_code import import_user_module, trust_scope
from poet.commands.running import resume, run
from poet.config.code_paths import map_code_names, relocate_code
from poet.config.schema import Config
from poet.metrics.config_defaults import fill_config_defaults
from poet.metrics.recipes import flatten_config
from poet.metrics.runs import compute_used_fraction
from poet.storage.checkpoints import Checkpoint, list_checkpoint_iterations, read_latest_valid_checkpoint
from poet.storage.migrations import Document
from poet.sweeps.grid import Group

type State = Literal["pending", "finished", "skipped", "stopped", "failed"]


@dataclass(frozen=True)
class Task:
    """It holds only plain values, so that it can be unpickled before the user's code is imported."""

    directory: Path
    config: Document
    has_default_held_out: bool
    modules: tuple[str, ...]
    """The modules that define the classes of `config`, by name."""
    trust: bool
    thread_count: int = 1

    @property
    def code_names(self) -> frozenset[str]:
        return _find_code_names(self.config)

    def with_seed(self, seed: int) -> "Task":
        return replace(self, directory=self.directory.with_name(f"seed-{seed}"), config=self.config | {"seed": seed})


@dataclass(frozen=True)
class TaskResult:
    state: State
    error: str | None = None
    digest: str | None = None
    env_steps: int | None = None

    @classmethod
    def from_status(cls, state: State, status: Document) -> "TaskResult":
        return cls(state, None, status["digest"], status["env_steps"])


def create_task(group: Group, sweep_directory: Path, trust: bool) -> Task:
    """Return the task of seed 0 in `group`."""
    modules = {type(settings).__module__ for settings in _iterate_settings(group.config)}
    config = json.loads(json.dumps(group.config.to_dict()))
    task = Task(sweep_directory / group.name / "run", config, group.has_default_held_out, tuple(sorted(modules)), trust)
    return task.with_seed(0)


def _iterate_settings(value: object) -> Iterator[Settings]:
    if isinstance(value, Settings):
        yield value
        value = dict(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_settings(item)


def _find_code_names(document: Document) -> frozenset[str]:
    names: set[str] = set()
    map_code_names(document, lambda name: names.add(str(name)))
    return frozenset(names)


def _relocate_document(document: Document, checkpoint: Checkpoint, directory: Path) -> Document:
    return relocate_code(document, checkpoint.files.get("code_locations"), directory)


def check_stored_config(task: Task, checkpoint: Checkpoint) -> None:
    """Raise `UserError` if the run in `task.directory` has other settings than `task.config`, apart from limits."""
    stored = _relocate_document(checkpoint.config, checkpoint, task.directory)
    configs = [fill_config_defaults(config) for config in (stored, task.config)]
    if task.has_default_held_out and all(config["held_out"] for config in configs):
        configs = [config | {"held_out": {"suite": config["held_out"]["suite"]}} for config in configs]
    old, new = (flatten_config(config) | {"seed": str(config["seed"])} for config in configs)
    if keys := [key for key in new | old if old.get(key) != new.get(key)]:
        differences = "; ".join(
            f"{key} is {old.get(key, 'absent'):.100} there and {new.get(key, 'absent'):.100} now" for key in keys[:5]
        )
        raise UserError(
            f"{task.directory} holds a run with other settings: {differences}. "
            "Restore them, use --vary to add a group, or choose another --out."
        )


def check_stored_code(task: Task, checkpoint: Checkpoint) -> None:
    """Raise `UserError` if the stored state names code that `task.config` does not, unless `task.trust` is set."""
    extra_names = _find_code_names(_relocate_document(checkpoint.state, checkpoint, task.directory)) - task.code_names
    if extra_names and not task.trust:
        raise UserError(
            f"Resuming {task.directory} would run '{min(extra_names)}', which the sweep's configs do not name. "
            "If you trust it, add --trust."
        )


def is_finished(task: Task, status: Document) -> bool:
    return compute_used_fraction(task.config, status) >= 1


def can_run_in_worker(task: Task) -> bool:
    """Return False if `task` uses a class or function that another process cannot import, such as a notebook's."""
    modules = [*task.modules, *(name.partition(":")[0] for name in task.code_names)]
    file_modules = {f"poet_user_{Path(name).stem}" for name in modules if name.endswith(".py")}
    return "__main__" not in modules and all(_is_importable(name) for name in set(task.modules) - file_modules)


def _is_importable(module: str) -> bool:
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))


def execute_task(task: Task) -> TaskResult:
    """Run `task` until its limit or a stop signal. An exception becomes a failed result."""
    try:
        with trust_scope(task.trust):
            status = _resume_run(task) if list_checkpoint_iterations(task.directory) else _start_run(task)
    except UserError as error:
        return TaskResult("failed", str(error))
    except Exception:
        return TaskResult("failed", traceback.format_exc().rstrip())
    return TaskResult.from_status("finished" if is_finished(task, status) else "stopped", status)


def _import_code(task: Task) -> None:
    for name in task.config["imports"]:
        import_user_module(name)
    for name in task.modules:
        if not name.startswith("poet_user_"):  # Those are files, which `imports` or a factory names.
            importlib.import_module(name)


def _start_run(task: Task) -> Document:
    _import_code(task)
    return run(Config.model_validate(task.config), task.directory, threads=task.thread_count, quiet=True)


def _resume_run(task: Task) -> Document:
    """The checks are repeated, because the directory may have changed since the sweep started."""
    _import_code(task)
    checkpoint = read_latest_valid_checkpoint(task.directory)
    check_stored_config(task, checkpoint)
    if is_finished(task, checkpoint.status):
        return checkpoint.status
    check_stored_code(task, checkpoint)
    total_minutes = task.config["minutes"]
    limits: dict[str, Any] = {
        "iterations": task.config["iterations"],
        "steps": task.config["env_steps"],
        "minutes": total_minutes and total_minutes - checkpoint.status["seconds"] / 60,
    }
    return resume(task.directory, threads=task.thread_count, trust=bool(task.code_names), quiet=True, **limits)
