"""Recognise POET's own output files, by the marker in their metadata or else by their content."""

import mmap
import re
from pathlib import Path
from typing import Literal

from environments.core.errors import UserError

OutputKind = Literal["agent", "genome", "replay", "gallery", "contact sheet", "comparison", "figure"]
CSV_MARKER_COLUMN = "generator"

_MARKER_PATTERNS = {
    ".html": rb'\A<!doctype html>.{0,200}<meta name="generator" content="%b">',
    ".svg": rb"\A(<svg [^>]*><metadata>|<\?xml [^>]*>\s*<!DOCTYPE .{0,1000}<dc:title>)%b</",
    ".png": rb"\A\x89PNG.{0,200}tEXtSoftware\0%b",
    ".gif": rb"\AGIF89a.{0,1000}\x21\xfe.%b\0",
    ".mp4": rb"\xa9cmt.{16}%b\Z|\xa9cmt.{16}%b.{4}\xa9",
    ".pdf": rb"/Creator \(%b\)[^>]*>>\s*endobj\s*xref\s[\s\dfn]*trailer",
    ".csv": rb"\A[^\n]*," + CSV_MARKER_COLUMN.encode() + rb"\r?\n.*,%b\r?\n\Z",
}
"""Where each format holds the marker. A document that merely embeds or mentions an output does not match."""


def format_marker(kind: OutputKind) -> str:
    return f"POET {kind}"


def is_marked_output(path: Path, kind: OutputKind, suffix: str) -> bool:
    """Return whether the non-empty file at `path` is an output of `kind` in the format that `suffix` names."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if kind == "agent":
            return bool(re.match(rb'\s*\{\s*"format":\s*"poet-agent"', content))
        if suffix == ".yaml":
            return kind == "genome" and _is_written_genome(path)
        if suffix not in _MARKER_PATTERNS:
            return False
        pattern = _MARKER_PATTERNS[suffix].replace(b"%b", format_marker(kind).encode())
        return bool(re.search(pattern, content, re.DOTALL))


def _is_written_genome(path: Path) -> bool:
    """A written genome has every field of `Genome`, in the dumper's layout. A typed or annotated one does not."""
    from poet.config.yaml_files import is_dumped_form, read_mapping

    try:
        data = read_mapping(path)[0]
    except UserError:
        return False
    has_all_fields = data.keys() >= {"name", "objective", "horizon", "solved_return"}
    return has_all_fields and is_dumped_form(data, path)
