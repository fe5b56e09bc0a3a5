"""Lookup of columns by name, and conversion of their values to floats."""

import unicodedata
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import (
    KIND_DESCRIPTIONS,
    CellError,
    ValueKind,
    classify_column,
    format_cell,
    mask_missing,
)
from gpoutlier.analysis.tables.parsing.columns import parse_column
from gpoutlier.analysis.tables.parsing.digit_formats import get_format_kind, parse_digits
from gpoutlier.analysis.tables.parsing.numbers import BOOLEAN_VALUES
from gpoutlier.analysis.tables.parsing.time_zones import get_zone_name
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array

_KIND_BY_DTYPE: dict[str, ValueKind] = {
    "b": "number",
    "i": "number",
    "u": "number",
    "f": "number",
    "M": "datetime",
    "m": "duration",
}


class ClassifiedColumn(NamedTuple):
    """A column with a numeric, temporal or string dtype. Labels and empty columns have no kind."""

    values: pd.Series
    kind: ValueKind | None

    @property
    def is_boolean(self) -> bool:
        if self.kind == "number" and self.values.dtype == "str":
            return bool(self.values.dropna().str.lower().isin(list(BOOLEAN_VALUES)).all())
        return self.kind == "number" and self.values.dtype.kind == "b"


def find_column(table: SourceTable, name: Hashable) -> Any:
    """Return the label that equals `name`, or else matches it ignoring case and spacing."""
    matches = _match_labels(table, name)
    if len(matches) == 1:
        return matches[0]
    subject = "more than one column" if matches else "no column"
    raise table.create_error(
        f"{subject} is named {name!r}. The columns are {table.format_column_names()}."
    )


def has_column(table: SourceTable, name: Hashable) -> bool:
    """Return whether `name` identifies exactly one column of `table`."""
    return len(_match_labels(table, name)) == 1


def inspect_column(table: SourceTable, name: Hashable) -> ClassifiedColumn:
    """Normalize the dtype of the column `name`, and detect the kind of its values."""
    column = table.frame[find_column(table, name)].reset_index(drop=True)
    if isinstance(column.dtype, pd.CategoricalDtype | pd.ArrowDtype) or column.dtype == object:
        column = column.astype(object).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if kind := _KIND_BY_DTYPE.get(column.dtype.kind):
        return ClassifiedColumn(column, kind if column.count() else None)
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(format_cell, na_action="ignore")
    text = mask_missing(column.astype("str").str.strip())
    return ClassifiedColumn(text, classify_column(text))


def encode_column(
    table: SourceTable,
    name: Hashable,
    expected_kind: ValueKind | None = None,
    digit_format: str | None = None,
) -> tuple[Array, ValueKind]:
    """Return the column `name` as floats, with NaN for missing values, and its kind.

    Dates become seconds since 1970 (in UTC if they have a zone), and durations become seconds.
    With `digit_format`, numbers such as 20240131 are dates or times in that strptime format.
    An invalid cell raises InputError with its row, column and text.
    """
    label = find_column(table, name)
    column = inspect_column(table, label)
    try:
        if digit_format and column.kind == "number":
            times = parse_digits(column.values, digit_format)
            column = ClassifiedColumn(times, get_format_kind(digit_format))
        kind = expected_kind or column.kind or "number"
        return _convert_to_floats(column, kind, table.decimal_mark), kind
    except CellError as error:
        row_number = table.get_row_number(error.row_index)
        cell = str(table.frame[label].iloc[error.row_index])
        message = f"row {row_number}, column {label!r}: {cell!r} {error.reason}."
        raise table.create_error(message) from None


def find_time_zone(table: SourceTable, name: Hashable) -> str | None:
    """Return the region or the offset of a valid column of dates, or None if it has no zone."""
    values, kind = inspect_column(table, name)
    if kind != "datetime":
        return None
    return get_zone_name(parse_column(values, kind) if values.dtype == "str" else values)


def _match_labels(table: SourceTable, name: Hashable) -> list[Any]:
    labels = list(table.frame.columns)
    if exact_matches := [label for label in labels if label == name]:
        return exact_matches
    return [label for label in labels if _normalize_name(label) == _normalize_name(name)]


def _normalize_name(name: Hashable) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def _convert_to_floats(
    column: ClassifiedColumn, kind: ValueKind, decimal_mark: str | None
) -> Array:
    values = column.values
    if not values.count():
        return np.full(len(values), np.nan)
    if values.dtype == "str":
        values = parse_column(values, kind, decimal_mark)
    elif column.kind != kind:
        raise CellError(values.notna(), f"is not {KIND_DESCRIPTIONS[kind]} as in the fit")
    if kind == "datetime":
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if kind != "number":
        values = values / np.timedelta64(1, "s")
    floats = values.to_numpy(dtype=float, na_value=np.nan)
    if (is_infinite := np.isinf(floats)).any():
        raise CellError(is_infinite, "is infinite. Correct the cell or leave it empty")
    return floats
