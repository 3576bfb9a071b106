"""Expand configs and varied settings into named groups. The runs of a group differ only in their seeds."""

import hashlib
import itertools
import json
import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from environments.core.errors import UserError
from environments.core.settings import Settings, normalise_key
from poet.commands.preflight import check_runnable
from poet.config.schema import Config
from poet.loading.config_layers import Source, find_source, load_config, load_layers
from poet.metrics.recipes import format_value
from poet.sweeps.arguments import MAX_RUNS
from poet.sweeps.held_out_defaults import add_default_held_out

LIMIT_KEYS = ("iterations", "minutes", "env_steps")
_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Group:
    name: str
    source: str
    varied_settings: dict[str, Any]
    config: Config
    has_default_held_out: bool
    """Whether the sweep chose `config.held_out`, in which case an existing run keeps its own."""


def build_groups(
    sources: Sequence[Source],
    variations: Mapping[str, Sequence[Any]],
    overrides: Mapping[str, Any],
    limits: Mapping[str, Any],
    seed_count: int,
) -> list[Group]:
    """Load and check every config. `limits`, unless empty, replaces all of the configs' own."""
    _check_keys(variations, overrides, limits)
    run_count = len(sources) * math.prod(map(len, variations.values())) * seed_count
    if not 1 <= run_count <= MAX_RUNS:
        raise UserError(f"A sweep must have from 1 to {MAX_RUNS:,} runs (configs x values x seeds), got {run_count:,}.")
    if limits:
        overrides = {**dict.fromkeys(LIMIT_KEYS), **overrides, **limits}
    groups: dict[str, Group] = {}
    for source, values in itertools.product(sources, itertools.product(*variations.values())):
        group = _build_group(source, dict(zip(variations, values, strict=True)), overrides)
        groups.setdefault(json.dumps(group.config.to_dict(), default=str), group)  # A repeated config runs once.
    return _make_names_distinct(list(groups.values()))


def _check_keys(variations: Mapping[str, Any], overrides: Mapping[str, Any], limits: Mapping[str, Any]) -> None:
    if "seed" in variations or "seed" in overrides:
        raise UserError("seed cannot be given to --set or --vary in a sweep. Use --seeds.")
    for key in variations:
        if normalise_key(key) in map(normalise_key, [*overrides, *limits]):
            raise UserError(f"{key} is both varied and fixed by another option. Keep one of them.")


def _build_group(source: Source, varied_settings: dict[str, Any], overrides: Mapping[str, Any]) -> Group:
    # A key is applied after its parents, so that `--set a.b=1` holds for each value of `--vary a=...`.
    settings = dict(sorted({**overrides, **varied_settings}.items(), key=lambda item: item[0].count(".")))
    is_named = isinstance(source, str | Path)
    plain_settings = json.loads(json.dumps(varied_settings, default=_convert_to_json))
    setting_texts = [f"{key}={format_value(value)}" for key, value in sorted(plain_settings.items())]
    try:
        config = load_config(source, settings)
        if all(getattr(config, key) is None for key in LIMIT_KEYS):
            raise UserError("it has no limit, so its runs would never end. Give --steps or --iterations.")
        if has_default_held_out := config.held_out is None and not _specifies_held_out(source, settings):
            config = add_default_held_out(config)
        check_runnable(config)
    except UserError as error:
        message = str(error)
        for key in varied_settings:
            message = message.replace(f"--set {key}:", f"--vary {key}:")
        label = ", ".join([str(source) if is_named else "the config", *setting_texts])
        raise UserError(message if message.startswith(label) else f"{label}: {message}") from None
    source_text = os.path.normpath(str(source)) if is_named else config.title
    stem = Path(source_text).stem if is_named else config.title
    name = "_".join(_make_slug(text) or "run" for text in [stem, *setting_texts])
    return Group(name, source_text, plain_settings, config, has_default_held_out)


def _specifies_held_out(source: Source, settings: Mapping[str, Any]) -> bool:
    """Return whether a layer sets `held_out`, which a validated config does not record. A `Config` has no layers."""
    layers = {} if isinstance(source, Config) else load_layers(find_source(source, Path()), {})
    return "held_out" in {**layers, **settings}


def _convert_to_json(value: Any) -> Any:
    return value.to_dict() if isinstance(value, Settings) else value.item() if hasattr(value, "item") else str(value)


def _make_slug(text: str) -> str:
    """Return `text` as a file name that needs no quoting in a shell and cannot be taken for an option."""
    words = [re.findall(r"[\w.-]+", part, re.ASCII) for part in text.lower().split("=")]
    return "=".join(map("-".join, words)).strip(".-")


def _make_names_distinct(groups: list[Group]) -> list[Group]:
    """Append a hash to each name that is shared or too long. It does not depend on the order of the arguments."""
    name_counts = Counter(group.name for group in groups)
    identities = [json.dumps([group.source, group.varied_settings], sort_keys=True) for group in groups]
    identity, count = Counter(identities).most_common(1)[0]
    if count > 1:
        raise UserError(f"{count} different configs have the title {json.loads(identity)[0]!r}. Give each its own.")
    return [
        replace(group, name=f"{group.name[:_MAX_NAME_LENGTH]}_{hashlib.sha256(identity.encode()).hexdigest()[:8]}")
        if name_counts[group.name] > 1 or len(group.name) > _MAX_NAME_LENGTH
        else group
        for group, identity in zip(groups, identities, strict=True)
    ]
