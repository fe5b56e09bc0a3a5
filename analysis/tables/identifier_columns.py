"""Recognition of the numeric columns that identify rows, and so are not measurements."""

import re
from collections.abc import Hashable

import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import is_padded
from gpoutlier.analysis.tables.column_conversion import ClassifiedColumn

_INDEX_NAME = re.compile(r"|unnamed: ?\d+(\.\d+)?|row[._ ]?names?|#|id|.+[_ ]id", re.IGNORECASE)
# With fractional values, these are a drain current or a measurement whose name was left out.
_AMBIGUOUS_NAME = re.compile(r"|unnamed: ?\d+(\.\d+)?|id", re.IGNORECASE)
# These also name real quantities, so they are indexes only when they increase by one in each row.
_COUNTER_NAME = re.compile(r"index|idx|row|obs|no\.?|nr\.?", re.IGNORECASE)
_CODE_NAME = re.compile(
    r"code|zip|serial|sample|subject|station|site|batch|lot\b|\b(?:no|nr|number)\b", re.IGNORECASE
)
_TIME_NAME = re.compile(
    r"time|day|doy|julian|week|month|year|hour|minute|second|step|^t$", re.IGNORECASE
)
_MAX_MEASUREMENT_DIGITS = 15


def is_identifier_column(label: Hashable, column: ClassifiedColumn, is_extended: bool) -> bool:
    """Return whether `column` is an index or a code.

    Unless `is_extended`, every column with an index's name or with padded digits is one.
    """
    if column.kind != "number":
        return False
    name = str(label).strip()
    values = column.values
    if _INDEX_NAME.fullmatch(name):
        is_fractional = values.dtype.kind == "f" and (values.dropna() % 1 != 0).any()
        return not (is_extended and is_fractional and _AMBIGUOUS_NAME.fullmatch(name))
    if values.dtype == "str":
        return is_padded(values) and not (is_extended and _is_padded_measurement(name, values))
    return bool(_COUNTER_NAME.fullmatch(name)) and is_counter(column)


def is_counter(column: ClassifiedColumn) -> bool:
    """Return whether `column` increases by one in each row."""
    values = column.values
    if values.dtype == "str" and is_padded(values):
        values = values.astype(float)
    return bool(values.dtype.kind in "iuf" and (values.diff().dropna() == 1).all())


def _is_padded_measurement(name: str, text: pd.Series) -> bool:
    """Padded digits measure time if the name says so, or if they mostly advance in equal steps."""
    if text.str.len().max() > _MAX_MEASUREMENT_DIGITS:
        return False
    if _TIME_NAME.search(name):
        return True
    if _CODE_NAME.search(name) or _COUNTER_NAME.fullmatch(name):
        return False
    steps = text.dropna().drop_duplicates().astype(float).diff().dropna()
    return len(steps) > 1 and 2 * steps.value_counts().max() > len(steps)
