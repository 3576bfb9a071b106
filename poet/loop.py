"""The outer loop. A recipe is a list of stages; the loop runs whichever are due, and counts their steps."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from agents.rollouts.jobs import Job, metered
from environments.core.keys import Key
from poet.config.schema import Config
from poet.executors.executor import Executor, Interrupted
from poet.metrics.held_out import HeldOutEvaluator
from poet.metrics.sink_group import SinkGroup
from poet.state.world import World
from poet.storage.run_directory import RunWriter

type ProgressCallback = Callable[[World, float], None]
"""It is given the world after each iteration, and the run's total seconds."""


def iterate(world: World) -> Job[World]:
    """Return the world after one more iteration. `world` itself is not modified."""
    world = world.start_next_iteration()
    for label, stage in world.config.stages.items():
        if stage.is_due(world):
            usage = yield from metered(stage(world, Key(world.config.seed).child(world.iteration, label)))
            world.env_steps += usage.env_steps
            world.env_steps_by_stage[label] = world.env_steps_by_stage.get(label, 0) + usage.env_steps
            if usage.fault_count:
                world.fault_count += usage.fault_count
                world.log("faults", stage=label, episodes=usage.fault_count)
    return world


@dataclass(frozen=True)
class Limits:
    """Totals for the whole run. The first to be reached ends it."""

    iterations: int | None = None
    seconds: float | None = None
    env_steps: int | None = None

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(config.iterations, config.minutes and 60 * config.minutes, config.env_steps)

    def is_reached(self, world: World, seconds: float) -> bool:
        return self.get_used_fraction(world, seconds) >= 1

    def get_used_fraction(self, world: World, seconds: float) -> float:
        totals = (world.iteration, self.iterations), (seconds, self.seconds), (world.env_steps, self.env_steps)
        return max((total / limit if limit else 1.0 for total, limit in totals if limit is not None), default=0.0)


def advance(
    world: World,
    seconds: float,
    limits: Limits,
    executor: Executor,
    writer: RunWriter,
    show_progress: ProgressCallback,
) -> None:
    """Iterate until a limit, a signal or an error. However it ends, the last complete iteration is checkpointed.

    An iteration is complete once its held-out evaluation is. The time for that and for sinks is outside `seconds`.
    """
    held_out = HeldOutEvaluator(world, limits.is_reached(world, seconds), executor, writer)
    sinks, saved_seconds = SinkGroup(writer.run, world), seconds
    try:
        held_out_rows = held_out.evaluate_if_due(world, seconds, limits.is_reached(world, seconds))
        writer.record_held_out(held_out_rows)
        sinks.write(world, seconds, held_out_rows)
        clock_offset = time.monotonic() - seconds
        while not limits.is_reached(world, seconds):
            next_world = executor.run(iterate(world))
            next_seconds = time.monotonic() - clock_offset
            is_finished = limits.is_reached(next_world, next_seconds)
            held_out_rows = held_out.evaluate_if_due(next_world, next_seconds, is_finished)
            sinks.write(next_world, next_seconds, held_out_rows)
            clock_offset = time.monotonic() - next_seconds
            writer.record(next_world, next_seconds)
            writer.record_held_out(held_out_rows)
            world, seconds, last_duration = next_world, next_seconds, next_seconds - seconds
            if seconds + last_duration - saved_seconds >= world.config.checkpoint_seconds:
                sinks.flush()
                writer.checkpoint(world, seconds)
                saved_seconds = seconds
            show_progress(world, seconds)
    except Interrupted:
        pass
    finally:
        with contextlib.closing(sinks):
            sinks.flush()
            writer.checkpoint(world, seconds)
