"""Reading of a table from a file, in the format that its suffix indicates."""

import csv
import sys
from pathlib import Path

from pandas.io.common import get_handle

from gpoutlier.analysis.tables.formats.delimited_text import read_delimited_text
from gpoutlier.analysis.tables.formats.frame_builder import build_frame
from gpoutlier.analysis.tables.formats.typed_formats import read_json_lines, read_parquet
from gpoutlier.analysis.tables.formats.workbook import read_workbook
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
_STANDARD_INPUT = "-"
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


def read_table(
    path: str | Path, sheet: str | None = None, decimal_mark: str | None = None
) -> SourceTable:
    """Read the table in the file at `path`, and parse its numbers, dates and times.

    The path "-" is standard input. A column with an invalid cell remains text, so it raises an
    error only if it is later encoded.
    """
    path = Path(path)
    source = describe_source(path)
    try:
        return _parse_content(path, source, sheet, decimal_mark)
    except (InputError, csv.Error) as error:
        raise InputError(f"{source}: {error}") from error


def describe_source(path: Path) -> str:
    """Return the name that messages give to the input at `path`."""
    return "standard input" if str(path) == _STANDARD_INPUT else str(path)


def _parse_content(
    path: Path, source: str, sheet: str | None, decimal_mark: str | None
) -> SourceTable:
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    suffix = Path(path.stem if is_compressed else path).suffix.lower()
    if sheet is not None and suffix not in _WORKBOOK_SUFFIXES:
        raise InputError("--sheet applies only to a workbook.")
    if suffix == ".numbers":
        raise InputError("this kind of workbook cannot be read. Save it as .xlsx or CSV.")
    if suffix in (*PARQUET_SUFFIXES, *_JSON_LINES_SUFFIXES):
        read_frame = read_parquet if suffix in PARQUET_SUFFIXES else read_json_lines
        frame = read_frame(_read_bytes(path))
        if frame.empty:
            raise InputError("the file is empty.")
        return SourceTable(frame, source, decimal_mark=decimal_mark)
    notes: list[str] = []
    if suffix in _WORKBOOK_SUFFIXES:
        raw_table = read_workbook(_read_bytes(path), sheet, notes)
    else:
        raw_table = read_delimited_text(_read_bytes(path), notes)
    frame, decimal_mark = build_frame(raw_table, decimal_mark, notes)
    return SourceTable(frame, source, not raw_table.header, tuple(notes), decimal_mark)


def _read_bytes(path: Path) -> bytes:
    """Return the content at `path`, decompressed as its suffix indicates."""
    if str(path) == _STANDARD_INPUT:
        return sys.stdin.buffer.read()
    try:
        # pandas would take a relative path such as "http:name" for a URL.
        with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as handles:
            return handles.handle.read()
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has its own exception types.
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"the file cannot be read: {reason}.") from error
