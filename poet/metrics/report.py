"""Format the rows of a comparison as terminal tables and as CSV records."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from rich.table import Table
from rich.text import Text

from poet.metrics.rows import ComparisonRow, HeldOutSummary, Interval, MetricSummary, ScoreSummary, split_by_suite
from poet.metrics.runs import OWN_COURSE, TRAINING_METRICS

_MAX_TABLE_GROUPS = 5
_MAX_TABLE_METRICS = 4
_CSV_COLUMNS = "config suite sample course metric baseline env_steps seed_count value stderr lower upper".split()


def escape_text(text: str) -> str:
    """Replace control characters in a user's text with their escape sequences."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def describe_suite(summary: HeldOutSummary) -> str:
    actions = ", sampled actions" if summary["sample"] else ""
    is_own_course = summary["suite"] == OWN_COURSE and list(summary["courses"]) == [OWN_COURSE]
    subject = "Each run's foremost course" if is_own_course else f"Held-out suite '{escape_text(summary['suite'])}'"
    return f"{subject}{actions}, at {summary['env_steps']:,} steps"


def format_comparison(rows: Sequence[ComparisonRow]) -> list[Table | str]:
    """Return the tables and lines to print for the result of `compare`. Strings are plain text, not markup."""
    budget = rows[0]["env_steps"]["mean"]
    items: list[Table | str] = [
        f"Training, at {budget:,.0f} steps in every run [95% interval]:",
        *(_make_training_table(rows, names) for names in itertools.batched(TRAINING_METRICS[1:], _MAX_TABLE_METRICS)),
    ]
    for summaries in split_by_suite(rows):
        first_summary = next(iter(summaries.values()))
        scores = [score for summary in summaries.values() for score in summary["courses"].values()]
        decimals = _select_decimals(score["mean"] for score in scores)
        items += [f"\n{describe_suite(first_summary)} [95% interval]:", _make_held_out_table(summaries, decimals)]
        items += ["\nMean return by course:", *_make_course_tables(summaries, decimals)]
        if len(summaries) > 1:
            items += _format_improvements(summaries)
    return items


def _make_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(escape_text(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(escape_text(cell)) for cell in row))
    return table


def _select_decimals(values: Iterable[float]) -> int:
    """Return the number of decimals that shows the largest of `values` to 3 significant digits, or 4 from 1 up."""
    magnitude = max(map(abs, values), default=0)
    return max(0, 3 - math.floor(math.log10(magnitude)) - (magnitude < 1)) if magnitude else 1


def _format_estimate(value: float, interval: Interval, number_format: str) -> str:
    bounds = f" [{interval[0]:{number_format}}, {interval[1]:{number_format}}]" if interval else ""
    return f"{value:{number_format}}{bounds}"


def _format_seeds(seeds: Sequence[int]) -> str:
    is_range = len(seeds) > 3 and seeds[-1] - seeds[0] == len(seeds) - 1
    return f"{seeds[0]}-{seeds[-1]}" if is_range else " ".join(map(str, seeds))


def _get_metric(row: ComparisonRow, name: str) -> MetricSummary:
    return cast(Mapping[str, MetricSummary], row)[name]


def _make_training_table(rows: Sequence[ComparisonRow], metric_names: Sequence[str]) -> Table:
    columns = {"config": [row["config"] for row in rows], "seeds": [_format_seeds(row["seeds"]) for row in rows]}
    for name in metric_names:
        summaries = [_get_metric(row, name) for row in rows]
        decimals = _select_decimals(summary["mean"] or 0 for summary in summaries) if name == "best_score" else 1
        columns[name] = [
            "" if (mean := summary["mean"]) is None else _format_estimate(mean, summary["interval"], f"z.{decimals}f")
            for summary in summaries
        ]
    return _make_table(list(columns), zip(*columns.values(), strict=True))


def _make_held_out_table(summaries: dict[str, HeldOutSummary], decimals: int) -> Table:
    return _make_table(
        ("config", "seeds", "IQM", "mean", "solved"),
        (
            (
                label,
                _format_seeds(summary["seeds"]),
                _format_estimate(summary["iqm"], summary["interval"], f"z.{decimals}f"),
                _format_estimate(summary["mean"], summary["mean_interval"], f"z.{decimals}f"),
                _format_estimate(summary["solved_rate"], summary["solved_rate_interval"], ".0%"),
            )
            for label, summary in summaries.items()
        ),
    )


def _make_course_tables(summaries: dict[str, HeldOutSummary], decimals: int) -> Iterator[Table]:
    """Yield tables with a row for each course and a column for each group, a few groups in each."""
    for labels in itertools.batched(summaries, _MAX_TABLE_GROUPS):
        columns = [
            [
                _format_estimate(score["mean"], score["mean_interval"], f"z.{decimals}f")
                for score in summaries[label]["courses"].values()
            ]
            for label in labels
        ]
        yield _make_table(("course", *labels), zip(summaries[labels[0]]["courses"], *columns, strict=True))


def _format_improvements(summaries: dict[str, HeldOutSummary]) -> list[Table | str]:
    """List every pair of groups, or with many groups only the pairs that include the highest IQM."""
    ranked = sorted(summaries, key=lambda label: -summaries[label]["iqm"])
    is_complete = len(ranked) <= _MAX_TABLE_GROUPS
    pairs = itertools.combinations(ranked, 2) if is_complete else ((ranked[0], other) for other in ranked[1:])
    rows = []
    for label, other in pairs:
        improvement = summaries[label]["probability_of_improvement"][other]
        rows.append((label, other, _format_estimate(improvement["probability"], improvement["interval"], ".2f")))
    note = "" if is_complete else ", for the highest IQM (JSON and CSV have every pair)"
    return [f"\nProbability of improvement{note}:", _make_table(("X", "Y", "P(X > Y)"), rows)]


def make_csv_records(rows: Sequence[ComparisonRow]) -> list[dict[str, object]]:
    """Return a tidy table, with one record for each estimate."""
    records = []

    def add_record(metric: str, value: float | None, interval: Interval = None, **fields: object) -> None:
        lower, upper = interval or (None, None)
        record = fields | {"metric": metric, "value": value, "lower": lower, "upper": upper}
        records.append(dict.fromkeys(_CSV_COLUMNS) | record)

    def add_scores(score: ScoreSummary, fields: dict[str, Any]) -> None:
        add_record("mean", score["mean"], score["mean_interval"], **fields)
        add_record("iqm", score["iqm"], score["interval"], **fields)
        add_record("solved_rate", score["solved_rate"], score["solved_rate_interval"], **fields)

    for row in rows:
        budget = round(row["env_steps"]["mean"] or 0)
        fields: dict[str, Any] = {"config": row["config"], "env_steps": budget, "seed_count": len(row["seeds"])}
        for name in TRAINING_METRICS[1:]:
            metric = _get_metric(row, name)
            add_record(name, metric["mean"], metric["interval"], stderr=metric["stderr"], **fields)
        for summary in filter(None, [row["held_out"], *row["other_held_out"]]):
            fields |= {"suite": summary["suite"], "sample": summary["sample"], "env_steps": summary["env_steps"]}
            fields["seed_count"] = len(summary["seeds"])
            add_scores(summary, fields)
            add_record("iqm_stratified", summary["iqm"], summary["stratified_interval"], **fields)
            for course, score in summary["courses"].items():
                add_scores(score, fields | {"course": course})
            for other, improvement in summary["probability_of_improvement"].items():
                probability, interval = improvement["probability"], improvement["interval"]
                add_record("probability_of_improvement", probability, interval, baseline=other, **fields)
    return records
