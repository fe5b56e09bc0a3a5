"""Files that can be read in more than one way: the right values, or an error with a remedy."""

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_table_dataset
from gpoutlier.analysis.tables.column_selection import ColumnRequest, assign_column_roles
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.models.errors import InputError

NAMED_ROWS = "name,x,y\na,1,10.5\nb,2,12.25\nc,4,11.5\nd,7,15.75\n"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "data.csv", **options)

    return write_and_read


def encode_table(table, **request):
    return build_table_dataset(table, assign_column_roles(table, ColumnRequest(**request)))


def build_csv(name, cells):
    return f"{name},y\n" + "".join(f"{cell},{index}.5\n" for index, cell in enumerate(cells))


def decode_first_predictor(dataset):
    return dataset.encoder.inverse_transform(dataset.X).iloc[:, 0].tolist()


@pytest.mark.parametrize(
    "footer",
    [
        "Mean,3.5,12.5\nSD,2.6,2.3\n",
        "Total (all),14,50\n",
        "Total,,50\n",
        "Grand total:,3.5,50\n",
        "n,4,4\nMin,1,10.5\nMax,7,15.75\nCV,0.7,0.2\n",
        ",Average,12.5\n",
    ],
)
def test_rows_that_summarize_their_columns_are_skipped(read_text, footer):
    table = read_text(NAMED_ROWS + footer)
    assert table.frame["y"].tolist() == [10.5, 12.25, 11.5, 15.75]
    assert f"Skipped {footer.count('\n')} row(s) that summarize" in table.notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        "Average,8,13.5\n",
        "Total,8,13.5\nTotal,9,14.5\n",
        "Average,3.5,12.5\nAverage,9,14.5\ne,10,9.5\n",
        "SD,8,13.5\n",
        "Max,7,13.5\n",
    ],
)
def test_data_rows_with_summary_labels_are_retained(read_text, rows):
    table = read_text(NAMED_ROWS + rows)
    assert len(table.frame) == 4 + rows.count("\n")
    assert [note[:8] for note in table.notes] == ["Retained"] * (rows.count("\n") == 1)


def test_summary_label_may_be_in_any_column_but_is_never_a_missing_value(read_text):
    assert read_text("y,name\n1,a\n2,b\n3,Total\n").frame["y"].tolist() == [1, 2]
    assert len(read_text("x,y\nn/a,1\n2,2\n3,4\nn.d.,5\n").frame) == 4


def test_labels_match_in_any_unicode_form_and_near_matches_are_announced(read_text):
    labels = ["Léon", "Le\u0301on", "Ayr", "Ａｙｒ", "Ayr", "Léon", "ayr", "Ayr"]
    dataset = encode_table(read_text(build_csv("site", labels * 2)))
    assert dataset.X[:, 0].tolist() == [0, 0, 1, 1, 1, 0, 2, 1] * 2
    assert "'Ayr' and 'ayr'" in dataset.encoder.notes[1]


def test_subtotals_are_skipped(read_text):
    text = "g,y\na,1\na,2\nSubtotal,3\nb,4\nb,6\nSubtotal,10\nTotal,13\n"
    assert read_text(text).frame["y"].tolist() == [1, 2, 4, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1;986\n2;1.012\n3;1.036\n", "row 2, column 'y': '1.012' beside 986.*--decimal"),
        ("x,y\n1,0.101\n2,9.8%\n3,0.102\n", "row 2, column 'y': '9.8%' has a unit"),
        ("x,y\n1,10.1\n2,10.64 K\n3,10.2\n", "row 2, column 'y': '10.64 K' has a unit"),
        ("x,y\n1,10.1%\n2,0.106\n3,10.2%\n", "row 2, column 'y': '0.106' has no unit"),
        ("x,t,c\n1,5,ND\n2,6,ND\n3,7,0.4\n4,8,ND\n", "row 1, column 'c': 'ND'.*such as <0.1"),
        ("x,t,c\n1,5,n.d.\n2,6,BDL\n3,7,BDL\n", "row 1, column 'c': 'n.d.'"),
        ("x,t,c\n1,5,2.5 mol\n2,6,3.5 mmol\n3,7,1.5 mol\n", "column 'c'"),
        (build_csv("date", [*range(20240201, 20240229), 20240230]), "row 29.*'20240230' is not a"),
        (build_csv("t", ["Jan-30", "Jan-31", "Feb-01"]), "the year or the day"),
        (build_csv("t", ["Jan-01", "Jan-02", "Jan-03"]), "the year or the day"),
        (build_csv("t", ["24-01-30", "24-01-31", "24-02-01"]), "the year or the day"),
        (build_csv("t", [f"12/31/{year:02}" for year in range(100)]), "either century"),
        (build_csv("t", ["2024-01-31 10:00 XYZ"] * 2), "unknown time zone"),
        (build_csv("t", ["2024-01-31 10:00 GMT", "2024-07-31 10:00 IST"]), "ambiguous time zone"),
        (build_csv("t", ["2024-03-31 01:30 Europe/London"] * 2), "change of the clocks"),
    ],
)
def test_ambiguous_cell_is_named(read_text, text, message):
    with pytest.raises(InputError, match=message):
        encode_table(read_text(text))


