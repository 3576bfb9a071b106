"""Compare runs, with the seeds of one recipe grouped. Unless `on` is given, only summaries and logs are read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from environments.core.errors import UserError
from poet.metrics.report import make_csv_records
from poet.metrics.rows import ComparisonRow, compute_rows
from poet.metrics.runs import read_runs
from poet.metrics.samples import select_samples
from poet.outputs.files import check_output_path, save_csv

if TYPE_CHECKING:
    from poet.loading.suites import SuiteLike


def compare(
    folders: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    steps: int | None = None,
    ignore: str | Sequence[str] = (),
    on: "SuiteLike | None" = None,
    episodes: int = 100,
    engine: str | None = None,
    threads: int | None = None,
    trust: bool = False,
) -> list[ComparisonRow]:
    """Return a row of statistics for each recipe among the runs in or beneath `folders`.

    Runs are compared at `steps` environment steps, by default the most that all reached. `out` gets a figure
    (.png, .svg, .pdf) or a table (.csv). Excluded runs are reported as warnings on the `poet` logger.
    Runs that differ only at or beneath the dotted keys in `ignore` have one recipe.
    With the suite `on`, each run's latest agent plays `episodes` on each of its courses, on `engine`, in place of the
    logged scores. With `on="own"`, it plays its own course.
    """
    directories = [folders] if isinstance(folders, str | Path) else list(folders)
    if not directories:
        raise UserError("Give the directories of the runs to compare.")
    if engine is not None and on is None:
        raise UserError("--engine needs --on: without it, no episodes are played.")
    path = None if out is None else check_output_path(out, "comparison", ".png", ".svg", ".pdf", ".csv")
    samples = select_samples(read_runs(directories), steps, [ignore] if isinstance(ignore, str) else ignore)
    if on is not None:
        from poet.metrics.course_scores import get_episode_seeds  # These import the engines.
        from poet.metrics.final_scores import score_latest_agents

        samples = score_latest_agents(samples, on, get_episode_seeds(0, episodes), engine, threads, trust)
    rows = compute_rows(samples)
    if path and path.suffix.lower() == ".csv":
        save_csv(make_csv_records(rows), path, "comparison")
    elif path:
        from poet.metrics.figure import save_comparison_figure  # Matplotlib is slow to import.

        save_comparison_figure(samples, rows, path)
    return rows
