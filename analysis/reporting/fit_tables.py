"""A fit's results by row, as tables and as a one-line summary."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.formatting import format_cell
from gpoutlier.analysis.results.event_detection import (
    compute_outlier_strengths,
    find_flagged_rows,
    select_top_indices,
)
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.tables.csv_writer import join_results
from gpoutlier.models.array_types import Array

# A row is doubtful if its outlier probability is between this value and the cutoff.
_DOUBTFUL_CUTOFF = 0.2
_RESULT_COLUMNS = ["fitted", "residual", "outlier_probability"]


def build_outlier_table(frame: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    """Build the contents of outliers.csv from `frame`, the fit's rows with a zero-based index."""
    table = join_results(frame, fit.rows().drop(columns="row"))
    table.insert(0, "row", frame.index + 1)
    return table


def build_flagged_table(fit: Fit, max_rows: int, frame: pd.DataFrame | None = None) -> pd.DataFrame:
    """Format the `max_rows` flagged rows that are furthest from the curve.

    The input columns come from `frame` if it is given, and from the fit's dataset otherwise.
    """
    rows = find_flagged_rows(fit)
    rows = rows[select_top_indices(compute_outlier_strengths(fit, rows), max_rows)]
    input_columns = _decode_rows(fit, rows) if frame is None else frame.iloc[rows]
    results = fit.rows()[_RESULT_COLUMNS].iloc[rows].round({"outlier_probability": 3})
    results["fitted"] = results["fitted"].map("{:.6g}".format)
    table = join_results(input_columns.map(format_cell), results)
    table.insert(0, "row", input_columns.index + 1)
    return table


def format_outlier_count(fit: Fit) -> str:
    """State how many rows are flagged and how many are doubtful."""
    text = format_flagged_count(fit.outlier_probability, fit.cutoff)
    if not fit.data.model_spec.noise_model.has_latent:
        return f"{text} Gaussian noise takes every fitted row as ordinary."
    return text


def format_flagged_count(probability: Array, cutoff: float) -> str:
    """State how many of the outlier probabilities exceed `cutoff`, and how many are doubtful."""
    scored_count = np.count_nonzero(np.isfinite(probability))
    if flagged_count := np.count_nonzero(probability > cutoff):
        text = (
            f"{flagged_count:,} of {scored_count:,} rows flagged as outliers "
            f"(probability above {cutoff:g})."
        )
    else:
        text = f"No outliers among {scored_count:,} rows (no probability is above {cutoff:g})."
    is_doubtful = (probability > _DOUBTFUL_CUTOFF) & (probability <= cutoff)
    if doubtful_count := np.count_nonzero(is_doubtful):
        return f"{text} Doubtful rows ({_DOUBTFUL_CUTOFF} to {cutoff:g}): {doubtful_count:,}."
    return text


def _decode_rows(fit: Fit, rows: Array) -> pd.DataFrame:
    """Reconstruct the predictors and the response of `rows` from the fit's dataset."""
    dataset = fit.data.dataset
    frame = dataset.encoder.inverse_transform(dataset.X[rows]).set_axis(rows)
    target_name = dataset.target_name
    if target_name in dataset.predictor_names:
        target_name += "_response"
    frame[target_name] = dataset.y[rows]
    return frame
