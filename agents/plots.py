"""What a stage or a learner gives `poet figures` to draw."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Plot(NamedTuple):
    name: str
    """The file's name, without a suffix."""
    x_label: str
    y_label: str
    series: Mapping[str, Sequence[Sequence[float]]]
    """(x, y) points, by label."""
    is_scatter: bool = False
