"""The standard error of a mean."""

import numpy as np
from numpy.typing import ArrayLike


def compute_standard_error(samples: ArrayLike) -> float | None:
    """Return the standard error of the mean of `samples`, or None for fewer than two, where it is undefined."""
    values = np.asarray(samples, float)
    return float(values.std(ddof=1) / np.sqrt(values.size)) if values.size > 1 else None
