"""Reading of IPAC tables: fixed-width rows under `|name|`, `|type|`, `|unit|` and `|null|`."""

import re
from itertools import pairwise, takewhile

from gpoutlier.analysis.tables.formats.raw_table import SPACE_DELIMITER, RawTable, Row, build_body

_KEYWORD_PREFIX = "\\"
_BAR = "|"
_NULL_LINE_INDEX = 3
# The first data row has no bar, unlike that of a table whose delimiter is the bar.
IPAC_START = re.compile(r"(?:\\.*\n| *\n)*(?:\|.*\| *\n){1,4}\n*[^|\n]+(?:\n|$)")


def read_ipac_table(text: str, notes: list[str]) -> RawTable:
    """Read `text`, whose start matches `IPAC_START`."""
    lines = [line for line in text.split("\n") if line.strip() and line[0] != _KEYWORD_PREFIX]
    header_lines = list(takewhile(lambda line: line.startswith(_BAR), lines))
    names, *attributes = (
        [cell.strip(" -") for cell in line.strip().strip(_BAR).split(_BAR)] for line in header_lines
    )
    bars = [index for index, character in enumerate(lines[0]) if character == _BAR]
    rows = [_split_line(line, bars) for line in lines[len(header_lines) :]]
    body = build_body(rows, len(names), SPACE_DELIMITER, notes)
    if len(attributes) >= _NULL_LINE_INDEX:
        null_values = header_lines[_NULL_LINE_INDEX].strip().strip(_BAR).split(_BAR)
        for label, null_value in zip(body, null_values, strict=False):
            body[label] = body[label].mask(body[label] == null_value.strip(), "")
    return RawTable(names, body, SPACE_DELIMITER)


def _split_line(line: str, bars: list[int]) -> Row:
    """Split at the header's bars, or at whitespace if a value crosses one."""
    if line[bars[-1] :].strip() or any(line[index : index + 1].strip() for index in bars):
        return line.split()
    return [line[start:end].strip() for start, end in pairwise(bars)]
