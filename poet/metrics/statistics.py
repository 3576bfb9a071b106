"""Estimates and 95% confidence intervals for scores with shape (runs, courses, ...).

The run is the sampling unit: one agent produces all the scores in a row, so they are correlated. An interval is
None for a single run.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

type FloatArray = NDArray[np.float64]

CONFIDENCE_LEVEL = 0.95
_TRIM_FRACTION = 0.25
_RESAMPLE_COUNT = 2000


class Estimate(NamedTuple):
    value: FloatArray
    interval: tuple[FloatArray, FloatArray] | None


@functools.cache
def _get_t_quantile(degrees_of_freedom: int) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, degrees_of_freedom))


def _make_t_estimate(value: FloatArray, run_values: FloatArray, degrees_of_freedom: int) -> Estimate:
    """Return `value` with a Student's t interval, using the standard error of the mean of `run_values`."""
    if len(run_values) < 2:
        return Estimate(value, None)
    half_width = _get_t_quantile(degrees_of_freedom) * np.sqrt(run_values.var(axis=0, ddof=1) / len(run_values))
    return Estimate(value, (value - half_width, value + half_width))


def estimate_mean(scores: FloatArray) -> Estimate:
    """Return the mean over runs and courses, with Student's t interval over runs."""
    run_means = scores.mean(axis=1)
    return _make_t_estimate(run_means.mean(axis=0), run_means, len(scores) - 1)


def estimate_iqm(scores: FloatArray) -> Estimate:
    """Return the interquartile mean over runs and courses, with a t interval from the winsorised variance.

    For one course this is the Tukey-McLaughlin interval. For several, winsorised scores are averaged within each run.
    """
    run_count, course_count = scores.shape[:2]
    pooled = np.sort(scores.reshape(run_count * course_count, *scores.shape[2:]), axis=0)
    trimmed_count = int(_TRIM_FRACTION * len(pooled))
    winsorised = scores.clip(pooled[trimmed_count], pooled[-1 - trimmed_count])
    retained_count = len(pooled) - 2 * trimmed_count
    return _make_t_estimate(
        stats.trim_mean(pooled, _TRIM_FRACTION, axis=0),
        winsorised.mean(axis=1) * len(pooled) / retained_count,
        min(run_count, retained_count) - 1,
    )


def bootstrap_stratified_iqm(scores: FloatArray) -> tuple[float, float] | None:
    """Return the percentile interval of Agarwal et al. (2021), which resamples runs independently for each course."""
    if len(scores) < 2:
        return None
    result = stats.bootstrap(
        tuple(scores.T),
        lambda *courses, axis: stats.trim_mean(np.concatenate(courses, axis=axis), _TRIM_FRACTION, axis=axis),
        n_resamples=_RESAMPLE_COUNT,
        confidence_level=CONFIDENCE_LEVEL,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def estimate_improvement_probability(scores: FloatArray, baseline: FloatArray) -> Estimate:
    """Return the probability that a run of `scores` beats a run of `baseline` on a random course. Ties count half.

    This is the normalised Mann-Whitney U statistic, averaged over courses. Its Wilson interval uses the effective
    sample size implied by DeLong's variance, and has positive width even if one group wins every comparison.
    """
    wins = (1 + np.sign(scores[:, None] - baseline[None]).mean(axis=2)) / 2
    probability = wins.mean()
    run_count, baseline_count = wins.shape
    if (min_count := min(wins.shape)) < 2:
        return Estimate(probability, None)
    variance = wins.mean(axis=1).var(ddof=1) / run_count + wins.mean(axis=0).var(ddof=1) / baseline_count
    # The effective sample size of one course under the null hypothesis.
    sample_size = 3 * run_count * baseline_count / (run_count + baseline_count + 1)
    if 0 < probability < 1:
        # The variance of few runs can be near 0 by chance, so the size is capped at that of independent courses.
        bernoulli_variance = probability * (1 - probability)
        sample_size = bernoulli_variance / max(variance, bernoulli_variance / (sample_size * scores.shape[1]))
    weight = _get_t_quantile(2 * (min_count - 1)) ** 2 / sample_size
    centre = (probability + weight / 2) / (1 + weight)
    half_width = np.sqrt(weight * probability * (1 - probability) + weight**2 / 4) / (1 + weight)
    return Estimate(
        probability, (np.clip(centre - half_width, 0, probability), np.clip(centre + half_width, probability, 1))
    )
