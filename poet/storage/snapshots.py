"""Convert between a world and a checkpoint file."""

import dataclasses
import functools
import hashlib
import json
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from environments.core.errors import UserError
from environments.core.user_code import import_user_module, stored_file_scope
from poet.config.checking import validate_settings
from poet.config.code_paths import describe_code_locations, relocate_code, strip_code_directories
from poet.config.schema import Config
from poet.sinks.sink import Sink
from poet.state.return_scale import get_return_scale
from poet.state.world import World
from poet.storage.checkpoints import Checkpoint, get_checkpoint_path, read_latest_valid_checkpoint
from poet.storage.chunks import get_chunk_path, load_chunk, save_chunks
from poet.storage.codec import Decoder, Encoder
from poet.storage.files import open_atomic_writer, sync_directory
from poet.storage.migrations import FORMAT_VERSION, Document, find_nodes
from poet.storage.provenance import describe_platform, get_version

_STATE_FIELDS = [field.name for field in dataclasses.fields(World) if field.name not in ("config", "events")]
_MAX_PAIRS_IN_STATUS = 50
log = logging.getLogger("poet")


@dataclasses.dataclass(frozen=True)
class Snapshot:
    world: World
    status: Document
    checkpoint: Checkpoint
    damaged_chunks: tuple[Path, ...] = ()
    """Chunk files that are missing or corrupt, and were left out of the replay buffers."""


def save_snapshot(
    run: Path, world: World, seconds: float, earlier_platforms: Sequence[Document] = (), origin: Document | None = None
) -> None:
    encoder = Encoder()
    state = json.dumps({name: encoder.encode(getattr(world, name)) for name in _STATE_FIELDS}).encode()
    digest = hashlib.sha256(strip_code_directories(state))
    digest.update(encoder.buffer)
    save_chunks(run, encoder.chunks.values())

    platforms = [*(platform for platform in earlier_platforms if platform != describe_platform()), describe_platform()]
    members: dict[str, str | bytes | bytearray] = {
        "status.json": json.dumps(
            _build_status(world, seconds, digest.hexdigest()) | {"platforms": platforms, "origin": origin}
        ),
        "config.json": json.dumps(world.config.to_dict()),
        "files.json": json.dumps(
            {"chunks": list(encoder.chunks), "code_locations": describe_code_locations(world.config, run)}
        ),
        "state.json": state,
        "arrays.bin": encoder.buffer,
    }
    with open_atomic_writer(get_checkpoint_path(run, world.iteration)) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    sync_directory(run / "checkpoints")


def _build_status(world: World, seconds: float, digest: str) -> Document:
    newest_pairs = sorted(world.get_active_pairs(), key=lambda pair: pair.id)[-_MAX_PAIRS_IN_STATUS:]
    return {
        "format_version": FORMAT_VERSION,
        "version": get_version(),
        "title": world.config.title,
        "engine": world.config.engine_name,
        "return_scale": get_return_scale(world.config.genome),
        "seconds": round(seconds, 3),
        **world.get_status_summary(),
        "foremost": world.get_foremost_pair().id if world.pairs else None,
        "digest": digest,
        "report": world.get_report(),
        "pairs": [pair.to_status_row() for pair in newest_pairs],
    }


def load_snapshot(run: Path, iteration: int | None = None, *, trust: bool = False, to_resume: bool = False) -> Snapshot:
    """Chunks are read only if `to_resume`; all other uses need just the policies and genomes."""
    checkpoint = read_latest_valid_checkpoint(run, iteration)
    read_chunk = functools.cache(lambda digest: load_chunk(run, digest) if to_resume else None)
    try:
        with stored_file_scope(trust):
            settings, state = (
                relocate_code(document, checkpoint.files.get("code_locations"), run)
                for document in (checkpoint.config, checkpoint.state)
            )
            for name in settings["imports"]:
                import_user_module(name)
            settings["sinks"] = _select_defined_sinks(settings.get("sinks", ()), to_resume)
            config = validate_settings(Config, settings, {}, f"The config of {run}")
            damaged = [digest for digest in checkpoint.files["chunks"] if to_resume and read_chunk(digest) is None]
            if damaged:
                _remove_chunks(state, damaged, run)
            decoder = Decoder(checkpoint.members["arrays.bin"], read_chunk)
            world = World(config, **{name: decoder.decode(data) for name, data in state.items()})
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        # The checksums hold, so it is the code that differs. An older checkpoint would discard valid work.
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}"
        raise UserError(
            f"{checkpoint.path} is intact, but does not fit the classes now defined ({cause:.200})."
        ) from None
    return Snapshot(world, checkpoint.status, checkpoint, tuple(get_chunk_path(run, digest) for digest in damaged))


def _select_defined_sinks(sinks: Sequence[Document], should_warn: bool) -> list[Document]:
    """A sink does not affect the state, so a run opens without one that only the launching script defined."""
    members = Sink.get_members()
    for sink in sinks if should_warn else ():
        if sink["name"] not in members:
            log.warning("The run's sink '%s' is not defined in this process.", sink["name"])
    return [sink for sink in sinks if sink["name"] in members]


def _remove_chunks(state: Document, digests: list[str], run: Path) -> None:
    """Remove chunks from the encoded replay buffers, which are tuples of chunks. None may become empty."""
    references = [{"$": "chunk", "digest": digest} for digest in digests]
    for node in find_nodes(state, "tuple"):
        remaining = [item for item in node["value"] if item not in references]
        if node["value"] and not remaining:
            raise UserError(
                f"{get_chunk_path(run, node['value'][0]['digest'])} is missing or damaged, and nothing else is left "
                f"of its replay buffer. Restore {run / 'chunks'} from a backup."
            )
        node["value"] = remaining
    for digest in digests:
        log.warning("%s is missing or damaged, so its transitions are not replayed.", get_chunk_path(run, digest))


def load_run(folder: str | Path, iteration: int | None = None, *, trust: bool = False) -> World:
    """Return a run's pairs and agents at its last checkpoint, or at the retained one of `iteration`."""
    return load_snapshot(Path(folder), iteration, trust=trust).world
