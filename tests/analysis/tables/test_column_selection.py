import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.tables.column_selection import (
    ColumnRequest,
    assign_column_roles,
)
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError


def build_frame(**columns):
    return pd.DataFrame({"x": [0.5, 1.5, 4.0], **columns, "y": [1.0, 2.0, 3.0]})


def assign_roles(frame, **options):
    return assign_column_roles(SourceTable(frame), ColumnRequest(**options))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", [4, 9, 2]),
        ("rownames", [1, 2, 3]),
        ("sample_id", [5, 3, 8]),
        ("row", [1, 2, 3]),
        ("code", ["007", "012", "300"]),
        ("site", ["Leith", "Oban", "12"]),
        ("blank", [np.nan] * 3),
    ],
)
def test_indexes_and_labels_are_passthrough_columns(name, values):
    assert assign_roles(build_frame(**{name: values}))[:3] == ("y", ["x"], [name])


@pytest.mark.parametrize(
    ("name", "values"),
    [("index", [101, 99, 104]), ("Unnamed: 0", pd.date_range("2024", periods=3))],
)
def test_measurements_with_index_like_names_are_predictors(name, values):
    assert assign_roles(build_frame(**{name: values})).predictors == ["x", name]


def test_index_is_predictor_if_no_measurement_exists():
    frame = build_frame(rownames=[1, 2, 3]).drop(columns="x")
    assert assign_roles(frame).predictors == ["rownames"]


def test_default_target_skips_labels_and_excluded_columns():
    frame = build_frame().assign(group=[1, 1, 2], remark=["ok", "ok", "redo"])
    assert assign_roles(frame, exclude=["Group"])[:3] == ("y", ["x"], ["group", "remark"])


def test_explicit_roles_override_defaults_and_skip_validation_of_unused_columns():
    frame = build_frame(z=["1", "oops", "3"])
    assert assign_roles(frame, target=" X ", predictors=["Y"])[:3] == ("x", ["y"], ["z"])


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (build_frame(z=["1", "oops", "3"]), {}, "Row 2, column 'z': 'oops' is not a number"),
        (build_frame(z=[1, 2, np.inf]), {}, "Row 3, column 'z': 'inf' is infinite"),
        (build_frame(z=list("abc")), {"predictors": ["z"]}, "'a' is not a number"),
        (build_frame().assign(y=np.nan), {}, "'y' has no values"),
        (build_frame(), {"target": "y", "predictors": ["y"]}, "is the response"),
        (build_frame(), {"target": "z"}, "named 'z'. The columns are 'x', 'y'"),
        (build_frame()[["y"]], {}, "left to be a predictor"),
    ],
)
def test_invalid_columns_raise_input_error(frame, options, message):
    with pytest.raises(InputError, match=message):
        assign_roles(frame, **options)
