"""Errors in settings that a stage holds as plain values, and validates later."""

from pydantic import ValidationError


def describe_first_error(error: ValidationError, *prefix: str) -> str:
    """Return the dotted path of the first invalid setting, after `prefix`, and what is wrong with it."""
    detail = error.errors()[0]
    path = ".".join(map(str, filter(None, (*prefix, *detail["loc"], detail.get("ctx", {}).get("key")))))
    return f"{path}: {detail['msg'].removeprefix('Value error, ')}".removeprefix(": ")
