"""Parse a run's logs, also after a spreadsheet or an editor has saved them. Rows are selected by their iteration."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from environments.core.errors import UserError
from poet.storage.migrations import Document, upgrade_log_header

EVENTS, METRICS, SCORES, HELD_OUT = LOGS = "events.jsonl", "metrics.csv", "scores.csv", "held_out.csv"
_COUNT_COLUMNS = {"iteration", "env_steps", "pair", "active", "admitted", "solved", "transfers", "annecs"}
_COUNT_COLUMNS |= {"hardest_solved", "faults"}
_REAL_COLUMNS = {"seconds", "score", "best_score", "mean_score", "mean", "solved_rate"}
_NUMERIC_COLUMNS = _COUNT_COLUMNS | _REAL_COLUMNS
REQUIRED_COLUMNS = {
    METRICS: ("iteration", "env_steps", "admitted", "solved", "annecs", "hardest_solved", "best_score", "seconds"),
    SCORES: ("iteration", "env_steps", "pair", "score"),
    HELD_OUT: ("iteration", "env_steps", "seconds", "course", "mean", "solved_rate", "pair"),
}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf)", re.ASCII)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,'\s]\d{3})+|[1-9]\d{0,2}(\.\d{3}){2,}")
_AMBIGUOUS_COUNT = re.compile(r"[1-9]\d{0,2}\.\d{3}")
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet evaluates text that starts with one of these, so logs put an apostrophe before it."""


@dataclass(frozen=True)
class Table:
    """A CSV log as text. Numbers are in POET's notation, and columns that the user added are unchanged."""

    columns: list[str]
    rows: list[list[str]]


def read_text(path: Path) -> str:
    """A missing log is empty. Trailing NUL bytes are what a power failure leaves of an append."""
    try:
        return path.read_bytes().decode("utf-8-sig", "surrogateescape").rstrip("\0")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_event_lines(run: Path, last_iteration: int) -> list[tuple[str, Document]]:
    """Return the text and the value of each event up to `last_iteration`."""
    lines, events = re.split(r"\r\n|\r|\n", read_text(run / EVENTS)), []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip() and (event := json.loads(line))["iteration"] <= last_iteration:
                events.append((line, event))
        except (ValueError, KeyError, TypeError):
            if number < len(lines):  # An unterminated last line is an interrupted append.
                raise UserError(
                    f"{run / EVENTS}, line {number}: expected a JSON object with an `iteration`, got {line!r:.60}. "
                    "Correct or delete that line."
                ) from None
    return events


def read_events(run: Path, last_iteration: int) -> list[Document]:
    return [event for _, event in read_event_lines(run, last_iteration)]


def parse_table(path: Path, last_iteration: float) -> Table:
    """Return the rows up to `last_iteration`, in order of iteration."""
    text = read_text(path)
    header_match = re.search(r"[^\r\n]*\w[^\r\n]*", text)
    delimiter = max(",;\t|", key=header_match[0].count) if header_match else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    try:
        records = [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}.") from None
    if records and len(records[-1][1]) == 1 and not text.endswith(("\n", "\r")):
        records.pop()  # An append that was interrupted within its first cell.
    if not records:
        return Table([], [])

    columns = _parse_header(path, *records[0])
    numeric = [(index, column) for index, column in enumerate(columns) if column in _NUMERIC_COLUMNS]
    iteration_index, rows = columns.index("iteration"), []
    for line_number, cells in records[1:]:
        if "".join(cells[len(columns) :]).strip():
            raise UserError(f"{path}, line {line_number}: {len(cells)} cells under {len(columns)} column names.")
        cells = cells[: len(columns)] + [""] * (len(columns) - len(cells))
        try:
            if int(_normalise_number(cells[iteration_index], "iteration", delimiter)) <= last_iteration:
                for index, column in numeric:
                    cells[index] = _normalise_number(cells[index], column, delimiter)
                rows.append(cells)
        except ValueError as error:
            raise UserError(f"{path}, line {line_number}: {error}. Correct or delete that line.") from None
    return Table(columns, sorted(rows, key=lambda cells: int(cells[iteration_index])))


def _parse_header(path: Path, line_number: int, cells: list[str]) -> list[str]:
    names = upgrade_log_header(path.name, [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells])
    known = _NUMERIC_COLUMNS | set(REQUIRED_COLUMNS[path.name])
    columns = [name if name in known else cell for name, cell in zip(names, cells, strict=True)]
    for column in REQUIRED_COLUMNS[path.name]:
        if columns.count(column) != 1:
            raise UserError(
                f"{path}, line {line_number}: the first row must be the header, with one column '{column}', and has "
                f"{columns.count(column)}. Restore the header, and save the file as CSV in UTF-8."
            )
    return columns


def _normalise_number(cell: str, column: str, delimiter: str) -> str:
    """Undo a spreadsheet's number format, or raise ValueError where it could mean two numbers."""
    if cell.isascii() and cell.isdecimal():
        return cell
    text, is_count = cell.strip().replace("\N{MINUS SIGN}", "-"), column in _COUNT_COLUMNS
    if not text and not is_count:
        return ""
    if is_count and _GROUPED_DIGITS.fullmatch(text):
        return re.sub(r"\D", "", text)
    if delimiter != "," and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if _NUMBER.fullmatch(text) and not is_count:
        return text
    if _NUMBER.fullmatch(text) and float(text).is_integer() and not _AMBIGUOUS_COUNT.fullmatch(text):
        return str(int(float(text)))
    raise ValueError(f"column '{column}' needs a plain {'integer' if is_count else 'number'}, got {cell!r:.40}")


def read_table(run: Path, name: str, last_iteration: int) -> list[dict[str, Any]]:
    """Return a dictionary for each row: POET's numeric columns as floats or None, and the others as text."""
    table = parse_table(run / name, last_iteration)

    def convert_cell(column: str, cell: str) -> float | str | None:
        if column in _NUMERIC_COLUMNS:
            return float(cell) if cell else None
        return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_PREFIXES) else cell

    return [dict(zip(table.columns, map(convert_cell, table.columns, row), strict=True)) for row in table.rows]
