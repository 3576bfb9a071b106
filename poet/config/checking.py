"""Turn pydantic's validation errors into messages with the file and line of the invalid value."""

from collections.abc import Iterator

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from environments.core.errors import UserError
from environments.core.settings import Settings, normalise_key
from poet.config.yaml_files import Origins

_MAX_ERRORS_SHOWN = 5


def validate_settings[S: Settings](settings_class: type[S], data: object, origins: Origins, source: str) -> S:
    try:
        return settings_class.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_url=False)[:_MAX_ERRORS_SHOWN]
        raise UserError("\n".join(_format_error(detail, data, origins, source) for detail in details)) from None


def _format_error(detail: ErrorDetails, data: object, origins: Origins, source: str) -> str:
    key = detail.get("ctx", {}).get("key")
    location = [*map(str, detail["loc"]), *(key.split(".") if key else [])]
    item_index = detail.get("ctx", {}).get("item_index")
    path = tuple(map(normalise_key, location if item_index is None else [*location, item_index]))
    source_locations = [origins[path[:length]] for length in range(len(path), 0, -1) if path[:length] in origins]
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if detail["type"] == "missing":
        message = "is required"
    elif isinstance(detail["input"], str | int | float) and detail["type"] not in ("mistake", "value_error"):
        message = f"{message.partition(', unable')[0]}, not {detail['input']!r:.60}"
    subject = f"{'.'.join(_replace_indices_with_ids(location, data))}: " if location else ""
    origin = source_locations[0] if source_locations else source
    return f"{origin}: {subject}{message.rstrip('.')}{'' if message.endswith('?') else '.'}"


def _replace_indices_with_ids(location: list[str], data: object) -> Iterator[str]:
    """Yield `location`, naming a list item that has an `id`, such as a limb, by that instead of its index."""
    for step in location:
        items = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list | tuple) else ()
        data = next((value for key, value in items if normalise_key(key) == step), None)
        yield repr(data["id"]) if step.isdigit() and isinstance(data, dict) and "id" in data else step
