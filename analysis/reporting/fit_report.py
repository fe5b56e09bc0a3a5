"""The HTML report of a fit, whose size does not grow with the number of rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.effects.components import compute_components
from gpoutlier.analysis.reporting.effects.profiles import compute_importances
from gpoutlier.analysis.reporting.effects.sections import add_effects_and_noise
from gpoutlier.analysis.reporting.fit_plots import plot_predictors, plot_traces, select_traces
from gpoutlier.analysis.reporting.fit_tables import build_flagged_table, format_outlier_count
from gpoutlier.analysis.reporting.formatting import format_listed_count
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.reporting.limits import DEFAULT_LIMITS, ReportLimits
from gpoutlier.analysis.reporting.parameter_tables import (
    build_parameter_table,
    collapse_parameter_table,
)
from gpoutlier.analysis.reporting.series_plots import (
    MAX_BAND_CATEGORIES,
    plot_components,
    plot_series,
    plot_zooms,
)
from gpoutlier.analysis.reporting.series_view import (
    build_event_table,
    compute_curves,
    select_zooms,
)
from gpoutlier.analysis.results.event_detection import (
    SortedSeries,
    build_sorted_series,
    find_flagged_rows,
)
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.models.array_types import Array

_MIN_ROWS_FOR_ZOOMS = 300
_ERROR_BAR_CAPTION = "Bars extend one known standard error each way."
# These are the positions of the row number and the three result columns in the flagged table.
_RESULT_COLUMN_INDICES = [0, -3, -2, -1]


def write_fit_report(
    fit: Fit,
    path: Path,
    title: str,
    frame: pd.DataFrame | None = None,
    held_out: pd.DataFrame | None = None,
    notes: Sequence[str] = (),
    limits: ReportLimits = DEFAULT_LIMITS,
) -> None:
    """Write the report of `fit` to `path`.

    `frame` holds the input table's rows that were given to the fit, and its zero-based index
    determines the row numbers. `held_out` is a table from `build_metrics_table`. `notes` are the
    messages from reading the input file.
    """
    default_row_numbers = np.arange(1, len(fit.outlier_probability) + 1)
    row_numbers = default_row_numbers if frame is None else frame.index.to_numpy() + 1
    report = HtmlReport(title)
    report.add_conclusion(fit.verdict, is_success=fit.converged)
    report.add_paragraph(format_outlier_count(fit))
    for note in [*notes, *fit.notes]:
        report.add_paragraph(note)
    if fit.notes and not np.array_equal(row_numbers, default_row_numbers):
        report.add_paragraph(
            "Those notes count this fit's own rows; the rest of the page counts the file's."
        )
    series = build_sorted_series(fit, row_numbers)
    if series is None:
        effect_columns = _add_predictors(report, fit, row_numbers, limits)
    else:
        _add_curves(report, series, limits)
        _add_events(report, series, limits)
        effect_columns = [
            *fit.data.model_spec.covariate_columns,
            *fit.data.dataset.categorical_columns,
        ]
    add_effects_and_noise(report, fit, effect_columns, limits.max_effects)
    _add_flagged_rows(report, fit, frame, limits)
    _add_held_out_metrics(report, held_out)
    _add_diagnostics(report, fit, limits)
    report.write(Path(path))


def _add_curves(report: HtmlReport, series: SortedSeries, limits: ReportLimits) -> None:
    zooms = select_zooms(series, limits.max_zooms) if len(series.x) >= _MIN_ROWS_FOR_ZOOMS else []
    windows = [slice(None), *(zoom.window for zoom in zooms)]
    full_curves, *zoom_curves = compute_curves(series, windows, limits.max_points)
    report.add_heading("The curves" if series.has_categories else "The curve")
    caption = " ".join(_describe_curves(series, is_binned=full_curves is None))
    report.add_figure(plot_series(series, full_curves), caption)
    if series.is_sequential:
        report.add_paragraph(
            "An outlier is a reading, or a short run, that its neighbours contradict. The curve "
            "follows a slow excursion or a lasting shift, so those are not among the flags."
        )
    if components := compute_components(series):
        report.add_heading("Trend and seasons")
        report.add_figure(
            plot_components(series, components, limits.max_points),
            "Above: the curve without its seasons and any covariates. Below: what each season "
            "adds at the median level, over its first period. These are posterior means.",
        )
    if zooms:
        report.add_heading("Close-ups")
        has_events = series.events.strength.any()
        caption = "The strongest outliers, circled." if has_events else "An interval in detail."
        report.add_figure(plot_zooms(series, zooms, zoom_curves), caption)


def _describe_curves(series: SortedSeries, is_binned: bool) -> Iterator[str]:
    dataset = series.fit.data.dataset
    if series.has_categories:
        names = " and ".join(dataset.predictor_names[i] for i in dataset.categorical_columns)
        yield f"Each {names} has a curve and points of one colour, and outliers have a ring."
    if is_binned:
        yield (
            "There are too many rows to draw individually, so each bin shows its range. The "
            "lower panel counts the outliers, and the close-ups show the band."
        )
    elif series.category_count <= MAX_BAND_CATEGORIES:
        qualifier = "" if series.y_error is None else " that have the median error"
        yield f"The band should hold 95% of ordinary readings{qualifier}."
    if series.y_error is not None and not is_binned:
        yield _ERROR_BAR_CAPTION
    yield "Numbers are rows."


def _add_events(report: HtmlReport, series: SortedSeries, limits: ReportLimits) -> None:
    if not series.has_runs and series.shifts.empty:
        return
    report.add_heading("Events")
    count_text = format_listed_count(len(series.event_table), limits.max_listed_rows)
    report.add_paragraph(
        "Flagged rows that follow one another make one event, whose size is their mean residual. "
        f"A level shift is a lasting step of the curve, and flags no row. {count_text}"
    )
    report.add_table(build_event_table(series, limits.max_listed_rows))


def _add_predictors(
    report: HtmlReport, fit: Fit, row_numbers: Array, limits: ReportLimits
) -> list[int]:
    """Return the predictors' indices, the most important first."""
    importances = compute_importances(fit)
    sentences = ["Left: each row against its leave-one-out prediction; numbers are rows."]
    if len(row_numbers) > limits.max_points:
        sentences.append(f"At most {limits.max_points:,} rows of each kind are drawn.")
    if fit.data.dataset.y_error is not None:
        sentences.append(_ERROR_BAR_CAPTION)
    sentences.append(
        "Right: importance is the standard deviation of the prediction as one predictor varies "
        "over its values in the data, with the others fixed."
    )
    report.add_heading("Predictions and predictors")
    report.add_figure(plot_predictors(fit, row_numbers, importances, limits), " ".join(sentences))
    return importances.index.tolist()


