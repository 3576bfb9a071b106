"""Upgrade the JSON documents of stored runs and agents to the current format, before anything is built from them.

Format N has a package `to_format_N`, with a module for each change. Modules run in alphabetical order, work on JSON
alone, and import only the standard library. Each defines any of these, and the functions edit their first argument:

| Name | Applies to |
|---|---|
| `migrate_config(config)` | The config |
| `migrate_component(settings, family)` | Each genome and learner: in the config, the state and agent files |
| `migrate_state(state, config)` | The encoded state (see `poet.storage.codec`); `config` is already upgraded |
| `migrate_status(status)` | The status |
| `migrate_agent(agent)` | An agent file |
| `RENAMED_LOG_COLUMNS` | The logs' headers, as {file name: {old column: new column}} |
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from environments.core.errors import UserError

FORMAT_VERSION = 2
type Document = dict[str, Any]


def check_format(version: object, source: object) -> int:
    """Return `version` if this release can read it."""
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise UserError(
            f"{source} has format version {version!r:.20}, and this release reads versions 1 to {FORMAT_VERSION}. "
            "Upgrade poet."
        )
    return version


@functools.cache
def _load_steps(version: int) -> list[ModuleType]:
    """Return the modules that upgrade format `version` to the current one, in order."""
    steps = []
    for target in range(version + 1, FORMAT_VERSION + 1):
        package = importlib.import_module(f"{__name__}.to_format_{target}")
        names = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
        steps += [importlib.import_module(f"{package.__name__}.{name}") for name in names]
    return steps


def _apply_hook(step: ModuleType, hook: str, *arguments: object) -> None:
    if function := getattr(step, hook, None):
        function(*arguments)


def find_nodes(data: object, tag: str | None = None) -> Iterator[Document]:
    """Yield the encoded objects in `data` whose `$` is `tag`, or all of them, innermost first."""
    if isinstance(data, dict | list):
        for child in list(data.values() if isinstance(data, dict) else data):
            yield from find_nodes(child, tag)
    if isinstance(data, dict) and "$" in data and tag in (None, data["$"]):
        yield data


def upgrade_config(config: Document, version: int) -> Document:
    for step in _load_steps(version):
        _apply_hook(step, "migrate_config", config)
        _apply_hook(step, "migrate_component", config["genome"], "Genome")
        for learner in (config["learner"], *config["other_learners"]):
            _apply_hook(step, "migrate_component", learner, "Learner")
    return config


def upgrade_state(state: Document, config: Document, version: int) -> Document:
    for step in _load_steps(version):
        _apply_hook(step, "migrate_state", state, config)
        for node in find_nodes(state, "component") if hasattr(step, "migrate_component") else ():
            step.migrate_component(node["value"], node["family"])
    return state


def upgrade_status(status: Document, version: int) -> Document:
    """`format_version` keeps its value: it says what is on the disk."""
    for step in _load_steps(version):
        _apply_hook(step, "migrate_status", status)
    return status


def upgrade_agent(agent: Document, version: int) -> Document:
    for step in _load_steps(version):
        _apply_hook(step, "migrate_agent", agent)
        if agent.get("genome"):
            _apply_hook(step, "migrate_component", agent["genome"], "Genome")
    return agent


def upgrade_log_header(log_name: str, columns: list[str]) -> list[str]:
    """A log has no version of its own, so every renaming applies, and a retired column name is never reused."""
    for step in _load_steps(1):
        renamed = getattr(step, "RENAMED_LOG_COLUMNS", {}).get(log_name, {})
        columns = [renamed.get(column, column) for column in columns]
    return columns
