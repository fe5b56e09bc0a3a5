"""Reading of text files whose cells are separated by a delimiter or by whitespace."""

import csv
import io
import re
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpoutlier.analysis.tables.formats.dialect_detection import detect_delimiter
from gpoutlier.analysis.tables.formats.header_detection import detect_layout
from gpoutlier.analysis.tables.formats.ipac_table import IPAC_START, read_ipac_table
from gpoutlier.analysis.tables.formats.raw_table import (
    SAMPLE_ROW_COUNT,
    SPACE_DELIMITER,
    RawTable,
    Row,
    build_body,
)
from gpoutlier.analysis.tables.formats.text_decoding import decode_text
from gpoutlier.models.errors import InputError

_SPACE_AFTER_CLOSING_QUOTE = re.compile(r'" +(?=[,;\t\n]|$)')


def read_delimited_text(content: bytes, notes: list[str]) -> RawTable:
    """Read the table in the bytes of a text file, detecting its delimiter and header."""
    text = decode_text(content)
    if IPAC_START.match(text):
        return read_ipac_table(text, notes)
    content = text.encode()
    del text
    lines = [line.decode() for line in islice(io.BytesIO(content), SAMPLE_ROW_COUNT)]
    delimiter = detect_delimiter(lines)
    if delimiter == SPACE_DELIMITER:
        content = _collapse_whitespace(content)
    sample, offsets = _read_sample(content, delimiter)
    layout = detect_layout(sample, delimiter, notes)
    content = content[offsets[layout.data_start] :].rstrip(b"\n")
    body = _split_regular_rows(content, layout.column_count, delimiter)
    if body is None:
        rows = _split_irregular_rows(content, delimiter)
        body = build_body(rows, layout.column_count, delimiter, notes)
    return RawTable(layout.header, body, delimiter)


def _collapse_whitespace(content: bytes) -> bytes:
    """Replace each run of blanks with one space, and strip every line."""
    content = content.replace(b"\t", b" ").replace("\u00a0".encode(), b" ")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    return content.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _read_sample(content: bytes, delimiter: str) -> tuple[list[Row], list[int]]:
    """Return the first rows of `content`, and the byte offset at which each one starts."""
    stream = io.BytesIO(content)
    reader = csv.reader(map(bytes.decode, stream), delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    offsets = []
    offset = 0
    for row in islice(reader, SAMPLE_ROW_COUNT):
        rows.append([cell.strip() for cell in row])
        offsets.append(offset)
        offset = stream.tell()
    # R's write.table has no header cell above its quoted row names.
    has_short_header = len(rows) > 1 and 1 < len(rows[0]) == len(rows[-1]) - 1
    if has_short_header and content.startswith(b'"', offsets[-1]):
        rows[0].insert(0, "")
    return rows, offsets


def _split_regular_rows(content: bytes, column_count: int, delimiter: str) -> pd.DataFrame | None:
    """Split `content` with Arrow, or return None unless each line is one complete data row."""
    # Arrow does not skip comments, and it keeps quotes that follow a space.
    if b"\n#" in content or f'{delimiter} "'.encode() in content:
        return None
    names = [str(index) for index in range(column_count)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an unclosed quote consume the following lines without an error.
    if table.num_rows != content.count(b"\n") + 1:
        return None
    # Trimming one column at a time keeps a single copy of the table in memory.
    for index, name in enumerate(names):
        table = table.set_column(index, name, pc.utf8_trim_whitespace(table[index]))
    return table.to_pandas()


def _split_irregular_rows(content: bytes, delimiter: str) -> list[Row]:
    """Split `content` into its non-blank rows with the slower parser, which allows any length."""
    lines = (_SPACE_AFTER_CLOSING_QUOTE.sub('"', line.decode()) for line in io.BytesIO(content))
    rows: list[Row] = []
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            row = [cell.strip() for cell in cells]
            if any(row):
                rows.append(row)
    except csv.Error as error:
        raise InputError(f'row {len(rows) + 1} has an unmatched quote (").') from error
    return rows
