"""Tests of the regular grid, and of the rows at which forecasts and filled gaps are predicted."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.results.series.grid_prediction import GriddedSeries
from gpoutlier.models.errors import InputError

PREDICTED_MEAN = -1.0
HOURS = pd.date_range("2024-03-01", periods=50, freq="h")


def predict_constant(X):
    return {"mean": np.full(len(X), PREDICTED_MEAN)}


def build_series(times, **columns):
    frame = pd.DataFrame({"time": times, **columns})
    return GriddedSeries(build_dataset(frame, np.arange(len(frame)) + 0.5), "A forecast")


def forecast_times(times, horizon):
    return build_series(times).forecast(horizon, predict_constant)["time"].tolist()


@pytest.mark.parametrize(
    "frequency", ["100ms", "30min", "D", "W", "28D", "30D", "MS", "ME", "QS", "QE", "YS", "YE"]
)
def test_forecast_and_filled_gaps_continue_the_calendar(frequency):
    times = pd.date_range("2001-01-01", periods=45, freq=frequency)
    rows = np.delete(np.arange(40), [3, 10, 11, 12, 38])
    series = build_series(times[rows])
    forecast = series.forecast(5, predict_constant)
    filled = series.fill_gaps(rows + 100.0, predict_constant)
    actual = pd.concat([filled["time"], forecast["time"]])
    assert actual.tolist() == times.tolist()
    assert filled["observed"].dropna().index.tolist() == rows.tolist()
    expected = np.where(np.isin(np.arange(40), rows), np.arange(40) + 100.0, PREDICTED_MEAN)
    np.testing.assert_array_equal(filled["cleaned"], expected)


@pytest.mark.parametrize("day", [15, 28, 30])
def test_monthly_grid_keeps_the_day_of_the_month(day):
    times = [pd.Timestamp(2022, 1, day) + pd.DateOffset(months=count) for count in range(36)]
    assert forecast_times(times[:24], "1y") == times[24:]


@pytest.mark.parametrize(
    "horizon", ["1d", "24 hours", 24, "24", timedelta(days=1), np.timedelta64(1, "D"), "24.5h"]
)
def test_horizon_is_a_duration_or_a_number_of_steps(horizon):
    assert forecast_times(HOURS[:26], horizon) == HOURS[26:].tolist()


def test_numeric_horizon_is_in_the_units_of_the_predictor():
    x = np.arange(106) / 12 + 1949
    actual = forecast_times(x[:100].round(3), 0.5)
    np.testing.assert_allclose(actual, x[100:], atol=1e-3)


def test_jitter_does_not_accumulate():
    x = np.arange(2000) * 10 + np.random.default_rng(0).uniform(-1, 1, 2000)
    filled = build_series(x).fill_gaps(np.zeros(2000), predict_constant)
    assert filled["observed"].notna().all()
    np.testing.assert_allclose(filled["time"], np.arange(2000) * 10, atol=2)


def test_daily_readings_survive_a_clock_change():
    times = pd.date_range("2024-02-01", periods=75, freq="D", tz="Europe/Berlin")
    series = build_series(times[:70])
    assert series.fill_gaps(np.zeros(70), predict_constant)["observed"].notna().all()
    expected = times[70:].tolist()
    assert series.forecast("5d", predict_constant)["time"].tolist() == expected


def test_each_category_has_its_own_curve_and_range():
    series = build_series([0, 1, 3, 4, 5, 2, 4, 5, 6, 7], site=list("aaaaabbbbb"))
    forecast = series.forecast(2, predict_constant)
    assert forecast[["time", "site"]].values.tolist() == [[8, "a"], [9, "a"], [8, "b"], [9, "b"]]
    filled = series.fill_gaps(np.zeros(10), predict_constant)
    assert filled["time"].tolist() == [*range(6), *range(2, 8)]
    assert filled.loc[filled["observed"].isna(), "site"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("times", "horizon", "message"),
    [
        (HOURS, "soon", "positive number or a duration"),
        (HOURS, "3m", "positive number or a duration"),
        (HOURS, -1, "positive number or a duration"),
        (HOURS, None, "positive number or a duration"),
        (HOURS, "10min", "shorter than the series' step of 1 hour"),
        (HOURS, "5000y", "above the limit"),
        (np.arange(50), "7d", "time is a number"),
        (np.ones(50), 3, "time is constant"),
    ],
)
def test_invalid_forecasts_are_refused(times, horizon, message):
    with pytest.raises(InputError, match=message):
        forecast_times(times, horizon)


def test_several_numeric_predictors_are_refused():
    with pytest.raises(InputError, match="exactly one numeric or time predictor"):
        build_series(HOURS, load=np.arange(50.0) ** 2)
