"""The unparsed cells of a table, which the text and workbook readers both produce."""

from typing import NamedTuple

import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import has_value
from gpoutlier.models.errors import InputError

type Row = list[str]

# The layout of a file is detected from this many rows at its start.
SAMPLE_ROW_COUNT = 200
COMMENT_PREFIX = "# "
NON_DATA_PREFIXES = (COMMENT_PREFIX, "```")
# Every run of whitespace is normalized to this delimiter.
SPACE_DELIMITER = " "
_MAX_QUOTED_CELLS = 12


class RawTable(NamedTuple):
    """The header and the stripped text cells of a table."""

    header: Row  # Empty if the file has no header.
    body: pd.DataFrame
    delimiter: str  # Empty for a workbook.


def build_body(
    rows: list[Row], column_count: int, delimiter: str, notes: list[str]
) -> pd.DataFrame:
    """Drop blank and comment rows, and pad the others to `column_count` cells.

    A row with extra cells raises InputError. So does a short row in a space-delimited file, where
    the position of the missing cell is unknown.
    """
    padded_rows: list[Row] = []
    short_row_numbers = []
    for row in filter(any, rows):
        if _is_comment(row, column_count, delimiter):
            continue
        row_number = len(padded_rows) + 1
        is_short = len(row) < column_count
        if any(row[column_count:]) or (is_short and delimiter == SPACE_DELIMITER):
            raise InputError(
                f"row {row_number} has {len(row)} cell(s) where the table has {column_count}: "
                f"{row[:_MAX_QUOTED_CELLS]}. Write NA for a missing value, and quote text that "
                "has a separator."
            )
        padded_rows.append(row[:column_count] + [""] * (column_count - len(row)))
        if is_short and has_value(row):
            short_row_numbers.append(row_number)
    if short_row_numbers:
        notes.append(
            f"{len(short_row_numbers)} row(s) end early, first row {short_row_numbers[0]}: "
            "the rest is missing."
        )
    return pd.DataFrame(padded_rows, columns=range(column_count), dtype="str")


def _is_comment(row: Row, column_count: int, delimiter: str) -> bool:
    """Return whether `row` starts with a comment marker and cannot be a labeled data row."""
    if row[0] != "#" and not row[0].startswith(NON_DATA_PREFIXES):
        return False
    return len(row) != column_count or delimiter == SPACE_DELIMITER or not has_value(row)
