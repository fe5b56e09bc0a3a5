"""The numeric form of the user's data, built from arrays, pandas objects or a table."""

from collections.abc import Hashable, Iterable
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.array_conversion import (
    convert_errors,
    convert_to_column,
    convert_to_table,
)
from gpoutlier.analysis.preprocessing.feature_encoding import FeatureEncoder, FeatureSpec
from gpoutlier.analysis.tables.categories import (
    encode_categories,
    find_categories,
    find_similar_labels,
)
from gpoutlier.analysis.tables.cell_syntax import ValueKind
from gpoutlier.analysis.tables.column_conversion import encode_column, find_column, find_time_zone
from gpoutlier.analysis.tables.column_selection import (
    ColumnRequest,
    ColumnRoles,
    assign_predictor_roles,
    require_extended_preset,
)
from gpoutlier.analysis.tables.response_values import (
    Readings,
    encode_error_column,
    encode_readings,
)
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError


@dataclass(frozen=True)
class Dataset:
    """Every input row, in the user's units, with NaN for missing values.

    Attributes
    ----------
    X, y
        The predictors, with categories as codes from zero, and the response.
    encoder
        The column schema, which encodes new rows.
    y_error
        The known standard error of each response, or None.
    row_keys
        A code that is equal only for rows that are equal in every column that is not fitted, or
        None if there is no such column.
    """

    X: Array
    y: Array
    encoder: FeatureEncoder
    y_error: Array | None = None
    row_keys: Array | None = None

    @property
    def categorical_columns(self) -> tuple[int, ...]:
        return tuple(index for index, kind in enumerate(self.kinds) if kind == "category")

    @property
    def predictor_names(self) -> list[str]:
        return self.encoder.predictor_names

    @property
    def kinds(self) -> list[ValueKind]:
        return self.encoder.kinds

    @property
    def target_name(self) -> str:
        return self.encoder.target_name

    def select_rows(self, rows: Array | slice) -> Dataset:
        """Return the dataset restricted to `rows`: indices, a boolean mask or a slice."""
        return replace(
            self,
            X=self.X[rows],
            y=self.y[rows],
            y_error=None if self.y_error is None else self.y_error[rows],
            row_keys=None if self.row_keys is None else self.row_keys[rows],
        )

    def drop_predictors(self, indices: Iterable[int]) -> Dataset:
        """Return the dataset without the constant predictors at `indices`."""
        dropped = sorted(map(int, indices))
        X = np.delete(self.X, dropped, axis=1)
        return replace(self, X=X, encoder=self.encoder.drop_features(dropped))


def build_dataset(
    X: Any, y: Any, *, categorical: Any = (), y_error: Any = None, preset: str = "auto"
) -> Dataset:
    """Encode the predictors `X` and the response `y`, which may name a column of `X`.

    `categorical` holds the names or positions of columns of `X`. `y_error` is a vector, a scalar
    or the name of a column of `X`.
    """
    table = convert_to_table(X, "X")
    error_name = y_error if isinstance(y_error, str) else None
    if table.is_headerless and isinstance(y, str):
        raise InputError(f"y is the name {y!r}, so X must be a DataFrame with that column.")
    request = ColumnRequest(
        predictors=list(table.frame.columns) if table.is_headerless else (),
        categorical=find_named_columns(table, categorical),
        error=error_name,
        preset=preset,
    )
    require_extended_preset(request, has_errors=y_error is not None)
    if isinstance(y, str):
        response_table = table
        response_label = target = find_column(table, y)
    else:
        response_table = convert_to_column(y, "y", X, len(table.frame))
        response_label = response_table.frame.columns[0]
        target = _get_target_name(y, response_table)
    roles = assign_predictor_roles(table, request, target, has_target=isinstance(y, str))
    errors = None
    if y_error is not None and error_name is None:
        errors = convert_errors(y_error, X, len(table.frame))
        if roles.error is not None:
            roles = roles._replace(error=None, passthrough=[*roles.passthrough, roles.error])
    readings = encode_readings(response_table, response_label, roles.allows_limits)
    dataset = _assemble_dataset(table, roles, readings, errors)
    notes = (*roles.describe_passthrough_columns(), *dataset.encoder.notes)
    return replace(dataset, encoder=replace(dataset.encoder, notes=notes))


