"""Resolve a SUITE: a built-in name, a YAML file or a mapping. A user's suite is read whole, with all its genomes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from environments.core.errors import UserError
from environments.core.settings import normalise_key, normalise_name
from environments.core.user_code import stored_file_scope
from environments.domain import get_courses, get_suites
from environments.genome import Genome
from poet.config.checking import validate_settings
from poet.config.code_paths import relocate_code
from poet.config.held_out import Suite, expand_held_out_shorthand
from poet.config.yaml_files import Origins, read_mapping
from poet.loading.references import find_course

type SuiteLike = str | Path | Mapping[str, Any] | Suite


def find_suite(reference: object, trust: bool = False, relative_to: Path = Path()) -> str | Suite | None:
    """Return the name of a built-in suite, or a user's `Suite`. Return None if `reference` is not a suite."""
    if isinstance(reference, Suite):
        return reference
    if isinstance(reference, Mapping):
        return _build_suite(reference, {}, "the suite", relative_to)
    if not isinstance(reference, str | Path) or normalise_name(reference) in get_courses():
        return None
    if normalise_name(reference) in get_suites():
        return normalise_name(reference)
    if not os.path.isfile(path := relative_to / reference):
        return None
    data, origins = read_mapping(path)
    fields = {normalise_key(key): value for key, value in data.items()}
    if "courses" not in fields or normalise_name(fields.get("name")) in Genome.get_members():
        return None
    with stored_file_scope(trust):
        return _build_suite({"name": path.stem, **relocate_code(fields, None, path)}, origins, str(path), path.parent)


def _build_suite(data: Mapping[str, Any], origins: Origins, source: str, directory: Path) -> Suite:
    def resolve_course(name: str, course: object) -> object:
        if not isinstance(course, str | Path) or normalise_name(course) in get_courses():
            return course
        try:
            return find_course(course, relative_to=directory)
        except UserError as error:
            location = origins.get(("courses", normalise_key(name)), source)
            raise UserError(f"{location}: courses.{name}: {error}") from None

    fields = {normalise_key(key): value for key, value in data.items()}
    if isinstance(courses := fields.get("courses"), Mapping):
        fields["courses"] = {str(name): resolve_course(name, course) for name, course in courses.items()}
    return validate_settings(Suite, fields, origins, source)


def resolve_held_out(settings: object, directory: Path) -> object:
    """Return one config layer's `held_out`, with its suite file, relative to `directory`, replaced by the contents."""

    def resolve_suite(reference: object) -> object:
        suite = find_suite(reference, relative_to=directory)
        if suite is None and isinstance(reference, str | Path) and os.path.isfile(directory / reference):
            raise UserError(f"held_out.suite: {directory / reference} is not a suite file: it has no `courses` key.")
        return suite or (str(reference) if isinstance(reference, Path) else reference)

    settings = expand_held_out_shorthand(settings)
    if not isinstance(settings, dict):
        return settings
    return {key: resolve_suite(value) if normalise_key(key) == "suite" else value for key, value in settings.items()}
