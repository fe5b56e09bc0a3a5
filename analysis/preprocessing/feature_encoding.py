"""Matching of new columns to a fit's predictors, and conversion to and from the float matrix."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.array_conversion import (
    convert_errors,
    convert_to_column,
    convert_to_table,
)
from gpoutlier.analysis.tables.categories import UNSEEN_CODE, encode_categories
from gpoutlier.analysis.tables.cell_syntax import ValueKind
from gpoutlier.analysis.tables.column_conversion import encode_column, find_column, has_column
from gpoutlier.analysis.tables.durations import MICROSECONDS_PER_SECOND
from gpoutlier.analysis.tables.response_values import encode_error_column, encode_readings
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array


@dataclass(frozen=True)
class FeatureSpec:
    """The name of a predictor and the kind of its values.

    Times are encoded as seconds, and a label as its index in `categories`, or -1 if it is unseen.
    `digit_format` is the strptime format of dates or times that were written as bare digits.
    `time_zone` names the region or the offset of dates that have one.
    """

    name: str
    kind: ValueKind
    categories: tuple[str, ...] = ()
    digit_format: str | None = None
    time_zone: str | None = None

    def encode(self, table: SourceTable, label: str) -> Array:
        """Convert the column `label` of `table`, which must have this kind, to floats."""
        if self.kind == "category":
            return encode_categories(table.frame[label], self.categories)
        return encode_column(table, label, self.kind, self.digit_format)[0]

    def decode(self, values: Array) -> Array | pd.DatetimeIndex:
        """Convert encoded floats back to numbers, times or labels. An unseen label is None."""
        if self.time_zone:
            times = pd.DatetimeIndex(decode_column(values, self.kind), tz="UTC")
            return times.tz_convert(self.time_zone)
        if self.kind != "category":
            return decode_column(values, self.kind)
        codes = np.nan_to_num(values, nan=UNSEEN_CODE).astype(int)
        return np.array([*self.categories, None], dtype=object)[codes]


class ColumnMatch(NamedTuple):
    """A table with the labels of its predictors, in the fit's order, its response and its error."""

    table: SourceTable
    predictors: list[str]
    target: str | None
    error: str | None = None