def build_table_dataset(table: SourceTable, roles: ColumnRoles) -> Dataset:
    """Encode the columns that `roles` names in `table`."""
    readings = encode_readings(table, roles.target, roles.allows_limits)
    return _assemble_dataset(table, roles, readings, errors=None)


def encode_response(y: Any, X: Any, row_count: int) -> Array:
    """Convert `y` to floats, after checking that it is aligned with the `row_count` rows of `X`."""
    table = convert_to_column(y, "y", X, row_count)
    return encode_readings(table, table.frame.columns[0], allow_limits=False).values.copy()


def find_named_columns(table: SourceTable, categorical: Any) -> list[Hashable]:
    """Return the labels of the columns that the argument `categorical` names or numbers."""
    if categorical is None:
        return []
    keys = list(categorical) if np.iterable(categorical) else [categorical]
    columns = table.frame.columns
    labels = []
    for key in [categorical] if isinstance(categorical, str) else keys:
        if isinstance(key, str):
            labels.append(find_column(table, key))
        elif np.issubdtype(type(key), np.integer) and 0 <= key < len(columns):
            labels.append(columns[key])
        else:
            raise InputError(
                f"categorical must hold column names, or positions from 0 to {len(columns) - 1}, "
                f"not {key!r}."
            )
    return labels


def _assemble_dataset(
    table: SourceTable, roles: ColumnRoles, readings: Readings, errors: Array | None
) -> Dataset:
    if roles.error is not None:
        errors = encode_error_column(table, roles.error)
    is_signed = readings.has_negative_value
    y, errors = readings.substitute_limits(errors, is_signed, default_error=0.0)
    X, features = _encode_predictors(table, roles, has_response=~np.isnan(y))
    encoder = FeatureEncoder(
        features,
        str(roles.target),
        has_names=not table.is_headerless,
        error_name=None if roles.error is None else str(roles.error),
        is_response_signed=is_signed,
        allows_limits=roles.allows_limits,
        notes=(
            *roles.describe_special_columns(),
            *_describe_similar_labels(features),
            *readings.describe_limits(is_signed),
        ),
    )
    return Dataset(X, y, encoder, errors, _compute_row_keys(table.frame[roles.row_key_columns]))


def _encode_predictors(
    table: SourceTable, roles: ColumnRoles, has_response: Array
) -> tuple[Array, tuple[FeatureSpec, ...]]:
    X = np.zeros((len(table.frame), len(roles.predictors)))
    features = {}
    for index, label in enumerate(roles.predictors):
        if label not in roles.categorical:
            digit_format = roles.digit_formats.get(label)
            X[:, index], kind = encode_column(table, label, digit_format=digit_format)
            zone = find_time_zone(table, label) if kind == "datetime" else None
            features[label] = FeatureSpec(str(label), kind, (), digit_format, zone)
    # Complete rows come first, so that rows that are left out do not affect the others' codes.
    is_complete = has_response & ~np.isnan(X).any(axis=1)
    order = np.argsort(~is_complete, kind="stable")
    for label in roles.categorical:
        categories = find_categories(table.frame[label].iloc[order])
        X[:, roles.predictors.index(label)] = encode_categories(table.frame[label], categories)
        features[label] = FeatureSpec(str(label), "category", categories)
    return X, tuple(features[label] for label in roles.predictors)


def _describe_similar_labels(features: Iterable[FeatureSpec]) -> list[str]:
    return [
        f"In {feature.name}, {pair[0]!r} and {pair[1]!r} are fitted as different categories."
        for feature in features
        if (pair := find_similar_labels(feature.categories))
    ]


def _compute_row_keys(frame: pd.DataFrame) -> Array | None:
    if not frame.shape[1]:
        return None
    keys = np.zeros(len(frame), dtype=np.int64)
    for _, column in frame.items():
        # The cells of an object column may be unhashable.
        codes, _ = pd.factorize(column.map(repr) if column.dtype == object else column)
        keys, _ = pd.factorize(keys * (len(frame) + 1) + codes + 1)
    return keys.astype(float)


def _get_target_name(y: Any, table: SourceTable) -> str:
    if table.is_headerless:
        return str(getattr(y, "name", None) or "y")
    return str(table.frame.columns[0])
