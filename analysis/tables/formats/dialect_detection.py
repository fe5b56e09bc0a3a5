"""Detection of the delimiter of a text table."""

import csv
import re
from statistics import fmean, mode
from typing import NamedTuple

from gpoutlier.analysis.tables.cell_syntax import classify_cell, has_value, is_missing
from gpoutlier.analysis.tables.formats.raw_table import COMMENT_PREFIX, SPACE_DELIMITER, Row

# No file uses the ASCII unit separator, so it represents a table with a single column.
_NO_DELIMITER = "\x1f"
# The first of these wins a tie.
_DELIMITERS = ("\t", ";", ",", "|", _NO_DELIMITER, SPACE_DELIMITER)
_UNSPLIT_CELL = re.compile(r"[\t;]|\d,\S")

# The last lines of the sample are scored because long preambles precede the data.
_LEADING_LINE_COUNT = 5
_TRAILING_LINE_COUNT = 35
_NO_SPLIT_SCORE = -2.0
_NO_VALUES_SCORE = -1.0
_AMBIGUITY_FACTOR = 0.5


class _DelimiterScore(NamedTuple):
    """The sort key of a candidate delimiter."""

    cell_score: float
    matches_header: bool


def detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter that splits `lines` into the highest fraction of valid values."""
    lines = [
        line.strip("\n ") for line in lines if line.strip() and not line.startswith(COMMENT_PREFIX)
    ]
    if len(lines) > _LEADING_LINE_COUNT + _TRAILING_LINE_COUNT:
        lines = lines[:_LEADING_LINE_COUNT] + lines[-_TRAILING_LINE_COUNT:]
    return max(_DELIMITERS, key=lambda delimiter: _score_delimiter(lines, delimiter))


def _score_delimiter(lines: list[str], delimiter: str) -> _DelimiterScore:
    rows = [_split_line(line, delimiter) for line in lines]
    data_rows = [row for row in rows if has_value(row)]
    column_count = mode(map(len, data_rows or rows or [[]]))
    if column_count <= 1 and delimiter != _NO_DELIMITER:
        return _DelimiterScore(_NO_SPLIT_SCORE, matches_header=False)
    if not data_rows:
        return _DelimiterScore(_NO_VALUES_SCORE, matches_header=False)
    data_start = rows.index(data_rows[0])
    cell_score = fmean(
        _score_cell(cell)
        for row in rows[data_start:]
        for cell in row
        if not is_missing(cell.strip())
    )
    header = rows[max(data_start - 1, 0)]
    matches_header = len(header) == column_count
    # Spaces also occur inside labels and dates.
    if delimiter == SPACE_DELIMITER and not matches_header:
        cell_score *= _AMBIGUITY_FACTOR
    # Under the header "x,y", the line "1,5" is two cells and not one decimal number.
    if delimiter == _NO_DELIMITER and "," in header[0] and not has_value(header):
        cell_score *= _AMBIGUITY_FACTOR
    return _DelimiterScore(cell_score, matches_header)


def _split_line(line: str, delimiter: str) -> Row:
    if delimiter == SPACE_DELIMITER:
        line = " ".join(line.split())
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _score_cell(cell: str) -> int:
    """Return 1 for a value, -1 for text that contains another delimiter, and otherwise 0."""
    if classify_cell(cell):
        return 1
    return -1 if _UNSPLIT_CELL.search(cell) else 0
