"""Drive a run's sinks. An exception in one is reported, and never reaches the run."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from environments.core.errors import UserError
from poet.config.schema import Config
from poet.metrics.held_out import HeldOutRow
from poet.metrics.scalars import TrainingScalars, get_held_out_scalars
from poet.sinks.sink import Sink
from poet.state.world import World

log = logging.getLogger("poet")


def check_sinks(config: Config) -> None:
    for sink in config.sinks:
        try:
            if type(sink).write_scalars is Sink.write_scalars:
                raise UserError(f"{type(sink).__name__} needs a write_scalars(scalars, env_steps) method.")
            sink.check()
        except (UserError, ImportError) as error:
            raise UserError(f"sinks: '{sink.name}': {error}") from None


class SinkGroup:
    def __init__(self, run_directory: Path, world: World) -> None:
        self._training_scalars, self._last_env_steps = TrainingScalars(world), world.env_steps
        self._reported_failures: set[str] = set()
        self._sinks: list[Sink] = []
        for settings in world.config.sinks:
            sink = settings.model_copy()  # The config's own object stays free of connections.
            with self._report_failure(f"Sink '{sink.name}' is disabled, because its open()"):
                sink.open(run_directory, world.config, world.env_steps)
                self._sinks.append(sink)

    @contextlib.contextmanager
    def _report_failure(self, operation: str) -> Iterator[None]:
        """Warn at the first failure of `operation`. Later calls are still made, since the cause may be transient."""
        try:
            yield
        except Exception as error:
            if operation not in self._reported_failures:
                self._reported_failures.add(operation)
                log.warning("%s raised %s: %s. The run continues.", operation, type(error).__name__, error)

    def write(self, world: World, seconds: float, held_out_rows: Sequence[HeldOutRow]) -> None:
        """Send `held_out_rows`, and the training scalars unless those of `world.env_steps` were already sent."""
        scalars = get_held_out_scalars(held_out_rows)
        if self._sinks and world.env_steps > self._last_env_steps:
            self._last_env_steps = world.env_steps
            with self._report_failure("Computing the scalars for the sinks"):
                scalars |= self._training_scalars.compute_scalars(world, seconds)
        for sink in self._sinks if scalars else ():
            with self._report_failure(f"Sink '{sink.name}': write_scalars()"):
                sink.write_scalars(dict(scalars), world.env_steps)

    def flush(self) -> None:
        for sink in self._sinks:
            with self._report_failure(f"Sink '{sink.name}': flush()"):
                sink.flush()

    def close(self) -> None:
        for sink in self._sinks:
            with self._report_failure(f"Sink '{sink.name}': close()"):
                sink.close()
