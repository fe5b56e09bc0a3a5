"""The one time zone of a column whose cells have offsets, and a zone's name for saving."""

import datetime
from zoneinfo import ZoneInfo, available_timezones

import pandas as pd

_MAX_CHANGES_PER_YEAR = 4
_CHECKED_ROW_COUNT = 200


def infer_region(utc_times: pd.Series, local_times: pd.Series) -> datetime.tzinfo:
    """Return a region whose clocks show `local_times` at `utc_times`, or else UTC.

    Several regions may agree with the data. They usually share their later changes too.
    """
    times = pd.DatetimeIndex(utc_times)
    offsets = pd.Series(pd.DatetimeIndex(local_times) - times.tz_localize(None), times)
    offsets = offsets.dropna().sort_index()
    is_changed = offsets.ne(offsets.shift())
    if not 1 < is_changed.sum() <= 1 + _MAX_CHANGES_PER_YEAR * offsets.index.year.nunique():
        return datetime.UTC
    is_checked = is_changed | is_changed.shift(-1, fill_value=True)
    is_checked.iloc[:: max(len(offsets) // _CHECKED_ROW_COUNT, 1)] = True
    checked = [(time.to_pydatetime(False), offset) for time, offset in offsets[is_checked].items()]
    for zone in map(ZoneInfo, sorted(available_timezones())):
        if all(time.astimezone(zone).utcoffset() == offset for time, offset in checked):
            return zone
    return datetime.UTC


def get_zone_name(times: pd.Series) -> str | None:
    """Return a name that pandas accepts for the zone of `times`, or None if they have none."""
    zone = getattr(times.dtype, "tz", None)
    if zone is None:
        return None
    if isinstance(zone, ZoneInfo):
        return zone.key
    if isinstance(zone, datetime.timezone):
        return str(datetime.timezone(zone.utcoffset(None)))
    return str(infer_region(times.dt.tz_convert("UTC"), times.dt.tz_localize(None)))
