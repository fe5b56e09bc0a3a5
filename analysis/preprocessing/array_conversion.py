"""Conversion of the arrays and data frames that the Python API accepts to tables."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpoutlier.analysis.tables.response_values import encode_error_column
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError


def convert_to_table(values: Any, argument_name: str) -> SourceTable:
    """Convert the argument `values` to a table. Unnamed columns become `x1`, `x2`, ... or `y`."""
    values = _convert_arrow_data(values)
    if isinstance(values, pd.DataFrame | pd.Series | pd.Index):
        frame = pd.DataFrame(values)
    else:
        frame = pd.DataFrame(_convert_to_array(values, argument_name))
    if _has_column_names(values):
        if not frame.columns.is_unique:
            raise InputError(f"{argument_name} has two columns with the same name.")
        return SourceTable(frame)
    names = [f"{argument_name.lower()}{index + 1}" for index in range(frame.shape[1])]
    if len(names) == 1 and argument_name != "X":
        names = [argument_name]
    return SourceTable(frame.set_axis(names, axis="columns"), is_headerless=True)


def convert_to_column(values: Any, argument_name: str, X: Any, row_count: int) -> SourceTable:
    """Convert `values` to a table of one column, aligned with the `row_count` rows of `X`."""
    table = convert_to_table(values, argument_name)
    if table.frame.shape != (row_count, 1):
        raise InputError(
            f"X has {row_count} rows, so {argument_name} needs {row_count} values, but has shape "
            f"{np.shape(values)}."
        )
    if _has_permuted_index(X, values):
        raise InputError(
            f"X and {argument_name} have the same index in different orders. Align them first."
        )
    return table


def convert_errors(y_error: Any, X: Any, row_count: int) -> Array:
    """Convert the scalar or vector `y_error` to a standard error for each row of `X`."""
    if not np.iterable(y_error):
        y_error = np.full(row_count, y_error)
    table = convert_to_column(y_error, "y_error", X, row_count)
    return encode_error_column(table, table.frame.columns[0])


def _convert_arrow_data(values: Any) -> Any:
    """Convert a table or column of Polars, Arrow or any library with the Arrow interface."""
    is_arrow = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
    if not is_arrow or isinstance(values, pd.DataFrame | pd.Series):
        return values
    array = pa.chunked_array(values)
    if pa.types.is_struct(array.type):
        return pa.Table.from_struct_array(array).to_pandas(date_as_object=False)
    return array.to_pandas(date_as_object=False).rename(getattr(values, "name", None) or None)


def _has_permuted_index(X: Any, y: Any) -> bool:
    if not all(isinstance(values, pd.DataFrame | pd.Series) for values in (X, y)):
        return False
    return bool(not X.index.equals(y.index) and X.index.is_unique and X.index.isin(y.index).all())


def _has_column_names(values: Any) -> bool:
    if isinstance(values, pd.Series):
        return isinstance(values.name, str)
    return isinstance(values, pd.DataFrame) and not isinstance(values.columns, pd.RangeIndex)


def _convert_to_array(values: Any, argument_name: str) -> np.ndarray:
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {argument_name} are not all the same length.") from error
    if array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise InputError(
            f"{argument_name} must be a vector or a table of real numbers, not {array.dtype} "
            f"values of shape {array.shape}."
        )
    return array
