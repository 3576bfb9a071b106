"""Write a run as one HTML page, or a sweep as an index page and a page for each run."""

import functools
from dataclasses import dataclass
from pathlib import Path

from environments.domain import select_engine
from poet.executors.launch import Start, launch
from poet.outputs.files import check_output_path
from poet.storage.checkpoints import list_checkpoint_iterations
from poet.storage.snapshots import Snapshot, load_snapshot
from poet.viewing.images import check_image_paths, write_images
from poet.viewing.pages import write_page
from poet.viewing.run_data import build_run_data

_PAGE_NAME = "gallery.html"
_SWEEP_PATTERNS = ("sweep.json", "*/checkpoints/*.zip", "*/*/checkpoints/*.zip")


@dataclass(frozen=True)
class _RunOutputs:
    run_directory: Path
    page_path: Path
    image_directory: Path | None


def gallery(
    folder: str | Path, out: str | Path | None = None, *, images: str | Path | None = None, trust: bool = False
) -> Path:
    """Write the page of the run or sweep in `folder`, by default as gallery.html there. Runs may still be going.

    A sweep's runs get their pages in their own directories, or with `out` in the directory STEM-runs beside it.
    """
    directory = Path(folder)
    outputs = _RunOutputs(directory, Path(out or directory / _PAGE_NAME), None if images is None else Path(images))
    if not _is_sweep(directory):
        return launch(functools.partial(_write_run, outputs, trust), None)

    from poet.viewing.sweep_index import write_sweep_index  # Matplotlib is slow to import.

    page_root = outputs.page_path.with_name(f"{outputs.page_path.stem}-runs") if out else directory
    runs = launch(lambda _: _check_sweep(outputs, page_root, trust), None)
    for run in runs:
        launch(functools.partial(_write_run, run, trust), None)  # Each run may have another domain and engine.
    page_paths = {run.run_directory: run.page_path for run in runs}
    launch(lambda _: write_sweep_index(directory, page_paths, outputs.page_path), None)
    return outputs.page_path


def _is_sweep(directory: Path) -> bool:
    has_nested_runs = any(next(directory.glob(pattern), None) for pattern in _SWEEP_PATTERNS)
    return has_nested_runs and not list_checkpoint_iterations(directory)


def _check_sweep(outputs: _RunOutputs, page_root: Path, trust: bool) -> list[_RunOutputs]:
    """Return the outputs of each run, or raise a `UserError` if any of them cannot be written."""
    from poet.metrics.runs import read_runs

    check_output_path(outputs.page_path, "gallery", ".html", ".htm")
    runs = []
    for run in read_runs([outputs.run_directory]):
        name = run.directory.relative_to(outputs.run_directory)
        image_directory = outputs.image_directory and outputs.image_directory / name
        runs.append(_RunOutputs(run.directory, page_root / name / _PAGE_NAME, image_directory))
        _load_and_check_run(runs[-1], trust)
    return runs


def _load_and_check_run(outputs: _RunOutputs, trust: bool) -> Snapshot:
    check_output_path(outputs.page_path, "gallery", ".html", ".htm")
    snapshot = load_snapshot(outputs.run_directory, trust=trust)
    if outputs.image_directory is not None:
        check_image_paths(snapshot.world, outputs.image_directory)
    return snapshot


def _write_run(outputs: _RunOutputs, trust: bool, start: Start) -> Path:
    snapshot = _load_and_check_run(outputs, trust)
    config = snapshot.world.config
    executor = start(config.genome.domain_name, select_engine(config.genome), config.imports)
    data = executor.run(build_run_data(outputs.run_directory, snapshot, trust))
    write_page("gallery", outputs.page_path, config.title, data)
    if outputs.image_directory is not None:
        write_images(snapshot.world, outputs.image_directory)
    return outputs.page_path
