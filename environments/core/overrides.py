"""Detect methods that a user's subclass overrides, which compiled kernels and exported weights would bypass."""

from collections.abc import Iterable


def find_overrides(instance: object, base: type, method_names: Iterable[str]) -> list[str]:
    """Return those of `method_names` for which `instance` does not use the implementation of `base`."""
    if type(instance) is base:
        return []
    return [
        name for name in method_names if getattr(getattr(instance, name), "__func__", None) is not getattr(base, name)
    ]
