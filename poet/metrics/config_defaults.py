"""Add the settings that were introduced after a config was stored, with their default values.

Nothing is validated, so no code that a config names is imported.
"""

import contextlib
from typing import Any, TypeAliasType, get_args, get_origin

from environments.core.settings import Component, Settings
from poet.config.schema import Config
from poet.storage.migrations import Document


def fill_config_defaults(config: Document) -> Document:
    return _fill_fields(Config, config)


def _fill_value(annotation: Any, value: Any) -> Any:
    """Return `value`, the JSON form of a field of type `annotation`, with all of its missing fields added."""
    if isinstance(annotation, TypeAliasType):
        return _fill_value(annotation.__value__, value)
    arguments = get_args(annotation)
    if get_origin(annotation) is dict and isinstance(value, dict):
        return {key: _fill_value(arguments[1], item) for key, item in value.items()}
    if get_origin(annotation) in (tuple, list) and isinstance(value, list):
        return [_fill_value(arguments[0], item) for item in value]
    if isinstance(annotation, type) and issubclass(annotation, Component) and isinstance(value, str):
        value = {"name": value}
    if isinstance(annotation, type) and issubclass(annotation, Settings) and isinstance(value, dict):
        return _fill_fields(annotation, value)
    for argument in arguments:  # A union or an Annotated type.
        value = _fill_value(argument, value)
    return value


def _fill_fields(settings_class: type[Settings], values: Document) -> Document:
    if issubclass(settings_class, Component):
        name = values.get("name") or settings_class.model_fields["name"].default or settings_class.default_member
        with contextlib.suppress(ValueError):  # For a user's component, only the fields of its base class are known.
            settings_class = settings_class.get_member(name)
    fields = settings_class.model_fields
    return {
        key: _fill_value(fields[key].annotation, item) if key in fields else item
        for key, item in (settings_class.model_construct().to_dict() | values).items()
    }
