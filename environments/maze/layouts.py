"""Parse and measure layout text. In canonical text, rows have equal length and each ends with a newline."""

import re

from environments.maze.rules import AGENT_CHARACTERS

MAX_SIDE = 255
"""The maximum width and height, in cells."""

_AGENT_PATTERN = re.compile(f"[{AGENT_CHARACTERS}]")
_GOAL_PATTERN = re.compile("G")
_UNKNOWN_PATTERN = re.compile(f"[^#.G{AGENT_CHARACTERS}\n]")


class LayoutError(ValueError):
    """`item_index` is the 0-based line of the source text, or the item of the source list, that is invalid."""

    def __init__(self, message: str, item_index: int | None = None) -> None:
        super().__init__(message)
        self.item_index = item_index


def parse_layout(source: object) -> str:
    """Return the canonical text of a string or a list of rows. Raise `LayoutError` with the 1-based row and column."""
    rows, item_indices = _split_rows(source)
    text, width = "\n".join(rows) + "\n", len(rows[0])

    def make_cell_error(index: int, message: str) -> LayoutError:
        return LayoutError(f"{_format_position(text, index)}: {message}", item_indices[text.count("\n", 0, index)])

    if unknown := _UNKNOWN_PATTERN.search(text):
        hint = " In YAML, write `layout: |` to preserve line breaks." if unknown[0] == " " and len(rows) == 1 else ""
        raise make_cell_error(
            unknown.start(),
            f"unknown character {unknown[0]!r}. "
            f"Expected '#' (wall), '.' (floor), 'G' (goal) or one of '{AGENT_CHARACTERS}' (agent).{hint}",
        )
    _check_row_lengths(rows, item_indices)
    if max(width, len(rows)) > MAX_SIDE:
        raise LayoutError(f"width ({width}) and height ({len(rows)}) must be <= {MAX_SIDE}")
    for name, pattern, expected in (
        ("goal", _GOAL_PATTERN, "'G'"),
        ("agent", _AGENT_PATTERN, f"of '{AGENT_CHARACTERS}'"),
    ):
        if not (first := pattern.search(text)):
            raise LayoutError(f"no {name} in rows 1 to {len(rows)}, columns 1 to {width}. Add one {expected}.")
        if second := pattern.search(text, first.end()):
            raise make_cell_error(
                second.start(), f"second {name}; the first is at {_format_position(text, first.start())}. Keep one."
            )
    return text


def _split_rows(source: object) -> tuple[list[str], list[int]]:
    """Return the stripped rows, without leading or trailing blank ones, and the item index of each in `source`."""
    items = source.removeprefix("\ufeff").split("\n") if isinstance(source, str) else source
    if not isinstance(items, list | tuple):
        raise LayoutError(f"expected a block of text (`layout: |`) or a list of rows, got {source!r:.60}")
    rows, item_indices = [], []
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise LayoutError(
                f"row {index + 1}: expected a string, got {item!r:.60}. Quote each row: '#' starts a YAML comment.",
                index,
            )
        for row in item.rstrip().splitlines() or [""]:
            rows.append(row.strip())
            item_indices.append(index)
    if not (nonblank_indices := [index for index, row in enumerate(rows) if row]):
        raise LayoutError("expected at least one row, got empty text")
    span = slice(nonblank_indices[0], nonblank_indices[-1] + 1)
    return rows[span], item_indices[span]


def _check_row_lengths(rows: list[str], item_indices: list[int]) -> None:
    """The most frequent length is the expected one, so that a ragged first row is the one reported."""
    lengths = [len(row) for row in rows]
    if len(set(lengths)) > 1:
        width = max(dict.fromkeys(lengths), key=lengths.count)
        index = next(index for index, length in enumerate(lengths) if length != width)
        raise LayoutError(
            f"row {index + 1}, column {min(lengths[index], width) + 1}: the row has {lengths[index]} cells, "
            f"but row {lengths.index(width) + 1} has {width}. All rows must have the same length.",
            item_indices[index],
        )


def _format_position(text: str, index: int) -> str:
    return f"row {text.count('\n', 0, index) + 1}, column {index - text.rfind('\n', 0, index)}"


def make_room(width: int, height: int) -> str:
    """Return a layout without walls, with the agent at the top left and the goal at the bottom right."""
    if not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE and width * height >= 2):
        raise ValueError(f"width ({width}) and height ({height}) must be from 1 to {MAX_SIDE}, and not both 1")
    return ">" + (("." * width + "\n") * height)[1:-2] + "G\n"


def get_size(text: str) -> tuple[int, int]:
    """Return (width, height)."""
    width = text.index("\n")
    return width, len(text) // (width + 1)


def find_agent_index(text: str) -> int:
    return max(map(text.find, AGENT_CHARACTERS))


def find_start(text: str) -> tuple[int, int, int]:
    """Return the agent's initial (x, y, heading)."""
    index = find_agent_index(text)
    y, x = divmod(index, text.index("\n") + 1)
    return x, y, AGENT_CHARACTERS.index(text[index])


def find_goal(text: str) -> tuple[int, int]:
    """Return the goal's (x, y)."""
    y, x = divmod(text.index("G"), text.index("\n") + 1)
    return x, y
