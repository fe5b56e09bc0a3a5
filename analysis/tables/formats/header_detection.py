"""Detection of the title lines, the header, the row of units and the first data row."""

import re
from collections import Counter
from statistics import mode
from typing import NamedTuple

from gpoutlier.analysis.tables.cell_syntax import UNIT_PATTERN, classify_cell, has_value, is_missing
from gpoutlier.analysis.tables.formats.raw_table import (
    COMMENT_PREFIX,
    NON_DATA_PREFIXES,
    SAMPLE_ROW_COUNT,
    SPACE_DELIMITER,
    Row,
)
from gpoutlier.models.errors import InputError

_TYPE_PATTERN = (
    r"(?i:u?int(?:eger)?|long|float|double|dbl|real|numeric|char|chr|str(?:ing)?|bool(?:ean)?)\d*"
)
_UNIT_CELL = re.compile(
    rf"[-:]*|[(\[<].*[)\]>]|{UNIT_PATTERN}|[VANWJK]|\w+/\w+|days?|years?|[mµ]?mol|m?Jy|deg"
    rf"|{_TYPE_PATTERN}"
)
_MIN_HEADER_NAMES = 2
_MAX_EMPTY_HEADER_CELLS = 2
_MIN_NUMERIC_HEADER_LENGTH = 3
_MAX_QUOTED_CELLS = 8


class TableLayout(NamedTuple):
    """The position and shape of a table within a file."""

    header: Row  # Empty if the file has no header.
    data_start: int  # The index of the first data row, counting blank rows.
    column_count: int


def detect_layout(sample: list[Row], delimiter: str, notes: list[str]) -> TableLayout:
    """Locate the table in `sample`, the first rows of a file. Skipped lines go to `notes`."""
    row_indices = [index for index, row in enumerate(sample) if any(row)]
    if not row_indices:
        raise InputError("the file is empty.")
    rows = [sample[index] for index in row_indices]
    data_rows = [row for row in rows if has_value(row)]
    if not data_rows:
        raise InputError(f"no data rows with numbers in the first {SAMPLE_ROW_COUNT} lines.")
    # In a tie the later rows decide, because a preamble can also contain numbers.
    column_count = mode(map(len, reversed(data_rows)))
    data_start = _find_data_start(rows, column_count, delimiter)
    header = _find_header(rows[:data_start], rows[data_start], delimiter, notes)
    return TableLayout(header, row_indices[data_start], max(column_count, len(header)))


def _find_data_start(rows: list[Row], column_count: int, delimiter: str) -> int:
    """Return the index of the first data row in `rows`, none of which is blank.

    The search starts at the row with the most values and extends upward, so that leading rows with
    missing or invalid cells are still data.
    """
    value_columns = [
        {column for column, cell in enumerate(row) if classify_cell(cell)} for row in rows
    ]
    value_counts = Counter(column for columns in value_columns for column in columns)
    max_count = max(value_counts.values())
    typed_columns = {column for column, count in value_counts.items() if 2 * count > max_count}

    def rank_row(index: int) -> tuple[int, bool]:
        return len(value_columns[index] & typed_columns), len(rows[index]) == column_count

    def is_preamble(index: int) -> bool:
        row = rows[index]
        follows_names = index > 0 and _is_name_row(rows[index - 1])
        if row[0].startswith(NON_DATA_PREFIXES):
            return True
        if follows_names and set(row) <= {"", "-"}:
            return True
        has_label = any(
            not is_missing(row[column]) for column in typed_columns if column < len(row)
        )
        if has_label and not value_columns[index] & typed_columns:
            return True
        if not follows_names and _is_numeric_header(row, rows[index + 1]):
            return True
        has_only_values = 1 < len(row) == len(value_columns[index])
        is_short = len(row) < column_count and not has_only_values
        return is_short and (index == 0 or delimiter == SPACE_DELIMITER)

    data_start = max(range(len(rows)), key=rank_row)
    if data_start == 0 and len(rows) > 1 and _is_numeric_header(rows[0], rows[1]):
        data_start = 1
    while data_start > 0 and not is_preamble(data_start - 1):
        data_start -= 1
    return data_start


def _find_header(preamble: list[Row], first_data_row: Row, delimiter: str, notes: list[str]) -> Row:
    """Return the column names in `preamble`, the rows above the data, or an empty list."""
    if not preamble:
        return []
    header_index = len(preamble) - 1
    while header_index > 0 and _is_unit_row(preamble[header_index], preamble[header_index - 1]):
        notes.append(f"Skipped the row of units or types {preamble[header_index]}.")
        header_index -= 1
    header = _extract_names(preamble[header_index], first_data_row, delimiter)
    if has_value(header):
        notes.append(f"Took {header[:_MAX_QUOTED_CELLS]} as the column names.")
    title_rows = preamble[:header_index] if header else preamble
    if title_rows:
        title = " ".join(title_rows[0]).strip()
        notes.append(f"Skipped {len(title_rows)} line(s) above the table, starting {title!r}.")
    return header


def _extract_names(row: Row, first_data_row: Row, delimiter: str) -> Row:
    """Return the column names in `row`, or an empty list if it is a title."""
    # numpy.savetxt writes its header as a comment.
    if row[0].startswith(COMMENT_PREFIX):
        names = [row[0].removeprefix(COMMENT_PREFIX), *row[1:]]
        return names if len(names) == len(first_data_row) else []
    if delimiter == SPACE_DELIMITER:
        names = row[1:] if row[0] == "#" else row
        return names if len(names) == len(first_data_row) else []
    required_count = max(index for index, cell in enumerate(first_data_row) if cell) + 1
    if required_count > 1 and not any(row[1:]):
        return []
    if len(row) < required_count:
        raise InputError(
            f"the header has {len(row)} names but row 1 has {required_count} cells: "
            f"{first_data_row[:_MAX_QUOTED_CELLS]}. Name every column, and quote any cell that "
            "contains the separator."
        )
    return row


def _is_unit_row(row: Row, previous_row: Row) -> bool:
    """Return whether `row` gives the units or types of the columns that are named above it."""
    is_unit = [bool(_UNIT_CELL.fullmatch(cell)) for cell in row]
    has_types = 2 * sum(bool(re.fullmatch(_TYPE_PATTERN, cell)) for cell in row) > len(row)
    return (all(is_unit) or has_types) and _is_name_row(previous_row)


def _is_name_row(row: Row) -> bool:
    """Return whether `row` is almost full and contains no values."""
    filled_count = len(row) - row.count("")
    min_count = max(_MIN_HEADER_NAMES, len(row) - _MAX_EMPTY_HEADER_CELLS)
    return filled_count >= min_count and not has_value(row)


def _is_numeric_header(row: Row, next_row: Row) -> bool:
    """Return whether `row` has numbers as names, like pandas' "0,1,2" or "depth,400,500"."""
    numbers = [int(cell) for cell in row if cell.isdecimal()]
    words = [cell for cell in row if cell[:1].isalpha() and not is_missing(cell)]
    # pandas leaves the name of its index column empty.
    names = row if row[0] else row[1:]
    if len(row) < _MIN_NUMERIC_HEADER_LENGTH or len(numbers) + len(words) != len(names):
        return False
    if not words:
        return numbers == list(range(len(numbers))) and "." in "".join(next_row)
    has_word_above_value = any(
        name in words and classify_cell(cell) for name, cell in zip(row, next_row, strict=False)
    )
    return has_word_above_value and numbers == sorted(set(numbers))
