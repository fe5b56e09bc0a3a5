"""The presentation of a fit with one numeric predictor: its events, zoom windows and curves."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.effects.profiles import build_grid, select_draw_count
from gpoutlier.analysis.reporting.formatting import format_cell
from gpoutlier.analysis.results.event_detection import SortedSeries, select_top_indices
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.array_types import Array

_MAX_EVENT_RANGES = 3
# A gap is drawn if the axis is less than this many times as wide.
_MAX_AXIS_TO_GAP_RATIO = 500
# A zoom window has at least this many rows on each side of its event.
_CONTEXT_ROW_COUNT = 40
_FULL_GRID_SIZE = 600
_ZOOM_GRID_SIZE = 150
_MIN_GRID_SIZE = 60


class Curve(NamedTuple):
    """One category's predictive mean and 95% interval on the grid `x`, with NaN inside gaps."""

    category: int
    x: Array
    mean: Array
    lower: Array
    upper: Array


class Zoom(NamedTuple):
    """A window of the sorted series, and the event that is highlighted in it."""

    title: str
    window: slice
    event: Array


def find_visible_gaps(series: SortedSeries, low: float, high: float) -> Array:
    """Return the start and end of each gap that is visible on an axis from `low` to `high`."""
    indices = np.flatnonzero(series.precedes_gap)
    starts = series.x[indices]
    ends = series.x[indices + 1]
    widths = np.minimum(ends, high) - np.maximum(starts, low)
    is_visible = widths > (high - low) / _MAX_AXIS_TO_GAP_RATIO
    return np.column_stack([starts[is_visible], ends[is_visible]])


def format_event_rows(series: SortedSeries, first: int, last: int) -> str:
    """Format the row numbers of the event from index `first` to index `last` inclusive."""
    row_numbers = np.sort(series.row_numbers[series.list_event_indices(first, last)])
    return format_row_ranges(row_numbers - 1, max_ranges=_MAX_EVENT_RANGES)


def build_event_table(series: SortedSeries, max_events: int) -> pd.DataFrame:
    """Tabulate the `max_events` strongest runs and largest shifts, in the predictor's order."""
    runs = series.events.table.iloc[select_top_indices(series.events.strength, max_events)]
    shifts = series.shifts.iloc[
        select_top_indices(abs(series.shifts["size"].to_numpy()), max_events)
    ]
    events = pd.concat([runs, shifts]).sort_index(ignore_index=True)
    ends = list(zip(events["first"], events["last"], strict=True))
    columns = {
        "event": [format_event_rows(series, *pair) for pair in ends],
        "kind": events["kind"].str.replace("_", " "),
        "from": _format_predictor_values(series, events["first"]),
        "to": _format_predictor_values(series, events["last"]),
        "readings": [len(series.list_event_indices(*pair)) for pair in ends],
        "size": events["size"],
        "probability": events["probability"].round(3),
    }
    return pd.DataFrame(columns)


def select_zooms(series: SortedSeries, max_zooms: int) -> list[Zoom]:
    """Select windows on the strongest events, or one on the middle if there is no event."""
    events = series.events
    zooms: list[Zoom] = []
    for index in np.argsort(-events.strength, kind="stable"):
        if len(zooms) == max_zooms or events.strength[index] == 0:
            break
        first = events.first[index]
        last = events.last[index]
        if not any(zoom.window.start <= first and last < zoom.window.stop for zoom in zooms):
            title = format_event_rows(series, first, last).capitalize()
            event = series.list_event_indices(first, last)
            zooms.append(Zoom(title, _select_window(series, first, last), event))
    if zooms:
        return zooms
    middle = len(series.x) // 2
    return [Zoom("The middle of the data", _select_window(series, middle, middle), np.arange(0))]


def compute_curves(
    series: SortedSeries, windows: list[slice], max_points: int
) -> list[list[Curve] | None]:
    """Predict the curves in each window, or None for a window of more than `max_points` rows."""
    curves: list[list[Curve] | None] = [
        [] if len(series.x[window]) <= max_points else None for window in windows
    ]
    requests = [
        (window_curves, category, _build_points(series, window, category))
        for window, window_curves in zip(windows, curves, strict=True)
        if window_curves is not None
        for category in np.unique(series.categories[window]).tolist()
    ]
    if not requests:
        return curves
    # All points are predicted in one call, because each draw costs a pass over the whole series.
    blocks = [points for *_, points in requests]
    predicted = series.fit.predict_encoded(np.vstack(blocks), draws=select_draw_count(series.fit))
    stacked = np.array([predicted["mean"], predicted["lower"], predicted["upper"]])
    parts = np.split(stacked, np.cumsum([len(block) for block in blocks])[:-1], axis=1)
    for (window_curves, category, points), values in zip(requests, parts, strict=True):
        grid = points[:, series.column]
        for start, end in find_visible_gaps(series, grid[0], grid[-1]):
            values[:, (start < grid) & (grid < end)] = np.nan
        window_curves.append(Curve(category, grid, *values))
    return curves


def _select_window(series: SortedSeries, first: int, last: int) -> slice:
    """Return an event's window, which ends at any gap that is wider than the data around it."""
    margin = max(_CONTEXT_ROW_COUNT, last - first)
    start = max(first - margin, 0)
    end = min(last + margin, len(series.x) - 1)
    spacings = np.diff(series.x[start : end + 1])
    is_gap = series.precedes_gap[start:end]
    wide_gaps = start + np.flatnonzero(is_gap & (spacings > spacings[~is_gap].sum()))
    start = max([start, *(wide_gaps[wide_gaps < first] + 1)])
    end = min([end, *wide_gaps[wide_gaps >= last]])
    return slice(start, end + 1)


def _build_points(series: SortedSeries, window: slice, category: int) -> Array:
    """Return predictor rows on a grid over the part of `window` where `category` has rows.

    Covariates are known only at those rows, so a series that has any gets no other points.
    """
    data = series.fit.data
    is_in_category = series.categories[window] == category
    X = data.dataset.X[series.rows[window][is_in_category]]
    if data.model_spec.covariate_columns:
        return X
    x = series.x[window][is_in_category]
    is_whole = len(is_in_category) == len(series.x)
    size = _FULL_GRID_SIZE if is_whole else _ZOOM_GRID_SIZE
    size = max(size // series.category_count, _MIN_GRID_SIZE)
    grid = np.union1d(x, build_grid(data, series.column, x[0], x[-1], size))
    points = np.tile(X[0], (len(grid), 1))
    points[:, series.column] = grid
    return points


def _format_predictor_values(series: SortedSeries, indices: pd.Series) -> pd.Series:
    feature = series.fit.data.dataset.encoder.features[series.column]
    return pd.Series(feature.decode(series.x[indices])).map(format_cell)
