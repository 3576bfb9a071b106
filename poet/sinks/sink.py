"""The interface between a run and an experiment tracker."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from environments.core.settings import Component

if TYPE_CHECKING:
    from poet.config.schema import Config


class Sink(Component):
    """Subclass this, set `name`, add fields for the settings, and write `write_scalars`.

    Fields are immutable. Keep an open connection in an attribute whose name starts with an underscore.
    """

    member_modules: ClassVar[tuple[str, ...]] = ("poet.sinks.tensorboard_sink",)

    def check(self) -> None:
        """Raise a `UserError` if this sink cannot work here. It is called before the run writes anything."""

    def open(self, run_directory: Path, config: "Config", env_steps: int) -> None:
        """Start logging. The run continues from `env_steps`, and will write any later step again."""

    def write_scalars(self, scalars: Mapping[str, float], env_steps: int) -> None:
        """Log one iteration's values, by tag."""
        raise NotImplementedError(f"{type(self).__name__} needs a write_scalars(scalars, env_steps) method")

    def flush(self) -> None:
        """Make all that was written durable. It is called before each checkpoint."""

    def close(self) -> None:
        """Stop logging. It is called however the run ends, unless the process is killed."""
