"""Genes as text and as numbers, and the differences between a genome and its parent."""

import re
from collections.abc import Iterator
from numbers import Real

from environments.genome import Genome

_RANGE = re.compile(r"\d+(?:\.\d+)?-(\d+(?:\.\d+)?)", re.ASCII)
_MAX_CHANGES, _MAX_VALUE_LENGTH = 6, 30
_ABSENT = "none"


def format_value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else _ABSENT if value is None else str(value)


def get_numeric_genes(genome: Genome) -> dict[str, float]:
    """A range, such as "0.4-1.6", counts as its upper bound."""
    values = {}
    for name, value in genome.genes().items():
        if isinstance(value, Real):
            values[name] = float(value)
        elif isinstance(value, str) and (match := _RANGE.fullmatch(value)):
            values[name] = float(match[1])
    return values


def describe_changes(parent: Genome, child: Genome) -> list[str]:
    """Return a phrase for each gene that differs, and then for each other setting that does."""
    old_genes, new_genes = parent.genes(), child.genes()
    gene_names = list(old_genes | new_genes)
    changes = [
        f"{name} {format_value(old_genes.get(name))} → {format_value(new_genes.get(name))}"
        for name in gene_names
        if format_value(old_genes.get(name)) != format_value(new_genes.get(name))
    ]
    for path, description in _find_differences(parent.to_dict(), child.to_dict(), ()):
        if path[-1] not in gene_names and not (changes and path[-1] == "seed"):
            changes.append(f"{'.'.join(path)} {description}")
    omitted_count = len(changes) - _MAX_CHANGES
    return changes[:_MAX_CHANGES] + [f"{omitted_count} more"] * (omitted_count > 0)


def _find_differences(old: object, new: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if old == new:
        return
    old, new = _index_by_id(old), _index_by_id(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key in old and key in new:
                yield from _find_differences(old[key], new[key], (*path, str(key)))
            else:
                yield (*path, str(key)), "added" if key in new else "removed"
    elif max(len(format_value(old)), len(format_value(new))) > _MAX_VALUE_LENGTH:
        yield path, "changed"
    else:
        yield path, f"{format_value(old)} → {format_value(new)}"


def _index_by_id(value: object) -> object:
    """Turn a list of mappings that each have an `id`, such as limbs, into a mapping."""
    if isinstance(value, list | tuple) and value and all(isinstance(item, dict) and "id" in item for item in value):
        return {str(item["id"]): item for item in value}
    return value
