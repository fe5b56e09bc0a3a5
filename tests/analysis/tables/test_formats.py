import io
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.tables.column_selection import ColumnRequest, assign_column_roles
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.models.errors import InputError

ROWS = [["x", "y"], [1, 2.5], [2, 3.5], [3, 1.5]]


def write_workbook(path, hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_hidden_sheet_is_read_only_on_request(tmp_path):
    old_rows = [["a", "b"], *ROWS[1:]]
    path = write_workbook(tmp_path / "book.xlsx", hidden=["Old"], Old=old_rows, New=ROWS)
    assert list(read_table(path).frame) == ["x", "y"]
    assert list(read_table(path, sheet="old").frame) == ["a", "b"]
    assert list(read_table(path, sheet="1").frame) == ["a", "b"]
    with pytest.raises(InputError, match=r"no sheet is named 'Other'.*'Old', 'New'"):
        read_table(path, sheet="Other")


def test_formula_without_saved_value_is_an_error_only_if_fitted(tmp_path):
    rows = [["x", "y", "z"], *([*row, "=A2*2"] for row in ROWS[1:]), ["Total", "=SUM(B2:B4)"]]
    table = read_table(write_workbook(tmp_path / "book.xlsx", Data=rows))
    with pytest.raises(InputError, match=r"row 1, column 'z'.*formula with no saved value"):
        assign_column_roles(table)
    assign_column_roles(table, ColumnRequest(target="y", predictors=["x"]))
    assert table.frame["y"].tolist() == [2.5, 3.5, 1.5]


@pytest.mark.parametrize("name", ["book.xlsx", "book.ods"])
def test_merged_cell_applies_to_all_its_rows(tmp_path, name):
    frame = pd.DataFrame({"site": list("aabbb"), "x": range(5), "y": 0.5})
    frame.set_index(["site", "x"]).to_excel(tmp_path / name, startrow=2, startcol=1)
    assert read_table(tmp_path / name).frame["site"].tolist() == list("aabbb")


def test_excel_97_workbook_is_read():
    frame = read_table(Path(__file__).with_name("merged_cells.xls")).frame
    assert frame["site"].tolist() == ["a", "a", "b"]
    assert frame["day"].tolist() == list(pd.date_range("2024-01-01", periods=3))
    assert frame["y"].tolist() == [1.234, 2.5, 3.0]


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x;y\r\n1;2,5\r\n")))
    table = read_table("-")
    assert table.frame.to_numpy().tolist() == [[1, 2.5]]
    assert table.source == "standard input"


def test_json_lines_may_nest_and_mix_values(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text('{"t": 1, "probe": {"c": 1.234}}\n\n{"t": 2, "probe": {"c": "<0.1"}}\n')
    assert build_dataset(read_table(path).frame, "probe.c").y.tolist() == [1.234, 0.05]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv.gz", "cannot be read"),
        ("a.zip", "cannot be read"),
        ("a.parquet", "not a Parquet file"),
        ("a.jsonl", "line 1 is not a JSON object"),
        ("a.ods", "not a workbook"),
    ],
)
def test_content_that_contradicts_suffix_raises_input_error(tmp_path, name, message):
    (tmp_path / name).write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_tables_equal_pandas(convert):
    columns = {
        "day": pd.date_range("2024-01-01", periods=4).date,
        "site": list("abab"),
        "lot": pd.Categorical(list("uuvv")),
        "z": [1.5, None, 2.5, 3.5],
    }
    frame = pd.DataFrame(columns)
    expected = build_dataset(frame, "z")
    table = convert(frame)
    for dataset in (
        build_dataset(table, "z"),
        build_dataset(convert(frame.iloc[:, :3]), table["z"]),
    ):
        assert dataset.encoder.features == expected.encoder.features
        assert dataset.X.tolist() == expected.X.tolist()
        assert pd.Series(dataset.y).equals(pd.Series(expected.y))
    assert expected.encoder.transform(table).tolist() == expected.X.tolist()
