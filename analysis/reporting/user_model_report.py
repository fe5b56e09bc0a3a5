"""The plot and the HTML report of a user-defined PyMC model."""

from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.axes import (
    CURVE_COLOR,
    add_legend,
    annotate_outliers,
    create_fit_figure,
    draw_band,
    draw_diagonal,
    draw_inliers,
    draw_outliers,
    draw_probabilities,
    format_label,
    set_response_limits,
)
from gpoutlier.analysis.reporting.fit_plots import plot_traces, select_traces
from gpoutlier.analysis.reporting.fit_report import write_fit_report
from gpoutlier.analysis.reporting.fit_tables import format_flagged_count
from gpoutlier.analysis.reporting.fonts import add_fallback_fonts
from gpoutlier.analysis.reporting.formatting import format_listed_count
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.reporting.limits import DEFAULT_LIMITS
from gpoutlier.analysis.reporting.parameter_tables import build_draws_table
from gpoutlier.analysis.results.diagnostics import (
    Diagnostics,
    compute_diagnostics,
    format_diagnostics,
)
from gpoutlier.analysis.results.event_detection import select_top_indices
from gpoutlier.analysis.results.fit_result import OUTLIER_CUTOFF, Fit
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.analysis.tables.atomic_output import stage_file
from gpoutlier.analysis.user_models.pointwise_statistics import (
    compute_leave_one_out_errors,
    compute_outlier_probability,
)
from gpoutlier.analysis.user_models.posterior_draws import UserModelDraws
from gpoutlier.analysis.user_models.prediction import predict_rows
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError

_GRID_SIZE = 600
_CURVE_DRAWS = 64


def plot(
    idata: xr.DataTree,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    cutoff: float = OUTLIER_CUTOFF,
) -> Figure:
    """Plot a user-defined model's curve and outliers.

    Unless the model is a function of one input column, the plot shows each observation against its
    leave-one-out prediction.

    Parameters
    ----------
    idata, model, var_name
        As for `outlier_probability`.
    cutoff : float, default 0.5
        The outlier probability above which a row is flagged.

    Returns
    -------
    matplotlib.figure.Figure

    Raises
    ------
    InputError
        If `outlier_probability` does.
    """
    return add_fallback_fonts(_ModelView(UserModelDraws(idata, model, var_name), cutoff).plot())


def write_report(
    idata: xr.DataTree | Fit,
    path: str | PathLike[str],
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    cutoff: float = OUTLIER_CUTOFF,
) -> None:
    """Write a user-defined model's plot, flagged rows and diagnostics as one HTML file.

    Parameters
    ----------
    idata, model, var_name, cutoff
        As for `plot`. `idata` may also be a `Fit`, which gets the report of `gpoutlier fit` at
        its own cutoff.
    path : str or path-like
        The file to write. It is replaced only once the new one is complete.

    Raises
    ------
    InputError
        If `outlier_probability` does.
    """
    with stage_file(Path(path)) as staging_path:
        if isinstance(idata, Fit):
            write_fit_report(idata, staging_path, f"Outliers in {idata.data.dataset.target_name}")
        else:
            view = _ModelView(UserModelDraws(idata, model, var_name), cutoff)
            view.build_report().write(staging_path)


