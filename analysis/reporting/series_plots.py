"""Plots of a fit that has one numeric predictor, with a curve for each category."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.axes import (
    CATEGORY_COLORS,
    CURVE_COLOR,
    OUTLIER_COLOR,
    add_legend,
    annotate_fit_outliers,
    create_fit_figure,
    draw_band,
    draw_bounds,
    draw_inliers,
    draw_outliers,
    draw_probabilities,
    format_label,
    format_predictor_axis,
    set_predictor_scale,
    set_response_limits,
    to_axis_coordinates,
)
from gpoutlier.analysis.reporting.effects.components import Components
from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.reporting.series_view import Curve, Zoom, find_visible_gaps
from gpoutlier.analysis.results.event_detection import STUCK, SortedSeries
from gpoutlier.analysis.results.series.lengths import describe_length
from gpoutlier.models.array_types import EMPTY, Array

MAX_BAND_CATEGORIES = 5
_RANGE_BIN_COUNT = 900
_HISTOGRAM_BIN_COUNT = 150
_MIN_ROWS_FOR_THIN_CURVE = 1500
_MAX_LEGEND_LABEL_LENGTH = 24
_SHIFT_COLOR = COLORS[6]
_STUCK_COLOR = f"{COLORS[4]}50"
_GAP_COLOR = "#ececec"
_INLIER_RANGE_COLOR = "#b5b5b5"


def plot_series(series: SortedSeries, curves: list[Curve] | None) -> Figure:
    """Plot the series above its outlier probabilities, or binned if `curves` is None."""
    fit = series.fit
    dataset = fit.data.dataset
    figure = create_fit_figure(fit.converged, height=5.4)
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    x = to_axis_coordinates(series.x, series.kind)
    _draw_window(upper, series, slice(None), curves)
    annotate_fit_outliers(upper, fit, series.rows, series.row_numbers, x, series.y)
    add_legend(upper)
    upper.set_ylabel(format_label(dataset.target_name))
    if curves is None:
        _draw_outlier_histogram(lower, series, x)
    else:
        draw_probabilities(lower, x, series.probability, fit.cutoff)
    lower.set_xlabel(format_label(dataset.predictor_names[series.column]))
    format_predictor_axis(lower, fit.data, series.column, tick_count=9)
    return figure


def plot_zooms(series: SortedSeries, zooms: list[Zoom], curves: list[list[Curve] | None]) -> Figure:
    """Plot one panel per zoom, with its event circled."""
    data = series.fit.data
    column_count = min(len(zooms), 2)
    row_count = math.ceil(len(zooms) / column_count)
    figure = create_fit_figure(series.fit.converged, height=2.4 * row_count + 0.2)
    for index, (zoom, zoom_curves) in enumerate(zip(zooms, curves, strict=True)):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        _draw_window(axes, series, zoom.window, zoom_curves)
        x = to_axis_coordinates(series.x[zoom.event], series.kind)
        axes.plot(x, series.y[zoom.event], "o", ms=9, mfc="none", mec="black", mew=0.7)
        axes.set_title(zoom.title, fontsize=10, loc="left")
        format_predictor_axis(axes, data, series.column, tick_count=5)
        if index % column_count == 0:
            axes.set_ylabel(format_label(data.dataset.target_name))
    return figure


def plot_components(series: SortedSeries, components: Components, max_points: int) -> Figure:
    """Plot the curve without its seasons, above one period of each season."""
    data = series.fit.data
    figure = create_figure(height=5.4)
    grid = figure.add_gridspec(2, len(components.seasons))
    axes = figure.add_subplot(grid[0, :])
    for category, indices in _split_by_category(series, slice(None)):
        x = to_axis_coordinates(series.x[indices], series.kind)
        color = _get_category_color(category)
        if len(series.x) > max_points:
            _draw_ranges(axes, x, components.trend[indices], color, None)
        else:
            axes.plot(x, components.trend[indices], color=color, lw=1)
    _draw_events(axes, series, series.x[0], series.x[-1])
    axes.set_title("Trend and short-range variation", fontsize=10, loc="left")
    axes.set_ylabel(format_label(data.dataset.target_name))
    format_predictor_axis(axes, data, series.column, tick_count=9)
    for index, season in enumerate(components.seasons):
        axes = figure.add_subplot(grid[1, index])
        axes.axhline(0.0, color=_INLIER_RANGE_COLOR, lw=0.8)
        axes.plot(to_axis_coordinates(season.x, series.kind), season.effect, color=CURVE_COLOR)
        length = describe_length(season.period, series.kind != "number")
        axes.set_title(f"Season of {length}", fontsize=10, loc="left")
        format_predictor_axis(axes, data, series.column, 9 // len(components.seasons))
    return figure


def _draw_events(axes: Axes, series: SortedSeries, low: float, high: float) -> None:
    """Mark the level shifts and the stuck stretches between `low` and `high`."""
    transform = axes.get_xaxis_transform()
    x = series.x[series.shifts["first"]]
    if len(x := to_axis_coordinates(x[(low <= x) & (x <= high)], series.kind)):
        axes.vlines(
            x,
            0,
            1,
            colors=_SHIFT_COLOR,
            linestyles="-.",
            label="level shift",
            lw=0.8,
            transform=transform,
        )
    stuck = series.event_table[series.event_table["kind"] == STUCK]
    ends = series.x[stuck[["first", "last"]].to_numpy()]
    ends = ends[(ends[:, 0] <= high) & (low <= ends[:, 1])].clip(low, high)
    if len(ends):
        starts, stops = (to_axis_coordinates(column, series.kind) for column in ends.T)
        spans = list(zip(starts, stops - starts, strict=True))
        axes.broken_barh(spans, (0, 1), color=_STUCK_COLOR, label="stuck", transform=transform)


def _draw_outlier_histogram(axes: Axes, series: SortedSeries, x: Array) -> None:
    edges = _build_bin_edges(axes, x, _HISTOGRAM_BIN_COUNT)
    counts, _ = np.histogram(x[series.is_flagged], edges)
    axes.stairs(counts, edges, fill=True, color=OUTLIER_COLOR)
    axes.set(ylabel="outliers", ylim=(0, 1.1 * counts.max(initial=1)))


def _draw_window(
    axes: Axes, series: SortedSeries, window: slice, curves: list[Curve] | None
) -> None:
    """Draw the rows, the curves and the gaps in `window`, or binned ranges if `curves` is None."""
    data = series.fit.data
    x = series.x[window]
    set_predictor_scale(axes, data, series.column)
    _set_window_limits(axes, series, window, curves or [])
    if curves is None:
        _draw_binned_rows(axes, series, window)
    else:
        _draw_curves(axes, series, curves, len(x))
        for category, indices in _split_by_category(series, window):
            inliers = indices[~series.is_flagged[indices]]
            coordinates = to_axis_coordinates(series.x[inliers], series.kind)
            color = _get_category_color(category) if series.has_categories else None
            errors = None if series.y_error is None else series.y_error[inliers]
            draw_inliers(axes, coordinates, series.y[inliers], errors, len(x), color)
    for gap in find_visible_gaps(series, x[0], x[-1]):
        start, end = to_axis_coordinates(gap, series.kind)
        axes.axvspan(start, end, color=_GAP_COLOR, lw=0, zorder=0, label="no data")
    draw_bounds(axes, data.bounds)
    _draw_events(axes, series, x[0], x[-1])
    for category, indices in _split_by_category(series, window):
        outliers = indices[series.is_flagged[indices]]
        coordinates = to_axis_coordinates(series.x[outliers], series.kind)
        color = _get_category_color(category) if series.has_categories else None
        errors = None if series.y_error is None or curves is None else series.y_error[outliers]
        draw_outliers(axes, coordinates, series.y[outliers], errors, color)
    axes.margins(x=0.015)


def _split_by_category(series: SortedSeries, window: slice) -> Iterator[tuple[int, Array]]:
    indices = np.arange(*window.indices(len(series.x)))
    categories = series.categories[window]
    for category in np.unique(categories):
        yield int(category), indices[categories == category]


def _get_category_color(category: int) -> str:
    return CATEGORY_COLORS[category % len(CATEGORY_COLORS)]


def _get_curve_label(series: SortedSeries, category: int, default: str) -> str | None:
    """Return None if colors repeat, because a legend could not identify the categories."""
    if not series.has_categories:
        return default
    if series.category_count > len(CATEGORY_COLORS):
        return None
    # Matplotlib omits a label that starts with an underscore from the legend.
    name = series.get_category_name(category)
    return format_label(f" {name}" if name.startswith("_") else name, _MAX_LEGEND_LABEL_LENGTH)


def _draw_curves(axes: Axes, series: SortedSeries, curves: list[Curve], row_count: int) -> None:
    line_width = 1.4 if row_count < _MIN_ROWS_FOR_THIN_CURVE else 0.6
    hurdle = series.fit.data.bounds.hurdle
    default_label = "curve" if hurdle is None else f"mean, including readings of {hurdle:g}"
    for curve in curves:
        color = _get_category_color(curve.category)
        grid = to_axis_coordinates(curve.x, series.kind)
        if series.category_count <= MAX_BAND_CATEGORIES:
            draw_band(axes, grid, curve.lower, curve.upper, color, series.category_count)
        label = _get_curve_label(series, curve.category, default_label)
        axes.plot(grid, curve.mean, color=color, lw=line_width, zorder=3, label=label)


def _draw_binned_rows(axes: Axes, series: SortedSeries, window: slice) -> None:
    for category, indices in _split_by_category(series, window):
        x = to_axis_coordinates(series.x[indices], series.kind)
        color = _get_category_color(category)
        inliers = np.where(series.is_flagged[indices], np.nan, series.y[indices])
        range_color = f"{color}50" if series.has_categories else _INLIER_RANGE_COLOR
        _draw_ranges(axes, x, inliers, range_color, "range of ordinary readings")
        label = _get_curve_label(series, category, "range of curve")
        _draw_ranges(axes, x, series.fitted[indices], color, label)


def _set_window_limits(
    axes: Axes, series: SortedSeries, window: slice, curves: list[Curve]
) -> None:
    y = series.y[window]
    is_flagged = series.is_flagged[window]
    outliers = y[is_flagged & ~series.is_fill[window]]
    required_values = [y[~is_flagged], series.fitted[window]]
    if len(y) < len(series.y):  # A zoom shows its outliers at any distance from the curve.
        required_values.append(outliers)
    band = [EMPTY]
    for curve in curves if series.category_count <= MAX_BAND_CATEGORIES else ():
        is_at_row = np.isin(curve.x, series.x[window])
        band += [curve.lower[is_at_row], curve.upper[is_at_row]]
    allow_log = series.fit.data.is_transformed
    set_response_limits(axes, np.hstack(required_values), outliers, allow_log, np.hstack(band))


def _build_bin_edges(axes: Axes, x: Array, bin_count: int) -> Array:
    """Return edges that span the sorted `x` and are evenly spaced on the axis."""
    transform = axes.xaxis.get_transform()
    low, high = transform.transform(x[[0, -1]])
    edges = transform.inverted().transform(np.linspace(low, high, bin_count + 1))
    edges[[0, -1]] = x[[0, -1]]
    return edges


def _draw_ranges(axes: Axes, x: Array, values: Array, color: str, label: str | None) -> None:
    """Fill from the minimum to the maximum of `values` in each bin that has rows."""
    edges = _build_bin_edges(axes, x, _RANGE_BIN_COUNT)
    starts = np.searchsorted(x, edges[:-1])
    has_rows = np.diff(starts, append=len(x)) > 0
    minima = np.full(_RANGE_BIN_COUNT, np.nan)
    maxima = np.full(_RANGE_BIN_COUNT, np.nan)
    minima[has_rows] = np.fmin.reduceat(values, starts[has_rows])
    maxima[has_rows] = np.fmax.reduceat(values, starts[has_rows])
    step_edges = edges.repeat(2)[1:-1]
    axes.fill_between(
        step_edges, minima.repeat(2), maxima.repeat(2), color=color, lw=0.6, label=label
    )
