"""Reduce long series to a size that a page can show."""

from collections.abc import Sequence

import numpy as np

type Point = tuple[float, float]


def subsample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return up to `max_count` evenly spaced items, with the first and the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(len(items), max_count)).round().astype(int)]


def subsample_with_peak(points: Sequence[Point], max_count: int) -> list[Point]:
    """As `subsample_evenly`, plus the point of highest value."""
    indices = range(len(points))
    peak_indices = [max(indices, key=lambda index: points[index][1])] if points else []
    return [points[index] for index in sorted({*subsample_evenly(indices, max_count), *peak_indices})]
