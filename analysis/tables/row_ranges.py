"""Text for sets of rows in messages."""

import numpy as np

from gpoutlier.models.array_types import Array

_MIN_RANGE_LENGTH = 3


def format_row_ranges(indices: Array, max_ranges: int = 12) -> str:
    """Format sorted zero-based `indices` as one-based row numbers, such as "rows 2, 5-9".

    Rows after the first `max_ranges` runs of consecutive indices are only counted.
    """
    run_starts = np.flatnonzero(np.diff(indices) != 1)[:max_ranges] + 1
    runs = np.split(indices + 1, run_starts)
    noun = "rows" if len(indices) > 1 else "row"
    text = f"{noun} {', '.join(map(_format_run, runs[:max_ranges]))}"
    if len(runs) > max_ranges:
        text += f" and {len(runs[max_ranges]):,} more"
    return text


def _format_run(row_numbers: Array) -> str:
    if len(row_numbers) >= _MIN_RANGE_LENGTH:
        return f"{row_numbers[0]}-{row_numbers[-1]}"
    return ", ".join(map(str, row_numbers))