@pytest.mark.parametrize(("mark", "expected"), [(",", [986, 1012]), (".", [986, 1.012])])
def test_given_decimal_mark_resolves_ambiguous_point(read_text, mark, expected):
    assert read_text("x;y\n1;986\n2;1.012\n", decimal_mark=mark).frame["y"].tolist() == expected


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("c", ["20.2 mol", "21.5 mol", "0"], [20.2, 21.5, 0]),
        ("c", ["20.2Jy", "21.5Jy", "3Jy"], [20.2, 21.5, 3]),
        ("c", ["<0.2 mg/L", "1.5 mg/L", "2 mg/L"], [0.1, 1.5, 2]),
        ("c", ["$20", "21", "22"], [20, 21, 22]),
        ("c", ["1.012", "2", "999"], [1.012, 2, 999]),
        ("Id", ["0.25", "1.5", "2"], [0.25, 1.5, 2]),
    ],
)
def test_last_column_is_the_response(read_text, name, cells, expected):
    rows = "".join(f"{index};{index + 5};{cell}\n" for index, cell in enumerate(cells))
    dataset = encode_table(read_text(f"x;t;{name}\n{rows}"))
    assert dataset.target_name == name
    assert dataset.y.tolist() == expected


@pytest.mark.parametrize("template", ["1.2.{}", "0.{}-1.0", "{}A", "{} High St"])
def test_labels_with_digits_in_last_column_are_not_the_response(read_text, template):
    rows = "".join(f"{index},{index}.5,{template.format(index)}\n" for index in range(1, 6))
    dataset = encode_table(read_text(f"x,y,label\n{rows}"))
    assert (dataset.predictor_names, dataset.target_name) == (["x"], "y")


def test_skipped_identifier_in_last_column_is_announced(read_text):
    dataset = encode_table(read_text("x,t,Id\n1,5.5,17\n2,6.5,4\n3,7.5,90\n"))
    assert dataset.target_name == "t"
    assert "identifiers: Id. Use --target" in dataset.encoder.notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("date", ["20231231", "20240101"], ["2023-12-31", "2024-01-01"]),
        ("month", ["202312", "202401"], ["2023-12-01", "2024-01-01"]),
        ("t", range(202401, 202406), [f"2024-{month}-01" for month in range(1, 6)]),
        ("timestamp", ["202312312359", "202401010000"], ["2023-12-31 23:59", "2024-01-01"]),
        ("t", ["20241026T120000", "20241026T130005"], ["2024-10-26 12:00", "2024-10-26 13:00:05"]),
        ("t", ["20241026T120000Z"], ["2024-10-26 12:00"]),
        ("t", ["12/31/50", "12/31/68", "12/31/89"], ["1950-12-31", "1968-12-31", "1989-12-31"]),
        ("t", ["12/31/30", "12/31/60", "12/31/75"], ["1930-12-31", "1960-12-31", "1975-12-31"]),
        ("t", ["12/31/99", "2/29/00", "1/31/24"], ["1999-12-31", "2000-02-29", "2024-01-31"]),
        ("t", ["Dec-19", "Jan-20", "Feb-20"], ["2019-12-01", "2020-01-01", "2020-02-01"]),
        ("t", ["Jan-20", "Feb-20"], ["2020-01-01", "2020-02-01"]),
        ("t", ["2024-01-31 1:07 PM"], ["2024-01-31 13:07"]),
        (
            "t",
            ["2024-11-03 01:30 EDT", "2024-11-03 01:30 EST", "2024-11-03 12:00 GMT+5:30"],
            ["2024-11-03 05:30", "2024-11-03 06:30", "2024-11-03 06:30"],
        ),
        (
            "t",
            ["2024-10-27 01:30 Europe/London", "2024-10-27 01:30 Europe/London"],
            ["2024-10-27 00:30", "2024-10-27 01:30"],
        ),
        ("t", ["2024-07-01T12:00:00+02:00[Europe/Paris]"], ["2024-07-01 10:00"]),
        ("t", ["31/01/2024 1:07 PM CET"], ["2024-01-31 12:07"]),
    ],
)
def test_dates_are_decoded(read_text, name, cells, expected):
    dataset = encode_table(read_text(build_csv(name, cells)))
    actual = pd.to_datetime(decode_first_predictor(dataset), utc=True)
    assert actual.tolist() == [pd.Timestamp(date, tz="UTC") for date in expected]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Denver", "Australia/Sydney"])
