"""The daylight-saving changes of a series' time zone."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.terms.clock import LocalClock

_FORECAST_YEARS = 5  # after which the last offset continues
_SEARCH_STEP = "30min"  # every zone changes its offset at a multiple of this, in UTC
_MAX_SPAN = pd.Timedelta(days=100 * 365)


def find_local_clock(data: PreparedData, column: int) -> LocalClock:
    """Return the changes from the first reading on, which are none without a time zone."""
    zone = data.dataset.encoder.features[column].time_zone
    if zone is None:
        return LocalClock()
    seconds = data.dataset.X[data.fitted_rows, column]
    first, last = pd.to_datetime([seconds.min(), seconds.max()], unit="s", utc=True)
    end = last + pd.DateOffset(years=_FORECAST_YEARS)
    start = max(first, last - _MAX_SPAN)
    times = pd.date_range(start.floor("h"), end.floor("h"), freq=_SEARCH_STEP, unit="s")
    offsets = times.tz_convert(zone).tz_localize(None) - times.tz_localize(None)
    sizes = np.diff(offsets.total_seconds())
    is_change = sizes != 0
    center, scale = data.scaling.x_center[column], data.scaling.x_scale[column]
    change_times = (times[1:][is_change].astype("int64").to_numpy() - center) / scale
    return LocalClock(tuple(change_times.tolist()), tuple((sizes[is_change] / scale).tolist()))
