"""TensorBoard event files, in the `tensorboard` directory of a run."""

import os
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from environments.core.errors import UserError
from poet.sinks.sink import Sink

if TYPE_CHECKING:
    from poet.config.schema import Config

_FILE_PREFIX, _FILE_SUFFIX = "events.out.tfevents.", ".poet"
_RECORD_HEADER, _RECORD_FOOTER_SIZE = struct.Struct("<QI"), 4
"""A record is its data's length, that length's checksum, the data, and the data's checksum."""


class TensorBoard(Sink):
    """Writes event files to `tensorboard/` in the run directory. It needs the `tensorboard` extra."""

    name: str = "tensorboard"
    _file: BinaryIO

    def check(self) -> None:
        try:
            import tensorboard.summary.writer.record_writer  # noqa: F401
        except ImportError as error:
            raise UserError(
                f'TensorBoard is not installed ({error}). Run pip install ".[tensorboard]" in the checkout, '
                "or remove it from `sinks`."
            ) from None

    def open(self, run_directory: Path, config: "Config", env_steps: int) -> None:
        (directory := run_directory / "tensorboard").mkdir(exist_ok=True)
        paths = sorted(directory.glob(f"{_FILE_PREFIX}{'[0-9]' * 10}{_FILE_SUFFIX}"))
        for path in paths:
            _truncate_events(path, env_steps)
        # TensorBoard reads files in order of name, so the timestamps must increase even within one second.
        timestamp = max([int(time.time()), *(int(path.name.split(".")[-2]) + 1 for path in paths)])
        self._file = (directory / f"{_FILE_PREFIX}{timestamp:010d}{_FILE_SUFFIX}").open("xb")
        self._write_event(file_version="brain.Event:2")

    def write_scalars(self, scalars: Mapping[str, float], env_steps: int) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._write_event(step=env_steps, summary={"value": values})

    def _write_event(self, **fields: object) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        RecordWriter(self._file).write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._file.flush()

    def flush(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def _truncate_events(path: Path, last_env_steps: int) -> None:
    """Remove the events after `last_env_steps` and any incomplete record, which a killed run leaves."""
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    content, offset = path.read_bytes(), 0
    while (start := offset + _RECORD_HEADER.size) <= len(content):
        end = start + _RECORD_HEADER.unpack_from(content, offset)[0]
        try:
            if not start < end <= len(content) - _RECORD_FOOTER_SIZE:
                break
            if Event.FromString(content[start:end]).step > last_env_steps:
                break
        except DecodeError:
            return  # Corruption, not an interrupted append: what follows may be recoverable.
        offset = end + _RECORD_FOOTER_SIZE
    if offset < len(content):
        os.truncate(path, offset)
