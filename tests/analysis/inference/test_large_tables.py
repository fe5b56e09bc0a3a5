import itertools

import dense_reference
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import betaln, softmax

import gpoutlier
from gpoutlier.analysis.inference.large_tables import approximate_fit
from gpoutlier.analysis.inference.large_tables.approximate_fit import is_large_table
from gpoutlier.analysis.inference.large_tables.block_selection import NO_BLOCK, select_blocks
from gpoutlier.analysis.inference.large_tables.row_chain import sweep_rows
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.solvers.local import LocalSolver

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")

NOISE_SD = 0.1
SHORT_RUN = {"chains": 2, "draws": 40, "tune": 30, "seed": 0, "cores": 1}


def compute_function(X):
    return np.sin(2.0 * X[:, 0]) * np.cos(X[:, -1])


def simulate_table(row_count, predictor_count=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, predictor_count))
    is_outlier = np.arange(row_count) % 40 == 7
    y = compute_function(X) + NOISE_SD * rng.normal(size=row_count)
    return X, y + is_outlier * rng.choice([-2.0, 2.0], row_count), is_outlier


def screen_table(row_count, predictor_count=2, **options):
    X, y, _ = simulate_table(row_count, predictor_count)
    return screen_dataset(build_dataset(X, y), ModelOptions(**options))


@pytest.mark.parametrize(
    ("row_count", "predictor_count", "options", "expected"),
    [
        (701, 2, {}, True),
        (700, 2, {}, False),
        (701, 1, {}, False),
        (701, 2, {"solver": "dense"}, False),
        (701, 2, {"preset": "neal"}, False),
    ],
)
def test_only_large_tables_under_auto_are_approximated(
    row_count, predictor_count, options, expected
):
    assert is_large_table(screen_table(row_count, predictor_count, **options)) == expected


def test_blocks_range_from_compact_to_global_and_hold_the_extreme_responses():
    data = screen_table(20_000)
    blocks = select_blocks(data, 1.0)
    assert_allclose(np.bincount(blocks[blocks != NO_BLOCK]), np.full(16, 128), atol=2)
    assert data.inputs[blocks == 0].std(axis=0).max() < 0.15
    assert data.inputs[blocks == 15].std(axis=0).min() > 0.85
    assert NO_BLOCK not in blocks[[data.response.argmin(), data.response.argmax()]]


def test_row_chain_with_all_rows_as_neighbors_matches_the_enumerated_posterior():
    data = screen_table(8)
    rho = np.full(2, 0.3)
    parameters = {"log_gamma": 0.0, "log_rho": np.log(rho), "log_sigma0": -1.2, "log_sigma1": 1.0}
    covariance = dense_reference.compute_kernel(
        "matern32", data.inputs, data.inputs, constant=100.0, gamma=1.0, rho=rho
    )
    states = np.array(list(itertools.product((0, 1), repeat=8)))
    log_densities = [
        dense_reference.compute_log_likelihood(
            covariance, data.response, np.exp(-2.4) + state * np.exp(2.0)
        )
        + betaln(1 + state.sum(), 19 + 8 - state.sum())
        for state in states
    ]
    expected = softmax(log_densities) @ states

    solver = LocalSolver(data.model_spec.kernel_spec, data.inputs, rho, leaf_size=4)
    rng = np.random.default_rng(0)
    latent = np.zeros(8, dtype=int)
    probabilities = []
    for _ in range(1500):
        draw = sweep_rows(data, solver, parameters, latent, rng)
        latent = draw.latent
        probabilities.append(draw.outlier_probability)
    assert_allclose(np.mean(probabilities, axis=0), expected, atol=0.04)


def test_evidence_of_a_very_large_table_is_refused():
    X, y, _ = simulate_table(3001)
    with pytest.raises(gpoutlier.InputError, match=r"limit is 3,000 rows.*there are 3,001"):
        gpoutlier.evidence(X, y)


@pytest.mark.parametrize("row_count", [40, 800])
def test_too_many_predictors_are_refused(row_count):
    X, y, _ = simulate_table(row_count, 201)
    with pytest.raises(gpoutlier.InputError, match="201 predictors, but the limit is 200"):
        gpoutlier.fit(X, y)


@pytest.fixture
def lower_threshold(monkeypatch):
    monkeypatch.setattr(approximate_fit, "MAX_EXACT_ROWS", 150)


