"""Group runs by recipe, which is a config without its seed, limits and logging, and name the groups."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from environments.core.errors import UserError, format_suggestion
from environments.core.settings import normalise_key
from poet.metrics.runs import Origin, Run

type Recipe = dict[str, str]
"""The text of each setting, by its dotted key."""

_IGNORED_KEYS = {"seed", "iterations", "minutes", "env_steps", "checkpoint_seconds", "held_out", "sinks"}
_FORK_STEP_RATIO = 1.1
_MAX_LABEL_KEYS = 3
_MAX_VALUE_LENGTH = 40


def group_by_recipe(runs: Sequence[Run], ignore: Sequence[str] = ()) -> dict[str, list[Run]]:
    """Return the runs of each recipe, by a unique label. Settings at or beneath the keys in `ignore` do not count."""
    configs = [{key: value for key, value in run.config.items() if key not in _IGNORED_KEYS} for run in runs]
    if _has_schema_mismatch(configs):
        from poet.metrics.config_defaults import fill_config_defaults  # The schema is slow to import.

        configs = list(map(fill_config_defaults, configs))
    fork_points = _merge_fork_points([run.origin for run in runs if run.origin and run.origin.env_steps])
    groups = defaultdict(list)
    recipes: dict[frozenset[tuple[str, str]], Recipe] = {}
    for run, recipe in zip(runs, _drop_settings(list(map(flatten_config, configs)), ignore), strict=True):
        if run.origin in fork_points:  # Its settings apply only from that step.
            recipe["forked_at"] = f"{fork_points[run.origin]:,}"
        recipes.setdefault(identity := frozenset(recipe.items()), recipe)
        groups[identity].append(run)
    return dict(zip(_make_labels(list(recipes.values())), groups.values(), strict=True))


def _drop_settings(recipes: Sequence[Recipe], keys: Sequence[str]) -> list[Recipe]:
    """Return `recipes` without the settings at or beneath `keys`. A title labels its group, so it cannot be dropped."""
    settings = {setting for recipe in recipes for setting in recipe} - {"title"}
    dropped: set[str] = set()
    for key in map(normalise_key, keys):
        if not (matches := {setting for setting in settings if f"{normalise_key(setting)}.".startswith(f"{key}.")}):
            choices = {".".join(setting.split(".")[: key.count(".") + 1]) for setting in settings}
            raise UserError(f"--ignore: '{key}' is not a setting of any recipe. {format_suggestion(key, choices)}")
        dropped |= matches
    return [{setting: value for setting, value in recipe.items() if setting not in dropped} for recipe in recipes]


def _merge_fork_points(origins: Sequence[Origin]) -> dict[Origin, int]:
    """Return a step count for each origin, which is shared by those at one iteration or at nearly equal steps."""
    first_origins: list[Origin] = []
    fork_points = {}
    for origin in sorted(origins):
        matches = [
            first
            for first in first_origins
            if first.iteration == origin.iteration or origin.env_steps <= _FORK_STEP_RATIO * first.env_steps
        ]
        if not matches:
            first_origins.append(origin)
        fork_points[origin] = (matches or [origin])[0].env_steps
    return fork_points


def _walk_config(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield every nested value with its dotted key."""
    yield ".".join(path), value
    if isinstance(value, dict) or _is_mapping_list(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk_config(item, (*path, str(key)))


def _is_mapping_list(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _has_schema_mismatch(configs: Sequence[dict[str, Any]]) -> bool:
    """Return whether one component has different fields in two configs, as when different releases wrote them."""
    field_sets = defaultdict(set)
    for config in configs:
        for key, value in _walk_config(config):
            if isinstance(value, dict) and key != "stages":
                field_sets[key, str(value.get("name"))].add(frozenset(value))
    return any(len(variants) > 1 for variants in field_sets.values())


def flatten_config(config: dict[str, Any]) -> Recipe:
    """Return the text of each setting by its dotted key. A top-level scalar in `_IGNORED_KEYS` is omitted."""
    recipe = {
        key: format_value(value)
        for key, value in _walk_config(config)
        if key not in _IGNORED_KEYS and not isinstance(value, dict) and not _is_mapping_list(value)
    }
    return recipe | {"stages": format_value(list(config["stages"]))}  # Their order is part of the recipe.


def format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(format_value, value))}]"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def _make_labels(recipes: Sequence[Recipe]) -> list[str]:
    """Label each recipe with its title, and the settings that distinguish it from others with that title."""
    keys_by_title = {
        title: _select_label_keys([recipe for recipe in recipes if recipe["title"] == title])
        for title in {recipe["title"] for recipe in recipes}
    }
    labels: list[str] = []
    for recipe in recipes:
        settings = [_format_setting(recipe, key) for key in keys_by_title[recipe["title"]]]
        label = base_label = ", ".join([recipe["title"], *filter(None, settings)])
        suffix = 1
        while label in labels:
            label = f"{base_label} ({(suffix := suffix + 1)})"
        labels.append(label)
    return labels


def _select_label_keys(recipes: Sequence[Recipe]) -> list[str]:
    """Return keys that distinguish all `recipes`, and the other differing keys too if there are few."""
    key_counts = Counter(key for recipe in recipes for key in recipe)
    differing = [key for key in key_counts if len({recipe.get(key) for recipe in recipes}) > 1]
    # A component's name comes first, because it accounts for the differences in its fields.
    differing.sort(key=lambda key: (not key.endswith(".name"), key_counts[key] < len(recipes), key.count(".")))
    selected: list[str] = []
    class_count = 1
    for key in differing:
        refined_count = len({tuple(map(recipe.get, [*selected, key])) for recipe in recipes})
        if refined_count > class_count:
            selected, class_count = [*selected, key], refined_count
    implied = tuple(key.removesuffix("name") for key in selected if key.endswith(".name"))
    remaining = [key for key in differing if key not in (*selected, "stages") and not key.startswith(implied)]
    return selected + remaining if len(selected + remaining) <= _MAX_LABEL_KEYS else selected


def _format_setting(recipe: Recipe, key: str) -> str:
    if key not in recipe:
        return f"{key.removesuffix('.name')}=off" if key.endswith(".name") else ""
    value = recipe[key]
    if len(value) > _MAX_VALUE_LENGTH:
        value = f"{value[: _MAX_VALUE_LENGTH // 2]}…{value[-_MAX_VALUE_LENGTH // 2 :]}"
    return f"{key}={value}"
