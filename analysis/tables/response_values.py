"""Conversion of a response that may hold detection limits, and of its standard errors."""

import math
from collections.abc import Hashable
from copy import replace
from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.tables.column_conversion import encode_column, inspect_column
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError

_BELOW_PREFIX = r"^(?:<=?|[≤＜]) *"
_ABOVE_PREFIX = r"^(?:>=?|[≥＞]) *"
_UNIFORM_SD = 1 / math.sqrt(12)  # of a uniform distribution on a unit interval


class Readings(NamedTuple):
    """A response as it was written. A row below or above a detection limit holds that limit."""

    values: Array
    is_below: Array
    is_above: Array

    @property
    def has_negative_value(self) -> bool:
        return bool((self.values < 0).any())

    def substitute_limits(
        self, errors: Array | None, is_signed: bool, default_error: float
    ) -> tuple[Array, Array | None]:
        """Return the response and its errors, with `default_error` if `errors` is None.

        Unless the response `is_signed`, a reading below a limit lies between zero and the limit,
        so it takes the mean and the standard deviation of a uniform distribution on that range.
        """
        rows = self._find_halved_rows(is_signed)
        values = self.values.copy()
        if not len(rows):
            return values, errors
        errors = np.full(len(values), default_error) if errors is None else errors.copy()
        errors[rows] = np.hypot(np.nan_to_num(errors[rows]), values[rows] * _UNIFORM_SD)
        values[rows] /= 2
        return values, errors

    def describe_limits(self, is_signed: bool) -> list[str]:
        """Return sentences that name the rows that `substitute_limits` substitutes."""
        halved_rows = self._find_halved_rows(is_signed)
        rows_by_description = {
            "Below a detection limit, and taken as half of it with a matching error": halved_rows,
            "Below a detection limit, and taken as the limit": np.setdiff1d(
                np.flatnonzero(self.is_below), halved_rows
            ),
            "Above a detection limit, and taken as the limit": np.flatnonzero(self.is_above),
        }
        return [
            f"{description}: {format_row_ranges(rows)}."
            for description, rows in rows_by_description.items()
            if len(rows)
        ]

    def _find_halved_rows(self, is_signed: bool) -> Array:
        return np.flatnonzero(self.is_below & (self.values > 0) & (not is_signed))


def encode_readings(table: SourceTable, label: Hashable, allow_limits: bool = True) -> Readings:
    """Convert the response column `label`, in which `<0.1` and `>100` are detection limits."""
    text = inspect_column(table, label).values
    is_below = is_above = np.zeros(len(text), dtype=bool)
    if allow_limits and text.dtype == "str":
        # A limit needs a number: a lone sign remains an invalid cell.
        is_below, is_above = (
            text.str.contains(prefix + r"[-+−.,]?\d").to_numpy(bool)
            for prefix in (_BELOW_PREFIX, _ABOVE_PREFIX)
        )
        limits = text.str.replace(f"{_BELOW_PREFIX}|{_ABOVE_PREFIX}", "", regex=True)
        text = text.mask(is_below | is_above, limits)
        table = replace(table, frame=text.set_axis(table.frame.index).to_frame(label))
    values, kind = encode_column(table, label)
    if kind == "datetime":
        raise InputError("The response holds dates, but must be numbers.")
    return Readings(values, is_below, is_above)


def encode_error_column(table: SourceTable, label: Hashable) -> Array:
    """Convert the column `label` to standard errors, with NaN where one is missing."""
    errors, kind = encode_column(table, label)
    if kind == "datetime":
        raise table.create_error(f"column {label!r} holds dates, but standard errors are numbers.")
    if len(rows := np.flatnonzero(errors < 0)):
        raise table.create_error(
            f"row {table.get_row_number(rows[0])}, column {label!r}: the standard error "
            f"{errors[rows[0]]:g} is negative. Correct the cell or leave it empty."
        )
    return errors.copy()