@pytest.mark.compiles
def test_approximate_fit_finds_the_outliers_predicts_and_survives_saving(tmp_path):
    X, y, is_outlier = simulate_table(1200)
    y[0] = np.nan
    fit = gpoutlier.fit(X, y, **SHORT_RUN)
    assert_array_equal(fit.outlier_probability > 0.9, is_outlier)
    assert np.std(fit.rows()["fitted"] - compute_function(X)) < 0.5 * NOISE_SD
    assert "of the 1,199 rows, in 6 independent blocks" in fit.notes[-1]
    assert fit.idata["log_likelihood"]["y"].shape == (2, 32, 1199)
    outlier_counts = fit.idata["thinned_posterior"]["n_outliers"]
    assert_allclose(outlier_counts.mean(), np.nansum(fit.outlier_probability), atol=1.5)
    assert "n_outliers" not in fit.summary().index
    expected_density = -0.5 * np.log(2.0 * np.pi * np.e * NOISE_SD**2) - 0.025 * 8.0
    assert_allclose(gpoutlier.loo(fit).elpd / 1199, expected_density, atol=0.1)

    new = simulate_table(50, seed=1)[0]
    predicted = fit.predict(new)
    assert np.std(predicted["mean"] - compute_function(new)) < 0.5 * NOISE_SD
    assert_allclose(fit.sample_function(new, 2, seed=0), [predicted["mean"]] * 2, atol=0.3)
    fit.save(tmp_path / "fit.nc")
    loaded = gpoutlier.load(tmp_path / "fit.nc")
    assert loaded.notes == fit.notes
    assert_allclose(loaded.predict(new[:5]), predicted[:5], rtol=1e-9)


@pytest.mark.compiles
@pytest.mark.usefixtures("lower_threshold")
def test_approximate_fit_is_close_to_the_dense_fit_and_independent_of_cores():
    X, y, _ = simulate_table(300)
    fit = gpoutlier.fit(X, y, **SHORT_RUN)
    parallel = gpoutlier.fit(X, y, **SHORT_RUN | {"cores": 2})
    assert_array_equal(parallel.outlier_probability, fit.outlier_probability)
    dense = gpoutlier.fit(X, y, solver="dense", **SHORT_RUN)
    assert "approximation" not in dense.idata.attrs
    assert abs(fit.outlier_probability - dense.outlier_probability).mean() < 0.005


@pytest.mark.compiles
@pytest.mark.usefixtures("lower_threshold")
def test_student_t_noise_with_categories_and_known_errors():
    X, y, is_outlier = simulate_table(400)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": np.resize(list("pqr"), 400)})
    y += table["site"].eq("q").to_numpy()
    fit = gpoutlier.fit(table, y, noise="student", y_error=0.05, **SHORT_RUN)
    assert_array_equal(fit.outlier_probability > 0.9, is_outlier)


@pytest.mark.compiles
@pytest.mark.usefixtures("lower_threshold")
def test_hurdle_applies_to_the_rows_outside_the_blocks():
    X, y, _ = simulate_table(1000)
    rng = np.random.default_rng(1)
    y = np.where(rng.random(1000) < 0.5, 0.0, rng.gamma(1.5, 2.0, 1000))
    fit = gpoutlier.fit(X, y, **SHORT_RUN)
    assert_array_equal(fit.data.fitted_rows, np.flatnonzero(y))
    assert_allclose(fit.rows()["fitted"].mean(), y.mean(), rtol=0.2)


@pytest.mark.compiles
@pytest.mark.usefixtures("lower_threshold")
def test_sampler_that_needs_dense_algebra_is_not_approximated():
    X, y, _ = simulate_table(160)
    fit = gpoutlier.fit(X, y, sampler="metropolis-refactor", **SHORT_RUN | {"draws": 2, "tune": 1})
    assert fit.data.blocks is None


@pytest.mark.compiles
@pytest.mark.usefixtures("lower_threshold")
def test_model_comparison_states_its_approximation():
    X, y, _ = simulate_table(200)
    result = gpoutlier.compare_models(
        X, y, noises=["gaussian", "outlier"], kernels="matern32", cores=1, seed=0
    )
    assert result.conclusion.startswith("A robust model is needed")
    assert any("the log evidence is that of" in note for note in result.notes)
