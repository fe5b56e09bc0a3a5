"""Axes with dates, durations or logarithms, robust limits, and the layers that plots share."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from gpoutlier.analysis.preprocessing.feature_encoding import decode_column
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.response_bounds import ResponseBounds
from gpoutlier.analysis.reporting.figures import COLORS, create_figure, escape_label
from gpoutlier.analysis.results.event_detection import compute_outlier_strengths, select_top_indices
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.tables.durations import format_duration
from gpoutlier.models.array_types import EMPTY, Array

CURVE_COLOR = COLORS[0]
OUTLIER_COLOR = COLORS[1]
INLIER_COLOR = "#666666"
CATEGORY_COLORS = (CURVE_COLOR, *COLORS[2:7], "#6A3D9A", "#999933", "#882255", "#8C8C8C")

_MAX_LABEL_LENGTH = 45
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
# The response axis extends to outliers within this multiple of the inliers' range.
_MAX_OUTLIER_DISTANCE = 4.0
# The response axis can be logarithmic if the inliers span more than this ratio.
_MIN_LOG_SCALE_RATIO = 100
# A logarithmic axis also has ticks at multiples of 2 and 5 if each decade has room for them.
_SUBDIVIDED_DECADE = (1, 2, 5)
_RESPONSE_TICK_COUNT = 7
_MARGIN_FRACTION = 0.06
_ARROWHEAD_SIZE = 8
_MIN_DRAWN_PROBABILITY = 0.01
_MAX_LEGEND_COLUMNS = 6
_LEGEND_CHARACTERS_PER_ROW = 120
_LEGEND_HANDLE_CHARACTERS = 6

_MAX_ANNOTATIONS = 10
# These three are fractions of the axes' width and height.
_MIN_ANNOTATION_SEPARATION = (0.07, 0.04)
_RIGHT_EDGE = 0.92
_TOP_EDGE = 0.97
_TEXT_OUTLINE = withStroke(linewidth=2.5, foreground="white")


def create_fit_figure(is_converged: bool, height: float) -> Figure:
    """Create a figure, with a warning as its title unless `is_converged`."""
    figure = create_figure(height=height)
    if not is_converged:
        title = "NOT CONVERGED: treat as approximate"
        figure.suptitle(title, color=OUTLIER_COLOR, weight="bold", size=11)
    return figure


def format_label(name: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Escape `name`, and replace its middle with an ellipsis if it exceeds `max_length`."""
    if len(name) > max_length:
        # Long names often differ only in a final number or unit.
        suffix_length = max_length // 3
        name = f"{name[: max_length - suffix_length - 1]}…{name[-suffix_length:]}"
    return escape_label("".join(char if char.isprintable() else " " for char in name))


def to_axis_coordinates(x: Array, kind: str) -> Array:
    """Convert encoded predictor values to Matplotlib's data coordinates."""
    return dates.date2num(decode_column(x, kind)) if kind == "datetime" else x


def set_predictor_scale(axes: Axes, data: PreparedData, column: int) -> None:
    """Make the x axis logarithmic if the fit's predictor is, with a linear part for any zeros."""
    scale = dict(data.scaling.log_scales).get(column)
    if scale is None:
        return
    if np.nanmin(data.dataset.X[:, column]) > 0:
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=10 ** math.floor(math.log10(scale)), linscale=0.4)


