"""Parsing of dates, in the one field order and century that the whole column supports."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import (
    YEAR_FIRST_PATTERN,
    ZONE_PATTERN,
    CellError,
)
from gpoutlier.analysis.tables.parsing.numbers import extract_groups
from gpoutlier.analysis.tables.parsing.times import apply_zones, parse_durations

_ZONED_PATTERN = (
    r"^(?P<local>.*?(?:\d:\d\d|T\d{4})[\d:.]*(?: ?[aApP][mM])?) ?"
    rf"(?P<zone>{ZONE_PATTERN})?$"
)
_CENTURY = 100
_LATEST_TWO_DIGIT_YEAR = 2049
_LEAP_YEAR = "2000"
_DATE_REMEDY = "Write dates as 2024-01-31"


def parse_dates(text: pd.Series) -> pd.Series:
    """Parse dates with optional times, with NaT for an invalid cell."""
    local_text, zones = extract_groups(text, _ZONED_PATTERN)
    # After an offset, the name of a region in brackets adds nothing.
    zones = zones.mask(zones == "").str.replace(r"^(.+?) ?[\[(].*$", r"\1", regex=True)
    text = local_text.fillna(text)
    is_year_first = text.str.match(YEAR_FIRST_PATTERN)
    if 2 * is_year_first.sum() < text.count():
        dates = _parse_year_last_dates(text)
    else:
        dates = _parse_year_first_dates(text.where(is_year_first))
    return apply_zones(dates, zones.str.strip("[]()")) if zones.count() else dates


def has_two_digit_years(text: pd.Series) -> bool:
    """Return whether the dates in `text`, which has no missing cells, omit the century."""
    return not text.head().str.contains(r"(?:^|[^:.+\d])\d{4}").any()


def _parse_year_first_dates(text: pd.Series) -> pd.Series:
    if text.str.contains(r"[mM]$").any():  # ISO 8601 has no AM or PM.
        date_text, times = _split_times(text)
        return _parse_year_first_dates(date_text.mask(date_text.str.contains(r"[mM]$"))) + times
    # A malformed zone is still part of the text, and must not be interpreted here.
    text = text.where(text.str.fullmatch(r"[\d/.-]+(?:[ T][\d:.]+)?"))
    return pd.to_datetime(text, format="ISO8601", errors="coerce")


def _split_times(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the text of the dates, and the parsed times of day."""
    date_text = text.str.replace(r",?[ T]\d\d?:.*$", "", regex=True)
    time_text = text.str.replace(r"^[^:]*[ T](\d\d?:)", r"\1", regex=True)
    return date_text, parse_durations(time_text.mask(date_text == text, "0:00"))


def _parse_year_last_dates(text: pd.Series) -> pd.Series:
    """Parse dates in the field order that is valid for the most cells, if that is unambiguous."""
    date_text, times = _split_times(text)
    fields = date_text.str.replace(r"([A-Za-z]{3})[A-Za-z]*", r"\1", regex=True)
    fields = fields.str.replace(r"[-/., ']+", " ", regex=True)
    field_orders = ["%d %m", "%d %b", "%b %d", "%b", "%m"]
    # Dotted dates always put the day first.
    if not date_text.str.contains(".", regex=False).any():
        field_orders.append("%m %d")
    has_century = 2 * fields.str.contains(r"\d{4}$").sum() >= fields.count()
    full_fields = fields if has_century else _add_century(fields)
    candidates = [_parse_fields(full_fields, f"{order} %Y") for order in field_orders]
    best, second_best = sorted(candidates, key=pd.Series.count, reverse=True)[:2]
    is_ambiguous = best.notna() & (best != second_best)
    if second_best.count() == text.count() and is_ambiguous.any():
        raise CellError(is_ambiguous, f"may have the day or the month first. {_DATE_REMEDY}")
    if not has_century:
        _reject_ambiguous_years(fields, best)
    return best + times


def _parse_fields(fields: pd.Series, date_format: str) -> pd.Series:
    return pd.to_datetime(fields, format=date_format, errors="coerce")


def _add_century(fields: pd.Series) -> pd.Series:
    """Expand two-digit years so that they span the shortest period, ending no later than 2049."""
    leading_fields, year_text = extract_groups(fields, r"^(?P<leading>.* )(?P<year>\d\d)$")
    years = np.sort(year_text.dropna().unique().astype(int))
    if not len(years):
        return fields
    if len(years) == _CENTURY:
        raise CellError(year_text.notna(), f"may be in either century. {_DATE_REMEDY}")
    final_year = years[np.argmax(np.diff(years, append=years[0] + _CENTURY))]
    latest_year = _LATEST_TWO_DIGIT_YEAR - (_LATEST_TWO_DIGIT_YEAR - final_year) % _CENTURY
    full_years = {f"{year:02}": str(latest_year - (final_year - year) % _CENTURY) for year in years}
    return leading_fields + year_text.map(full_years).astype("str")


def _reject_ambiguous_years(fields: pd.Series, dates: pd.Series) -> None:
    """Raise CellError if the last field is as plausible as a day, as in Jan-20 or 24-01-31."""
    filled = fields.dropna()
    dates = dates.dropna()
    # Dates that differ in nothing but the year are more likely to be consecutive days.
    is_yearly = dates.dt.day_of_year.nunique() == 1 and dates.nunique() > 1
    month_days = _parse_fields(f"{_LEAP_YEAR} " + filled, "%Y %b %d")
    year_first = _parse_fields(filled, "%y %m %d")
    for alternative, is_suspect in ((month_days, is_yearly), (year_first, False)):
        if alternative.hasnans or not _is_sorted(alternative):
            continue
        if is_suspect or not _is_sorted(dates):
            raise CellError(fields.notna(), f"may end with the year or the day. {_DATE_REMEDY}")


def _is_sorted(dates: pd.Series) -> bool:
    return dates.is_monotonic_increasing or dates.is_monotonic_decreasing
