"""Seasons and steps of generated series."""

import numpy as np
import pandas as pd
import pytest
from generated_tables import fit_briefly
from scipy.signal import lfilter

import gpoutlier
from gpoutlier.analysis.inference.term_selection.season_search import Periodogram
from gpoutlier.analysis.inference.term_selection.step_search import (
    Steps,
    classify_steps,
    eliminate_steps,
    find_opposite_steps,
    find_smooth_excursions,
    find_step_candidates,
)

DAY = 86_400.0
TIMES = np.arange(240.0)
SPIKE_ROW = 30


def generate_noise(seed, row_count=TIMES.size):
    return np.random.default_rng(seed).normal(size=row_count)


def test_period_is_found_on_irregular_times_with_outliers():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.exponential(size=3000))
    values = np.sin(2 * np.pi * times / 47.3) + 0.002 * times + 0.2 * rng.normal(size=3000)
    values[::50] += 8
    assert Periodogram(times, values).list_period_sets(False) == [[pytest.approx(47.3, abs=0.03)]]


def test_harmonics_belong_to_one_period():
    values = (TIMES % 12 < 3) + 0.05 * generate_noise(0)
    assert Periodogram(TIMES, values).list_period_sets(False) == [[12.0]]


def test_calendar_seasons_share_no_frequency():
    hours = np.arange(24.0 * 70)
    values = np.sin(2 * np.pi * hours / 24) + (hours // 24 % 7 > 4) + 0.2 * generate_noise(0, 1680)
    periodogram = Periodogram(3600 * hours, values)
    periods = periodogram.list_period_sets(True)[-1]
    assert periods == [DAY, 7 * DAY]
    assert not {7, 14, 21} & set(periodogram.build_seasons(periods, len(hours))[1].harmonics)


@pytest.mark.parametrize("autocorrelation", [0.0, 0.9, 1.0])
def test_noise_seldom_has_a_period_or_a_step(autocorrelation):
    series = [lfilter([1], [1, -autocorrelation], generate_noise(seed)) for seed in range(40)]
    assert sum(bool(Periodogram(TIMES, y).list_period_sets(False)) for y in series) <= 2
    if autocorrelation == 0:
        assert sum(len(find_step_candidates(y)) > 0 for y in series) <= 2


def test_a_jump_is_a_candidate_only_if_it_persists():
    values = 0.5 * TIMES + generate_noise(0) - 15 * (TIMES >= 100)
    values[[30, 60, 61]] += 20
    assert find_step_candidates(values).tolist() == [100]


def test_only_a_smooth_run_of_outliers_is_an_excursion():
    errors = generate_noise(0)
    errors[20:40] += 50
    errors[80:100] *= 50
    errors[140:160] += 50 * np.hanning(22)[1:-1]
    is_outlier = np.isin(TIMES, np.r_[20:40, 80:100, 140:160])
    assert find_smooth_excursions(errors, is_outlier).tolist() == list(range(140, 161))


def test_opposite_step_is_sought_on_both_sides():
    weights = np.zeros(len(TIMES))
    weights[[69, 70, 129, 130]] = 1, -1, 2, -2
    assert find_opposite_steps(TIMES, weights, 100.0) == [70.0, 130.0]


def test_elimination_conditions_on_the_removed_step():
    covariance = np.array([[1.0, -0.99], [-0.99, 1.0]])
    steps = eliminate_steps(np.array([10, 50]), np.array([2.0, 1.0]), covariance, 5.0, 100)
    assert steps.indices.tolist() == [10]
    assert steps.sizes == pytest.approx([2.99])


def test_noise_beside_an_abrupt_step_is_eliminated():
    sizes = np.array([2.3, -0.5, 0.5])
    steps = eliminate_steps(np.array([90, 91, 92]), sizes, 0.02 * np.eye(3), 2.0, 100)
    assert steps.indices.tolist() == [90]


@pytest.mark.parametrize(
    ("indices", "sizes", "log_odds", "expected"),
    [
        ([50, 70], [3, -3], 50, [("outlier_run", 50, 69)]),
        ([50, 70], [3, -3], 2, [("level_shift", 50, 50), ("level_shift", 70, 70)]),
        ([50, 60], [3, -3], 5, [("outlier_run", 50, 59)]),
        ([50, 130], [3, -3], 5, [("level_shift", 50, 50), ("level_shift", 130, 130)]),
        ([50, 58, 70], [30, 5, -33], 50, [("outlier_run", 50, 69)]),
        ([50, 51, 70], [30, 5, -33], 50, [("outlier_run", 50, 69)]),
        ([50, 70], [3, 3], 50, [("level_shift", 50, 50), ("level_shift", 70, 70)]),
        ([50, 51, 52], [3, 5, 3], 50, []),
        (range(20, 140, 20), [3, -3] * 3, 50, [("level_shift", t, t) for t in range(20, 140, 20)]),
    ],
)
def test_steps_form_events(indices, sizes, log_odds, expected):
    steps = Steps(np.array(indices), np.array(sizes), np.full(len(sizes), log_odds))
    assert [event[:3] for event in classify_steps(steps, TIMES)] == expected


SIGNALS = {
    "shift": (25 * (TIMES >= 150), []),
    "run": (20 * (abs(TIMES - 115) <= 15), list(range(100, 131))),
    "on_off": (200 * (TIMES % 57 < 21 + TIMES // 20), []),
    "peak": (150 * np.exp(-0.5 * ((TIMES - 140) / 2.5) ** 2), []),
    "wide_peak": (250 * np.exp(-0.5 * ((TIMES - 140) / 6) ** 2), []),
    "last_switch": (200 * ((TIMES + 3) % 40 < 15), []),
    "gradient": (60 * np.tanh((TIMES - 120) / 2), []),
    "weekly_closure": (-40 * (TIMES % 7 == 6), []),
}


@pytest.mark.compiles
@pytest.mark.parametrize("name", SIGNALS)
def test_only_faults_are_flagged(name):
    signal, run_rows = SIGNALS[name]
    y = 50 + 3 * np.sin(TIMES / 25) + signal + generate_noise(1)
    y[SPIKE_ROW] += 25
    fit = gpoutlier.fit(TIMES, y, seed=0, cores=1, progressbar=False)
    flagged_rows = set(np.flatnonzero(fit.outlier_probability > 0.5).tolist())
    assert fit.converged
    assert flagged_rows >= {SPIKE_ROW, *run_rows}
    assert len(flagged_rows) <= len(run_rows) + 3


@pytest.mark.parametrize(
    ("X", "periods", "message"),
    [
        (TIMES, ["1d"], "a positive number, not '1d'"),
        (TIMES, [-3], "a positive number"),
        (TIMES, [2, 3, 4, 5], "limit is 3"),
        (TIMES % 3, [2], "12 distinct times"),
        (pd.date_range("2024-01-01", periods=len(TIMES)), [7], "a duration such as"),
        (np.column_stack((TIMES, TIMES**2)), [7], "exactly one numeric predictor"),
    ],
)
def test_unusable_periods_are_refused(X, periods, message):
    with pytest.raises(gpoutlier.InputError, match=message):
        gpoutlier.fit(X, generate_noise(0), periods=periods)


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("amplitude", [0.0, 5.0])
def test_clean_series_seldom_has_an_event(amplitude):
    failure_count = 0
    for seed in range(20):
        trend = lfilter([0.05], [1, -1.8, 0.81], generate_noise(100 + seed))
        y = trend + amplitude * np.sin(2 * np.pi * TIMES / 12) + generate_noise(seed)
        failure_count += len(fit_briefly(TIMES, y).events) > 0
    assert failure_count <= 1


def generate_small_shift(seed):
    """The level rises by 2.5 noise standard deviations at row 151, counted from 1."""
    return 50 + TIMES / 100 + 2.5 * (TIMES >= 150) + generate_noise(seed)


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("seed", range(4))
def test_shift_smaller_than_any_visible_jump_is_found(seed):
    (event,) = fit_briefly(TIMES, generate_small_shift(seed)).events.itertuples()
    assert event.kind == "level_shift"
    assert abs(event.first_row - 151) <= 3
    assert event.size == pytest.approx(2.5, abs=0.8)


@pytest.mark.compiles
def test_uncertain_shift_row_is_sampled_and_saved(tmp_path):
    y = generate_small_shift(0) + 5 * (TIMES >= 150)
    y[150] += 40  # The shift may be on either side of this outlier.
    gpoutlier.fit(TIMES, y, seed=0, cores=1, progressbar=False).save(tmp_path / "fit.nc")
    fit = gpoutlier.load(tmp_path / "fit.nc")
    probabilities = fit.idata["posterior"]["level_shift"].mean(("chain", "draw"))
    assert probabilities.sel(shift_row=[151, 152]).values == pytest.approx([0.5, 0.5], abs=0.2)
    (shift,) = fit.events.query("kind == 'level_shift'").itertuples()
    assert shift.probability > 0.99
    assert shift.size == pytest.approx(7.5, abs=1.0)
    before, between, after = fit.predict([149.0, 150.0, 151.0])["mean"]
    assert before + 2 < between < after - 2


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("seed", range(3))
def test_run_is_found_where_a_growing_series_is_still_small(seed):
    times = np.arange(600.0)
    is_in_run = (times >= 100) & (times < 170)
    y = np.exp(times / 150 + 0.1 * (generate_noise(seed, 600) - 10 * is_in_run))
    is_flagged = fit_briefly(times, y).outlier_probability > 0.5
    assert is_flagged[is_in_run].all()
    assert is_flagged[~is_in_run].sum() <= 3


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("seed", range(3))
def test_run_with_its_own_noise_is_flagged(seed):
    is_in_run = abs(TIMES - 115) <= 15
    y = 4 * np.sin(TIMES / 40) + generate_noise(seed) * (1 + 3 * is_in_run) + 30 * is_in_run
    is_flagged = fit_briefly(TIMES, y).outlier_probability > 0.5
    assert is_flagged[is_in_run].all()
    assert is_flagged[~is_in_run].sum() <= 2


@pytest.mark.compiles
def test_run_is_sampled_and_is_no_part_of_the_curve(tmp_path):
    y = 50 + 6 * (abs(TIMES - 115) <= 15) + generate_noise(0)
    y[131] = 53  # This reading is as near to the run as to the curve.
    gpoutlier.fit(TIMES, y, seed=0, cores=1, progressbar=False).save(tmp_path / "fit.nc")
    fit = gpoutlier.load(tmp_path / "fit.nc")
    probabilities = fit.idata["posterior"]["outlier_run"].mean(("chain", "draw"))
    assert probabilities.sel(run_rows=["101-131", "101-132"]).min() > 0.1
    assert fit.outlier_probability[100:131].min() > 0.95
    assert 0.1 < fit.outlier_probability[131] < 0.9
    assert fit.rows()["cleaned"][100:131].to_numpy() == pytest.approx(50, abs=1)
    assert fit.predict([115.0])["mean"].item() == pytest.approx(50, abs=1)


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize(
    "options", [{"sampler": "metropolis"}, {"sampler": "nuts", "tune": 60}, {"noise": "gaussian"}]
)
def test_other_samplers_and_noise_models_report_events(options):
    y = 50 + 10 * (TIMES[:60] >= 45) - 30 * (abs(TIMES[:60] - 20) <= 4) + generate_noise(0, 60)
    options = {"chains": 1, "draws": 60, "seed": 0, "progressbar": False} | options
    events = gpoutlier.fit(TIMES[:60], y, **options).events
    assert events[["kind", "first_row"]].to_numpy().tolist() == [
        ["outlier_run", 17],
        ["level_shift", 46],
    ]


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("row_count", [90, 240])
def test_shift_and_run_belong_to_one_category(row_count, tmp_path):
    """The row counts are on both sides of the limit for categories in the kernel."""
    times = TIMES[:row_count]
    signals = {"a": 0.0, "b": 10 + 20 * (times >= 40), "c": -20 * (abs(times - 60) <= 5)}
    frame = pd.concat(
        pd.DataFrame({"t": times, "sensor": name, "y": 5 * np.sin(times / 15) + signal})
        for name, signal in signals.items()
    )
    frame["y"] += generate_noise(0, len(frame))
    fit_briefly(frame).save(tmp_path / "fit.nc")
    events = gpoutlier.load(tmp_path / "fit.nc").events
    assert events[["kind", "sensor", "start", "end"]].to_numpy().tolist() == [
        ["level_shift", "b", 40, 40],
        ["outlier_run", "c", 55, 65],
    ]
    assert events["size"].to_numpy() == pytest.approx([20, -20], abs=3)


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
@pytest.mark.parametrize("seed", range(2))
def test_run_and_shift_leave_no_weekly_season(seed):
    hours = np.arange(600)
    y = 6 * np.sin(2 * np.pi * hours / 24) + 10 * (hours >= 300) + generate_noise(seed, 600)
    y[450:470] += 25
    fit = fit_briefly(pd.date_range("2024-01-01", periods=600, freq="h"), y)
    assert fit.periods == [pd.Timedelta("1D")]


@pytest.mark.compiles
@pytest.mark.filterwarnings("ignore:NOT CONVERGED")
def test_change_of_slope_is_no_shift():
    for seed in range(4):
        y = np.interp(TIMES, [60, 90, 160, 180], [0, 200, 200, 30]) + generate_noise(seed)
        assert "level_shift" not in set(fit_briefly(TIMES, y).events["kind"])
