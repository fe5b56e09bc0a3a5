import os
import subprocess
import sys
import warnings

import arviz as az
import dense_reference
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from reference_posteriors import DATA_DIRECTORY, load_dataset
from scipy import stats

import gpoutlier
from gpoutlier import InputError
from gpoutlier.analysis.results import draw_recorder
from gpoutlier.analysis.results.diagnostics import compute_diagnostics
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.models.graph import compilation

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")
X, Y = load_dataset("ten_rows")


def fit_quickly(X=X, y=Y, **options):
    return gpoutlier.fit(X, y, **{"draws": 60, "tune": 60, "cores": 1, "seed": 0} | options)


def iterate_draws(fit, latent):
    """Yield each draw's kernel parameters and noise, read from the trace as a user would."""
    draws = fit.idata.posterior.dataset.stack(sample=("chain", "draw")).transpose("sample", ...)
    for index in range(draws.sizes["sample"]):
        draw = draws.isel(sample=index)
        kernel_parameters = {
            "constant": 100.0 * fit.data.scaling.y_scale**2,
            "gamma": np.exp(draw.log_gamma.item()),
            "rho": np.exp(draw.log_rho.values),
        }
        yield kernel_parameters, draw, draw[latent].values


def test_draws_depend_on_the_seed_alone():
    probability = fit_quickly().outlier_probability
    assert_array_equal(probability, fit_quickly(cores=2).outlier_probability)
    assert not np.array_equal(probability, fit_quickly(seed=1).outlier_probability)


def test_diagnostics_equal_those_of_arviz_summary():
    fit = fit_quickly(draws=300)
    columns = ["ess_bulk", "ess_tail", "r_hat"]
    expected = az.summary(fit.idata, var_names=["~o"], round_to="none")[columns]
    assert_allclose(fit.summary().loc[expected.index, columns], expected.astype(float), rtol=1e-9)


@pytest.mark.compiles
def test_the_run_that_compiles_gives_the_same_draws_as_later_ones(tmp_path):
    script = (
        "import gpoutlier, numpy as np; x = np.arange(12.0);"
        "print(gpoutlier.fit(x, np.sin(x**2), draws=50, cores=1, seed=0).outlier_probability.sum())"
    )
    caches = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-c", script]
    cold, warm = (subprocess.check_output(command, env=os.environ | caches) for _ in range(2))
    assert float(cold) == float(warm)


def test_sampling_goes_on_until_converged_or_the_cap():
    with warnings.catch_warnings():
        warnings.simplefilter("error", gpoutlier.ConvergenceWarning)
        fit = gpoutlier.fit(X, Y, cores=1, seed=0)
    assert az.rhat(fit.idata, var_names=["~o"]).dataset.to_dataarray().max() <= 1.01
    assert az.ess(fit.idata, var_names=["~o"]).dataset.to_dataarray().min() >= 400
    with pytest.warns(gpoutlier.ConvergenceWarning, match="NOT CONVERGED"):
        capped = gpoutlier.fit(X, Y, sampler="metropolis", max_draws=300, cores=1, seed=0)
    assert capped.idata.posterior.sizes["draw"] == 300
    assert "NOT CONVERGED" in repr(capped)
    with pytest.warns(gpoutlier.ConvergenceWarning):
        capped.predict(X)


def test_constant_quantity_is_not_converged():
    assert not compute_diagnostics(np.ones((4, 500))).is_converged


