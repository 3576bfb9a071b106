"""Draw a comparison: a section of panels for each held-out suite, then one for the training metrics."""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from matplotlib.typing import LineStyleType, RcKeyType

from poet.metrics.report import describe_suite, escape_text
from poet.metrics.rows import ComparisonRow, HeldOutSummary, Interval, split_by_suite
from poet.metrics.runs import Curve, Suite
from poet.metrics.samples import Samples, SuiteSamples
from poet.metrics.statistics import Estimate, FloatArray, estimate_iqm, estimate_mean
from poet.outputs.files import save_figure

# The Okabe-Ito palette without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
_MARKERS = "os^Dv*PX<>hp"
_LINE_STYLES: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
RC_PARAMS: dict[RcKeyType, object] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
}
_TRAINING_TITLES = {
    "best_score": "Best score",
    "solved": "Environments solved",
    "mastered": "Environments mastered",
    "annecs": "ANNECS",
}
_AXES = ("env_steps", "seconds")
_POINT_COUNT = 101
_MAX_NAME_LENGTH = 12
_MAX_TICK_COUNT = 25
_MAX_CURVE_GROUPS = 20
_MAX_INTERVAL_PAIRS = 10
_MAX_ANNOTATED_GROUPS = 12
# Lengths in inches. The layout is explicit, because a layout engine takes seconds for this many panels.
_FIGURE_WIDTH, _LEGEND_LINE_HEIGHT, _HEADING_HEIGHT = 11.0, 0.19, 0.35
_LEFT_PADDING, _RIGHT_PADDING, _TOP_PADDING, _BOTTOM_PADDING = 0.7, 0.25, 0.35, 0.55

type Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class _GroupStyle:
    name: str
    """The label if it fits on an axis, or else the group's number in the legend."""
    colour: str
    marker: str
    line_style: LineStyleType


@dataclass(frozen=True)
class _PanelRow:
    panels: Sequence[Panel]
    column_count: int
    height: float
    heading: str = ""
    left_padding: float = _LEFT_PADDING


def save_comparison_figure(samples: Samples, rows: Sequence[ComparisonRow], path: Path) -> None:
    with matplotlib.rc_context(RC_PARAMS):
        save_figure(_draw_figure(samples, rows), path, "comparison", dpi=150)


