"""Build a config from layers: the presets or files that it extends, then itself, then overrides."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from environments.core.errors import UserError, check_path_access, format_suggestion
from environments.core.settings import merge_settings, normalise_key, normalise_name
from environments.core.user_code import import_user_module, require_trust, stored_file_scope, trust_scope
from environments.genome import Genome
from poet.config.checking import validate_settings
from poet.config.code_paths import map_code_names, resolve_code_paths
from poet.config.schema import Config
from poet.config.yaml_files import Origins, parse, read_mapping
from poet.loading.references import find_agent, find_course
from poet.loading.stored_configs import find_stored_location, relocate_stored_config
from poet.loading.suites import resolve_held_out
from poet.presets import DEFAULT_PRESET, get_preset_files
from poet.stages.populate import Populate
from poet.stages.stage import Stage

Source = str | Path | Mapping[str, Any] | Config
Overrides = Mapping[str, Any] | Sequence[str]
_MAX_EXTENDS_DEPTH = 10

Populate.policy_loader = lambda reference: find_agent(reference).get_weights_policy()


def load_config(source: Source = DEFAULT_PRESET, overrides: Overrides = (), *, trust: bool = False) -> Config:
    """Load a preset by name, a YAML file or a mapping. `overrides` is {"a.b": value} or ["a.b=value"].

    Code that the config names is imported. Code that a run, its config or a genome file names requires `trust`.
    """
    origins: Origins = {}
    with trust_scope(trust):
        data = load_layers(find_source(source, Path()), origins)
        data = _merge_layers(data, _resolve_references(_build_override_layer(overrides, origins), Path()))
        data = _expand_stage_courses(data, origins)
        config = validate_settings(
            Config, data, origins, str(source) if isinstance(source, str | Path) else "the config"
        )
        held_out = config.held_out and config.held_out.replace(suite=config.get_held_out_suite())
        stages = {label: stage.fill_defaults(config.genome) for label, stage in config.stages.items()}
        return config.replace(engine=config.engine_name, held_out=held_out, stages=stages)


def load_layers(
    source: Path | Mapping[str, Any] | Config, origins: Origins, depth: int = 0, is_stored: bool = False
) -> dict[str, Any]:
    """Return `source` merged onto what it extends. `is_stored` says that a run's config led to `source`."""
    if isinstance(source, Config):
        return resolve_code_paths(source.to_dict(), Path())
    if depth > _MAX_EXTENDS_DEPTH:
        raise UserError(f"Configs extend one another in a loop, or more than {_MAX_EXTENDS_DEPTH} deep, at '{source}'.")
    raw_data, own_origins = (source, {}) if isinstance(source, Mapping) else read_mapping(source)
    data, directory = _normalise_top_level(raw_data), Path()
    if isinstance(source, Path):
        directory = source.parent
        if stored_path := find_stored_location(source):
            data, directory, is_stored = relocate_stored_config(data, stored_path), stored_path.parent, True
        data = {"title": source.stem, **data}
    with stored_file_scope(False) if is_stored else contextlib.nullcontext():
        map_code_names(data, require_trust)
    data = _resolve_references(data, directory)
    base = data.pop("extends", None if _is_standalone(data) else DEFAULT_PRESET)
    location = own_origins.get(("extends",), "the config")
    inherited = {}
    if base:
        try:
            base_source = find_source(str(base), directory)
        except UserError as error:
            raise UserError(f"{location}: extends: {error}") from None
        inherited = load_layers(base_source, origins, depth + 1, is_stored)
    elif not _is_standalone(data):
        raise UserError(
            f"{location}: extends is empty. Name a preset or a file, delete the line, "
            "or list a 'populate' stage and at least one other."
        )
    _merge_origins(origins, own_origins)
    return _merge_layers(inherited, data)


def _normalise_top_level(layer: Mapping[str, Any]) -> dict[str, Any]:
    data = {normalise_key(key): value for key, value in layer.items()}
    if "imports" in data:
        names = data["imports"] if isinstance(data["imports"], list | tuple) else filter(None, [data["imports"]])
        data["imports"] = [str(name) for name in names]
    return data


def _merge_origins(origins: Origins, newer: Origins) -> None:
    """Merge `newer` into `origins`. An overriding key replaces the source locations of its nested keys."""
    leaves = newer.keys() - {path[:-1] for path in newer}
    for path in [path for path in origins if any(path[:length] in leaves for length in range(len(path)))]:
        del origins[path]
    origins.update(newer)


