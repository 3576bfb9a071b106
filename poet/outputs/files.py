"""Write the files that the user asks for, without replacing a run's files or a file that POET did not write.

Check the path before doing the work, then write through a temporary file:

    path = check_output_path(out, "comparison", ".png", ".svg", ".pdf", ".csv")
    save_figure(figure, path, "comparison", dpi=150)  # Or save_image, save_svg, save_csv, save_text, open_output.

Each output carries the marker of its kind, by which a later command recognises that it may replace the file.
`save_figure` and `save_image` put it in the metadata. `save_csv` puts it in a last column, `generator`.
"""

import contextlib
import csv
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from environments.core.errors import UserError
from poet.outputs.markers import CSV_MARKER_COLUMN, OutputKind, format_marker, is_marked_output
from poet.storage.checkpoints import list_checkpoint_iterations
from poet.storage.logs import FORMULA_PREFIXES, LOGS

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

    from environments.genome import Genome

_RUN_ENTRIES = {".lock", "config.yaml", "checkpoints", "chunks", "backups", "tensorboard", *LOGS}


def check_output_path(out: str | Path, kind: OutputKind, *suffixes: str) -> Path:
    """Return `out` as a path, or raise `UserError` unless an output of `kind` may be written there."""
    path = Path(out)
    if suffixes and path.suffix.lower() not in suffixes:
        raise UserError(f"Cannot tell what to write to '{path}'. Its name must end in one of: {', '.join(suffixes)}.")
    if "\0" in str(path):
        raise UserError(f"Cannot write {str(path)!r}: the path contains a NUL byte.")
    with _report_write_errors(path):
        _refuse_run_entry(path)
        target = Path(os.path.realpath(path))  # Also what `missing/../file` names once `missing` is created.
        try:
            status = (path if os.path.exists(path) else target).stat()
        except FileNotFoundError:
            return path
        if stat.S_ISDIR(status.st_mode):
            raise UserError(f"{path} is a directory. Give the name of a file.")
        if stat.S_ISREG(status.st_mode):
            if status.st_size and not _is_own_output(target, kind, path.suffix.lower()):
                raise UserError(
                    f"{path} already exists and is not a POET {kind} file, so it is not overwritten. "
                    "Choose another output path, or delete the file first."
                )
            target.open("r+b").close()  # Renaming over a read-only file would succeed.
    return path


def _is_own_output(path: Path, kind: OutputKind, suffix: str) -> bool:
    from poet.outputs.unmarked import is_unmarked_output

    suffix = {".htm": ".html", ".yml": ".yaml"}.get(suffix, suffix)
    return is_marked_output(path, kind, suffix) or is_unmarked_output(path, kind, suffix)


def _refuse_run_entry(path: Path) -> None:
    """Test `path` as typed and as resolved, because either it or a run's entry may be a symbolic link."""
    for candidate in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        for entry in (candidate, *candidate.parents):
            if entry.name.lower() in _RUN_ENTRIES and list_checkpoint_iterations(entry.parent):
                raise UserError(
                    f"Cannot write {path}: {entry.name} belongs to the run in {entry.parent}. "
                    "Choose another output path."
                )


@contextlib.contextmanager
def _report_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextlib.contextmanager
def open_output(path: Path, kind: OutputKind) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`, which replaces `path` if the block succeeds."""
    check_output_path(path, kind)
    with _report_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        is_stream = path.exists() and not path.is_file()  # Such as /dev/stdout.
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(prefix=".poet-", dir=None if is_stream else target.parent) as directory:
            temporary_path = Path(directory, path.name)
            yield temporary_path
            if is_stream:
                path.write_bytes(temporary_path.read_bytes())
                return
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)


def save_text(text: str, path: Path, kind: OutputKind) -> None:
    """Write `text` as UTF-8. It must contain its own marker."""
    with open_output(path, kind) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_genome(genome: "Genome", path: Path) -> None:
    from poet.config.code_paths import anchor_code_paths
    from poet.config.yaml_files import to_yaml

    save_text(to_yaml(anchor_code_paths(genome.to_dict(), path)), path, "genome")


def save_svg(document: str, path: Path, kind: OutputKind) -> None:
    """Write an SVG `document`, from its root element on, with the marker as that element's first child."""
    root = document[document.index("<svg") :]
    save_text(root.replace(">", f"><metadata>{format_marker(kind)}</metadata>", 1), path, kind)


def save_image(image: "Image", path: Path, kind: OutputKind, **options: Any) -> None:
    """Write a PNG file. `options` go to `Image.save`."""
    from PIL.PngImagePlugin import PngInfo

    metadata = PngInfo()
    metadata.add_text("Software", format_marker(kind))
    with open_output(path, kind) as temporary_path:
        image.save(temporary_path, "PNG", pnginfo=metadata, **options)


def save_figure(figure: "Figure", path: Path, kind: OutputKind, **options: Any) -> None:
    """Write a PNG, SVG or PDF file, by the suffix of `path`. `options` go to `Figure.savefig`."""
    key = "Software" if path.suffix.lower() == ".png" else "Creator"
    with open_output(path, kind) as temporary_path:
        figure.savefig(temporary_path, metadata={key: format_marker(kind)}, **options)


def save_csv(rows: Iterable[Mapping[str, object]], path: Path, kind: OutputKind) -> None:
    """Write `rows` under a header of all their keys. Text that a spreadsheet would evaluate gets a leading `'`."""
    escaped_rows = [{key: _escape_formula(value) for key, value in row.items()} for row in rows]
    columns = [*dict.fromkeys(key for row in escaped_rows for key in row), CSV_MARKER_COLUMN]
    with open_output(path, kind) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({**row, CSV_MARKER_COLUMN: format_marker(kind)} for row in escaped_rows)


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value
