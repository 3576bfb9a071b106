"""The settings of held-out evaluation, and a user's suite of courses."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field, PlainValidator

from environments.core.errors import format_suggestion
from environments.core.settings import Settings, is_disabled, normalise_name
from environments.domain import get_courses, get_suites
from environments.genome import Genome

MAX_COURSES = 1000


def _validate_course(course: object) -> str | Genome:
    if not isinstance(course, str):
        return Genome.model_validate(course)
    if (name := normalise_name(course)) not in get_courses():
        raise ValueError(f"unknown course '{course}'. {format_suggestion(name, get_courses())}")
    return name


class Suite(Settings):
    """A user's suite. A run stores this in its config, in place of the path of the file."""

    name: str = Field("custom", max_length=200)
    courses: dict[str, Annotated[str | Genome, PlainValidator(_validate_course)]] = Field(
        min_length=1, max_length=MAX_COURSES
    )
    """A COURSE or an inline genome for each name."""


def _validate_suite(suite: object) -> str | Suite | None:
    if not isinstance(suite, str):
        return None if suite is None else Suite.model_validate(suite)
    if (name := normalise_name(suite)) not in get_suites():
        raise ValueError(f"there is no suite or suite file '{suite}'. {format_suggestion(name, get_suites())}")
    return name


def list_suite_courses(suite: str | Suite) -> Mapping[str, str | Genome]:
    """Return the courses of `suite` by name. A value that is text is a named course."""
    return suite.courses if isinstance(suite, Suite) else {name: name for name in get_suites()[suite]}


class HeldOut(Settings):
    """Scores the run's foremost agent on a suite during training, and writes `held_out.csv`."""

    suite: Annotated[str | Suite | None, PlainValidator(_validate_suite)] = None
    """A suite's name or file. By default, the suite of the genome's domain."""
    every_steps: int = Field(5_000_000, ge=1, le=10**13)
    """Environment steps of training between evaluations."""
    episodes: int = Field(32, ge=1, le=100_000)
    """For each course, from seeds 0, 1, 2 and so on."""
    sample: bool | None = None
    """Draw actions from the policy's distribution. By default, the domain decides: true for mazes."""


def expand_held_out_shorthand(value: object) -> object:
    """Return the mapping that `true` or a bare suite stands for, or None for `off`."""
    if is_disabled(value):
        return None
    if value is True or (isinstance(value, str) and normalise_name(value) in ("on", "yes")):
        return {}
    return value if isinstance(value, dict | HeldOut | None) else {"suite": value}
