"""Columns of labels: which ones are categories, and the code of each label."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import has_invalid_measurements, is_missing
from gpoutlier.analysis.tables.column_conversion import ClassifiedColumn
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array

UNSEEN_CODE = -1
BLANK_LABEL = ""
# Labels that occur less often than this on average identify rows, not groups of rows.
_MIN_ROWS_PER_LABEL = 2
_DECIMAL_LABEL = re.compile(r"[+-]?[0-9]{1,28}(?:\.[0-9]*)?")
_BOOLEAN_KEYS = {"true": Decimal(1), "false": Decimal(0)}


def is_category_column(
    table: SourceTable, label: Hashable, column: ClassifiedColumn, is_code: bool
) -> bool:
    """Return whether the column `label` is boolean, or has at least two labels that repeat.

    If `is_code`, its padded numbers are labels.
    """
    values = table.frame[label]
    if column.is_boolean:
        return True
    if not isinstance(values.dtype, pd.CategoricalDtype):
        is_text = column.kind is None and column.values.count() > 0
        if not is_code and (not is_text or has_invalid_measurements(column.values)):
            return False
        if column.values.nunique() * _MIN_ROWS_PER_LABEL > len(values):
            return False
    indices, labels = _factorize_labels(values)
    row_counts = pd.Series(np.bincount(indices), index=labels).groupby(level=0).sum()
    filled_counts = row_counts.drop(BLANK_LABEL, errors="ignore")
    # Remarks on single rows would only explain those rows away.
    repeated_count = (row_counts >= _MIN_ROWS_PER_LABEL).sum()
    return bool(repeated_count > 1 and filled_counts.mean() >= _MIN_ROWS_PER_LABEL)


def find_categories(values: pd.Series) -> tuple[str, ...]:
    """Return the distinct labels of `values`, in order of first appearance."""
    labels_by_key: dict[Hashable, str] = {}
    for label in _factorize_labels(values)[1]:
        labels_by_key.setdefault(_compute_key(label), label)
    return tuple(labels_by_key.values())


def encode_categories(values: pd.Series, categories: Sequence[str]) -> Array:
    """Return the index of each value in `categories` as a float, or `UNSEEN_CODE`."""
    codes_by_key = {_compute_key(label): code for code, label in enumerate(categories)}
    blank_code = codes_by_key.get(BLANK_LABEL, UNSEEN_CODE)
    indices, labels = _factorize_labels(values)
    codes = [
        codes_by_key.get(_compute_key(label), blank_code if is_missing(label) else UNSEEN_CODE)
        for label in labels
    ]
    return np.array(codes, dtype=float)[indices]


def find_similar_labels(categories: Sequence[str]) -> tuple[str, str] | None:
    """Return two labels that differ only in letter case or a final period, if there are any."""
    labels_by_key: dict[str, str] = {}
    for label in categories:
        first_label = labels_by_key.setdefault(label.casefold().removesuffix("."), label)
        if first_label != label:
            return first_label, label
    return None


def format_label(value: object) -> str:
    """Return the text of one label. It is `BLANK_LABEL` for a null."""
    if pd.isna(value) is True:
        return BLANK_LABEL
    # One blank cell converts a column of integers to floats, which must not rename the labels.
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _factorize_labels(values: pd.Series) -> tuple[Array, list[str]]:
    """Return each row's index into a list of labels, so that each label is formatted once."""
    if values.dtype == object:
        values = values.map(format_label)
    indices, distinct = pd.factorize(values, use_na_sentinel=False)
    return indices, [format_label(value) for value in distinct]


def _compute_key(label: str) -> Hashable:
    """Return a key that is equal for 1, 1.0 and true, which depend on how a file was parsed."""
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    if _DECIMAL_LABEL.fullmatch(label):
        return Decimal(label)
    return _BOOLEAN_KEYS.get(label.lower(), label)