def _add_flagged_rows(
    report: HtmlReport, fit: Fit, frame: pd.DataFrame | None, limits: ReportLimits
) -> None:
    flagged_count = len(find_flagged_rows(fit))
    if flagged_count == 0:
        return
    report.add_heading("Flagged rows")
    count_text = format_listed_count(flagged_count, limits.max_listed_rows)
    report.add_paragraph(f"{count_text} outliers.csv has every row, flagged or not.")
    table = build_flagged_table(fit, limits.max_listed_rows, frame)
    if frame is not None and frame.shape[1] > limits.max_columns:
        table = table.iloc[:, _RESULT_COLUMN_INDICES]
    report.add_table(table)


def _add_held_out_metrics(report: HtmlReport, metrics_table: pd.DataFrame | None) -> None:
    if metrics_table is None or metrics_table.empty:
        return
    report.add_heading("Held-out rows")
    report.add_paragraph("Scores on the rows after --train, leaving out missing and fill values.")
    report.add_table(metrics_table)


def _add_diagnostics(report: HtmlReport, fit: Fit, limits: ReportLimits) -> None:
    options = fit.data.model_spec.options
    dataset = fit.data.dataset
    attributes = fit.idata.attrs
    report.add_heading("Model and diagnostics")
    report.add_paragraph(
        f"Response: {dataset.target_name}. Predictors: {', '.join(dataset.predictor_names)}. "
        f"Preset {options.preset}, kernel {options.kernel_name}, noise {options.noise}; sampler "
        f"{attributes['sampler']}, seed {attributes['seed']}; gpoutlier "
        f"{attributes['gpoutlier_version']}."
    )
    summary = fit.summary()
    table = build_parameter_table(fit, summary)
    collapsed = collapse_parameter_table(fit, table)
    report.add_table(collapsed)
    if len(collapsed) < len(table):
        report.add_table(
            table, f"A row for several values has their worst diagnostics. Show all {len(table)}."
        )
    if fit.data.is_transformed:
        report.add_paragraph(
            "The amplitudes and noise levels in this table are on the transformed scale. The "
            "plots above are in the response's own units."
        )
    traces = select_traces(fit.get_scalar_draws(), summary, limits.max_traces)
    report.add_figure(
        plot_traces(traces, fit.converged),
        "Each chain's draws, one colour to a chain. They should overlap and show no drift.",
    )
    for group in fit.idata.children.values():
        if "thinning" in group.attrs:
            report.add_paragraph(f"In trace.nc, group {group.name}: {group.attrs['thinning']}")
