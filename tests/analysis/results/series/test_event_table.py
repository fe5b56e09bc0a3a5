"""Tests of grouping flagged rows into events."""

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.analysis.results.series.event_table import build_event_table, find_outlier_events
from gpoutlier.models.options import ModelOptions

ROW_COUNT = 100
COLUMNS = ["kind", "first_row", "last_row", "start", "end", "size", "probability"]
TIMES = pd.date_range("2024-01-01", periods=ROW_COUNT, freq="h")


@pytest.fixture
def y():
    return np.random.default_rng(0).standard_normal(ROW_COUNT)


def build_events(X, y, flagged_rows):
    """Give each flagged row the probability 0.9, and each row its index as its residual."""
    data = screen_dataset(build_dataset(X, y), ModelOptions())
    probabilities = np.where(np.isin(np.arange(ROW_COUNT), flagged_rows), 0.9, 0.1)
    residuals = np.arange(ROW_COUNT, dtype=float)
    return build_event_table(data, find_outlier_events(data, probabilities, residuals, 0.5))


def list_spans(events):
    return [tuple(row) for row in events[COLUMNS[:3]].values]


def test_spikes_runs_and_stuck_stretches_are_distinguished(y):
    y[51:60] = y[50]
    y[21] = np.nan
    events = build_events(TIMES, y, [0, 20, 22, 23, *range(51, 61), 99])
    assert list(events) == COLUMNS
    assert list_spans(events) == [
        ("spike", 1, 1),
        ("outlier_run", 21, 24),
        ("stuck", 52, 60),
        ("spike", 61, 61),
        ("spike", 100, 100),
    ]
    assert events["start"].tolist() == TIMES[[0, 20, 51, 60, 99]].tolist()
    assert events["end"].tolist() == TIMES[[0, 23, 59, 60, 99]].tolist()
    np.testing.assert_allclose(events["size"], [0, 65 / 3, 55, 60, 99])
    np.testing.assert_allclose(events["probability"], 0.9)


def test_a_gap_ends_a_run(y):
    x = np.arange(ROW_COUNT) + 500 * (np.arange(ROW_COUNT) >= 50)
    assert list_spans(build_events(x, y, [48, 49, 50])) == [
        ("outlier_run", 49, 50),
        ("spike", 51, 51),
    ]


def test_runs_stay_within_a_category(y):
    X = pd.DataFrame({"time": TIMES[:50].repeat(2), "site": ["a", "b"] * 50})
    events = build_events(X, y, [10, 11, 12])
    assert list_spans(events) == [("outlier_run", 11, 13), ("spike", 12, 12)]
    assert events["site"].tolist() == ["a", "b"]


@pytest.mark.parametrize("predictor_count", [1, 2])
def test_unordered_rows_have_only_spikes(y, predictor_count):
    X = np.random.default_rng(1).random((ROW_COUNT, predictor_count))
    events = build_events(X, y, range(40))
    assert events["kind"].tolist() == ["spike"] * 40


def test_a_clean_series_has_an_empty_table(y):
    events = build_events(TIMES, y, [])
    assert events.empty
    assert list(events) == COLUMNS
