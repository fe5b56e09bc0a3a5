"""Panels of the curve and of the noise along each predictor."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.reporting.axes import (
    CURVE_COLOR,
    INLIER_COLOR,
    format_label,
    format_predictor_axis,
    set_log_response_scale,
    set_predictor_scale,
    to_axis_coordinates,
)
from gpoutlier.analysis.reporting.effects.profiles import Estimate, Profile
from gpoutlier.analysis.reporting.figures import create_figure
from gpoutlier.analysis.results.event_detection import BLANK_LABEL
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.models.array_types import Array
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN

_MAX_PANEL_COLUMNS = 3
_PANEL_HEIGHT_INCHES = 2.6
_TICKS_PER_ROW = 12
_RUG_SIZE = 150
_MAX_CATEGORY_LABEL_LENGTH = 14
_UNROTATED_CHARACTERS_PER_ROW = 125
_MIN_LOG_SCALE_RATIO = 20.0  # of the largest estimate to the smallest


def plot_effects(fit: Fit, profiles: Sequence[Profile]) -> Figure:
    """Plot the curve along each predictor, on one response axis."""
    estimates = [profile.curve for profile in profiles]
    label = format_label(fit.data.dataset.target_name)
    return _plot_panels(fit, profiles, estimates, label, fit.data.is_transformed)


def plot_noise(fit: Fit, profiles: Sequence[Profile]) -> Figure:
    """Plot the sd of ordinary noise along each predictor, and against the curve's level."""
    estimates = [profile.noise for profile in profiles]
    figure = _plot_panels(fit, profiles, estimates, "sd of ordinary noise", allow_log=True)
    if figure.axes[0].get_yscale() == "linear":
        figure.axes[0].set_ylim(bottom=0)
    return figure


def _plot_panels(
    fit: Fit, profiles: Sequence[Profile], estimates: list[Estimate], label: str, allow_log: bool
) -> Figure:
    row_count = math.ceil(len(profiles) / _MAX_PANEL_COLUMNS)
    column_count = math.ceil(len(profiles) / row_count)
    figure = create_figure(height=_PANEL_HEIGHT_INCHES * row_count + 0.2)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False)
    for axes in panels[:, 0]:
        axes.set_ylabel(label)
    for axes, profile, estimate in zip(panels.flat, profiles, estimates, strict=False):
        _draw_profile(axes, fit.data, profile, estimate, column_count)
        axes.grid(axis="y", color="#ececec")
        axes.set_axisbelow(True)
    for axes in panels.flat[len(profiles) :]:
        axes.remove()
    center, lower, upper = np.hstack([np.array(estimate) for estimate in estimates])
    if allow_log and lower.min() > 0 and center.max() > _MIN_LOG_SCALE_RATIO * center.min():
        set_log_response_scale(panels[0, 0], lower.min(), upper.max())
    return figure


def _draw_profile(
    axes: Axes, data: PreparedData, profile: Profile, estimate: Estimate, column_count: int
) -> None:
    dataset = data.dataset
    column = profile.column
    if column == LEVEL_COLUMN:
        axes.vlines(profile.x, estimate.lower, estimate.upper, color=CURVE_COLOR, alpha=0.12)
        axes.plot(profile.x, estimate.center, "o", color=CURVE_COLOR, ms=2.5, mew=0)
        axes.set_xlabel(f"fitted {format_label(dataset.target_name)}")
        return
    axes.set_xlabel(format_label(dataset.predictor_names[column]))
    if column in dataset.categorical_columns:
        categories = dataset.encoder.features[column].categories
        names = [categories[int(code)] or BLANK_LABEL for code in profile.x]
        _draw_categories(axes, names, estimate, column_count)
        return
    set_predictor_scale(axes, data, column)
    x = to_axis_coordinates(profile.x, dataset.kinds[column])
    axes.fill_between(x, estimate.lower, estimate.upper, color=CURVE_COLOR, alpha=0.2, lw=0)
    axes.plot(x, estimate.center, color=CURVE_COLOR)
    values = np.sort(dataset.X[data.fitted_rows, column])
    values = values[select_evenly_spaced(len(values), _RUG_SIZE)]
    _draw_rug(axes, to_axis_coordinates(values, dataset.kinds[column]))
    format_predictor_axis(axes, data, column, _TICKS_PER_ROW // column_count + 1)


def _draw_rug(axes: Axes, x: Array) -> None:
    transform = axes.get_xaxis_transform()
    axes.plot(x, np.zeros(len(x)), "|", color=INLIER_COLOR, ms=9, mew=0.5, transform=transform)


def _draw_categories(axes: Axes, names: list[str], estimate: Estimate, column_count: int) -> None:
    positions = np.arange(len(names))
    axes.vlines(positions, estimate.lower, estimate.upper, color=CURVE_COLOR)
    axes.plot(positions, estimate.center, "o", color=CURVE_COLOR, ms=5)
    labels = [format_label(name, _MAX_CATEGORY_LABEL_LENGTH) for name in names]
    width = (max(map(len, labels)) + 1) * len(labels) * column_count
    rotation = 0 if width <= _UNROTATED_CHARACTERS_PER_ROW else 90
    axes.set_xticks(positions, labels, rotation=rotation, size=8)
    axes.set_xlim(-0.5, len(names) - 0.5)
