"""Small numerical functions for kernels, on scalars or vectors."""

from environments.core.kernels.dialect import inline
from environments.core.kernels.vectors import Real, select_max, select_min


@inline
def clamp(value: Real, low: Real, high: Real) -> Real:
    return select_min(high, select_max(low, value))
