"""Format scores with a precision that suits the scale of a domain's returns, and name difficulty levels."""

import math
from collections.abc import Iterable

LEVEL_NAMES = ("", "challenging", "very challenging", "extremely challenging")
"""Indexed by `Difficulty.level`. A genome that defines no difficulty classes has level 0."""
_MAX_DECIMALS = 8


def format_score(score: float, return_scale: float, significant_digits: int = 3) -> str:
    """Show `score` with the decimals that give a return of `return_scale` about `significant_digits` digits."""
    decimals = significant_digits - 1 - round(math.log10(return_scale))
    return f"{score:z.{min(max(decimals, 0), _MAX_DECIMALS)}f}"


def estimate_return_scale(scores: Iterable[float | None]) -> float:
    """Return the largest magnitude in `scores`, for output whose genome is not at hand."""
    return max((abs(score) for score in scores if score and math.isfinite(score)), default=1.0)
