"""One fit's predictions for the rows of a table, and the sentences that summarize them."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.commands.option_conversion import COLUMN_COUNT_ATTRIBUTE
from gpoutlier.analysis.commands.row_order import match_series
from gpoutlier.analysis.preprocessing.feature_encoding import ColumnMatch
from gpoutlier.analysis.tables.categories import UNSEEN_CODE
from gpoutlier.analysis.tables.column_conversion import find_column
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array

if TYPE_CHECKING:
    from gpoutlier.analysis.results.fit_result import Fit

# A predictor further outside the fitted range than this fraction of it often has other units.
_EXTRAPOLATION_MARGIN = 0.5


class TablePrediction(NamedTuple):
    frame: pd.DataFrame  # the table, with the column names that were matched
    y: Array | None
    columns: dict[str, Array]
    is_flagged: Array | None  # None without a response, or if the noise has no outlier component
    notes: Sequence[str]
    warnings: dict[str, Array]  # a mask of the rows to which each message applies


def predict_table(fit: Fit, table: SourceTable, arguments: argparse.Namespace) -> TablePrediction:
    """Predict the rows of `table`, with the values of --error and --sequential."""
    encoder = fit.data.dataset.encoder
    match = match_series(table, fit.data.dataset) or encoder.match_columns(
        table,
        allow_trailing_target=True,
        training_column_count=fit.idata.attrs.get(COLUMN_COUNT_ATTRIBUTE),
    )
    if arguments.error is not None:
        match = match._replace(error=find_column(match.table, arguments.error))
    if arguments.sequential and match.target is None:
        raise table.create_error(f"--sequential needs the response, {encoder.target_name!r}.")
    X, y, y_error, limit_notes = encoder.encode_match(match)
    columns = fit.predict_encoded(X, y, y_error=y_error, sequential=arguments.sequential)
    is_flagged = None
    if y is not None and fit.data.model_spec.noise_model.has_latent:
        is_flagged = columns["outlier_probability"] > fit.cutoff
    notes = [*match.table.notes, _describe_match(match), *limit_notes]
    warnings = _find_row_warnings(fit, X, arguments.sequential)
    return TablePrediction(match.table.frame, y, columns, is_flagged, notes, warnings)


def describe_warnings(warnings: Mapping[str, Array]) -> list[str]:
    return [
        f"{message}: {format_row_ranges(np.flatnonzero(mask))}."
        for message, mask in warnings.items()
        if mask.any()
    ]


def describe_flagged_rows(is_flagged: Array) -> str:
    rows = np.flatnonzero(is_flagged)
    return f"Outliers: {format_row_ranges(rows)}." if len(rows) else "No outliers."


def describe_scores(fit: Fit, prediction: TablePrediction) -> list[str]:
    """Return the flagged rows and the prediction metrics, if any row can be scored."""
    from gpoutlier.analysis.results.metrics import build_metrics_table, compute_prediction_metrics

    if prediction.y is None:
        return []
    if not (metrics := compute_prediction_metrics(fit, prediction.y, prediction.columns)):
        return []
    text = build_metrics_table(metrics).to_string(index=False, float_format="{:.4g}".format)
    if prediction.is_flagged is None:
        return [text]
    return [describe_flagged_rows(prediction.is_flagged), text]


def _describe_match(match: ColumnMatch) -> str:
    response = "No response column." if match.target is None else f"Response: {match.target}."
    error = "" if match.error is None else f" Standard error: {match.error}."
    return f"Predictors: {', '.join(match.predictors)}. {response}{error}"


def _find_row_warnings(fit: Fit, X: Array, is_sequential: bool) -> dict[str, Array]:
    """Mark the rows of `X` with a missing predictor, an unseen category or a distant value."""
    from gpoutlier.analysis.results.series.sequential import find_earlier_rows

    data = fit.data
    warnings = {"No prediction, for a missing predictor": np.isnan(X).any(axis=1)}
    for column in data.dataset.categorical_columns:
        message = (
            f"A category of {data.dataset.predictor_names[column]} that the fit has not seen, so "
            "the uncertainty is wider"
        )
        warnings[message] = X[:, column] == UNSEEN_CODE
    if is_sequential:
        message = "Before the last fitted reading, so scored given the fit alone"
        warnings[message] = find_earlier_rows(data, X)
    else:
        X = X[:, data.model_spec.numeric_columns]
        training_X = data.dataset.X[data.fitted_rows][:, data.model_spec.numeric_columns]
        lower_bound = training_X.min(axis=0)
        upper_bound = training_X.max(axis=0)
        margin = _EXTRAPOLATION_MARGIN * (upper_bound - lower_bound)
        is_distant = (lower_bound - margin > X) | (upper_bound + margin < X)
        warnings["Far outside the fitted range, so little is known"] = is_distant.any(axis=1)
    return warnings