def format_predictor_axis(axes: Axes, data: PreparedData, column: int, tick_count: int) -> None:
    """Set the ticks of the x axis, whose scale and limits must already be final."""
    kind = data.dataset.kinds[column]
    if kind == "datetime":
        _format_datetime_axis(axes, tick_count, data.dataset.encoder.features[column].time_zone)
        return
    if axes.get_xscale() != "linear":
        _format_log_axis(axes.xaxis, tick_count)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(tick_count, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", scilimits=(-5, 8))
    if kind == "duration":
        _format_duration_axis(axes, tick_count)


def set_log_response_scale(axes: Axes, low: float, high: float) -> None:
    """Make the y axis logarithmic, from a little below `low` to a little above `high`."""
    margin = (high / low) ** _MARGIN_FRACTION
    axes.set(yscale="log", ylim=(low / margin, high * margin))
    _format_log_axis(axes.yaxis, _RESPONSE_TICK_COUNT)


def set_response_limits(
    axes: Axes, inliers: Array, outliers: Array, allow_log: bool, band: Array = EMPTY
) -> None:
    """Set y limits that contain all `inliers`, and the `outliers` and `band` values near them."""
    inliers = inliers[np.isfinite(inliers)]
    if allow_log and 0 < _MIN_LOG_SCALE_RATIO * inliers.min() < inliers.max():
        log_range = _compute_range(np.log(inliers), np.log(outliers[outliers > 0]))
        set_log_response_scale(axes, *np.exp(log_range))
        return
    low, high = _compute_range(inliers, np.append(outliers, band))
    margin = _MARGIN_FRACTION * ((high - low) or abs(high) or 1.0)
    axes.set_ylim(low - margin, high + margin)


def draw_band(
    axes: Axes, x: Array, lower: Array, upper: Array, color: str = CURVE_COLOR, band_count: int = 1
) -> None:
    """Fill the 95% prediction interval, more faintly if it is one of several bands."""
    alpha = 0.2 / math.sqrt(band_count)
    label = "95% of ordinary readings"
    axes.fill_between(x, lower, upper, color=color, alpha=alpha, lw=0, label=label)


def draw_diagonal(axes: Axes, target_name: str) -> None:
    """Give the x axis the y axis's scale and limits, for observed against predicted values."""
    limits = axes.get_ylim()
    label = format_label(target_name)
    axes.set(xscale=axes.get_yscale(), xlim=limits, ylabel=f"observed {label}")
    if axes.get_xscale() == "log":
        _format_log_axis(axes.xaxis, _RESPONSE_TICK_COUNT)
    axes.set_xlabel(f"{label} predicted from the other rows")
    axes.plot(limits, limits, color=CURVE_COLOR, lw=1)


def draw_bounds(axes: Axes, bounds: ResponseBounds) -> None:
    """Draw a line at each finite bound of the response."""
    for bound in filter(math.isfinite, (bounds.lower, bounds.upper)):
        axes.axhline(bound, color=INLIER_COLOR, lw=0.7, ls="--", zorder=1, label="bound")


def draw_inliers(
    axes: Axes, x: Array, y: Array, errors: Array | None, row_count: int, color: str | None = None
) -> None:
    """Draw points, sized for a plot of `row_count` rows, in their category's `color` if any."""
    size = float(np.clip(90 / np.sqrt(max(row_count, 1)), 1.6, 5.0))
    label = None if color else "ordinary"
    color = color or INLIER_COLOR
    _draw_error_bars(axes, x, y, errors, color)
    axes.plot(x, y, "o", color=color, ms=size, mew=0, label=label)


def draw_outliers(
    axes: Axes, x: Array, y: Array, errors: Array | None, color: str | None = None
) -> None:
    """Draw outliers, as arrowheads beyond the y limits. A category's `color` fills the marker."""
    low, high = axes.get_ylim()
    size = float(np.clip(80 / np.sqrt(len(x) + 1), 1.5, 6.0))
    style: dict[str, Any] = {"color": OUTLIER_COLOR, "mew": 0, "zorder": 4, "clip_on": False}
    if color:
        size *= 1.4
        style |= {"mfc": color, "mew": size / 4}
    _draw_error_bars(axes, x, y, errors, OUTLIER_COLOR)
    layers = [
        ((low <= y) & (y <= high), "o", size, "outlier"),
        (y > high, "^", _ARROWHEAD_SIZE, "outlier, off the scale"),
        (y < low, "v", _ARROWHEAD_SIZE, "outlier, off the scale"),
    ]
    for mask, marker, marker_size, label in layers:
        if mask.any():
            clipped = np.clip(y[mask], low, high)
            axes.plot(x[mask], clipped, marker, ms=marker_size, label=label, **style)


def draw_probabilities(axes: Axes, x: Array, probability: Array, cutoff: float) -> None:
    """Draw each row's outlier probability as a vertical line, and `cutoff` as a dotted one."""
    is_drawn = probability > min(_MIN_DRAWN_PROBABILITY, cutoff)
    colors = np.where(probability[is_drawn] > cutoff, OUTLIER_COLOR, INLIER_COLOR).tolist()
    axes.vlines(x[is_drawn], 0, probability[is_drawn], colors=colors or None, lw=1)
    axes.axhline(cutoff, color=INLIER_COLOR, lw=0.6, ls=":")
    axes.set(ylabel="outlier\nprobability", ylim=(0, 1.05), yticks=[0, 0.5, 1])


def annotate_fit_outliers(
    axes: Axes, fit: Fit, rows: Array, row_numbers: Array, x: Array, y: Array
) -> None:
    """Annotate the flagged ones among `rows`, which are drawn at `x` and `y`."""
    is_flagged = fit.outlier_probability[rows] > fit.cutoff
    strengths = compute_outlier_strengths(fit, rows[is_flagged])
    annotate_outliers(axes, row_numbers[is_flagged], x[is_flagged], y[is_flagged], strengths)


def annotate_outliers(axes: Axes, row_numbers: Array, x: Array, y: Array, strengths: Array) -> None:
    """Write row numbers beside the strongest outliers, omitting those that would overlap."""
    selected = select_top_indices(strengths, _MAX_ANNOTATIONS)
    data_to_axes = axes.transScale + axes.transLimits
    used_positions = np.empty((0, 2))
    axes.autoscale_view()
    for index in selected[np.argsort(-strengths[selected])]:
        point = (x[index], float(np.clip(y[index], *axes.get_ylim())))
        position = data_to_axes.transform(point)
        if (abs(used_positions - position) < _MIN_ANNOTATION_SEPARATION).all(axis=1).any():
            continue
        used_positions = np.vstack([used_positions, position])
        is_at_right_edge = position[0] > _RIGHT_EDGE
        x_offset = -5 if is_at_right_edge else 5
        y_offset = -10 if position[1] > _TOP_EDGE else 2
        axes.annotate(
            str(row_numbers[index]),
            point,
            (x_offset, y_offset),
            textcoords="offset points",
            ha="right" if is_at_right_edge else "left",
            size=8,
            zorder=5,
            path_effects=[_TEXT_OUTLINE],
        )


def add_legend(axes: Axes) -> None:
    """Add a legend without duplicate labels above the axes, where it covers no data."""
    handles, labels = axes.get_legend_handles_labels()
    handles_by_label = dict(zip(labels, handles, strict=True))
    width = sum(len(label) + _LEGEND_HANDLE_CHARACTERS for label in handles_by_label)
    row_count = max(math.ceil(width / _LEGEND_CHARACTERS_PER_ROW), 1)
    legend = axes.legend(
        handles_by_label.values(),
        handles_by_label.keys(),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=min(math.ceil(len(handles_by_label) / row_count), _MAX_LEGEND_COLUMNS),
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for line in legend.get_lines():
        if same_color(line.get_color(), OUTLIER_COLOR) and line.get_markeredgewidth():
            line.set_markerfacecolor("white")  # The ring applies to every category.


def _compute_range(required: Array, optional: Array) -> tuple[float, float]:
    low = required.min()
    high = required.max()
    max_distance = _MAX_OUTLIER_DISTANCE * (high - low)
    included = optional[(low - max_distance <= optional) & (optional <= high + max_distance)]
    return included.min(initial=low), included.max(initial=high)


def _draw_error_bars(axes: Axes, x: Array, y: Array, errors: Array | None, color: str) -> None:
    if errors is not None and len(x):
        axes.vlines(x, y - errors, y + errors, color=color, lw=0.7, alpha=0.6)


def _format_log_axis(axis: Axis, tick_count: int) -> None:
    if axis.get_scale() == "log":
        decade_count = np.ptp(np.log10(axis.get_view_interval()))
        has_room = decade_count * len(_SUBDIVIDED_DECADE) <= tick_count
        multiples = _SUBDIVIDED_DECADE if has_room else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=multiples, numticks=tick_count + 2))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())


def _format_datetime_axis(axes: Axes, tick_count: int, zone_name: str | None) -> None:
    zone = pd.Timestamp(0, tz=zone_name or "UTC").tzinfo
    locator = dates.AutoDateLocator(zone, minticks=max(tick_count // 2, 2), maxticks=tick_count + 2)
    formatter = dates.ConciseDateFormatter(
        locator,
        zone,
        formats=["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
        zero_formats=["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
        offset_formats=["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
    )
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)


def _format_duration_axis(axes: Axes, tick_count: int) -> None:
    min_spacing = np.ptp(axes.get_xlim()) / tick_count
    if axes.get_xscale() == "linear" and _TICK_SECONDS[0] <= min_spacing <= _TICK_SECONDS[-1]:
        spacing = min(seconds for seconds in _TICK_SECONDS if seconds >= min_spacing)
        axes.xaxis.set_major_locator(ticker.MultipleLocator(spacing))
    axes.xaxis.set_major_formatter(lambda seconds, _: format_duration(seconds, compact=True))
