"""Compare and address the settings of a config in its plain form, `Settings.to_dict()`."""

from collections.abc import Iterator, Mapping
from typing import Any

type KeyPath = tuple[str, ...]


def find_changed_paths(old: object, new: object, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the path of each setting that differs. For a component with another `name`, that is the only one."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield path
    elif old.get("name") != new.get("name"):
        yield (*path, "name")
    else:
        for key in {**old, **new}:
            yield from find_changed_paths(old.get(key), new.get(key), (*path, key))


def copy_setting(source: Mapping[str, Any], target: Mapping[str, Any], path: KeyPath) -> dict[str, Any]:
    """Return `target` with the value that `source` has at `path`. An empty `path` selects all of `source`."""
    if not path:
        return dict(source)
    key = path[0]
    if key not in source:
        return dict(target)
    is_nested = isinstance(source[key], dict) and isinstance(target.get(key), dict)
    return {**target, key: copy_setting(source[key], target[key], path[1:]) if is_nested else source[key]}
