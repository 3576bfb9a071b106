"""Parse the options of `poet sweep`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from environments.core.errors import UserError
from environments.core.settings import normalise_key
from poet.config.yaml_files import parse

MAX_RUNS = 100_000

type Seeds = str | int | Iterable[int]
type Variations = Mapping[str, Iterable[Any]] | Sequence[str]


def parse_seeds(seeds: Seeds) -> list[int]:
    """Return the distinct seeds of text such as "1,3,5-7", of one integer or of several."""
    ranges = []
    for part in seeds.split(",") if isinstance(seeds, str) else seeds if isinstance(seeds, Iterable) else [seeds]:
        match = re.fullmatch(r"\s*(\d{1,19})\s*(?:-\s*(\d{1,19})\s*)?", str(part), re.ASCII)
        if not (match and isinstance(part, str | Integral) and int(match[1]) <= int(match[2] or match[1]) < 2**63):
            raise UserError(f"--seeds takes integers >= 0 and ascending ranges, such as 0-4 or 1,3,5-7, not {part!r}.")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    if not 1 <= (count := sum(part.stop - part.start for part in ranges)) <= MAX_RUNS:
        raise UserError(f"--seeds must give from 1 to {MAX_RUNS:,} seeds, got {count:,}.")
    return sorted({seed for part in ranges for seed in part})


def parse_shard(shard: str | None) -> slice:
    """Return the slice of a sweep's runs that belongs to the shard "I/N"."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", "0/1" if shard is None else shard, re.ASCII)
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(f"--shard takes I/N with 0 <= I < N, such as 0/4, not {shard!r}.")
    return slice(int(match[1]), None, int(match[2]))


def parse_variations(vary: Variations) -> dict[str, list[Any]]:
    """Return the values of each varied setting. `vary` is {"a.b": [1, 2]} or ["a.b=1,2"]."""
    variations: dict[str, list[Any]] = {}
    entries = (
        vary.items() if isinstance(vary, Mapping) else map(_parse_variation, [vary] if isinstance(vary, str) else vary)
    )
    for raw_key, values in entries:
        key = normalise_dotted_key(raw_key)
        if key in variations:
            raise UserError(f"--vary {key} is given twice. List all its values once.")
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise UserError(f"vary[{raw_key!r}] must be a list of values, got {values!r:.60}.")
        variations[key] = list(values)
        if not variations[key]:
            raise UserError(f"--vary {key} has no values. List them, as in {key}=A,B.")
    return variations


def normalise_dotted_key(key: str) -> str:
    """A stage's label keeps its hyphens, because it seeds the stage's random stream."""
    names = [name.strip().lower() for name in key.split(".")]
    return ".".join(
        name if (index, names[0]) == (1, "stages") else normalise_key(name) for index, name in enumerate(names)
    )


def _parse_variation(variation: str) -> tuple[str, Any]:
    key, equals, text = variation.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--vary takes KEY=A,B, such as stages.train.updates=2,4, not {variation!r}.")
    return key, parse(f"[{text}]", f"--vary {key}")[0]