@pytest.mark.parametrize(
    ("kernel", "name"), [("rbf", "squared-exponential"), ("Matern-3/2", "matern32")]
)
def test_predictions_and_pointwise_likelihood_match_dense_algebra(kernel, name):
    x = 1000 + 60 * X
    y = 40 * Y - 7
    fit = fit_quickly(x, y, kernel=kernel, chains=2)
    new = np.array([[1050.0], [1100.0], [1400.0]])
    new_y = np.array([20.0, 200.0, 0.0])
    both = np.vstack([x, new])
    center = fit.data.scaling.y_center
    means, sds, densities, outlier_densities, pointwise = [], [], [], [], []
    for kernel_parameters, draw, o in iterate_draws(fit, "o"):
        base_variance = np.exp(2 * draw.log_sigma0.item())
        increment = np.exp(2 * draw.log_sigma1.item())
        K = dense_reference.compute_kernel(name, both, both, **kernel_parameters)
        mean, cov = dense_reference.compute_conditional(
            K, y - center, base_variance + o * increment, range(10), range(10, 13)
        )
        means.append(mean + center)
        sds.append(np.sqrt(cov.diagonal() + base_variance))
        rate = (1 + o.sum()) / 30
        outlier_sd = np.sqrt(sds[-1] ** 2 + increment + 8**2 * cov.diagonal())
        outlier_densities.append(rate * stats.norm.pdf(new_y, means[-1], outlier_sd))
        densities.append(
            (1 - rate) * stats.norm.pdf(new_y, means[-1], sds[-1]) + outlier_densities[-1]
        )
        errors, variances = dense_reference.compute_leave_one_out(
            K[:10, :10], y - center, base_variance + o * increment
        )
        rate = (1 + o.sum() - o) / 29
        parts = [
            stats.norm.pdf(errors, 0, np.sqrt(variances + base_variance + k * increment))
            for k in (0, 1)
        ]
        pointwise.append(np.log((1 - rate) * parts[0] + rate * parts[1]))
    actual = fit.predict(new, new_y)
    assert_allclose(actual["mean"], np.mean(means, 0), rtol=1e-6)
    assert_allclose(actual["sd"] ** 2, np.mean(np.square(sds), 0) + np.var(means, 0), rtol=1e-6)
    for end, level in (("lower", 0.025), ("upper", 0.975)):
        assert_allclose(stats.norm.cdf(actual[end].values, means, sds).mean(0), level, atol=1e-5)
    assert_allclose(actual["log_density"], np.log(np.mean(densities, 0)), rtol=1e-6)
    assert_allclose(
        actual["outlier_probability"],
        np.sum(outlier_densities, 0) / np.sum(densities, 0),
        rtol=1e-6,
    )
    assert_allclose(fit.idata.log_likelihood["y"].values.reshape(-1, 10), pointwise, rtol=1e-6)


def test_student_rows_are_scored_with_their_scale_integrated_out():
    fit = fit_quickly(noise="student", nu=3, preset="neal", chains=1, draws=5)
    scales = stats.invgamma(1.5, scale=1.5).ppf((np.arange(200_000) + 0.5) / 200_000)[:, None]
    for index, (kernel_parameters, draw, logs) in enumerate(iterate_draws(fit, "log_noise_scale")):
        base_variance = np.exp(2 * draw.log_sigma0.item())
        K = dense_reference.compute_kernel("squared-exponential", X, X, **kernel_parameters)
        errors, variances = dense_reference.compute_leave_one_out(
            K, Y, base_variance * np.exp(logs)
        )
        expected = stats.norm.pdf(errors, 0, np.sqrt(variances + base_variance * scales)).mean(0)
        assert_allclose(fit.idata.log_likelihood["y"][0, index], np.log(expected), atol=0.01)


def test_joint_draws_agree_with_the_predictions():
    fit = fit_quickly()
    new = np.array([0.5, 0.5001, 3.0])
    draws = fit.sample_function(new, 1500, seed=0)
    predicted = fit.predict(new)
    assert np.all(abs(draws.mean(0) - predicted["mean"]) < 4 * draws.std(0) / np.sqrt(240))
    assert np.all(draws.std(0) < predicted["sd"])
    assert np.corrcoef(draws.T)[0, 1] > 0.99


def test_predictions_match_names_and_keep_order_index_and_gaps():
    X5, y5 = load_dataset("five_predictors")
    frame = pd.DataFrame(X5[:30, :2], columns=["a", "b"], index=np.arange(30)[::-1])
    fit = fit_quickly(frame.assign(label="text", y=y5[:30]), "y")
    shuffled = frame[["b", "a"]].assign(other=1.0)
    pd.testing.assert_frame_equal(fit.predict(shuffled), fit.predict(frame))
    assert_allclose(fit.predict(frame.values), fit.predict(frame))
    frame.iloc[3, 0] = np.nan
    assert fit.predict(frame)["mean"].isna().tolist() == [row == 3 for row in range(30)]
    assert fit.predict(frame[:0]).shape == (0, 4)
    with pytest.raises(InputError, match="'b'"):
        fit.predict(frame[["a"]])


