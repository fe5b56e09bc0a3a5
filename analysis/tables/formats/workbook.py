"""Reading of Excel and OpenDocument workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from gpoutlier.analysis.tables.cell_syntax import UNCALCULATED_CELL, format_cell, has_value
from gpoutlier.analysis.tables.formats.header_detection import detect_layout
from gpoutlier.analysis.tables.formats.raw_table import SAMPLE_ROW_COUNT, RawTable, Row, build_body
from gpoutlier.models.errors import InputError

_NO_DELIMITER = ""
# A cover sheet may hold a date or a version number, so a table needs more rows with values.
_MIN_DATA_ROWS = 3
_XLSX_MEMBER = "xl/workbook.xml"
_ODS_MEMBER = "content.xml"
_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_MAX_EXACT_INTEGER = 2**53

type VerticalMerge = tuple[int, range]  # A column index and the indices of the merged rows.


def read_workbook(content: bytes, sheet_name: str | None, notes: list[str]) -> RawTable:
    """Read the sheet `sheet_name`, or else the first visible sheet that contains a table."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _select_sheet(workbook, sheet_name)
        rows, merges = _read_sheet(workbook, name, content)
    except InputError:
        raise
    except (CalamineError, OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError("this is not a workbook, or is damaged or locked.") from error
    if sheet_name is None and len(workbook.sheet_names) > 1:
        sheet_count = len(workbook.sheet_names)
        notes.append(f"Read the sheet {name!r}, one of {sheet_count}; --sheet selects another.")
    layout = detect_layout(rows[:SAMPLE_ROW_COUNT], _NO_DELIMITER, notes)
    merges = [(column, merged) for column, merged in merges if merged[0] >= layout.data_start]
    for column, merged in merges:
        for row in rows[merged.start : merged.stop]:
            row[column : column + 1] = rows[merged.start][column : column + 1]
    if merges:
        notes.append("Gave the value of each merged cell to all of its rows.")
    body = build_body(rows[layout.data_start :], layout.column_count, _NO_DELIMITER, notes)
    return RawTable(layout.header, body, _NO_DELIMITER)


def _select_sheet(workbook: CalamineWorkbook, requested_name: str | None) -> str:
    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if requested_name is None:
        candidates = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
        problem = "no sheet is visible"
    else:
        candidates = [name for name in names if name.casefold() == requested_name.casefold()]
        if requested_name.isdecimal() and int(requested_name) > 0:
            candidates = candidates or names[int(requested_name) - 1 :][:1]
        problem = f"no sheet is named {requested_name!r}"
    if not candidates:
        raise InputError(f"{problem}. Give --sheet one of {', '.join(map(repr, names))}.")
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda name: min(_MIN_DATA_ROWS, _count_data_rows(workbook, name)))


def _count_data_rows(workbook: CalamineWorkbook, name: str) -> int:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(nrows=SAMPLE_ROW_COUNT)
    return sum(has_value([_format_value(value) for value in row]) for row in rows)


def _read_sheet(
    workbook: CalamineWorkbook, name: str, content: bytes
) -> tuple[list[Row], list[VerticalMerge]]:
    stream = io.BytesIO(content)
    members = zipfile.ZipFile(stream).namelist() if zipfile.is_zipfile(stream) else []
    is_ods = _ODS_MEMBER in members
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
    values = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    rows = [[_format_value(value) for value in row] for row in values]
    if _XLSX_MEMBER in members:
        # calamine reads a formula that has no saved value as an empty cell.
        formulas = _find_formulas(stream, name)
        _mark_cells(rows, [cell for cell in formulas if _is_empty(values, *cell)])
    return rows, list(_find_ods_merges(stream, name) if is_ods else _find_merges(sheet))


def _format_value(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT_INTEGER:
        value = int(value)
    return format_cell(value)


def _find_formulas(stream: io.BytesIO, name: str) -> list[tuple[int, int]]:
    """Return the row and column index of each formula in the sheet `name` of an .xlsx file."""
    import openpyxl  # The import is slow, and no other format needs it.

    # openpyxl warns about styles, which are not used.
    with warnings.catch_warnings(action="ignore"):
        sheet = openpyxl.load_workbook(stream, read_only=True)[name]
        sheet.reset_dimensions()
        cells = (cell for row in sheet.iter_rows() for cell in row)
        return [(cell.row - 1, cell.column - 1) for cell in cells if cell.data_type == "f"]


def _is_empty(values: list[list], row: int, column: int) -> bool:
    return row >= len(values) or column >= len(values[row]) or values[row][column] is None


def _mark_cells(rows: list[Row], cells: list[tuple[int, int]]) -> None:
    """Write `UNCALCULATED_CELL` to `cells`, and extend `rows` to a rectangle that includes them."""
    if not cells:
        return
    row_count, column_count = (max(indices) + 1 for indices in zip(*cells, strict=True))
    column_count = max(column_count, len(rows[0]) if rows else 0)
    rows.extend([] for _ in range(row_count - len(rows)))
    for row in rows:
        row.extend([""] * (column_count - len(row)))
    for row_index, column_index in cells:
        rows[row_index][column_index] = UNCALCULATED_CELL


def _find_merges(sheet: CalamineSheet) -> Iterator[VerticalMerge]:
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        if last_row > first_row:
            yield column, range(first_row, last_row + 1)


def _find_ods_merges(stream: io.BytesIO, name: str) -> Iterator[VerticalMerge]:
    """Read the merged cells of an .ods file from its XML, since calamine does not."""

    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return int(element.get(f"{_ODS_NAMESPACE}number-{attribute}", 1))

    document = ElementTree.fromstring(zipfile.ZipFile(stream).read(_ODS_MEMBER))
    tables = document.iter(f"{_ODS_NAMESPACE}table")
    table = next(each for each in tables if each.get(f"{_ODS_NAMESPACE}name") == name)
    row_index = 0
    for row in table.iter(f"{_ODS_NAMESPACE}table-row"):
        column_index = 0
        for cell in row:
            if (row_count := get_count(cell, "rows-spanned")) > 1:
                yield column_index, range(row_index, row_index + row_count)
            column_index += get_count(cell, "columns-repeated")
        row_index += get_count(row, "rows-repeated")
