"""Data as they really come, under default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference_posteriors import load_dataset

import gpoutlier
from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.preprocessing.row_filtering import (
    detect_fill_values,
    find_first_occurrences,
)
from gpoutlier.analysis.reporting.fit_report import write_fit_report
from gpoutlier.analysis.results.fit_notes import build_data_notes
from gpoutlier.models.options import ModelOptions

PLANTED = [7, 30, 51]


def simulate_curve(rows=60, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 6, rows))
    return x, np.sin(x) + noise * rng.normal(size=rows)


def simulate_contaminated_curve():
    x, y = simulate_curve()
    y[PLANTED] += [2.0, -1.5, 2.5]
    return x, y


def fit_converged(X, y, **options):
    result = gpoutlier.fit(X, y, cores=1, seed=0, **options)
    assert result.converged
    return result


def get_flagged_rows(result):
    return np.flatnonzero(result.outlier_probability > 0.5).tolist()


def get_noise_sd(result):
    return float(np.exp(result.idata.posterior["log_sigma0"].median()))


@pytest.fixture(scope="module")
def reference_fit():
    return fit_converged(*simulate_contaminated_curve())


def test_units_and_origins_do_not_matter(reference_fit):
    x, y = simulate_contaminated_curve()
    other = fit_converged(1e13 + 1e4 * x, 1e-6 * y + 14_000)
    assert get_flagged_rows(other) == get_flagged_rows(reference_fit) == PLANTED
    assert_allclose(other.outlier_probability, reference_fit.outlier_probability, atol=0.02)
    assert_allclose(get_noise_sd(other), 1e-6 * get_noise_sd(reference_fit), rtol=0.03)
    assert_allclose(
        1e6 * (other.rows()["fitted"] - 14_000), reference_fit.rows()["fitted"], atol=0.01
    )


def test_fill_values_and_missing_rows_are_as_if_deleted(reference_fit):
    x, y = simulate_contaminated_curve()
    extended = fit_converged(
        np.append([1, 2, 3, np.nan], x), np.append([-9999, 1e20, np.nan, 0], y)
    )
    assert_array_equal(extended.outlier_probability[:4], [1, 1, np.nan, np.nan])
    assert_array_equal(extended.outlier_probability[4:], reference_fit.outlier_probability)
    assert_allclose(extended.rows()["fitted"][:3], np.sin([1, 2, 3]), atol=0.2)
    assert extended.idata.log_likelihood["row"].values.tolist() == list(range(5, 65))
    assert "missing value: rows 3, 4" in repr(extended)


def test_a_fill_value_in_a_predictor_is_as_if_deleted(reference_fit, tmp_path):
    x, y = simulate_contaminated_curve()
    extended = fit_converged(np.append([-9999, 1e20], x), np.append([0.1, 0.2], y))
    assert_array_equal(extended.outlier_probability, [1, 1, *reference_fit.outlier_probability])
    write_fit_report(extended, tmp_path / "report.html", "title")
    assert "fill value" in (tmp_path / "report.html").read_text()


@pytest.mark.compiles
def test_a_distant_predictor_value_is_fitted_and_harmless():
    x, y = simulate_contaminated_curve()
    X = np.column_stack([x, np.random.default_rng(0).normal(size=60)])
    result = fit_converged(np.vstack([X, [5000.0, 0.0]]), np.append(y, 0.0))
    assert get_flagged_rows(result) == PLANTED
    assert get_noise_sd(result) == pytest.approx(0.1, rel=0.25)


@pytest.mark.parametrize(
    ("offset", "scale", "fill", "count"),
    [
        (0, 1, -9999, 40),
        (500, 200, -9999, 1),
        (20, 5, -999.9, 3),
        (0, 1, 9.97e36, 2),
        (0, 1, 300, 1),
    ],
)
def test_fill_values_are_detected(offset, scale, fill, count):
    y = offset + scale * simulate_curve()[1]
    y[:count] = fill
    assert np.flatnonzero(detect_fill_values(y)).tolist() == list(range(count))


@pytest.mark.parametrize("extent", [5, 20, 60])
def test_growth_and_heavy_tails_hold_no_fill_values(extent):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        assert not detect_fill_values(np.exp(rng.uniform(0, extent, 50))).any()
        assert not detect_fill_values(rng.standard_t(4, 50)).any()


@pytest.mark.compiles
@pytest.mark.compiles
@pytest.mark.parametrize(
    ("extent", "relative", "absolute"), [(12, 0.05, 0), (10, 0, 1), (25, 0, 0)]
)
def test_exponential_growth_is_not_flagged(extent, relative, absolute):
    x = np.linspace(0, extent, 80)
    normals = np.random.default_rng(1).normal(size=80)
    y = np.exp(x) * (1 + relative * normals) + absolute * normals
    result = fit_converged(x, y)
    assert get_flagged_rows(result) == []
    assert_allclose(result.predict(x[40:])["mean"], np.exp(x[40:]), rtol=0.1)


@pytest.mark.compiles
def test_an_outlier_amid_growth_is_found_and_predictions_are_consistent():
    x = np.linspace(0, 12, 80)
    y = np.exp(x + 0.05 * np.random.default_rng(1).normal(size=80))
    y[50] *= 3
    result = fit_converged(x, y)
    assert get_flagged_rows(result) == [50]
    values = np.exp(9) * np.linspace(0.02, 8, 3000)
    predicted = result.predict(np.full(3000, 9.0), values)
    density = np.exp(predicted["log_density"]) * (values[1] - values[0])
    assert density.sum() == pytest.approx(1, abs=0.02)
    ordinary = density * (1 - predicted["outlier_probability"])
    mean = np.average(values, weights=ordinary)
    assert predicted["mean"][0] == pytest.approx(mean, rel=0.005)
    assert predicted["sd"][0] ** 2 == pytest.approx(
        np.cov(values, aweights=ordinary, ddof=0), rel=0.05
    )


def test_accidental_repeats_leave_the_noise_alone(reference_fit):
    x, y = simulate_contaminated_curve()
    repeated = fit_converged(np.append(x, x[5:10]), np.append(y, y[5:10]))
    assert get_noise_sd(repeated) == get_noise_sd(reference_fit)
    assert get_flagged_rows(repeated) == [*PLANTED, 62]
    exact = prepare_data(repeated.data.dataset, ModelOptions(preset="neal"))
    assert len(exact.fitted_rows) == 65
    assert "5 row(s) exactly repeat" in build_data_notes(exact)[0]


@pytest.mark.parametrize("decimals", [2, 3, 8])
def test_repeats_are_merged_at_any_fine_rounding(decimals):
    X, y = load_dataset("no_outliers")
    first_occurrences = find_first_occurrences(
        np.vstack([X, X[:5]]), np.append(y, y[:5]).round(decimals)
    )
    assert first_occurrences.tolist() == [*range(len(y)), *range(5)]


def test_coarsely_rounded_replicates_are_kept():
    x = np.repeat(np.arange(12.0), 8)
    y = np.round(3 * np.sin(x / 2) + 0.6 * np.random.default_rng(0).normal(size=96))
    result = fit_converged(x, y)
    assert len(result.data.fitted_rows) == 96
    assert get_flagged_rows(result) == []
    assert get_noise_sd(result) == pytest.approx(np.hypot(0.6, 12**-0.5), rel=0.2)


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_noise_free_data_are_interpolated(kernel):
    x, y = simulate_curve(noise=0)
    result = fit_converged(x, y, kernel=kernel)
    assert get_flagged_rows(result) == []
    assert_allclose(result.predict([1.0, 3.0])["mean"], np.sin([1.0, 3.0]), atol=2e-3)


@pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")
@pytest.mark.parametrize("sampler", ["fast", "residual-refactor"])
def test_failed_factorizations_are_only_rejections(sampler):
    """Under neal nothing stops σ₀ falling until the covariance is singular."""
    x, y = simulate_curve(30, noise=0)
    y[9] += 1
    result = gpoutlier.fit(x, y, preset="neal", sampler=sampler, draws=300, cores=1, seed=0)
    assert result.idata.posterior["log_sigma0"].max() < -10
    assert get_flagged_rows(result) == [9]
    assert_allclose(result.predict([2.0])["mean"], np.sin(2.0), atol=1e-4)


def test_tied_and_constant_predictors_are_accepted():
    x, y = simulate_contaminated_curve()
    assert (
        get_flagged_rows(fit_converged(np.column_stack([np.round(x * 2), np.full(60, 7.0)]), y))
        == PLANTED
    )
    assert get_flagged_rows(fit_converged(np.ones(60), y - np.sin(x))) == PLANTED


def test_outliers_among_equal_responses_are_flagged():
    y = np.full(60, 5.0)
    y[PLANTED] = [9.0, 1.5, 6.2]
    result = fit_converged(np.arange(60), y)
    assert get_flagged_rows(result) == PLANTED
    assert_allclose(result.rows()["fitted"], 5, atol=0.01)


def test_dates_are_predictors():
    x, y = simulate_contaminated_curve()
    times = pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(x, "h")
    result = fit_converged(pd.DataFrame({"time": times}), y)
    assert get_flagged_rows(result) == PLANTED
    in_utc = pd.DataFrame({"time": times.tz_convert("UTC")})
    assert_allclose(result.predict(in_utc)["mean"], np.sin(x), atol=0.2)


@pytest.mark.parametrize("run", [1, 10])
def test_a_long_unsorted_series_with_many_cycles_a_gap_and_runs(run):
    rng = np.random.default_rng(run)
    x = np.sort(rng.uniform(0, 4000, 4000)) + 1e5 * (np.arange(4000) > 2500)
    y = np.sin(x / 30) + 0.05 * rng.normal(size=4000)
    planted = np.zeros(4000, dtype=bool)
    for start in range(100, 3900, 100 * run // 2 + 50):
        planted[start : start + run] = True
        y[start : start + run] += rng.choice([-1, 1]) * rng.uniform(0.7, 1.5)
    order = rng.permutation(4000)
    is_flagged = fit_converged(x[order], y[order]).outlier_probability > 0.5
    assert (is_flagged != planted[order]).sum() <= 2