@pytest.mark.parametrize("noise", ["outlier", "student", "gaussian"])
def test_a_saved_fit_opens_whole(noise, tmp_path):
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 0], "D"), name="day/時")
    fit = fit_quickly(days, np.where(np.arange(10) == 2, np.nan, Y), noise=noise)
    fit.save(tmp_path / "fit.nc")
    loaded = gpoutlier.load(tmp_path / "fit.nc")
    loaded.save(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata, fit.idata)
    pd.testing.assert_frame_equal(loaded.predict(days, Y), fit.predict(days, Y))
    assert "log_gamma" in az.from_netcdf(tmp_path / "fit.nc").posterior


def test_a_fit_saved_in_format_1_opens_whole():
    path = DATA_DIRECTORY / "format_1" / "ten_rows.nc"
    fit = gpoutlier.load(path)
    xr.testing.assert_identical(fit.idata, xr.load_datatree(path))
    assert_allclose(fit.outlier_probability[:4], [0.02284769, 0.02050521, np.nan, 0.41384351], 1e-6)
    expected = [
        [0.63729482, 0.50191892, -0.30843417, 1.66217158],
        [0.85521281, 0.48196270, -0.07055472, 1.83354511],
    ]
    assert_allclose(fit.predict([0.5, 2.0]), expected, atol=1e-7)
    probability = fit.predict([0.5, 2.0], [0.0, 3.0])["outlier_probability"]
    assert probability[0] < 0.05 < 0.5 < probability[1]


def test_another_number_of_predictors_compiles_nothing(monkeypatch):
    X5, y5 = load_dataset("five_predictors")
    fit_quickly(X5[:20], y5[:20], draws=1)
    monkeypatch.delattr(compilation, "compile_graph")
    assert fit_quickly(X5[:25, :3], y5[:25], draws=1).idata.posterior.sizes["predictor"] == 3


def test_files_that_are_no_fit_are_named(tmp_path):
    (tmp_path / "text.nc").write_text("hello")
    xr.Dataset().to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    xr.Dataset(attrs={"gpoutlier_format": 99}).to_netcdf(tmp_path / "later.nc", engine="h5netcdf")
    causes = {"text": "not a netCDF", "other": "not a fit", "later": "Upgrade", "none": "no saved"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            gpoutlier.load(tmp_path / f"{name}.nc")


def test_large_groups_are_thinned_and_labelled(monkeypatch):
    monkeypatch.setattr(draw_recorder, "_MAX_LATENT_BYTES", 2000)
    monkeypatch.setattr(draw_recorder, "_MAX_LIKELIHOOD_CELLS", 4000)
    thinned = fit_quickly(draws=None, max_draws=600, sampler="metropolis")
    monkeypatch.undo()
    whole = fit_quickly(draws=None, max_draws=600, sampler="metropolis").idata
    kept = thinned.idata["thinned_posterior"]
    assert "o" not in thinned.idata.posterior
    assert "Thinned" in kept.attrs["thinning"]
    assert_array_equal(kept["o"], whole.posterior["o"].sel(draw=kept["draw"]))
    likelihood = thinned.idata.log_likelihood
    assert_array_equal(likelihood["y"], whole.log_likelihood["y"].sel(draw=likelihood["draw"]))
    assert np.isfinite(az.loo(thinned.idata).elpd)
    assert thinned.predict(X)["sd"].gt(0).all()


def test_selected_indices_are_evenly_spaced():
    assert select_evenly_spaced(100, 4).tolist() == [12, 37, 62, 87]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y": np.append(Y[:9], np.inf)}, "[Ii]nfinite"),
        ({"y": np.append(Y[:9], np.nan), "preset": "neal"}, "row 10"),
        ({"y": Y[:9]}, "10 rows"),
        ({"X": X[:3], "y": Y[:3]}, "Too few rows"),
        ({"X": np.zeros((10, 2, 2))}, "shape"),
        ({"X": np.zeros((10, 0))}, "No column"),
        ({"y": np.ones(10)}, "constant"),
        ({"X": pd.Series(X[:, 0]), "y": pd.Series(Y)[::-1]}, "different orders"),
        ({"sampler": "gibbs"}, "Choose from"),
        ({"kernel": "cubic"}, "Unknown kernel"),
        ({"noise": "student", "nu": -1}, "nu must"),
        ({"noise": "student", "sampler": "residual"}, "needs outlier indicators"),
        ({"sampler": "residual", "confidence": 1.0}, "confidence"),
        ({"draws": 0}, "draws must"),
        (
            {"X": np.arange(1e6).reshape(-1, 2), "y": np.sin(np.arange(5e5)), "solver": "dense"},
            r"about [\d,.]+ GB",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        fit_quickly(**changes)
