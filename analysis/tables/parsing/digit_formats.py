"""Dates and times that are written as bare digits, such as 20240131, 202401 and 0015."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import CellError, ValueKind, is_padded

_DATE_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_TIME_FORMATS = {4: "%H%M", 6: "%H%M%S"}
_WIDTHS = {text: width for each in (_DATE_FORMATS, _TIME_FORMATS) for width, text in each.items()}
_DATE_NAME = re.compile(r"dat[eau]|day|month|period|time|ymd?\b|yyyy|fecha", re.IGNORECASE)
_TIME_NAME = re.compile(r"time|hhmm|hour|clock|utc|gmt|zeit|heure|hora", re.IGNORECASE)
_YEAR_RANGE = (1800, 2199)
# Few other numbers are all valid dates by chance, so this many need no supporting column name.
_MIN_DISTINCT_DATES = 5
# A column with a few impossible dates is still dates, so that those cells are reported.
_MIN_VALID_FRACTION = 0.9
_SAMPLE_SIZE = 2000
_STRPTIME_EPOCH = pd.Timestamp("1900-01-01")
_HOUR_DIGITS = 2


def detect_digit_format(label: Hashable, values: pd.Series) -> str | None:
    """Return the strptime format of a column of numbers that are dates or times, or None."""
    filled = values.dropna()
    digits = _convert_to_digits(filled.iloc[:: len(filled) // _SAMPLE_SIZE + 1]).drop_duplicates()
    widths = digits.str.len()
    if digits.hasnans or widths.nunique() != 1:
        return None
    width = widths.iloc[0]
    if width in _DATE_FORMATS and _is_date_column(label, digits, _DATE_FORMATS[width]):
        return _DATE_FORMATS[width]
    if width in _TIME_FORMATS and _is_time_column(label, digits, _TIME_FORMATS[width]):
        return _TIME_FORMATS[width]
    return None


def get_format_kind(digit_format: str) -> ValueKind:
    return "duration" if digit_format in _TIME_FORMATS.values() else "datetime"


def parse_digits(values: pd.Series, digit_format: str) -> pd.Series:
    """Parse `values` as `digit_format`, or raise CellError for the first invalid cell."""
    times = _parse_format(_convert_to_digits(values), digit_format)
    if (is_invalid := times.isna() & values.notna()).any():
        example = pd.Timestamp("2024-01-31 13:07:30").strftime(digit_format)
        reason = f"is not a valid date or time like {example}. Correct the cell or leave it empty"
        raise CellError(is_invalid, reason)
    return times


def _convert_to_digits(values: pd.Series) -> pd.Series:
    """Return the text of each non-negative integer, and NaN for every other value."""
    if values.dtype != "str":
        numbers = values.astype(float)
        is_integer = (numbers % 1 == 0) & (numbers.abs() < 10.0 ** max(_DATE_FORMATS))
        values = numbers.where(is_integer).astype("Int64").astype("str")
    return values.where(values.str.fullmatch(r"\d+"))


def _parse_format(digits: pd.Series, digit_format: str) -> pd.Series:
    width = _WIDTHS[digit_format]
    digits = digits.str.zfill(width)
    # Loggers write the end of a day as 2400.
    is_end_of_day = digits == "24".ljust(width, "0")
    times = pd.to_datetime(digits, format=digit_format, errors="coerce")
    # strptime also accepts fields of one digit, so it would read 0960 as 09:06.
    times = times.where(times.dt.strftime(digit_format) == digits)
    if get_format_kind(digit_format) == "duration":
        return (times - _STRPTIME_EPOCH).mask(is_end_of_day, pd.Timedelta(days=1))
    return times.where(times.dt.year.between(*_YEAR_RANGE))


def _is_date_column(label: Hashable, digits: pd.Series, digit_format: str) -> bool:
    is_valid = _parse_format(digits, digit_format).notna()
    if _DATE_NAME.search(str(label)):
        return bool(is_valid.mean() >= _MIN_VALID_FRACTION)
    return bool(is_valid.all() and len(digits) >= _MIN_DISTINCT_DATES)


def _is_time_column(label: Hashable, digits: pd.Series, digit_format: str) -> bool:
    """Padded valid times are clock times if the name says so, or if they step across an hour."""
    times = _parse_format(digits, digit_format)
    if times.hasnans or not is_padded(digits):
        return False
    if _TIME_NAME.search(str(label)):
        return True
    steps = np.diff(np.sort(times.to_numpy()))
    is_regular = 2 * (steps == steps[:1]).sum() > len(steps) > 1
    return bool(is_regular and digits.str[:_HOUR_DIGITS].nunique() > 1)
