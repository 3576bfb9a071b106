"""Read and scale a learner's real-valued settings, each named by its dotted path."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from agents.learners.learner import Learner
from environments.core.errors import format_suggestion


def get_setting_values(learner: Learner, paths: Iterable[str]) -> dict[str, float]:
    return {path: functools.reduce(getattr, path.split("."), learner) for path in paths}  # type: ignore[misc]


def scale_settings(learner: Learner, factors: Mapping[str, float]) -> Learner:
    """Multiply each setting by its factor, unless that takes it past a limit, such as a discount above 1."""
    for path, factor in factors.items():
        settings, (*parents, name) = learner.to_dict(), path.split(".")
        functools.reduce(dict.__getitem__, parents, settings)[name] *= factor
        try:
            learner = Learner.model_validate(settings)
        except ValidationError:
            continue
    return learner


def check_setting_paths(learners: Iterable[Learner], paths: Iterable[str]) -> None:
    for learner in learners:
        valid_paths = _list_float_settings(learner.to_dict())
        for path in paths:
            if path not in valid_paths:
                raise ValueError(
                    f"'{learner.name}' has no real-valued setting '{path}'. {format_suggestion(path, valid_paths)}"
                )


def _list_float_settings(settings: dict[str, Any]) -> list[str]:
    nested = [
        f"{name}.{path}"
        for name, part in settings.items()
        if isinstance(part, dict)
        for path in _list_float_settings(part)
    ]
    return [name for name, value in settings.items() if isinstance(value, float)] + nested
