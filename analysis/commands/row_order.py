"""A table that has nothing but a response, as a series whose predictor is the row number."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.feature_encoding import ColumnMatch
from gpoutlier.analysis.tables.column_conversion import find_column, has_column
from gpoutlier.analysis.tables.response_values import encode_readings
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array

ROW_NUMBER_COLUMN = "row number"


def add_row_numbers(table: SourceTable, group_columns: Sequence[str]) -> SourceTable:
    """Number the rows of `table` from one, within each group of `group_columns`."""
    numbers = np.arange(len(table.frame))
    if group_columns:
        numbers = table.frame.groupby(list(group_columns), dropna=False).cumcount().to_numpy()
    note = "No column can be a predictor, so the response is fitted as a series in row order."
    return _insert_numbers(table, numbers + 1, note)


def match_series(table: SourceTable, training_set: Dataset) -> ColumnMatch | None:
    """Match new readings without row numbers to a fit in row order, or else return None.

    The readings continue the fitted series, unless they start by repeating it.
    """
    if training_set.predictor_names != [ROW_NUMBER_COLUMN] or has_column(table, ROW_NUMBER_COLUMN):
        return None
    if table.frame.shape[1] == 1:
        label = table.frame.columns[0]
    elif not table.is_headerless and has_column(table, training_set.target_name):
        label = find_column(table, training_set.target_name)
    else:
        return None
    is_signed = training_set.encoder.is_response_signed
    values, _ = encode_readings(table, label).substitute_limits(None, is_signed, 0.0)
    fitted_count = len(training_set.y)
    is_repeated = np.array_equal(values[:fitted_count], training_set.y, equal_nan=True)
    first_number = 1 if is_repeated else fitted_count + 1
    note = (
        f"The fit is in row order, so these rows are scored from {ROW_NUMBER_COLUMN} "
        f"{first_number:,}. Add a column {ROW_NUMBER_COLUMN!r} to give other positions."
    )
    table = _insert_numbers(table, first_number + np.arange(len(values)), note)
    return ColumnMatch(
        table, [ROW_NUMBER_COLUMN], label, training_set.encoder.find_error_column(table)
    )


def _insert_numbers(table: SourceTable, numbers: Array, note: str) -> SourceTable:
    frame = table.frame.copy(deep=False)
    frame.insert(0, ROW_NUMBER_COLUMN, numbers)
    return replace(table, frame=frame, notes=(*table.notes, note))
