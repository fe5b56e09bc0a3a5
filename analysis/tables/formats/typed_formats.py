"""Reading of Parquet and JSON Lines, whose columns have names and whose values have types."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from gpoutlier.analysis.tables.cell_syntax import format_cell
from gpoutlier.analysis.tables.formats.text_decoding import decode_text
from gpoutlier.models.errors import InputError


def read_parquet(content: bytes) -> pd.DataFrame:
    """Read a Parquet file. A pandas index other than the row number becomes leading columns."""
    try:
        table = pyarrow.parquet.read_table(pa.BufferReader(content))
        frame = table.to_pandas(date_as_object=False)
        is_row_number = frame.index.names == [None] and frame.index.dtype.kind == "i"
        frame = frame.reset_index(drop=is_row_number)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"this is not a Parquet file, or is damaged: {error}") from error
    return _format_objects(frame.rename(columns=str))


def read_json_lines(content: bytes) -> pd.DataFrame:
    """Read one JSON object from each line. The fields of a nested object are named `a.b`."""
    records = []
    for line_number, line in enumerate(decode_text(content).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"line {line_number} is not a JSON object, as JSON Lines requires.")
        records.append(record)
    return _format_objects(pd.json_normalize(records))


def _format_objects(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns of mixed or nested Python objects to text, as a text file has them."""
    for label in frame.columns[frame.dtypes == "object"]:
        frame[label] = frame[label].map(format_cell, na_action="ignore").astype("str")
    return frame
