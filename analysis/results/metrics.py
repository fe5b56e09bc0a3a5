"""Scores of a fit's predictions on rows that it was not fitted to."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.row_filtering import RowStatus, detect_fill_values
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.models.array_types import Array

_TABLE_COLUMNS = ["rows", "count", "RMSE", "MSE", "mean log density", "in 95% interval"]


class PredictionMetrics(NamedTuple):
    """The scores of one subset of rows, in the response's units."""

    row_count: int
    rmse: float
    median_error: float  # The median absolute error of the predictive mean.
    log_density: float  # The mean log predictive density, including the outlier component.
    coverage: float  # The fraction of responses inside the 95% interval.

    @property
    def mse(self) -> float:
        return self.rmse * self.rmse


def compute_prediction_metrics(
    fit: Fit, y: Array, predicted: Mapping[str, Array]
) -> dict[str, PredictionMetrics]:
    """Score `predicted`, the result of `fit.predict_encoded(X, y)`, against the responses `y`.

    The keys are "all" and, if any row is flagged, "not flagged". Rows with missing or fill values
    are excluded, and a subset without rows is omitted.
    """
    rows = np.flatnonzero(~np.isnan(y) & ~np.isnan(predicted["mean"]))
    rows = rows[~_detect_new_fill_values(fit, y[rows])]
    subsets = {"all": rows}
    inlier_rows = rows[predicted["outlier_probability"][rows] <= fit.cutoff]
    if len(inlier_rows) < len(rows):
        subsets["not flagged"] = inlier_rows
    return {
        name: _score_rows(y, predicted, subset) for name, subset in subsets.items() if len(subset)
    }


def build_metrics_table(metrics: Mapping[str, PredictionMetrics]) -> pd.DataFrame:
    """Return a table for display, with one row for each subset in `metrics`."""
    records = [
        (name, score.row_count, score.rmse, score.mse, score.log_density, f"{score.coverage:.1%}")
        for name, score in metrics.items()
    ]
    return pd.DataFrame(records, columns=_TABLE_COLUMNS)


def _detect_new_fill_values(fit: Fit, y: Array) -> Array:
    """Return a mask of the new responses `y` that are fill values."""
    training_y = fit.data.dataset.y
    # A few new rows cannot establish the range of real values, so the fitted rows are included.
    is_fill = detect_fill_values(np.concatenate([y, training_y[fit.data.fitted_rows]]))
    training_fill_values = training_y[fit.data.status == RowStatus.FILL]
    return is_fill[: len(y)] | np.isin(y, training_fill_values)


def _score_rows(y: Array, predicted: Mapping[str, Array], rows: Array) -> PredictionMetrics:
    observed = y[rows]
    errors = np.abs(observed - predicted["mean"][rows])
    is_covered = (predicted["lower"][rows] <= observed) & (observed <= predicted["upper"][rows])
    return PredictionMetrics(
        row_count=len(rows),
        # hypot avoids the overflow of squaring very large errors.
        rmse=float(np.hypot.reduce(errors) / np.sqrt(len(rows))),
        median_error=float(np.median(errors)),
        log_density=float(predicted["log_density"][rows].mean()),
        coverage=float(is_covered.mean()),
    )
