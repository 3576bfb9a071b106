"""Append to a run's logs, and roll them back to a checkpoint. Columns that the user added are kept."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from poet.storage.files import open_atomic_writer
from poet.storage.logs import (
    EVENTS,
    FORMULA_PREFIXES,
    LOGS,
    REQUIRED_COLUMNS,
    SCORES,
    parse_table,
    read_event_lines,
)


def _format_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value


def render_logs(run: Path, last_iteration: int) -> dict[str, bytes]:
    """Return what each log must hold for a run to continue after `last_iteration`. Nothing is written."""
    events = "".join(f"{line}\n" for line, _ in read_event_lines(run, last_iteration))
    contents = {EVENTS: events.encode(errors="surrogateescape")}
    for name in REQUIRED_COLUMNS:
        table = parse_table(run / name, last_iteration)
        if columns := table.columns or (REQUIRED_COLUMNS[name] if name == SCORES else ()):
            contents[name] = _format_csv([columns, *table.rows])
    return contents


class LogWriter:
    def __init__(self, run: Path, contents: Mapping[str, bytes]) -> None:
        """Start from `contents`, the result of `render_logs`."""
        self._run = run
        self._columns: dict[str, list[str]] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        for name, content in contents.items():
            self._replace_file(name, content)

    def _replace_file(self, name: str, content: bytes) -> None:
        path = self._run / name
        if not path.exists() or path.read_bytes() != content:
            with open_atomic_writer(path) as file:
                file.write(content)

    def _get_stamp(self, name: str) -> tuple[int, int] | None:
        if not (self._run / name).exists():
            return None
        stat = (self._run / name).stat()
        return stat.st_size, stat.st_mtime_ns

    def append_events(self, events: Sequence[Mapping[str, object]]) -> None:
        if events:
            with (self._run / EVENTS).open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                separator = "" if file.read(1) in (b"", b"\n") else "\n"  # An editor may drop the last newline.
                file.write((separator + "".join(json.dumps(event, default=str) + "\n" for event in events)).encode())

    def append_rows(self, name: str, rows: Sequence[Mapping[str, object]]) -> None:
        """The file is parsed again if another program has saved it, or if `rows` have a new column."""
        if not rows:
            return
        keys, columns = list(dict.fromkeys(key for row in rows for key in row)), self._columns.get(name, [])
        if self._stamps.get(name) != self._get_stamp(name) or not set(keys) <= set(columns):
            table = parse_table(self._run / name, math.inf)
            added = [key for key in keys if key not in table.columns]
            columns = self._columns[name] = table.columns + added
            self._replace_file(name, _format_csv([columns, *(row + [""] * len(added) for row in table.rows)]))
        with (self._run / name).open("ab") as file:
            file.write(_format_csv([_escape_formula(row.get(column)) for column in columns] for row in rows))
        self._stamps[name] = self._get_stamp(name)

    def truncate_table(self, name: str, last_iteration: int) -> None:
        table = parse_table(self._run / name, last_iteration)
        self._replace_file(name, _format_csv([table.columns, *table.rows]))

    def sync_files(self) -> None:
        for name in LOGS:
            if (self._run / name).exists():
                with (self._run / name).open("ab") as file:
                    os.fsync(file.fileno())
