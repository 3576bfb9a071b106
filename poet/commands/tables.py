"""Format a run's statistics as text, for the progress display and the command line."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from poet.metrics.score_format import LEVEL_NAMES, format_score

if TYPE_CHECKING:
    from rich.table import Table

    from poet.commands.evaluation import Evaluation
    from poet.metrics.course_scores import ScoreStatistics


def get_level_name(level: int) -> str:
    return LEVEL_NAMES[level] if 0 <= level < len(LEVEL_NAMES) else f"level {level}"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}h {minutes % 60:02d}m" if minutes >= 60 else f"{minutes}m {seconds:02d}s"


def format_counts(summary: Mapping[str, Any], return_scale: float) -> str:
    best_score = summary["best_score"]
    best_score_text = "" if best_score is None else f", best score {format_score(best_score, return_scale)}"
    return (
        f"iteration {summary['iteration']}, {summary['env_steps'] / 1e6:,.1f}M steps | {summary['active']} active, "
        f"{summary['admitted']} admitted, {summary['solved']} solved, {summary.get('mastered', 0)} mastered, "
        f"{summary['transfers']} transfers, ANNECS {summary['annecs']}{best_score_text}"
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """Cells are plain text, whatever brackets they contain."""
    from rich.table import Table
    from rich.text import Text

    result = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        result.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    return result


def build_pairs_table(pairs: Iterable[Mapping[str, Any]], return_scale: float) -> "Table":
    def format_row(pair: Mapping[str, Any]) -> Sequence[object]:
        score = None if pair["score"] is None else format_score(pair["score"], return_scale)
        success_rate = None if pair.get("success_rate") is None else f"{pair['success_rate']:.0%}"
        milestone = "mastered" if pair.get("mastered") else "solved" * pair["solved"]
        state = ", ".join(filter(None, [milestone, get_level_name(pair["level"])]))
        return pair["id"], pair["parent"], pair["environment"], score, success_rate, state

    return table(("pair", "parent", "environment", "score", "success", ""), map(format_row, pairs))


def build_scores_table(evaluation: "Evaluation", course_name: str) -> "Table":
    """`course_name` labels an evaluation on one course. Only a domain with a `failure_feature` has a `fell` column."""
    from environments.domain import get_domain

    has_falls = get_domain(evaluation["domain"]).failure_feature is not None

    def format_return(value: float) -> str:
        return format_score(value, evaluation["return_scale"], significant_digits=4)

    def format_row(name: str, statistics: "ScoreStatistics") -> Sequence[object]:
        error = "" if statistics["stderr"] is None else f" ± {format_return(statistics['stderr'])}"
        returns = f"{format_return(statistics['mean'])}{error}", format_return(statistics["median"])
        return name, *returns, f"{statistics['solved_rate']:.0%}", *[f"{statistics['fall_rate']:.0%}"] * has_falls

    courses = evaluation.get("courses", {})
    rows = [*map(format_row, courses, courses.values()), format_row("overall" if courses else course_name, evaluation)]
    return table(("course", "mean return", "median", "solved", *["fell"] * has_falls), rows)
