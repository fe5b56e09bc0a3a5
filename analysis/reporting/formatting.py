"""Text formatting of numbers and tables. This module does not import Matplotlib."""

import math

import pandas as pd

from gpoutlier.analysis.tables.durations import format_duration

_MIN_GROUPED_NUMBER = 1e4
_MAX_GROUPED_NUMBER = 1e9
_SHORT_PRECISION = 9
_FULL_PRECISION = 15


def format_number(value: float) -> str:
    """Format `value` with four significant digits, or as an integer between 10⁴ and 10⁹."""
    if _MIN_GROUPED_NUMBER <= abs(value) < _MAX_GROUPED_NUMBER:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def format_table(frame: pd.DataFrame) -> str:
    """Format `frame` for the terminal."""
    return str(frame.to_string(index=False, float_format=format_number, na_rep="-"))


def format_listed_count(count: int, max_count: int) -> str:
    """State how many outliers or events there are, of which a table lists at most `max_count`."""
    if count > max_count:
        return f"Of {count:,}, the {max_count} furthest from the curve are listed."
    return f"There are {count}." if count > 1 else "There is one."


def format_cell(cell: object) -> object:
    """Format an input value with enough digits to distinguish consecutive timestamps."""
    if isinstance(cell, pd.Timedelta):
        return format_duration(cell / pd.Timedelta(seconds=1))
    if isinstance(cell, float) and not math.isnan(cell):
        precision = _SHORT_PRECISION if abs(cell) < _MIN_GROUPED_NUMBER else _FULL_PRECISION
        return f"{cell:.{precision}g}"
    return cell
