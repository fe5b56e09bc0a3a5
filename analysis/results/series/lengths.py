"""Lengths along the predictor, such as horizons and periods, as text."""

import math
import re

from gpoutlier.analysis.results.series.regular_grid import SECONDS_PER_DAY, SECONDS_PER_MONTH

_UNITS = {  # the symbol, and the name and seconds, in descending order
    "y": ("year", 12 * SECONDS_PER_MONTH),
    "mo": ("month", SECONDS_PER_MONTH),
    "w": ("week", 7 * SECONDS_PER_DAY),
    "d": ("day", SECONDS_PER_DAY),
    "h": ("hour", 3600.0),
    "min": ("minute", 60.0),
    "s": ("second", 1.0),
}
_LENGTH = re.compile(r"\s*(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)\s*([a-z]*)\s*")
_WHOLE_COUNT_TOLERANCE = 1e-3


def parse_length(text: str) -> tuple[float, bool]:
    """Return the length, NaN if `text` is invalid, and whether it is a duration in seconds."""
    if match := _LENGTH.fullmatch(text.lower()):
        if not match[2]:
            return float(match[1]), False
        for symbol, (name, seconds) in _UNITS.items():
            if match[2] in (symbol, name, f"{name}s"):
                return float(match[1]) * seconds, True
    return math.nan, False


def describe_length(length: float, is_time: bool) -> str:
    """Format `length`, which is in seconds if `is_time`, as in "1 week" or "12.42 hours"."""
    if not is_time:
        return f"{length:.4g}"
    for name, seconds in _UNITS.values():
        count = length / seconds
        is_one = abs(count - 1.0) < _WHOLE_COUNT_TOLERANCE
        if is_one:
            return f"1 {name}"
        if count >= 2:
            return f"{count:.4g} {name}s"
    return f"{length:.4g} seconds"
