"""CSV output that reads back exactly and that a spreadsheet opens safely."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.io.common import get_handle

from gpoutlier.analysis.tables.cell_syntax import PLAIN_NUMBER_PATTERN
from gpoutlier.analysis.tables.durations import format_duration

_FORMULA_PATTERN = r"(?:\s*[=+@-]|[\t\r])"
# A signed number, a lone dash and a negative duration start like formulas but execute nothing.
_LITERAL_PATTERN = rf"(?:{PLAIN_NUMBER_PATTERN}|-|-\d+:[\d:.]+)"
# Some spreadsheets also split at semicolons or tabs, which would start a new cell.
_NEEDS_QUOTES_PATTERN = r'[",;\t\r\n]'


def join_results(table: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `table` followed by those of `results`, aligned by position.

    A column of `table` that is named `row`, or like a result, gains the suffix `_input`.
    """
    reserved_names = {"row", *results.columns}
    used_names = reserved_names | set(table.columns)
    new_names = {}
    for label in table.columns:
        if label in reserved_names:
            name = label
            while name in used_names:
                name = f"{name}_input"
            used_names.add(name)
            new_names[label] = name
    parts = [table.rename(columns=new_names), results.set_axis(table.index)]
    return pd.concat(parts, axis="columns")


def write_csv(frame: pd.DataFrame, path: str | Path, *, chunk_size: int = 100_000) -> None:
    """Write `frame` as UTF-8 without its index, formatting `chunk_size` rows at a time.

    The file is compressed if the suffix of `path`, such as .gz, asks for that.
    """
    names = _escape_text(pd.Series([str(label) for label in frame.columns], dtype="str"))
    with get_handle(Path(path).absolute(), "wb", compression="infer", is_text=False) as handles:
        file = handles.handle
        file.write(",".join(names).encode() + b"\n")
        for start in range(0, len(frame), chunk_size):
            chunk = frame.iloc[start : start + chunk_size]
            fields = [_format_column(column).fill_null("") for _, column in chunk.items()]
            lines = pc.binary_join_element_wise(*fields, ",").to_pylist()
            # An empty line is quoted because readers skip blank lines.
            file.write("".join(f"{line or '""'}\n" for line in lines).encode())


def _format_column(column: pd.Series) -> pa.Array:
    """Convert `column` to CSV fields, with nulls for missing values."""
    if column.dtype.kind == "m":
        column = (column / pd.Timedelta(seconds=1)).map(format_duration, na_action="ignore")
    if column.dtype.kind not in "iuf" or isinstance(column.dtype, pd.SparseDtype):
        column = _escape_text(column.astype("str"))
    # Arrow prints the shortest text that reads back exactly, many times faster than to_csv.
    return pa.array(column).cast(pa.string())


def _escape_text(text: pd.Series) -> pd.Series:
    """Prefix spreadsheet formulas with an apostrophe, and quote the fields that need it."""
    is_formula = text.str.match(_FORMULA_PATTERN) & ~text.str.fullmatch(_LITERAL_PATTERN)
    text = text.mask(is_formula, "'" + text)
    quoted = '"' + text.str.replace('"', '""') + '"'
    return text.mask(text.str.contains(_NEEDS_QUOTES_PATTERN), quoted)