def _is_standalone(data: dict[str, Any]) -> bool:
    """A config that creates its own population is complete. Any other extends the default preset."""
    stages = data.get("stages")
    return isinstance(stages, dict) and "populate" in map(normalise_key, stages) and len(stages) > 1


def find_source(source: Source, directory: Path) -> Path | Mapping[str, Any] | Config:
    """Resolve a preset's name or a path relative to `directory`. Any other source is returned unchanged."""
    if not isinstance(source, str | Path):
        return source
    presets, preset_name = get_preset_files(), normalise_name(source)
    if preset_name in presets:
        return presets[preset_name]
    if preset_name and os.path.exists(directory / source):
        return directory / source
    check_path_access(directory / source)
    raise UserError(f"There is no preset or file '{source}'. {format_suggestion(preset_name, presets)}")


def _resolve_references(layer: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Make the paths of code absolute, import the layer's `imports`, and read the genome and suite that it names."""
    data = resolve_code_paths(_normalise_top_level(layer), directory)
    for name in data.get("imports", ()):
        import_user_module(name)
    genome = data.get("genome")
    if isinstance(genome, str) and normalise_name(genome) not in Genome.get_members():
        data["genome"] = find_course(genome, relative_to=directory)
    if "held_out" in data:
        data["held_out"] = resolve_held_out(data["held_out"], directory)
    return data


def _expand_stage_courses(data: dict[str, Any], origins: Origins) -> dict[str, Any]:
    """Replace each stage setting that names a COURSE by its genome. Only merged layers give every stage's `name`."""
    if not isinstance(data.get("stages"), dict):
        return data

    def expand_courses(label: str, stage: object) -> object:
        if not isinstance(stage, dict):
            return stage
        name = next((value for key, value in stage.items() if normalise_key(key) == "name"), label)
        try:
            stage_class, expanded = Stage.get_member(name), dict(stage)
        except ValueError:  # Validation reports the unknown name, with its line.
            return stage
        for key, value in stage.items():
            if normalise_key(key) in stage_class.course_settings and isinstance(value, str):
                try:
                    expanded[key] = find_course(value)
                except UserError as error:
                    location = origins.get(("stages", normalise_key(label), normalise_key(key)), "the config")
                    raise UserError(f"{location}: stages.{label}.{key}: {error}") from None
        return expanded

    return {**data, "stages": {label: expand_courses(label, stage) for label, stage in data["stages"].items()}}


def _build_override_layer(overrides: Overrides, origins: Origins) -> dict[str, Any]:
    layer: dict[str, Any] = {}
    settings = parse_overrides(overrides)
    for key, value in sorted(settings, key=lambda setting: normalise_key(setting[0]) != "imports"):
        names = [name.strip() for name in key.split(".")]
        path = tuple(map(normalise_key, names))
        _merge_origins(origins, {path[:length]: f"--set {key}" for length in range(1, len(path) + 1)})
        for name in reversed(names[1:]):
            value = {name: value}
        layer = merge_settings(layer, _resolve_references({path[0]: value}, Path()))
    return layer


def parse_overrides(overrides: Overrides) -> Iterable[tuple[str, Any]]:
    """Return the (dotted key, value) pairs of `overrides`, in order."""
    return overrides.items() if isinstance(overrides, Mapping) else map(parse_setting, overrides)


def parse_setting(setting: str) -> tuple[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set takes KEY=VALUE, such as stages.train.updates=4, not '{setting}'.")
    return key, parse(text, f"--set {key}")[0]


def _merge_layers(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    """A null stage keeps its settings. New stages go last, unless `layer` also lists every inherited stage."""
    if not isinstance(layer.get("stages"), dict):
        return merge_settings(base, layer)
    stages: dict[str, Any] = {label: {} if stage is None else stage for label, stage in layer["stages"].items()}
    result = merge_settings(base, {**layer, "stages": stages})
    if len(base.get("stages") or ()) < len(result["stages"]) == len(stages):
        order = [normalise_key(label) for label in stages]
        result["stages"] = dict(sorted(result["stages"].items(), key=lambda item: order.index(normalise_key(item[0]))))
    return result
