"""Pickling between ranks that sends each chunk, such as a piece of replay, to each rank only once."""

import io
import pickle
import weakref
from typing import Any

from environments.core.stored import Chunk


def _dump_value(value: Any, remote_digests: set[str], sent_chunks: Any) -> bytes:
    class Pickler(pickle.Pickler):
        def persistent_id(self, item: Any) -> Any:
            if not isinstance(item, Chunk):
                return None
            array = None if item.digest in remote_digests else item.array
            remote_digests.add(item.digest)
            sent_chunks[item.digest] = item
            return item.digest, array

    buffer = io.BytesIO()
    Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def _load_value(data: bytes, local_chunks: Any, referenced_digests: set[str]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Chunk:
            digest, array = reference
            referenced_digests.add(digest)
            return local_chunks[digest] if array is None else local_chunks.setdefault(digest, Chunk(digest, array))

    return Unpickler(io.BytesIO(data)).load()


class OwnerCache:
    """Rank 0's record of what each worker holds. A worker evicts a chunk once rank 0 has released it."""

    def __init__(self, ranks: int) -> None:
        self.alive: weakref.WeakValueDictionary[str, Chunk] = weakref.WeakValueDictionary()
        self.held: list[set[str]] = [set() for _ in range(ranks)]

    def pack_call(self, call: Any, rank: int) -> tuple[set[str], bytes]:
        evicted_digests = {digest for digest in self.held[rank] if digest not in self.alive}
        self.held[rank] -= evicted_digests
        return evicted_digests, _dump_value(call, self.held[rank], self.alive)

    def unpack_result(self, data: bytes, rank: int) -> Any:
        return _load_value(data, self.alive, self.held[rank])


class WorkerCache:
    def __init__(self) -> None:
        self.chunks: dict[str, Chunk] = {}
        self.in_call: set[str] = set()

    def unpack_call(self, evicted_digests: set[str], data: bytes) -> Any:
        for digest in evicted_digests:
            del self.chunks[digest]
        self.in_call = set()
        return _load_value(data, self.chunks, self.in_call)

    def pack_result(self, result: Any) -> bytes:
        """Only the call's own chunks are sure to be alive on rank 0."""
        return _dump_value(result, self.in_call, self.chunks)
