"""Tests of events, cleaning, forecasts and sequential scores on fitted series."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

import gpoutlier
from gpoutlier.analysis.results.series import sequential

pytestmark = [pytest.mark.filterwarnings("ignore:NOT CONVERGED"), pytest.mark.compiles]

TRAINING_COUNT = 300
NOISE_SD = 0.2
SAMPLING = {"chains": 1, "tune": 60, "draws": 60, "cores": 1, "seed": 0, "progressbar": False}
TIMES = pd.Series(pd.date_range("2024-01-01", periods=600, freq="h"), name="time")
NEW_TIMES = TIMES[TRAINING_COUNT:]


def generate_curve(rng):
    """Return a smooth, aperiodic curve."""
    window = np.hanning(41)
    return 20 + np.convolve(rng.standard_normal(len(TIMES) + 40), window, "valid")


CURVE = generate_curve(np.random.default_rng(0))
READINGS = CURVE + NOISE_SD * np.random.default_rng(1).standard_normal(len(TIMES))


@pytest.fixture(scope="module")
def fit():
    y = READINGS[:TRAINING_COUNT].copy()
    y[40] += 5.0
    y[70] = np.nan
    y[101:109] = y[100]
    rows = np.delete(np.arange(TRAINING_COUNT), [200, 201, 202])
    return gpoutlier.fit(TIMES[rows], y[rows], **SAMPLING)


def test_events_have_their_rows_times_and_sizes(fit):
    spike, stuck = fit.events.itertuples(index=False)
    assert spike[:5] == ("spike", 41, 41, TIMES[40], TIMES[40])
    assert spike.size == pytest.approx(5.0, abs=0.6)
    assert stuck[:5] == ("stuck", 102, 109, TIMES[101], TIMES[108])
    assert stuck.probability == 1.0
    assert any("stuck" in note and "rows 102-109" in note for note in fit.notes)


def test_cleaning_replaces_only_flagged_and_missing_readings(fit):
    cleaned = fit.rows()["cleaned"].to_numpy()
    replaced = np.flatnonzero(cleaned != fit.data.dataset.y)
    assert replaced.tolist() == [40, 70, *range(101, 109)]
    np.testing.assert_allclose(cleaned[replaced], CURVE[replaced], atol=1.0)


def test_filled_series_is_complete_and_near_the_curve(fit):
    filled = fit.fill_gaps()
    assert filled["time"].tolist() == TIMES[:TRAINING_COUNT].tolist()
    gaps = filled[filled["observed"].isna()]
    assert gaps.index.tolist() == [70, 200, 201, 202]
    assert (gaps["lower"] < CURVE[gaps.index]).all()
    assert (gaps["upper"] > CURVE[gaps.index]).all()
    np.testing.assert_allclose(filled["cleaned"], CURVE[:TRAINING_COUNT], atol=1.0)


def test_forecast_equals_prediction_at_the_next_times(fit):
    expected = fit.predict(NEW_TIMES[:24]).reset_index(drop=True)
    pd.testing.assert_frame_equal(fit.forecast("1d").drop(columns="time"), expected)


def test_sequential_scores_track_the_series_and_ignore_bad_readings(fit):
    y = READINGS[TRAINING_COUNT:].copy()
    bad_rows = [50, 51, 120, 200]
    y[bad_rows] += [4.0, 4.0, -1e6, 4.0]
    y[80] = np.nan
    scores = fit.predict(NEW_TIMES, y, sequential=True)
    assert np.flatnonzero(scores["outlier_probability"] > 0.5).tolist() == bad_rows
    errors = (READINGS[TRAINING_COUNT:] - scores["mean"]) / scores["sd"]
    assert errors.std() == pytest.approx(1.0, abs=0.2)
    assert scores["sd"].median() < 3 * NOISE_SD
    y[bad_rows] = np.nan
    expected = fit.predict(NEW_TIMES, y, sequential=True)
    np.testing.assert_allclose(scores["mean"], expected["mean"], atol=0.01)


def test_without_readings_sequential_prediction_equals_the_forecast(fit):
    X = fit.data.dataset.encoder.transform(NEW_TIMES)
    y = np.full(len(X), np.nan)
    expected = fit.predict_encoded(X, draws=4)
    actual = fit.predict_encoded(X, y, draws=4, sequential=True)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-6)


def test_sequential_scores_depend_only_on_earlier_times(fit, monkeypatch):
    y = pd.Series(READINGS)
    expected = fit.predict(TIMES, y, sequential=True)
    pd.testing.assert_frame_equal(expected[:299], fit.predict(TIMES[:299], y[:299]))
    monkeypatch.setattr(sequential._SequentialDraws, "chunk_rows", 17)
    actual = fit.predict(TIMES[:400][::-1], y[:400][::-1], sequential=True)
    pd.testing.assert_frame_equal(actual[::-1], expected[:400])


@pytest.mark.parametrize("noise", ["outlier", "student"])
def test_sequential_scores_follow_noise_that_grows_with_the_level(noise):
    y = np.exp(READINGS / 4)
    fit = gpoutlier.fit(TIMES[:TRAINING_COUNT], y[:TRAINING_COUNT], noise=noise, **SAMPLING)
    y = y[TRAINING_COUNT:]
    y[100] *= 5
    scores = fit.predict(NEW_TIMES, y, sequential=True)
    assert scores["outlier_probability"].iloc[100] > 0.9
    assert (scores["outlier_probability"] > 0.5).sum() <= 6
    assert ((scores["lower"] < y) & (scores["upper"] > y)).mean() == pytest.approx(0.94, abs=0.05)


def test_sequential_scoring_is_refused_where_it_does_not_apply(fit):
    with pytest.raises(gpoutlier.InputError, match="needs the new readings"):
        fit.predict(NEW_TIMES, sequential=True)
    x = np.arange(30.0)
    cases = [
        (x, {"kernel": "squared-exponential"}, "needs a Matérn kernel"),
        (np.column_stack([x, x % 7]), {}, "exactly one numeric"),
        (pd.DataFrame({"x": x, "site": ["a", "b"] * 15}), {}, "each category separately"),
    ]
    for X, options, message in cases:
        with pytest.raises(gpoutlier.InputError, match=message):
            gpoutlier.fit(X, READINGS[:30], **options, **SAMPLING).predict(X, x, sequential=True)


def test_seasons_and_shifts_are_reported_and_continued(tmp_path):
    index = np.arange(len(TIMES))
    curve = 20 + 3 * np.sin(2 * np.pi * index / 24) + 4 * (index >= 150)
    y = curve + READINGS - CURVE
    gpoutlier.fit(TIMES[:TRAINING_COUNT], y[:TRAINING_COUNT], **SAMPLING).save(tmp_path / "fit.nc")
    fit = gpoutlier.load(tmp_path / "fit.nc")
    assert fit.periods == [pd.Timedelta(days=1)]
    (shift,) = fit.events.itertuples(index=False)
    assert shift[:5] == ("level_shift", 151, 151, TIMES[150], TIMES[150])
    assert shift.size == pytest.approx(4.0, abs=0.3)
    assert "season of period 1 day." in " ".join(fit.notes)
    assert "level shifts at row 151." in " ".join(fit.notes)
    np.testing.assert_allclose(fit.forecast(48)["mean"], curve[TRAINING_COUNT:][:48], atol=0.3)

    X = fit.data.dataset.encoder.transform(NEW_TIMES)
    expected = fit.predict_encoded(X, draws=4)
    actual = fit.predict_encoded(X, np.full(len(X), np.nan), draws=4, sequential=True)
    np.testing.assert_allclose(actual["upper"], expected["upper"], rtol=1e-6)
    scores = fit.predict(NEW_TIMES, y[TRAINING_COUNT:], sequential=True)
    np.testing.assert_allclose(scores["mean"], curve[TRAINING_COUNT:], atol=0.3)


@pytest.mark.parametrize("follows_clocks", [True, False])
def test_daily_pattern_keeps_its_phase_across_clock_changes(follows_clocks, tmp_path):
    times = pd.date_range("2024-10-10", "2025-04-05", freq="h", tz="Europe/Berlin")
    hours = (times if follows_clocks else times.tz_convert("UTC")).hour.to_numpy()
    curve = 10 + 4 * ((hours >= 8) & (hours < 18))
    y = curve + NOISE_SD * np.random.default_rng(0).standard_normal(len(times))
    y[500] += 4
    gpoutlier.fit(pd.Series(times[:700], name="time"), y[:700], **SAMPLING).save(tmp_path / "f.nc")
    fit = gpoutlier.load(tmp_path / "f.nc")
    assert fit.events[["kind", "start"]].values.tolist() == [["spike", times[500]]]
    axis = fit.plot().axes[-1].xaxis
    assert axis.get_major_formatter().format_data_short(date2num(times[0])) == "2024-10-10 00:00:00"
    forecast = fit.forecast(len(times) - 700)
    assert forecast["time"].tolist() == times[700:].tolist()
    np.testing.assert_allclose(forecast["mean"], curve[700:], atol=1.0)


def test_forecast_continues_a_level_that_has_drifted():
    rng = np.random.default_rng(0)
    hours = np.arange(24.0 * 64)
    curve = 3 * np.sin(2 * np.pi * hours / 24) + np.interp(hours, [0, 600, 1150], [3, 0, 4])
    weather = np.convolve(rng.standard_normal(len(hours) + 8), np.hanning(9), "valid")
    y = curve + 0.5 * weather + 0.05 * rng.standard_normal(len(hours))
    forecast = gpoutlier.fit(hours[:-96], y[:-96], **SAMPLING).forecast(96)
    assert abs(np.mean(forecast["mean"] - curve[-96:])) < 0.4


def test_noisy_hours_of_each_day_are_not_outliers():
    rng = np.random.default_rng(0)
    hours = np.arange(24.0 * 40)
    noise_sds = np.where(abs(hours % 24 - 6) <= 2, 0.8, 0.1)
    y = 5 + 2 * np.cos(2 * np.pi * hours / 24) + noise_sds * rng.standard_normal(len(hours))
    y[24 * 20 + 18] += 1.2
    flagged_rows = np.flatnonzero(gpoutlier.fit(hours, y, **SAMPLING).outlier_probability > 0.5)
    assert 24 * 20 + 18 in flagged_rows
    assert len(flagged_rows) <= 4