def _draw_figure(samples: Samples, rows: Sequence[ComparisonRow]) -> Figure:
    use_numbers = max(map(len, samples.groups)) > _MAX_NAME_LENGTH or len(samples.groups) > 5
    styles = {
        label: _GroupStyle(
            str(index + 1) if use_numbers else escape_text(label),
            COLOURS[index % len(COLOURS)],
            _MARKERS[index % len(_MARKERS)],
            _LINE_STYLES[index // len(COLOURS) % len(_LINE_STYLES)],
        )
        for index, label in enumerate(samples.groups)
    }
    panel_rows = []
    for summaries in split_by_suite(rows):
        first = next(iter(summaries.values()))
        suite = Suite(first["suite"], first["sample"], tuple(first["courses"]))
        suite_samples = next(candidate for candidate in samples.suites if candidate.suite == suite)
        panel_rows += _plan_suite_panels(suite_samples, summaries, styles)
    panel_rows += _plan_training_panels(samples, rows, styles)

    entries = [
        textwrap.fill(f"{f'{style.name}: ' * use_numbers}{escape_text(label)} (n={len(samples.groups[label])})", 120)
        for label, style in styles.items()
    ]
    column_count = max(1, min(6, 158 // (max(map(len, entries)) + 10)))
    legend_line_count = math.ceil(sum(entry.count("\n") + 1 for entry in entries) / column_count)
    figure = _lay_out_panels(panel_rows, 0.15 + _LEGEND_LINE_HEIGHT * legend_line_count)
    handles = [
        Line2D([], [], color=style.colour, marker=style.marker, linestyle=style.line_style, markersize=5)
        for style in styles.values()
    ]
    figure.legend(handles, entries, loc="upper left", ncols=column_count, frameon=False, handlelength=3.5)
    return figure


def _lay_out_panels(panel_rows: Sequence[_PanelRow], legend_height: float) -> Figure:
    top = figure_height = sum(row.height + _HEADING_HEIGHT * bool(row.heading) for row in panel_rows)
    figure_height += legend_height
    figure = Figure((_FIGURE_WIDTH, figure_height))
    for row in panel_rows:
        if row.heading:
            top -= _HEADING_HEIGHT
            figure.text(0.012, (top + 0.05) / figure_height, row.heading, fontsize=11, fontweight="bold")
        top -= row.height
        cell_width = _FIGURE_WIDTH / row.column_count
        for column, draw_panel in enumerate(row.panels):
            bounds = (
                (column * cell_width + row.left_padding) / _FIGURE_WIDTH,
                (top + _BOTTOM_PADDING) / figure_height,
                (cell_width - row.left_padding - _RIGHT_PADDING) / _FIGURE_WIDTH,
                (row.height - _TOP_PADDING - _BOTTOM_PADDING) / figure_height,
            )
            draw_panel(figure.add_axes(bounds))
    return figure


def _select_curve_groups(scores: dict[str, float], score_name: str) -> tuple[list[str], str]:
    """Return the labels of the groups that get curves, and a note for the heading if some are omitted."""
    best = sorted(scores, key=lambda label: -scores[label])[:_MAX_CURVE_GROUPS]
    note = f" (curves: top {len(best)} groups by {score_name})" if len(best) < len(scores) else ""
    return [label for label in scores if label in best], note


def _plan_suite_panels(
    samples: SuiteSamples, summaries: dict[str, HeldOutSummary], styles: dict[str, _GroupStyle]
) -> list[_PanelRow]:
    estimate_panels: list[Panel] = [partial(_draw_iqm_intervals, summaries, styles)]
    pair_count = math.comb(len(summaries), 2)
    if pair_count:
        draw_panel = _draw_improvement_intervals if pair_count <= _MAX_INTERVAL_PAIRS else _draw_improvement_matrix
        estimate_panels.append(partial(draw_panel, summaries, styles))
    height = 1.3 + 0.22 * min(max(len(summaries), pair_count), _MAX_ANNOTATED_GROUPS)
    padding = _LEFT_PADDING + 0.13 * max(len(styles[label].name) for label in summaries)
    heading = describe_suite(next(iter(summaries.values())))
    course_titles = {
        course: f"{_shorten_text(escape_text(course), 28)}: mean return" for course in samples.suite.courses
    }

    if all(len(log.returns.values) == 1 for logs in samples.groups.values() for log in logs.values()):
        # One evaluation of each run, as `--on` makes, gives no curve.
        solved_rates = {label: (each["solved_rate"], each["solved_rate_interval"]) for label, each in summaries.items()}
        estimate_panels.append(partial(_draw_group_estimates, "Fraction of episodes solved", solved_rates, styles))
        for course, title in course_titles.items():
            scores = {label: summary["courses"][course] for label, summary in summaries.items()}
            means = {label: (score["mean"], score["mean_interval"]) for label, score in scores.items()}
            estimate_panels.append(partial(_draw_group_estimates, title, means, styles))
        return [
            _PanelRow(panels, 2, height, "" if index else _shorten_text(heading, 100), padding)
            for index, panels in enumerate(itertools.batched(estimate_panels, 2))
        ]

    labels, note = _select_curve_groups({label: summary["iqm"] for label, summary in summaries.items()}, "IQM")
    returns = [(styles[label], [log.returns for log in samples.groups[label].values()]) for label in labels]
    curve_panels: list[Panel] = [
        partial(_draw_curves, "IQM return, with 95% band", returns, estimate_iqm, axis, samples.env_steps)
        for axis in _AXES
    ]
    course_panels: list[Panel] = []
    for index, title in enumerate(course_titles.values()):
        course_returns = [
            (style, [Curve(curve.env_steps, curve.seconds, curve.values[:, [index]]) for curve in curves])
            for style, curves in returns
        ]
        course_panels.append(
            partial(_draw_curves, title, course_returns, estimate_mean, "env_steps", samples.env_steps)
        )
    return [
        _PanelRow(curve_panels, 2, 3.4, _shorten_text(heading, 100 - len(note)) + note),
        _PanelRow(estimate_panels, 2, height, left_padding=padding),
        *(_PanelRow(panels, 3, 2.4) for panels in itertools.batched(course_panels, 3)),
    ]


def _plan_training_panels(
    samples: Samples, rows: Sequence[ComparisonRow], styles: dict[str, _GroupStyle]
) -> list[_PanelRow]:
    """Plan panels for the metrics that vary. Without a suite, the best score is always drawn."""
    best_scores = {row["config"]: -math.inf if (mean := row["best_score"]["mean"]) is None else mean for row in rows}
    labels, note = _select_curve_groups(best_scores, "best score")
    panels: dict[str, list[Panel]] = {axis: [] for axis in _AXES}
    for name, title in _TRAINING_TITLES.items():
        groups = [
            (styles[label], [Curve(curve.env_steps, curve.seconds, curve.values[:, None]) for curve in curves])
            for label in labels
            if (curves := [run.metrics[name] for run in samples.groups[label] if name in run.metrics])
        ]
        values = {
            value for _, curves in groups for curve in curves for value in (curve.values.min(), curve.values.max())
        }
        if len(values) > 1 or (name == "best_score" and not samples.suites):
            for axis in _AXES:
                panels[axis].append(partial(_draw_curves, title, groups, estimate_mean, axis, samples.env_steps))
    heading = f"Training: mean over seeds, with 95% band{note}"
    by_steps, by_time = panels.values()
    if len(by_steps) <= 1:
        return [_PanelRow(by_steps + by_time, 2, 3.0, heading)] if by_steps else []
    return [_PanelRow(by_steps, len(by_steps), 2.6, heading), _PanelRow(by_time, len(by_time), 2.6)]


def _shorten_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-max_length // 2 :]}"


def _draw_curves(
    title: str,
    groups: Sequence[tuple[_GroupStyle, Sequence[Curve]]],
    estimate_statistic: Callable[[FloatArray], Estimate],
    axis: str,
    budget: int,
    axes: Axes,
) -> None:
    """Draw each group over the range that all of its runs cover. Curves have values of shape (points, courses)."""
    max_seconds = max((curve.seconds[-1] for _, curves in groups for curve in curves), default=0)
    time_unit = ("hours", 3600) if max_seconds > 3 * 3600 else ("minutes", 60) if max_seconds > 180 else ("seconds", 1)
    x_label, unit = ("environment steps", 1) if axis == "env_steps" else time_unit
    axes.set(title=title, xlabel=x_label)
    extremes = []
    for index, (style, curves) in enumerate(groups):
        start = max(curve.get_positions(axis)[0] for curve in curves)
        end = min(curve.get_positions(axis)[-1] for curve in curves)
        if start > end:
            continue
        positions = np.linspace(start, end, _POINT_COUNT)
        scores = np.array([curve.interpolate_values(axis, positions).T for curve in curves])
        value, interval = estimate_statistic(scores)
        axes.plot(
            positions / unit,
            value,
            color=style.colour,
            linestyle=style.line_style,
            linewidth=1.4,
            marker=style.marker,
            markersize=4,
            markevery=(index * 7 % 25, 25),
        )
        if interval:
            opacity = 0.2 if len(groups) <= 5 else 0.08
            axes.fill_between(positions / unit, *interval, color=style.colour, alpha=opacity, linewidth=0)
        extremes += [scores.min(), scores.max()]
    if extremes and (margin := 0.1 * (max(extremes) - min(extremes))):
        # A band from two or three seeds can be many times wider than the data.
        bottom, top = axes.get_ylim()
        axes.set_ylim(max(bottom, min(extremes) - margin), min(top, max(extremes) + margin))
    if axis == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.axvline(budget, color="0.5", linewidth=0.8, linestyle=":")
    axes.locator_params(nbins=5)


def _draw_point_estimate(axes: Axes, index: int, value: float, interval: Interval, style: _GroupStyle) -> None:
    if interval:
        axes.plot(interval, [index, index], color=style.colour, linewidth=1.2, marker="|")
    axes.plot(value, index, color=style.colour, marker=style.marker, markersize=6, markeredgecolor="white")


def _label_rows(axes: Axes, names: Sequence[str]) -> None:
    stride = math.ceil(len(names) / _MAX_TICK_COUNT)
    axes.set_yticks(range(0, len(names), stride), names[::stride])
    axes.set_ylim(len(names) - 0.5, -0.5)


def _draw_group_estimates(
    title: str, estimates: dict[str, tuple[float, Interval]], styles: dict[str, _GroupStyle], axes: Axes
) -> None:
    for index, (label, (value, interval)) in enumerate(estimates.items()):
        _draw_point_estimate(axes, index, value, interval, styles[label])
    axes.set(title=title, xlabel="line: 95% interval over seeds")
    _label_rows(axes, [styles[label].name for label in estimates])


def _draw_iqm_intervals(summaries: dict[str, HeldOutSummary], styles: dict[str, _GroupStyle], axes: Axes) -> None:
    for index, (label, summary) in enumerate(summaries.items()):
        if interval := summary["stratified_interval"]:
            axes.fill_between(interval, index - 0.25, index + 0.25, color=styles[label].colour, alpha=0.4, linewidth=0)
        _draw_point_estimate(axes, index, summary["iqm"], summary["interval"], styles[label])
    axes.set(title="IQM return", xlabel="line: 95% interval over seeds; bar: stratified bootstrap")
    _label_rows(axes, [styles[label].name for label in summaries])


def _draw_improvement_intervals(
    summaries: dict[str, HeldOutSummary], styles: dict[str, _GroupStyle], axes: Axes
) -> None:
    pairs = list(itertools.combinations(sorted(summaries, key=lambda label: -summaries[label]["iqm"]), 2))
    axes.axvline(0.5, color="0.5", linewidth=0.8, linestyle=":")
    for index, (label, other) in enumerate(pairs):
        improvement = summaries[label]["probability_of_improvement"][other]
        _draw_point_estimate(axes, index, improvement["probability"], improvement["interval"], styles[label])
    axes.set(title="Probability of improvement", xlabel="probability, with 95% interval", xlim=(-0.02, 1.02))
    _label_rows(axes, [f"{styles[label].name} > {styles[other].name}" for label, other in pairs])


def _draw_improvement_matrix(summaries: dict[str, HeldOutSummary], styles: dict[str, _GroupStyle], axes: Axes) -> None:
    names = [styles[label].name for label in summaries]
    matrix = np.full((len(names), len(names)), np.nan)
    for (row, label), (column, other) in itertools.permutations(enumerate(summaries), 2):
        improvement = summaries[label]["probability_of_improvement"][other]
        matrix[row, column] = probability = improvement["probability"]
        if len(names) <= _MAX_ANNOTATED_GROUPS:
            lower, upper = improvement["interval"] or (0, 1)
            text = f"{probability:.2f}{'' if lower <= 0.5 <= upper else '*'}"
            axes.text(column, row, text, fontsize=7, horizontalalignment="center", verticalalignment="center")
    # The colour range exceeds [0, 1], so that black text is legible on every cell.
    axes.imshow(matrix, cmap="RdBu", vmin=-0.4, vmax=1.4, aspect="auto", interpolation="none")
    x_label = "* the 95% interval excludes 0.5" if len(names) <= _MAX_ANNOTATED_GROUPS else "red: 0, blue: 1"
    axes.set(title="Probability that the row improves on the column", xlabel=x_label)
    _label_rows(axes, names)
    stride = math.ceil(len(names) / _MAX_ANNOTATED_GROUPS)
    axes.set_xticks(range(0, len(names), stride), names[::stride])
