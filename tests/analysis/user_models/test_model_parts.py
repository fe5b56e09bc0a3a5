"""Seasons, shifts, categories and varying noise as parts of a user's own model."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import gpoutlier
from gpoutlier import Kernel, NoiseBasis, SeriesKernel
from gpoutlier.models.graph.model_inspection import find_built_in_kernel, get_single_process
from gpoutlier.models.solvers.dense import KernelSolver
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.solvers.series.state_space_basis import BasisSolver

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.integers(3, size=12), RNG.normal(size=12)])
SERIES_OPTIONS = [
    {"periods": [0.7, 2.0], "amplitude": [1.0, 0.4], "decay": 1.5, "trend_sd": 0.3},
    {"shift_times": [-0.2, 0.5], "shift_sd": 2.0},
]


def evaluate(cov_func):
    return cov_func(X).eval(mode="FAST_COMPILE")


@pytest.mark.parametrize("options", SERIES_OPTIONS)
@pytest.mark.parametrize(
    ("kernel", "solver_class"),
    [
        (Kernel(2, "matern32", 1.3, 0.8, 2.0, active_dims=[1]), BasisSolver),
        (Kernel(2, "matern52", 1.3, [0.5, 0.8], categorical_dims=[0]), KernelSolver),
    ],
)
def test_sum_takes_a_compiled_solver_and_equals_its_parts(kernel, solver_class, options):
    series = SeriesKernel(2, active_dim=1, **options)
    expected = evaluate(kernel) + evaluate(series)
    assert_allclose(evaluate(series + kernel), expected)
    y = np.cos(np.arange(len(X)))
    with pm.Model() as model:
        gpoutlier.OutlierGP("y", X, kernel + series, sigma0=0.5, observed=y)
    built_in = find_built_in_kernel(model, get_single_process(model))
    solver = select_solver(built_in.kernel_spec, built_in.inputs.eval(mode="FAST_COMPILE"))
    assert type(solver) is solver_class
    parameters = np.concatenate([each.eval(mode="FAST_COMPILE") for each in built_in.parameters])
    factor = solver.factorize(parameters, y, np.full(len(y), 0.25))
    covariance = expected + 0.25 * np.eye(len(y))
    energy = y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]
    assert factor.log_likelihood == pytest.approx(-energy / 2)
    assert np.isfinite(factor.compute_gradient().covariance).all()


def test_categories_are_equally_distant():
    kernel = Kernel(2, "squared-exponential", 1.0, 0.5, active_dims=[0], categorical_dims=[0])
    assert_allclose(evaluate(kernel), np.where(X[:, :1] == X[:, 0], 1.0, np.exp(-0.5)))


def test_sum_of_two_kernels_warns_of_its_cost(caplog):
    kernel = Kernel(2, "matern12", 1.0, 1.0)
    assert_allclose(evaluate(kernel + kernel), 2 * evaluate(kernel))
    assert "O(n³)" in caplog.text


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SeriesKernel(1), "needs periods"),
        (lambda: SeriesKernel(1, [0.0]), "positive"),
        (lambda: SeriesKernel(1, [1.0, 2.0], [1.0, 1.0, 1.0]), "one for each period"),
        (lambda: Kernel(2, "matern12", 1, 1, active_dims=[0], categorical_dims=[1]), "active"),
        (lambda: NoiseBasis([1.0, np.nan]), "finite"),
        (lambda: NoiseBasis([1.0, 2.0, 1.0]), "too few distinct"),
    ],
)
def test_invalid_part_is_refused(build, message):
    with pytest.raises(gpoutlier.InputError, match=message):
        build()


@pytest.mark.compiles
def test_model_of_parts_finds_the_outlier_and_forecasts():
    rng = np.random.default_rng(1)
    t = np.arange(330.0)
    curve = np.sin(2 * np.pi * t / 24) + 3 * (t >= 150)
    y = (curve + np.interp(t, [0, 300], [0.05, 0.3]) * rng.normal(size=len(t)))[:300]
    y[20] += 1.0
    with pm.Model():
        seasons = SeriesKernel(1, [24], pm.HalfNormal("amplitude"), shift_times=[150], shift_sd=3)
        cov = Kernel(1, "matern32", pm.HalfNormal("gamma", 0.1), 0.02, constant=4.0) + seasons
        weights = pm.Normal("weights", 0, 0.5, shape=3)
        sigma0 = pm.HalfNormal("baseline") * pm.math.exp(NoiseBasis(t[:300], 3)(t[:300]) @ weights)
        noise = {"sigma0": sigma0, "sigma1": 2.0, "outliers": gpoutlier.OutlierIndicators("o", 300)}
        gpoutlier.OutlierGP("y", t[:300], cov, observed=y, **noise)
        options = {"tune": 300, "chains": 1, "random_seed": 0, "quiet": True}
        idata = pm.sample(200, step=gpoutlier.steps(), **options)
        assert np.flatnonzero(gpoutlier.outlier_probability(idata) > 0.5).tolist() == [20]
        forecast = gpoutlier.predict(idata, t[300:])
    assert_allclose(forecast["mean"], curve[300:], atol=0.25)
    assert_allclose(forecast["sd"], 0.3, rtol=0.3)
