"""Parse the `--steps` option. Only the standard library is imported."""

import contextlib
from decimal import Decimal, InvalidOperation

from environments.core.errors import UserError

type StepCount = int | float | str
MAX_STEP_COUNT = 10**13


def parse_step_count(steps: StepCount) -> int:
    """Return `steps` as an integer. It may be a number, or text such as `5e6` or `5_000_000`."""
    with contextlib.suppress(InvalidOperation):
        count = Decimal(str(steps))
        if 0 <= count <= MAX_STEP_COUNT and count == count.to_integral_value():
            return int(count)
    raise UserError(
        f"--steps must be an integer from 0 to {MAX_STEP_COUNT:.0e}, such as 5e6 or 5_000_000, got {steps!r:.40}."
    )
