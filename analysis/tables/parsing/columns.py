"""Parsing of a text column as one kind of value."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa

from gpoutlier.analysis.tables.cell_syntax import (
    ASCII_TRANSLATION,
    KIND_DESCRIPTIONS,
    UNCALCULATED_CELL,
    CellError,
    ValueKind,
    classify_column,
    is_non_detect,
    is_padded,
    mask_missing,
)
from gpoutlier.analysis.tables.parsing.dates import parse_dates
from gpoutlier.analysis.tables.parsing.numbers import (
    parse_formatted_numbers,
    parse_plain_numbers,
    reject_ambiguous_points,
)
from gpoutlier.analysis.tables.parsing.times import parse_durations


def infer_column(text: pd.Series, decimal_mark: str | None) -> pd.Series:
    """Parse `text` as its commonest kind, or return it unparsed if any cell is invalid."""
    masked = mask_missing(text)
    if (text == "").all():
        return masked.astype(float)
    kind = classify_column(masked)
    if kind and not is_padded(masked):
        with suppress(CellError):
            return parse_column(masked, kind, decimal_mark)
    return text.mask(text == "")


def parse_column(text: pd.Series, kind: ValueKind, decimal_mark: str | None = None) -> pd.Series:
    """Parse every cell of `text` as `kind`, or raise CellError for the first invalid one."""
    if kind == "number" and decimal_mark is None:
        reject_ambiguous_points(text)
    if kind == "number" and decimal_mark != ",":
        # Arrow rejects formatted numbers, which take the slower path below.
        with suppress(pa.ArrowInvalid):
            return parse_plain_numbers(text)
    if not text.dropna().str.isascii().all():
        text = text.str.translate(ASCII_TRANSLATION)
    if kind == "number":
        values = parse_formatted_numbers(text, decimal_mark)
    else:
        values = parse_dates(text) if kind == "datetime" else parse_durations(text)
    is_invalid = values.isna() & text.notna()
    if is_invalid.any():
        raise CellError(is_invalid, _describe_invalid_cell(text[is_invalid].iloc[0], kind))
    return values


def _describe_invalid_cell(cell: str, kind: ValueKind) -> str:
    if cell == UNCALCULATED_CELL:
        return "is a formula with no saved value. Open the workbook in a spreadsheet and save it"
    if kind == "number" and is_non_detect(cell):
        return (
            "is not a number. In the response, write the detection limit, such as <0.1, or leave "
            "the cell empty; or name other columns to fit"
        )
    return f"is not {KIND_DESCRIPTIONS[kind]}. Correct the cell or leave it empty"
