"""How scores are rounded for status rows, events and logs."""

import math

_MIN_DECIMALS = 2
_MIN_SIGNIFICANT_DIGITS = 5


def round_score(score: float) -> float:
    """Round to 2 decimals, or to 5 significant digits if that keeps more, so that any reward scale stays legible."""
    if not score or not math.isfinite(score):
        return float(score)
    exponent = math.floor(math.log10(abs(score)))
    return round(float(score), max(_MIN_DECIMALS, _MIN_SIGNIFICANT_DIGITS - 1 - exponent))
