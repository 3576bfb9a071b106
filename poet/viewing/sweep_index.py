"""A sweep's index page: the figure and tables of `compare`, and a link to each run's gallery."""

import base64
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from rich.table import Table

from poet.metrics.figure import save_comparison_figure
from poet.metrics.recipes import group_by_recipe
from poet.metrics.report import escape_text, format_comparison
from poet.metrics.rows import compute_rows
from poet.metrics.runs import read_runs
from poet.metrics.samples import select_samples
from poet.viewing.pages import write_page


def write_sweep_index(sweep_directory: Path, page_paths: Mapping[Path, Path], index_path: Path) -> None:
    """`page_paths` maps each run's directory to its gallery. Links are relative, so the pages can move together."""
    runs = read_runs(list(page_paths))
    samples = select_samples(runs)
    rows = compute_rows(samples)
    with tempfile.TemporaryDirectory() as directory:
        save_comparison_figure(samples, rows, Path(directory, "figure.svg"))
        figure = base64.b64encode(Path(directory, "figure.svg").read_bytes()).decode()
    compared_runs = {run for members in samples.groups.values() for run in members}
    groups = {
        escape_text(label): [
            {
                "name": escape_text(str(run.directory.relative_to(sweep_directory))),
                "link": quote(os.fsencode(os.path.relpath(page_paths[run.directory], index_path.parent))),
                "env_steps": run.env_steps,
                "is_compared": run in compared_runs,
            }
            for run in members
        ]
        for label, members in group_by_recipe(runs).items()
    }
    report = [item if isinstance(item, str) else _get_table_rows(item) for item in format_comparison(rows)]
    data = {"figure": f"data:image/svg+xml;base64,{figure}", "report": report, "groups": groups}
    write_page("gallery", index_path, escape_text(sweep_directory.resolve().name), data, "sweep")


def _get_table_rows(table: Table) -> list[tuple[str, ...]]:
    """Return the text of the header, and then of each row."""
    return list(zip(*([str(cell) for cell in (column.header, *column.cells)] for column in table.columns), strict=True))
