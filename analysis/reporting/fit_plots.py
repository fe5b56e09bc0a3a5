"""The main plot of a fit, the plot for several predictors, and trace plots."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.reporting.axes import (
    CURVE_COLOR,
    add_legend,
    annotate_fit_outliers,
    create_fit_figure,
    draw_diagonal,
    draw_inliers,
    draw_outliers,
    format_label,
    set_response_limits,
)
from gpoutlier.analysis.reporting.effects.profiles import compute_importances
from gpoutlier.analysis.reporting.figures import COLORS
from gpoutlier.analysis.reporting.fonts import add_fallback_fonts
from gpoutlier.analysis.reporting.limits import DEFAULT_LIMITS, ReportLimits
from gpoutlier.analysis.reporting.series_plots import plot_series
from gpoutlier.analysis.reporting.series_view import compute_curves
from gpoutlier.analysis.results.event_detection import build_sorted_series, select_top_indices
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.models.array_types import Array

_TRACE_POINT_COUNT = 400
_MIN_IMPORTANCE_SLOTS = 6  # so that a few bars are not drawn as large blocks
_MAX_PREDICTOR_LABEL_LENGTH = 28


def plot_fit(fit: Fit, limits: ReportLimits = DEFAULT_LIMITS) -> Figure:
    """Plot the curves for one numeric predictor, and otherwise observed against predicted."""
    series = build_sorted_series(fit)
    if series is None:
        row_numbers = fit.idata["table"]["given_row"].values
        figure = plot_predictors(fit, row_numbers, compute_importances(fit), limits)
    else:
        (curves,) = compute_curves(series, [slice(None)], limits.max_points)
        figure = plot_series(series, curves)
    return add_fallback_fonts(figure)


def plot_predictors(
    fit: Fit, row_numbers: Array, importances: pd.Series, limits: ReportLimits
) -> Figure:
    """Plot observed values against leave-one-out predictions, beside the `importances`."""
    figure = create_fit_figure(fit.converged, height=5.0)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_leave_one_out(left, fit, row_numbers, limits.max_points)
    _draw_importances(right, fit, importances.head(limits.max_predictors))
    return figure


def select_traces(
    draws: dict[str, Array], summary: pd.DataFrame, max_count: int
) -> dict[str, Array]:
    """Return the `max_count` quantities with the lowest ESS, which are the most informative."""
    names = summary.index[select_top_indices(-summary["ess_bulk"].to_numpy(), max_count)]
    return {name: draws[name] for name in names}


def plot_traces(traces: dict[str, Array], is_converged: bool) -> Figure:
    """Plot the thinned chains of `traces`, which maps names to (chain, draw) arrays."""
    column_count = 2 if len(traces) == 4 else 3
    row_count = math.ceil(len(traces) / column_count)
    figure = create_fit_figure(is_converged, height=1.7 * row_count + 0.3)
    for index, (name, draws) in enumerate(traces.items()):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        draw_count = draws.shape[1]
        draw_indices = np.arange(0, draw_count, max(draw_count // _TRACE_POINT_COUNT, 1))
        axes.set_prop_cycle(color=COLORS)
        axes.plot(draw_indices, draws[:, draw_indices].T, lw=0.5, alpha=0.7, rasterized=True)
        axes.set_title(format_label(name), fontsize=10, loc="left")
        axes.locator_params(nbins=3)
    return figure


def _draw_leave_one_out(axes: Axes, fit: Fit, row_numbers: Array, max_points: int) -> None:
    data = fit.data
    rows = np.flatnonzero(data.status != RowStatus.MISSING)
    predicted = fit.idata["table"]["leave_one_out"].values[rows]
    observed = data.dataset.y[rows]
    is_flagged = fit.outlier_probability[rows] > fit.cutoff
    is_fill = data.status[rows] == RowStatus.FILL
    required_values = np.append(predicted, observed[~is_flagged])
    set_response_limits(axes, required_values, observed[is_flagged & ~is_fill], data.is_transformed)
    draw_diagonal(axes, data.dataset.target_name)
    inliers, outliers = (
        indices[select_evenly_spaced(len(indices), max_points)]
        for indices in map(np.flatnonzero, (~is_flagged, is_flagged))
    )
    inlier_errors = outlier_errors = None
    if (errors := data.dataset.y_error) is not None:
        inlier_errors = errors[rows[inliers]]
        outlier_errors = errors[rows[outliers]]
    draw_inliers(axes, predicted[inliers], observed[inliers], inlier_errors, len(inliers))
    draw_outliers(axes, predicted[outliers], observed[outliers], outlier_errors)
    annotate_fit_outliers(axes, fit, rows, row_numbers[rows], predicted, observed)
    add_legend(axes)


def _draw_importances(axes: Axes, fit: Fit, importances: pd.Series) -> None:
    dataset = fit.data.dataset
    positions = np.arange(len(importances))
    labels = [
        format_label(dataset.predictor_names[column], _MAX_PREDICTOR_LABEL_LENGTH)
        for column in importances.index
    ]
    axes.barh(positions, importances, height=0.6, color=CURVE_COLOR)
    axes.set_yticks(positions, labels)
    axes.set_ylim(max(len(positions), _MIN_IMPORTANCE_SLOTS) - 0.5, -0.5)
    axes.set_xlabel("importance, in the response's units")
    axes.locator_params(axis="x", nbins=5)
