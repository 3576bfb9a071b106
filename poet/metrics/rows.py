"""Compute the result of a comparison: one JSON row for each group."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from poet.metrics.runs import Curve, Run
from poet.metrics.samples import Samples, SuiteSamples
from poet.metrics.standard_error import compute_standard_error
from poet.metrics.statistics import (
    Estimate,
    FloatArray,
    bootstrap_stratified_iqm,
    estimate_improvement_probability,
    estimate_iqm,
    estimate_mean,
)

type Interval = list[float] | None


class MetricSummary(TypedDict):
    mean: float | None
    stderr: float | None
    interval: Interval


class ScoreSummary(TypedDict):
    mean: float
    mean_interval: Interval
    iqm: float
    interval: Interval
    solved_rate: float
    solved_rate_interval: Interval


class Improvement(TypedDict):
    probability: float
    interval: Interval


class HeldOutSummary(ScoreSummary):
    suite: str
    sample: bool
    env_steps: int
    seeds: list[int]
    stratified_interval: Interval
    courses: dict[str, ScoreSummary]
    probability_of_improvement: dict[str, Improvement]


class ComparisonRow(TypedDict):
    config: str
    seeds: list[int]
    runs: list[str]
    env_steps: MetricSummary
    seconds: MetricSummary
    admitted: MetricSummary
    solved: MetricSummary
    mastered: MetricSummary
    annecs: MetricSummary
    hardest_solved: MetricSummary
    hardest_mastered: MetricSummary
    best_score: MetricSummary
    held_out: HeldOutSummary | None
    other_held_out: list[HeldOutSummary]


def compute_rows(samples: Samples) -> list[ComparisonRow]:
    suites = [_summarise_suite(suite_samples) for suite_samples in samples.suites]
    return [
        _make_row(label, runs, samples.env_steps, [summaries[label] for summaries in suites if label in summaries])
        for label, runs in samples.groups.items()
    ]


def split_by_suite(rows: Iterable[ComparisonRow]) -> list[dict[str, HeldOutSummary]]:
    """Return, for each suite, the summaries of the groups that were scored on it, by group label."""
    suites: dict[tuple[object, ...], dict[str, HeldOutSummary]] = {}
    for row in rows:
        for summary in filter(None, [row["held_out"], *row["other_held_out"]]):
            suites.setdefault((summary["suite"], summary["sample"], *summary["courses"]), {})[row["config"]] = summary
    return list(suites.values())


def _make_row(label: str, runs: Sequence[Run], env_steps: int, held_out: list[HeldOutSummary]) -> ComparisonRow:
    def summarise_metric(name: str) -> MetricSummary:
        values = _interpolate_curves([run.metrics[name] for run in runs if name in run.metrics], env_steps)
        return _summarise_values(values[np.isfinite(values)], -np.inf if name == "best_score" else 0.0)

    return {
        "config": label,
        "seeds": [run.seed for run in runs],
        "runs": [str(run.directory) for run in runs],
        "env_steps": _summarise_values(np.full(len(runs), float(env_steps)), 0.0),
        "seconds": summarise_metric("seconds"),
        "admitted": summarise_metric("admitted"),
        "solved": summarise_metric("solved"),
        "mastered": summarise_metric("mastered"),
        "annecs": summarise_metric("annecs"),
        "hardest_solved": summarise_metric("hardest_solved"),
        "hardest_mastered": summarise_metric("hardest_mastered"),
        "best_score": summarise_metric("best_score"),
        "held_out": held_out[0] if held_out else None,
        "other_held_out": held_out[1:],
    }


def _summarise_values(values: FloatArray, minimum: float) -> MetricSummary:
    """Summarise one value for each run. The interval is clipped at `minimum`."""
    if not len(values):
        return {"mean": None, "stderr": None, "interval": None}
    estimate = estimate_mean(values[:, None])
    return {
        "mean": float(estimate.value),
        "stderr": compute_standard_error(values),
        "interval": _serialise_interval(estimate, minimum),
    }


def _interpolate_curves(curves: Iterable[Curve], env_steps: int) -> FloatArray:
    return np.array([curve.interpolate_values("env_steps", [env_steps])[0] for curve in curves])


def _summarise_suite(samples: SuiteSamples) -> dict[str, HeldOutSummary]:
    returns_by_label = {
        label: _interpolate_curves((log.returns for log in logs.values()), samples.env_steps)
        for label, logs in samples.groups.items()
    }
    summaries: dict[str, HeldOutSummary] = {}
    for label, logs in samples.groups.items():
        returns = returns_by_label[label]
        solved_rates = _interpolate_curves((log.solved_rates for log in logs.values()), samples.env_steps)
        stratified_interval = bootstrap_stratified_iqm(returns)
        summaries[label] = {
            "suite": samples.suite.name,
            "sample": samples.suite.sample,
            "env_steps": samples.env_steps,
            "seeds": list(logs),
            **_summarise_scores(returns, solved_rates),
            "stratified_interval": list(stratified_interval) if stratified_interval else None,
            "courses": {
                course: _summarise_scores(returns[:, [index]], solved_rates[:, [index]])
                for index, course in enumerate(samples.suite.courses)
            },
            "probability_of_improvement": {
                other_label: _summarise_improvement(returns, baseline)
                for other_label, baseline in returns_by_label.items()
                if other_label != label
            },
        }
    return summaries


def _summarise_scores(returns: FloatArray, solved_rates: FloatArray) -> ScoreSummary:
    mean, iqm, solved_rate = estimate_mean(returns), estimate_iqm(returns), estimate_mean(solved_rates)
    return {
        "mean": float(mean.value),
        "mean_interval": _serialise_interval(mean),
        "iqm": float(iqm.value),
        "interval": _serialise_interval(iqm),
        "solved_rate": float(solved_rate.value),
        "solved_rate_interval": _serialise_interval(solved_rate, 0.0, 1.0),
    }


def _summarise_improvement(returns: FloatArray, baseline: FloatArray) -> Improvement:
    estimate = estimate_improvement_probability(returns, baseline)
    return {"probability": float(estimate.value), "interval": _serialise_interval(estimate)}


def _serialise_interval(estimate: Estimate, minimum: float = -np.inf, maximum: float = np.inf) -> Interval:
    if estimate.interval is None:
        return None
    return [max(float(estimate.interval[0]), minimum), min(float(estimate.interval[1]), maximum)]