class _ModelView:
    def __init__(self, source: UserModelDraws, cutoff: float) -> None:
        if not 0 < cutoff < 1:
            raise InputError(f"cutoff must lie strictly between 0 and 1, not {cutoff!r}.")
        self._source = source
        self._cutoff = cutoff
        self._probability = compute_outlier_probability(source)
        self._is_flagged = self._probability > cutoff
        self._errors = compute_leave_one_out_errors(source, _CURVE_DRAWS)
        self._predicted = source.observed - self._errors
        self._draws = source.collect_scalar_draws()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        diagnostics = map(compute_diagnostics, self._draws.values())
        return pd.DataFrame(diagnostics, list(self._draws), Diagnostics._fields, dtype=float)

    @property
    def _worst_diagnostics(self) -> Diagnostics:
        bulk, tail, r_hat = self._summary.to_numpy().T
        return Diagnostics(bulk.min(initial=np.inf), tail.min(initial=np.inf), r_hat.max(initial=1))

    def plot(self) -> Figure:
        source = self._source
        figure = create_fit_figure(self._worst_diagnostics.is_converged, height=5.4)
        if (curve := self._predict_curve()) is None:
            axes = figure.subplots()
            self._draw_rows(axes, self._predicted, self._predicted)
            draw_diagonal(axes, source.name)
        else:
            axes, lower = figure.subplots(2, sharex=True, height_ratios=[4, 1])
            x = source.inputs[:, 0]
            draw_band(axes, curve["x"], curve["lower"], curve["upper"])
            axes.plot(curve["x"], curve["mean"], color=CURVE_COLOR, lw=1.4, zorder=3, label="curve")
            self._draw_rows(axes, x, np.append(curve["lower"], curve["upper"]))
            draw_probabilities(lower, x, self._probability, self._cutoff)
            axes.set_ylabel(format_label(source.name))
            lower.set_xlabel("X")
        add_legend(axes)
        return figure

    def build_report(self) -> HtmlReport:
        report = HtmlReport(f"Outliers in {self._source.name}")
        worst = self._worst_diagnostics
        status = "Converged" if worst.is_converged else "NOT CONVERGED"
        report.add_conclusion(f"{status}: {format_diagnostics(worst)}.", worst.is_converged)
        report.add_paragraph(format_flagged_count(self._probability, self._cutoff))
        report.add_figure(self.plot(), "Numbers are rows, counted from 1.")
        if len(rows := np.flatnonzero(self._is_flagged)):
            report.add_heading("Flagged rows")
            report.add_paragraph(format_listed_count(len(rows), DEFAULT_LIMITS.max_listed_rows))
            report.add_table(self._build_flagged_table(rows))
        if self._draws:
            report.add_heading("Parameters and diagnostics")
            table = build_draws_table(self._draws, self._summary)
            report.add_table(table.iloc[self._select_worst(DEFAULT_LIMITS.max_listed_rows)])
            traces = select_traces(self._draws, self._summary, DEFAULT_LIMITS.max_traces)
            report.add_figure(plot_traces(traces, worst.is_converged), "One colour to a chain.")
        return report

    def _select_worst(self, max_count: int) -> Array:
        return select_top_indices(-self._summary["ess_bulk"].to_numpy(), max_count)

    def _build_flagged_table(self, rows: Array) -> pd.DataFrame:
        rows = rows[select_top_indices(abs(self._errors[rows]), DEFAULT_LIMITS.max_listed_rows)]
        columns = {
            "row": rows + 1,
            "observed": self._source.observed[rows],
            "predicted from the other rows": self._predicted[rows],
            "outlier_probability": self._probability[rows].round(3),
        }
        return pd.DataFrame(columns)

    def _predict_curve(self) -> dict[str, Array] | None:
        inputs = self._source.inputs
        if inputs.shape[1] == 1:
            grid = np.linspace(inputs.min(), inputs.max(), _GRID_SIZE)
            # The mean or the noise may depend on data that have no values between the rows.
            with suppress(InputError):
                return predict_rows(self._source, grid[:, None], None, {}, _CURVE_DRAWS) | {
                    "x": grid
                }
        return None

    def _draw_rows(self, axes: Axes, x: Array, required_values: Array) -> None:
        y = self._source.observed
        outliers = np.flatnonzero(self._is_flagged)
        inliers = np.flatnonzero(~self._is_flagged)
        set_response_limits(axes, np.append(required_values, y[inliers]), y[outliers], False)
        inliers = inliers[select_evenly_spaced(len(inliers), DEFAULT_LIMITS.max_points)]
        draw_inliers(axes, x[inliers], y[inliers], None, len(inliers))
        draw_outliers(axes, x[outliers], y[outliers], None)
        annotate_outliers(axes, outliers + 1, x[outliers], y[outliers], abs(self._errors[outliers]))