class EncodedRows(NamedTuple):
    """New rows in the form that `Fit.predict_encoded` takes, with notes on detection limits."""

    X: Array
    y: Array | None
    y_error: Array | None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class FeatureEncoder:
    """The column schema of a fit, which converts new data to the fit's predictor matrix.

    Attributes
    ----------
    features
        The predictors, in the order of the matrix columns.
    target_name
        The name of the response.
    has_names
        Whether the user supplied the names, in which case named new data must match them.
    error_name
        The name of the column with the response's standard error, if there was one.
    is_response_signed
        Whether the response had a negative value, so that zero does not bound a detection limit.
    allows_limits
        Whether the response may hold detection limits.
    dropped_positions
        The positions of the dropped constant predictors among all predictors that were given.
    notes
        Sentences for the user about how the columns were interpreted.
    """

    features: tuple[FeatureSpec, ...]
    target_name: str = "y"
    has_names: bool = False
    error_name: str | None = None
    is_response_signed: bool = False
    allows_limits: bool = False
    dropped_positions: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def predictor_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def kinds(self) -> list[ValueKind]:
        return [feature.kind for feature in self.features]

    def drop_features(self, indices: Sequence[int]) -> FeatureEncoder:
        """Return the encoder without the constant features at `indices`."""
        positions = self._get_retained_positions()
        dropped_positions = [*self.dropped_positions, *(positions[index] for index in indices)]
        names = ", ".join(self.features[index].name for index in indices)
        return replace(
            self,
            features=tuple(
                each for index, each in enumerate(self.features) if index not in indices
            ),
            dropped_positions=tuple(sorted(dropped_positions)),
            notes=(*self.notes, f"Constant, and so not used as a predictor: {names}."),
        )

    def transform(self, X: Any) -> Array:
        """Convert an array or a data frame to the predictor matrix, with NaN where missing."""
        table = _convert_to_named_table(X)
        # A Series is the only candidate for a single predictor, so its name is irrelevant.
        if len(self.features) == 1 and table.frame.shape[1] == 1 and np.ndim(X) == 1:
            table = replace(table, is_headerless=True)
        return self.encode_predictors(self.match_columns(table))

    def inverse_transform(self, X: Array) -> pd.DataFrame:
        """Convert the predictor matrix `X` to named columns of numbers, times and labels."""
        columns = {
            feature.name: feature.decode(values)
            for feature, values in zip(self.features, X.T, strict=True)
        }
        return pd.DataFrame(columns)

    def encode_errors(self, X: Any, y_error: Any, row_count: int) -> Array | None:
        """Return the standard errors of the `row_count` new rows `X`, or None if they are unknown.

        `y_error` is a vector, a scalar or the name of a column of `X`. If it is None, the fit's
        error column is used if `X` has it.
        """
        if y_error is not None and not isinstance(y_error, str):
            return convert_errors(y_error, X, row_count)
        table = _convert_to_named_table(X)
        label = self.find_error_column(table) if y_error is None else find_column(table, y_error)
        return None if label is None else encode_error_column(table, label)

    def encode_rows(self, X: Any, y: Any = None, y_error: Any = None) -> EncodedRows:
        """Encode the arguments of `Fit.predict`. The response `y` may hold detection limits."""
        inputs = self.transform(X)
        rows = EncodedRows(inputs, None, self.encode_errors(X, y_error, len(inputs)))
        if y is None:
            return rows
        table = convert_to_column(y, "y", X, len(inputs))
        return self._add_response(rows, table, table.frame.columns[0])

    def encode_match(self, match: ColumnMatch) -> EncodedRows:
        """Encode the predictors of `match`, and its response and errors if it has them."""
        errors = None if match.error is None else encode_error_column(match.table, match.error)
        rows = EncodedRows(self.encode_predictors(match), None, errors)
        return rows if match.target is None else self._add_response(rows, match.table, match.target)

    def match_columns(
        self,
        table: SourceTable,
        *,
        allow_trailing_target: bool = False,
        training_column_count: int | None = None,
    ) -> ColumnMatch:
        """Match the columns of `table` by name if both sides have names, otherwise by position.

        With `allow_trailing_target`, a positional match accepts the response as an extra last
        column. If the training file had no header, a headerless `table` with its
        `training_column_count` columns has the same layout, so the generated names apply.
        """
        if not self._can_match_by_name(table, training_column_count):
            return self._match_by_position(table, allow_trailing_target)
        predictors = [find_column(table, name) for name in self.predictor_names]
        has_target = has_column(table, self.target_name)
        target = find_column(table, self.target_name) if has_target else None
        return ColumnMatch(table, predictors, target, self.find_error_column(table))

    def encode_predictors(self, match: ColumnMatch) -> Array:
        """Return the predictor matrix of `match`, whose columns must have the fitted kinds."""
        matrix = np.empty((len(match.table.frame), len(self.features)))
        for index, feature in enumerate(self.features):
            matrix[:, index] = feature.encode(match.table, match.predictors[index])
        return matrix

    def _add_response(self, rows: EncodedRows, table: SourceTable, label: str) -> EncodedRows:
        readings = encode_readings(table, label, self.allows_limits)
        y, errors = readings.substitute_limits(rows.y_error, self.is_response_signed, np.nan)
        return EncodedRows(rows.X, y, errors, readings.describe_limits(self.is_response_signed))

    def find_error_column(self, table: SourceTable) -> str | None:
        """Return the label of the fit's error column, if `table` has it."""
        if self.error_name is None or not has_column(table, self.error_name):
            return None
        return find_column(table, self.error_name)

    def _get_retained_positions(self) -> list[int]:
        given_count = len(self.features) + len(self.dropped_positions)
        return [index for index in range(given_count) if index not in self.dropped_positions]

    def _can_match_by_name(self, table: SourceTable, training_column_count: int | None) -> bool:
        if table.is_headerless:
            return not self.has_names and table.frame.shape[1] == training_column_count
        return self.has_names or all(has_column(table, name) for name in self.predictor_names)

    def _match_by_position(self, table: SourceTable, allow_trailing_target: bool) -> ColumnMatch:
        predictor_count = len(self.features)
        column_count = table.frame.shape[1]
        positions = list(range(predictor_count))
        given_count = predictor_count
        if self._has_dropped_columns(table.frame, allow_trailing_target):
            positions = self._get_retained_positions()
            given_count += len(self.dropped_positions)
        has_target = allow_trailing_target and column_count == given_count + 1
        if column_count != given_count and not has_target:
            message = (
                f"the fit has {predictor_count} predictor(s) ({', '.join(self.predictor_names)}), "
                f"but the new data have {column_count} column(s) and no names to match them by."
            )
            if allow_trailing_target:
                message += (
                    " Add a header, or give the predictors in that order, with the response as an "
                    "optional last column."
                )
            raise table.create_error(message)
        labels = list(table.frame.columns)
        if table.is_headerless:
            labels = [f"constant {index + 1}" for index in range(given_count)]
            for position, name in zip(positions, self.predictor_names, strict=True):
                labels[position] = name
            labels += [self.target_name] * has_target
        table = replace(
            table,
            frame=table.frame.set_axis(labels, axis="columns"),
            notes=(*table.notes, "Matched the columns by position."),
        )
        predictors = [labels[position] for position in positions]
        return ColumnMatch(table, predictors, labels[-1] if has_target else None)

    def _has_dropped_columns(self, frame: pd.DataFrame, allow_trailing_target: bool) -> bool:
        """Return whether the unnamed columns of `frame` include the dropped predictors."""
        extra_count = frame.shape[1] - len(self.features)
        if allow_trailing_target and extra_count == len(self.dropped_positions) == 1:
            # The extra column is either the constant or the response.
            return frame.iloc[:, self.dropped_positions[0]].nunique() <= 1
        return extra_count >= len(self.dropped_positions)


def _convert_to_named_table(X: Any) -> SourceTable:
    table = convert_to_table(X, "X")
    names = [str(label) for label in table.frame.columns]
    return replace(table, frame=table.frame.set_axis(names, axis="columns"))


def decode_column(values: Array, kind: str) -> Array:
    """Convert encoded floats back to values of `kind`, with times rounded to the microsecond."""
    values = np.asarray(values, dtype=float)
    if kind in ("number", "category"):
        return values
    durations = np.round(values * MICROSECONDS_PER_SECOND).astype("timedelta64[us]")
    return durations if kind == "duration" else np.datetime64(0, "us") + durations
