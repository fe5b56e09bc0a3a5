"""Parsing of durations, times of day and time zones."""

import datetime
import re
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import DURATION_PATTERN, CellError
from gpoutlier.analysis.tables.durations import MICROSECONDS_PER_SECOND
from gpoutlier.analysis.tables.parsing.numbers import extract_groups, parse_plain_numbers
from gpoutlier.analysis.tables.parsing.time_zones import infer_region

_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 24 * _SECONDS_PER_HOUR
_MAX_SECONDS = 1e12  # about 30,000 years, within the range of microsecond durations
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?\d):?([0-5]\d)?")
# pandas and zoneinfo know regions, but not the abbreviations that timestamps are written with.
_ABBREVIATIONS_BY_OFFSET = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "CST MDT",
    -5: "EST CDT",
    -4: "EDT AST",
    -3: "ADT BRT",
    0: "Z UT UTC GMT WET",
    1: "CET MEZ BST WEST WAT",
    2: "CEST MESZ EET SAST CAT",
    3: "EEST MSK EAT",
    5.5: "IST",
    8: "AWST HKT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_OFFSET_HOURS = {
    name: hours for hours, names in _ABBREVIATIONS_BY_OFFSET.items() for name in names.split()
}
# Beside another zone, IST is as likely to be Irish or Israeli as Indian.
_AMBIGUOUS_ABBREVIATION = "IST"
_ZONE_REMEDY = "Write its offset from UTC, such as +01:00"


def parse_durations(text: pd.Series) -> pd.Series:
    """Parse durations and times of day, with NaT for an invalid cell."""
    days, sign, hours, minutes, seconds, meridiem = extract_groups(text, f"^{DURATION_PATTERN}$")
    days, hours, minutes, seconds = (
        parse_plain_numbers(group.mask(group == "", "0")).astype(float)
        for group in (days, hours, minutes, seconds)
    )
    afternoon_offset = np.where(meridiem.str.lower() == "pm", 12, 0)
    hours = hours.where(meridiem == "", hours % 12 + afternoon_offset)
    clock_seconds = hours * _SECONDS_PER_HOUR + minutes * 60 + seconds
    total_seconds = days * _SECONDS_PER_DAY + clock_seconds * np.where(sign == "-", -1, 1)
    total_seconds = total_seconds.where(total_seconds.abs() < _MAX_SECONDS)
    return pd.to_timedelta((total_seconds * MICROSECONDS_PER_SECOND).round(), unit="us")


def apply_zones(local_times: pd.Series, zones: pd.Series) -> pd.Series:
    """Convert `local_times` from each row's zone: an offset, an abbreviation or a region.

    The result is in one zone that has every row's offset, or in UTC if there is none.
    """
    is_naive = local_times.notna() & zones.isna()
    if is_naive.any():
        raise CellError(is_naive, "has no time zone, though other cells have one")
    is_ambiguous = zones == _AMBIGUOUS_ABBREVIATION
    if is_ambiguous.any() and zones.nunique() > 1:
        raise CellError(is_ambiguous, f"has an ambiguous time zone. {_ZONE_REMEDY}")
    parts = []
    stated_zones = []
    for name, times in local_times.groupby(zones, sort=False):
        try:
            zone = _find_zone(name)
        except KeyError, ValueError, OSError:
            raise CellError(zones == name, f"has an unknown time zone. {_ZONE_REMEDY}") from None
        stated_zones.append(zone)
        parts.append(_localize(times, zone).dt.tz_convert("UTC"))
    utc_times = pd.concat(parts).reindex(local_times.index)
    if (is_unresolved := utc_times.isna() & local_times.notna()).any():
        reason = f"is skipped or repeated by a change of the clocks. {_ZONE_REMEDY}"
        raise CellError(is_unresolved, reason)
    zone = stated_zones[0] if len(stated_zones) == 1 else infer_region(utc_times, local_times)
    return utc_times.dt.tz_convert(zone)


def _find_zone(name: str) -> datetime.tzinfo:
    if name in _OFFSET_HOURS:
        return datetime.timezone(datetime.timedelta(hours=_OFFSET_HOURS[name]))
    if match := _OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return datetime.timezone(-offset if match[1] == "-" else offset)
    return ZoneInfo(name)


def _localize(times: pd.Series, zone: datetime.tzinfo) -> pd.Series:
    """Resolve the hour that occurs twice in autumn from the order of the rows, or give NaT."""
    try:
        return times.dt.tz_localize(zone, ambiguous="infer", nonexistent="NaT")
    except ValueError:
        return times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