@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M%z", "%Y-%m-%d %H:%M %Z"])
def test_changing_offsets_give_a_zone_that_continues_them(read_text, zone, pattern):
    times = pd.date_range("2024-02-01", "2025-06-01", freq="7h", tz=zone)
    dataset = encode_table(read_text(build_csv("t", times[:400].strftime(pattern))))
    inferred = times.tz_convert(dataset.encoder.features[0].time_zone)
    assert inferred.tz_localize(None).equals(times.tz_localize(None))


def test_padded_times_are_times_of_day_also_in_new_rows(read_text):
    text = "x,t,y\n" + "".join(f"1.5,{time},2\n" for time in ["0030", "0045", "0100", "0115"])
    dataset = encode_table(read_text(text))
    assert dataset.X[:, 1].tolist() == [1800, 2700, 3600, 4500]
    new_rows = pd.DataFrame({"x": 0.0, "t": [15, 1230, 2400]})
    assert dataset.encoder.transform(new_rows)[:, 1].tolist() == [900, 45000, 86400]


@pytest.mark.parametrize("name", ["day", "Tag"])
def test_padded_day_numbers_are_a_predictor(read_text, name):
    table = read_text(f"x,{name},y\n1.5,098,2\n2.5,099,3\n0.5,100,4\n")
    assert encode_table(table).X[:, 1].tolist() == [98, 99, 100]


def test_repeated_padded_codes_are_categories(read_text):
    table = read_text("x,station,y\n1,007,2\n2,012,3\n3,007,4\n4,012,5\n")
    assert encode_table(table).encoder.features[1].categories == ("007", "012")


def test_numbers_that_are_not_all_dates_remain_numbers(read_text):
    prices = [200001, 200005, 201012, 199911, 205007, 201050]
    assert encode_table(read_text(build_csv("price", prices))).X[:, 0].tolist() == prices
    table = read_text(build_csv("date", [20231231, 20240101]))
    assert encode_table(table, preset="neal").kinds == ["number"]


def test_detection_limit_uses_decimal_mark_of_file(read_text):
    table = read_text("x;y\n0,5;<0,1\n1,5;1,234\n2,5;2,345\n")
    assert encode_table(table).y.tolist() == [0.05, 1.234, 2.345]
    assert table.frame["y"][0] == "<0,1"


@pytest.mark.parametrize(
    "text",
    [
        "\\epoch = 2000\n|name |time  |flux  |\n|char |int   |double|\n|     |d     |Jy    |\n"
        "|null |null  |-99   |\n HD 1  1      2.5\n HD 2  2      -99\n",
        "|name|time|flux|\n|char|int|double|\nstar_one 1 2.5\nstar_two 2 null\n",
        "|name|time|flux|\n|char|int|double|\n|a|1|2.5|\n|b|2||\n",
        "name,time,flux\nstring,int64,float\n-,s,mol\na,1,2.5\nb,2,\n",
    ],
)
def test_type_rows_are_not_the_header(read_text, text):
    frame = read_text(text).frame
    assert list(frame) == ["name", "time", "flux"]
    np.testing.assert_array_equal(frame[["time", "flux"]], [[1, 2.5], [2, np.nan]])


def test_encoding_comment_is_not_obeyed(read_text):
    assert list(read_text("# encoding: cp1252\nGröße,y\n1,2\n").frame) == ["Größe", "y"]
