"""The base of everything users configure: immutable, validated, case-insensitive, and selected by name."""

import contextlib
import functools
import importlib
import typing
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from environments.core.errors import format_suggestion

Count = Annotated[int, Field(ge=1, le=10**6)]
Steps = Annotated[int, Field(ge=0, le=10**13)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
NonNegative = Annotated[float, Field(ge=0, le=1e9)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class AmbiguousWord(str):
    """An unquoted `yes`, `no`, `on`, `off` or `None`: text in YAML 1.2, but probably not meant as text."""


def make_validation_error(key: str, message: str, item_index: int | None = None) -> PydanticCustomError:
    """Return an error for `key` of the mapping being validated, so that its line can be reported.

    `item_index` narrows that to an item of a list value, or to a line of a block of text.
    """
    return PydanticCustomError("mistake", "{message}", {"message": message, "key": key, "item_index": item_index})


def normalise_name(key: object) -> str:
    return str(key).strip().lower()


def normalise_key(key: object) -> str:
    return normalise_name(key).replace("-", "_")


def merge_settings(base: Any, layer: Any) -> Any:
    """Return `layer` merged into `base`, key by key. A non-mapping or a component with another `name` replaces it."""
    if not isinstance(layer, dict):
        return layer
    if isinstance(base, Settings):
        return _CompleteFields(merge_settings(base.to_dict(), layer))
    if isinstance(base, str) and not is_disabled(base):
        base = {"name": base}
    if (
        not isinstance(base, dict)
        or isinstance(layer, _CompleteFields)
        or len({_get_component_name(base), _get_component_name(layer)} - {None}) > 1
    ):
        return layer
    base_keys = {normalise_key(key): key for key in base}
    changed = {base_keys.get(normalise_key(key), key): value for key, value in layer.items()}
    if len(changed) < len(layer):  # A key is given twice. Validation reports it.
        return layer
    return {**base, **{key: merge_settings(base.get(key), value) for key, value in changed.items()}}


class _CompleteFields(dict[str, Any]):
    """The fields of a complete component, which inherits nothing from lower layers."""


def _get_component_name(component: dict[str, Any]) -> str | None:
    return next((normalise_name(value) for key, value in component.items() if normalise_key(key) == "name"), None)


def is_disabled(value: Any) -> bool:
    return value is False or (isinstance(value, str) and normalise_name(value) in ("off", "no"))


def _iterate_leaf_types(hint: Any) -> Iterator[Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is None or origin is Literal:
        yield origin or hint
    else:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _iterate_leaf_types(argument)


@functools.cache
def _get_scalar_types(model: type[BaseModel], field: str) -> frozenset[Any]:
    return frozenset(_iterate_leaf_types(model.model_fields[field].annotation)) - {type(None), ...}


def _reject_ambiguous_words(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Return `value`, for a field whose type does not say whether an `AmbiguousWord` in it is text."""
    if isinstance(value, AmbiguousWord):
        literal = {"yes": "true", "on": "true", "true": "true", "none": "null"}.get(value.lower(), "false")
        raise make_validation_error(
            ".".join(path), f"{value} is ambiguous. Write {literal}, or '{value}' in quotes for the text."
        )
    if isinstance(value, dict):
        return {
            str(key) if isinstance(key, str) else key: _reject_ambiguous_words(item, (*path, str(key)))
            for key, item in value.items()
        }
    return [_reject_ambiguous_words(item, path) for item in value] if isinstance(value, list) else value


def _coerce_scalars(value: Any, expected: frozenset[Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_coerce_scalars(item, expected) for item in value]
    if expected == {Literal} and isinstance(value, str):
        return normalise_name(value)
    if expected <= {int, float}:
        if isinstance(value, bool):
            raise ValueError("expected a number, not true or false")
        if isinstance(value, str) and not value.strip().isdigit():
            with contextlib.suppress(ValueError):
                return float(value)  # So that a quoted "1e6" is a whole number too.
    return value


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, model_fields = {}, cls.model_fields
        for raw_key, value in data.items():
            key = normalise_key(raw_key)
            if key not in model_fields:
                raise make_validation_error(str(raw_key), f"unknown key. {format_suggestion(key, model_fields)}")
            if key in fields:
                raise make_validation_error(str(raw_key), "given twice. Keep one.")
            default = model_fields[key].default
            fields[key] = (
                merge_settings(default.to_dict(), value)
                if isinstance(value, dict) and isinstance(default, Settings)
                else value
            )
        return fields

    @field_validator("*", mode="before")
    @classmethod
    def _coerce_field(cls, value: Any, info: ValidationInfo) -> Any:
        expected = _get_scalar_types(cls, info.field_name)
        if expected & {Any, object, dict, list, tuple} or expected >= {bool, str}:
            value = _reject_ambiguous_words(value)
        return _coerce_scalars(value, expected)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return type(self)(**{**dict(self), **changes})

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as dictionaries, lists and scalars, for JSON or YAML."""
        return {key: _to_plain_value(value) for key, value in self}


def _to_plain_value(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_dict()
    if isinstance(value, dict):
        return {key: _to_plain_value(item) for key, item in value.items()}
    return [_to_plain_value(item) for item in value] if isinstance(value, list | tuple) else value


class Component(Settings):
    """One of a family of interchangeable classes, such as learners, which a config selects by `name`.

    A direct subclass defines a family. Each of its subclasses that sets `name` is registered when it is defined.
    """

    name: str = ""

    members: ClassVar[dict[str, type[Any]]]
    default_member: ClassVar[str] = ""
    member_modules: ClassVar[tuple[str, ...]] = ()
    """The modules that define the built-in members, which are imported in order until a name is found."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        # Runs before pydantic removes field defaults from the class namespace.
        super().__init_subclass__(**keywords)
        if Component in cls.__bases__:
            cls.members = {}
        elif (name := vars(cls).get("name")) is not None:
            cls.members[name.default if isinstance(name, FieldInfo) else name] = cls

    @classmethod
    def get_member(cls, name: str) -> type[Self]:
        name = normalise_name(name)
        for module in cls.member_modules:
            if name not in cls.members:
                importlib.import_module(module)
        if name not in cls.members:
            raise make_validation_error(
                "name", f"unknown {cls.__name__.lower()} '{name}'. {format_suggestion(name, cls.members)}"
            )
        return cls.members[name]

    @classmethod
    def get_members(cls) -> dict[str, type[Self]]:
        for module in cls.member_modules:
            importlib.import_module(module)
        return dict(cls.members)

    @model_validator(mode="wrap")
    @classmethod
    def _select_member(cls, data: Any, handler: Any) -> Any:
        if isinstance(data, str):
            data = {"name": data}
        if not isinstance(data, dict) or cls.model_fields["name"].default:
            return handler(data)
        member_name = {normalise_name(key): value for key, value in data.items()}.get("name", cls.default_member)
        member = cls.get_member(member_name)
        if not issubclass(member, cls):
            compatible_names = ", ".join(name for name, other in cls.get_members().items() if issubclass(other, cls))
            raise make_validation_error("name", f"'{member_name}' does not fit here. Choose from: {compatible_names}.")
        return member.model_validate({key: value for key, value in data.items() if normalise_name(key) != "name"})
