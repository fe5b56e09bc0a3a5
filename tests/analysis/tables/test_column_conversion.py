import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.tables.column_conversion import encode_column, find_column
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError

SECONDS_PER_DAY = 86400.0


def test_find_column_prefers_exact_match():
    table = SourceTable(pd.DataFrame(columns=["t", "T", 3]))
    assert [find_column(table, name) for name in ["T", "3"]] == ["T", 3]
    with pytest.raises(InputError, match="More than one"):
        find_column(table, " t")


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        (pd.Series([Decimal("1.234"), None]), "number", 1.234),
        (pd.Series([1.234, "NA"]), "number", 1.234),
        (pd.Series([2, None], dtype="Int64"), "number", 2),
        (pd.Series([2, None], dtype="int64[pyarrow]"), "number", 2),
        (pd.Series([2, None], dtype="category"), "number", 2),
        (pd.Series([True, None]), "number", 1),
        (pd.Series([True, None], dtype="boolean"), "number", 1),
        (pd.Series([datetime.date(1970, 1, 2), None]), "datetime", SECONDS_PER_DAY),
        (pd.Series([pd.Period("1970-02"), None]), "datetime", 31 * SECONDS_PER_DAY),
        (pd.Series([pd.Timestamp("1970-01-02 01:00+01:00"), None]), "datetime", SECONDS_PER_DAY),
        (pd.Series([datetime.time(0, 1), None]), "duration", 60),
        (pd.Series([datetime.timedelta(days=-1), None]), "duration", -SECONDS_PER_DAY),
    ],
)
def test_python_values_are_encoded_as_floats(column, kind, expected):
    values, detected_kind = encode_column(SourceTable(column.to_frame("x")), "x")
    np.testing.assert_array_equal(values, [expected, np.nan])
    assert detected_kind == kind


def test_columns_must_have_expected_kinds():
    table = SourceTable(pd.DataFrame({"t": ["1970-01-02"], "x": [3.0]}))
    values, _ = encode_column(table, "T", "datetime")
    assert values.tolist() == [SECONDS_PER_DAY]
    with pytest.raises(InputError, match="is not a date"):
        encode_column(table, "x", "datetime")
    with pytest.raises(InputError, match="is not a number"):
        encode_column(table, "t", "number")


def test_error_in_slice_reports_row_number_of_file():
    frame = pd.DataFrame({"z": [1, 2, np.inf]})
    with pytest.raises(InputError, match=r"a\.csv: row 3"):
        encode_column(SourceTable(frame.iloc[2:], source="a.csv"), "z")
