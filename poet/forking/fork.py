"""Read all that a fork takes from its origin. Nothing is written, and the origin is not locked."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from environments.core.errors import UserError
from poet.config.schema import Config, check_new_run
from poet.forking.learners import update_agent_learners
from poet.forking.restrictions import check_fork_config
from poet.loading.config_layers import load_config
from poet.metrics.held_out import check_held_out
from poet.metrics.sink_group import check_sinks
from poet.storage.checkpoints import read_latest_valid_checkpoint, require_run
from poet.storage.chunks import get_chunk_path
from poet.storage.log_writer import render_logs
from poet.storage.logs import HELD_OUT
from poet.storage.run_directory import RESUMABLE_CHECKPOINTS
from poet.storage.snapshots import Snapshot, load_snapshot


class Fork(NamedTuple):
    snapshot: Snapshot
    """Its world has the fork's config, and its status names the origin."""
    log_contents: dict[str, bytes]


def load_origin(reference: str | Path, output_directory: Path) -> tuple[Path, Snapshot]:
    """Load DIR or DIR@ITERATION with its replay buffers. Call it inside the command's `trust_scope`."""
    match = None if os.path.isdir(reference) else re.fullmatch(r"(.+)@(\d{1,18})", str(reference), re.DOTALL)
    directory, iteration = (Path(match[1]), int(match[2])) if match else (Path(reference), None)
    recent_iterations = require_run(directory)[-RESUMABLE_CHECKPOINTS:]
    if Path(os.path.realpath(output_directory)).is_relative_to(os.path.realpath(directory)):
        raise UserError(f"{output_directory} is inside {directory}, the origin of the fork. Choose another --out.")
    if iteration is not None and iteration not in recent_iterations:
        digests = read_latest_valid_checkpoint(directory, iteration, ["files.json"]).files["chunks"]
        if not all(get_chunk_path(directory, digest).exists() for digest in digests):
            raise UserError(
                f"{directory} no longer has the replay buffers of iteration {iteration}. "
                f"It can be forked at: {', '.join(map(str, recent_iterations))}."
            )
    return directory, load_snapshot(directory, iteration, to_resume=True)


def create_fork(directory: Path, origin: Snapshot, overrides: Mapping[str, object]) -> Fork:
    """Apply `overrides` to `origin`, the run in `directory`. Raise a `UserError` if one cannot take effect."""
    world, old_config = origin.world, origin.world.config
    config = load_config(old_config, overrides)
    config = config.replace(imports=tuple(dict.fromkeys([*old_config.imports, *config.imports])))
    if world.pairs:
        check_fork_config(world, config)
        if (config.stages, config.genome) != (old_config.stages, old_config.genome):
            check_new_run(config)
        check_held_out(config)
        check_sinks(config)
        update_agent_learners(world, config, overrides)

    log_contents = render_logs(directory, world.iteration)
    if _get_held_out_protocol(config) != _get_held_out_protocol(old_config):
        log_contents.pop(HELD_OUT, None)
    description = {"run": os.path.abspath(directory)} | {
        key: origin.status[key] for key in ("iteration", "env_steps", "digest")
    }
    status = {**origin.status, "origin": description}
    return Fork(Snapshot(replace(world, config=config), status, origin.checkpoint), log_contents)


def _get_held_out_protocol(config: Config) -> object:
    """Return what must be equal for two held-out scores to belong on one curve."""
    return config.held_out and (config.get_held_out_suite(), config.held_out.sample)
