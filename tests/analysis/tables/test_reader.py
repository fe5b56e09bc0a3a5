import datetime

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.tables.column_selection import assign_column_roles
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.models.errors import InputError

PLAIN_CSV = "x,y\n1,-2.5\n2,1234.5\n3,0.25\n"
EXPECTED_VALUES = [[1, -2.5], [2, 1234.5], [3, 0.25]]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN_CSV,
        *(PLAIN_CSV.replace(",", delimiter) for delimiter in [";", "\t", "|", "   ", " \t", ", "]),
        *(PLAIN_CSV.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n  \n", ",\n", "\n,\n"]),
        *(PLAIN_CSV.replace(",", delimiter).replace(".", ",") for delimiter in ";\t "),
        "# " + PLAIN_CSV.replace(",", " "),
        'x,y\n"1", "-2.5"\n"2" ,"1,234.5"\n# a remark\n"3","0.25"',
        "x;y\n1;−2,5\n2;1.234,5\n3;0,25\n",
        "x;y\n1;2,5-\n2;1\u00a0234,5\n３;,25\n",
        "x,y\n1 kg,($2.5)\n2 kg,$1234.5\n3 kg,$0.25\n",
        "x y\n+1 -25D-1\n+2 1.2345E3\n+3 .25\n",
    ],
)
def test_equivalent_dialects_produce_same_table(read_text, text):
    table = read_text(text)
    frame = table.frame
    assert list(frame) == ["x", "y"]
    assert frame.to_numpy().tolist() == EXPECTED_VALUES
    assert isinstance(frame.index, pd.RangeIndex)
    assert not table.is_headerless


@pytest.mark.parametrize(
    ("text", "expected_note"),
    [
        ("Run 5,\n,\n" + PLAIN_CSV, "Run 5"),
        ("Samples,3\nOperator,Ann\n" + PLAIN_CSV, "2 line(s)"),
        ("sep=,\n" + PLAIN_CSV, "sep="),
        ("```csv\n" + PLAIN_CSV + "```\n", "```csv"),
        (PLAIN_CSV.replace("y\n", "y\ns,m/s\n"), "units"),
        (PLAIN_CSV.replace("y\n", "y\n-,-\n"), "units"),
        (PLAIN_CSV + "Total,1232.25\n", "Total"),
        (PLAIN_CSV + "Source: the lab\n", "Source"),
    ],
)
def test_titles_units_and_footers_are_skipped_with_note(read_text, text, expected_note):
    table = read_text(text)
    frame = table.frame
    assert list(frame) == ["x", "y"]
    assert frame.to_numpy().tolist() == EXPECTED_VALUES
    assert [expected_note in note for note in table.notes] == [True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_supported_encodings_are_detected(read_text, encoding):
    assert list(read_text("Année;coût €;Größe\n1;2;3\n", encoding).frame) == [
        "Année",
        "coût €",
        "Größe",
    ]


@pytest.mark.parametrize("text", [" +1  2 \t3\n 4 5 6\n", "1,2,3\n4,5,6", "A title\n1 2 3\n4 5 6"])
def test_headerless_columns_get_generated_names(read_text, text):
    table = read_text(text)
    assert table.frame.to_dict("list") == {"x1": [1, 4], "x2": [2, 5], "y": [3, 6]}
    assert table.is_headerless


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",0,1\n0,.5,.6\n1,.7,.8\n", ["Unnamed: 0", "0", "1"]),
        ("depth,400,500\n1.5,.6,.7\n2.5,.2,.3\n", ["depth", "400", "500"]),
        ('"x" "y"\n"a" 0.5 2\n"b" 0.7 3\n', ["Unnamed: 0", "x", "y"]),
        ("x,x,x.1\n1,2,3\n4,5,6\n", ["x", "x.2", "x.1"]),
        ("1,,3\n4,,6\n", ["x1", "x2", "y"]),
    ],
)
def test_irregular_headers_produce_unique_names(read_text, text, names):
    frame = read_text(text).frame
    assert list(frame) == names
    assert len(frame) == 2


@pytest.mark.parametrize("text", ["x\n1.5\n2.5\n", "1.5\n2.5\n", "x\n1,5\n2,5\n"])
def test_single_column_is_not_split(read_text, text):
    assert read_text(text).frame.to_numpy().tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("token", ["", "NA", "n/a", "NaN", "null", "-", "?", "#DIV/0!"])
