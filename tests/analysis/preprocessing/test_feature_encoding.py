import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError

NAMED_ENCODER = build_dataset(pd.DataFrame({"a": [0.0], "b": [0.0], "z": [0.0]}), "z").encoder
UNNAMED_ENCODER = build_dataset(np.zeros((1, 2)), np.zeros(1)).encoder


@pytest.mark.parametrize(
    ("encoder", "X"),
    [
        (NAMED_ENCODER, pd.DataFrame({"B": [2], "note": ["text"], "a": [1]})),
        (NAMED_ENCODER, [[1, 2]]),
        (UNNAMED_ENCODER, pd.DataFrame({"x2": [2], "y": [9], "x1": [1]})),
        (UNNAMED_ENCODER, pd.DataFrame({"q": [1], "p": [2]})),
    ],
)
def test_transform_matches_by_name_or_else_by_position(encoder, X):
    assert encoder.transform(X).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (pd.DataFrame({"a": [1], "c": [2]}), "No column is named 'b'"),
        ([[1, 2, 3]], r"2 predictor\(s\) \(a, b\), but the new data have 3 column"),
    ],
)
def test_transform_rejects_unmatched_columns(X, message):
    with pytest.raises(InputError, match=message):
        NAMED_ENCODER.transform(X)


def test_transform_ignores_name_of_series_for_single_predictor():
    encoder = build_dataset(pd.Series([0.0], name="depth"), [0.0]).encoder
    assert encoder.transform(pd.Series([1.5], name="other")).tolist() == [[1.5]]


def test_positional_match_accepts_trailing_target_on_request():
    table = SourceTable(pd.DataFrame({"x1": [1], "x2": [2], "y": [3]}), is_headerless=True)
    match = NAMED_ENCODER.match_columns(table, allow_trailing_target=True)
    assert list(match.table.frame) == [*match.predictors, match.target] == ["a", "b", "z"]
    assert match.table.notes == ("Matched the columns by position.",)


@pytest.mark.parametrize(
    "values", [pd.to_datetime(["2024-01-31 13:07:00.25", None]), pd.to_timedelta(["90min", None])]
)
def test_inverse_transform_restores_times(values):
    dataset = build_dataset(pd.DataFrame({"t": values}), [1.0, 2.0])
    restored = dataset.encoder.inverse_transform(dataset.X)
    np.testing.assert_array_equal(restored["t"].to_numpy(), values.to_numpy())
