"""Large immutable arrays, such as replay, kept beside the checkpoints in files that are named by their hash."""

import re
import tokenize
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from environments.core.errors import UserError
from environments.core.stored import Chunk
from poet.storage.files import open_atomic_writer, sync_directory

_DIGEST = "[0-9a-f]{32}"


def get_chunk_path(run: Path, digest: str) -> Path:
    if not re.fullmatch(_DIGEST, digest):
        raise ValueError(f"chunk name {digest!r:.40} is not a hash")
    return run / "chunks" / f"{digest}.npy"


def list_chunk_files(run: Path) -> dict[Path, str | None]:
    """Map the files that POET wrote in `chunks/` to their digests, or to None for an unfinished one."""
    matches = ((path, re.fullmatch(rf"({_DIGEST})\.npy(\.partial)?", path.name)) for path in run.glob("chunks/*"))
    return {path: None if match[2] else match[1] for path, match in matches if match and path.is_file()}


def save_chunks(run: Path, chunks: Iterable[Chunk]) -> None:
    for chunk in chunks:
        if not (path := get_chunk_path(run, chunk.digest)).exists():
            with open_atomic_writer(path) as file:
                np.save(file, chunk.array, allow_pickle=False)
    sync_directory(run / "chunks")


def load_chunk(run: Path, digest: str) -> Chunk | None:
    """Return None if the file is missing or does not match its hash."""
    path = get_chunk_path(run, digest)
    try:
        # Mapped first, so that a corrupt header cannot allocate more than the file holds.
        chunk = Chunk.from_array(np.array(np.lib.format.open_memmap(path, "r")))
    except (FileNotFoundError, EOFError, ValueError, SyntaxError, TypeError, OverflowError, tokenize.TokenError):
        return None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    return chunk if chunk.digest == digest else None
