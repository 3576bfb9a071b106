"""The estimators agree with plain implementations, and their intervals have the stated coverage."""

import random
import statistics

import numpy as np
import pytest
from scipy import stats

from poet.metrics.statistics import (
    bootstrap_stratified_iqm,
    estimate_improvement_probability,
    estimate_iqm,
    estimate_mean,
)


def draw_scores(rng, run_count, correlation=0.5, shift=0.0):
    """Return scores on six courses of different difficulty. `correlation` is between the courses of one run."""
    run_effects, noise = rng.normal(size=(run_count, 1)), rng.normal(size=(run_count, 6))
    return correlation**0.5 * run_effects + (1 - correlation) ** 0.5 * noise + np.linspace(-1, 1, 6) + shift


def compute_plain_iqm(values):
    ordered = sorted(values)
    return statistics.fmean(ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4])


@pytest.mark.parametrize("run_count", [2, 5, 8])
def test_estimates_match_references(run_count):
    rng = np.random.default_rng(run_count)
    scores, baseline = draw_scores(rng, run_count).round(), draw_scores(rng, 4).round()  # Rounding creates ties.
    assert estimate_iqm(scores).value == pytest.approx(compute_plain_iqm(scores.ravel()))
    assert estimate_mean(scores).interval == pytest.approx(stats.ttest_1samp(scores.mean(1), 0).confidence_interval())
    wins = [(x > y) + (x == y) / 2 for course in range(6) for x in scores[:, course] for y in baseline[:, course]]
    probability = estimate_improvement_probability(scores, baseline).value
    assert probability == pytest.approx(statistics.fmean(wins))
    assert probability == pytest.approx(stats.mannwhitneyu(scores, baseline).statistic.mean() / (4 * run_count))


def test_single_course_iqm_interval_is_tukey_mclaughlin():
    scores = draw_scores(np.random.default_rng(0), 12)[:, :1]
    assert estimate_iqm(scores).interval == pytest.approx(stats.mstats.trimmed_mean_ci(scores[:, 0], (0.25, 0.25)))


def test_stratified_bootstrap_matches_plain_resampling_and_repeats():
    scores, rng = draw_scores(np.random.default_rng(0), 5), random.Random(0)
    columns = scores.T.tolist()
    resampled = [compute_plain_iqm(x for column in columns for x in rng.choices(column, k=5)) for _ in range(10_000)]
    cut_points = statistics.quantiles(resampled, n=40)
    tolerance = 0.05 * (cut_points[-1] - cut_points[0])
    assert bootstrap_stratified_iqm(scores) == pytest.approx((cut_points[0], cut_points[-1]), abs=tolerance)
    assert bootstrap_stratified_iqm(scores) == bootstrap_stratified_iqm(scores)


@pytest.mark.parametrize("correlation", [0.0, 0.5])
def test_five_seed_interval_coverage(correlation):
    """Prints the coverage table of docs/comparing.md."""
    rng = np.random.default_rng(0)
    true_probability = stats.norm.cdf(0.7 / 2**0.5)
    outcomes = []
    for _ in range(1000):
        scores, improved = draw_scores(rng, 5, correlation), draw_scores(rng, 5, correlation, 0.7)
        cases = [
            (estimate_iqm(scores).interval, 0),
            (estimate_mean(scores).interval, 0),
            (estimate_improvement_probability(improved, scores).interval, true_probability),
        ]
        outcomes.append([lower <= expected <= upper for (lower, upper), expected in cases])
    coverage = np.mean(outcomes, axis=0)
    print(f"correlation {correlation}: coverage of IQM, mean, probability of improvement {coverage}")
    assert coverage.min() > 0.91 and coverage[:2].max() < 0.97


@pytest.mark.full
@pytest.mark.parametrize(("correlation", "max_coverage"), [(0.0, 0.94), (0.5, 0.75)])
def test_five_seed_stratified_bootstrap_undercovers(correlation, max_coverage):
    rng = np.random.default_rng(0)
    intervals = [bootstrap_stratified_iqm(draw_scores(rng, 5, correlation)) for _ in range(1000)]
    coverage = np.mean([lower <= 0 <= upper for lower, upper in intervals])
    print(f"correlation {correlation}: coverage of the stratified bootstrap {coverage}")
    assert 0.5 < coverage < max_coverage


@pytest.mark.parametrize(("run_count", "is_significant"), [(2, False), (3, False), (5, True)])
def test_complete_separation_is_significant_only_with_enough_seeds(run_count, is_significant):
    scores = draw_scores(np.random.default_rng(0), run_count)
    probability, (lower, upper) = estimate_improvement_probability(scores + 100, scores)
    assert (probability, lower > 0.5) == (1, is_significant) and lower < upper == 1