def test_row_with_missing_value_is_retained(read_text, token):
    np.testing.assert_array_equal(read_text(f"x,y\n1,{token}\n2,3\n").frame["y"], [np.nan, 3])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31T13:07:00", pd.Timestamp("2024-01-31 13:07")),
        ("2024-01-31 13:07+01:00", pd.Timestamp("2024-01-31 12:07Z")),
        ("2024/01/31", pd.Timestamp("2024-01-31")),
        ("31/01/2024 13:07", pd.Timestamp("2024-01-31 13:07")),
        ("1/31/24 1:07 PM", pd.Timestamp("2024-01-31 13:07")),
        ("01.02.2024", pd.Timestamp("2024-02-01")),
        ("31 Jan 2024", pd.Timestamp("2024-01-31")),
        ('"January 31, 2024"', pd.Timestamp("2024-01-31")),
        ("13:07", pd.Timedelta("13:07:00")),
        ("12:07:01.5 am", pd.Timedelta("00:07:01.5")),
    ],
)
def test_dates_and_times_are_parsed(read_text, cell, expected):
    times = read_text(f"t,y\n{cell},1\n,2\n").frame["t"]
    assert times[0] == expected
    assert times[1] is pd.NaT


def test_labels_and_identifiers_remain_text(read_text):
    frame = read_text('code,country,y\n007,NA,1\n010,"a, ""b""\nc",2\n').frame
    assert frame["code"].tolist() == ["007", "010"]
    assert frame["country"].tolist() == ["NA", 'a, "b"\nc']


def test_floats_are_read_exactly(read_text):
    values = np.random.default_rng(0).lognormal(0, 30, (300, 2))
    frame = read_text("\n".join(f"{x!r} {y!r}" for x, y in values.tolist())).frame
    np.testing.assert_array_equal(frame, values)


def test_other_columns_resolve_ambiguous_decimal_mark(read_text):
    assert read_text("x;y\n0,5;1.234\n1,5;2.345\n").frame["y"].tolist() == [1234, 2345]
    assert read_text('x,y\n0.5,"1,234"\n1.5,"2,345"\n').frame["y"].tolist() == [1234, 2345]
    assert read_text("x;y\n1;1,234\n2;2,345\n").frame["y"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no data rows"),
        ("x,y\n1,2\n2,3,5\n3,4\n4,5\n", "row 2 has 3 cell"),
        ("x y z\n1 2\n3 4 5\n6 7 8\n", "row 1 has 2 cell"),
        ("x,y\n1,2,5\n2,3,5\n", "header has 2 names"),
        ('x,y,note\n1,2,"a\n3,4,b\n5,6,c\n', "row 1 has an unmatched quote"),
        ("x,y\n1,oops\n2,3\n4,5\n", "row 1, column 'y': 'oops' is not a number"),
        ("oops,1\n2,3\n4,5\n", "row 1, column 'x1': 'oops' is not a number"),
        ("x,y\n<0.1,1\n<0.1,2\n3,4\n", "'<0.1' is not a number"),
        ("x,y\n1,2 kg\n2,300 g\n3,4 kg\n", "row 2, column 'y': '300 g' is not in kg"),
        ("x\ty\n1\t1,234\n2\t2,345\n", "'1,234' may have a decimal comma"),
        ("t,y\n01/02/2024,1\n01/03/2024,2\n", "day or the month first"),
        ("t,y\n2024-02-01,1\n2024-02-30,2\n", "row 2, column 't': '2024-02-30' is not a date"),
        ("t,y\n2024-02-01 10:00Z,1\n2024-02-01 11:00,2\n", "row 2.*no time zone"),
    ],
)
def test_error_names_file_and_cause(read_text, text, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        assign_column_roles(read_text(text))


def test_workbook_reader_skips_cover_sheet_and_blank_margins(tmp_path):
    expected = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=3),
            "time": [datetime.time(13, minute) for minute in range(3)],
            "typed": ["0,5", "1,5", "2,5"],
            "y": [1.234, 2.345, 3.456],
        }
    )
    with pd.ExcelWriter(tmp_path / "book.xlsx") as writer:
        pd.DataFrame({"About": ["Version", 2]}).to_excel(writer, sheet_name="Cover", index=False)
        expected.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
    table = read_table(tmp_path / "book.xlsx")
    expected_row = [expected["day"][1], pd.Timedelta("13:01:00"), 1.5, 2.345]
    assert table.frame.iloc[1].tolist() == expected_row
    assert "'Data'" in table.notes[0]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.csv", "cannot be read"), ("a.xlsx", "damaged"), ("a.numbers", "Save it as")],
)
def test_unreadable_file_raises_input_error(tmp_path, name, message):
    (tmp_path / "a.xlsx").write_text(PLAIN_CSV)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)
