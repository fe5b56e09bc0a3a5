"""The passes of the basis solver that hold its coefficients fixed."""

import numpy as np
import pytest
import reference_posteriors
from numpy.testing import assert_allclose
from scipy.special import softmax

from gpoutlier.custom_steps.transitions.compiled_sweeps import sweep_indicators
from gpoutlier.models.kernels.basis import Season, SeriesTerms
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.solvers.series.state_space_basis import BasisSolver

PARAMETERS = np.array([100.0, 0.5, 8.0, 1.0, 0.7])
KERNEL_SPEC = KernelSpec(
    (StationaryTerm("matern32", (0,)), SeriesTerms(0, (Season(0.3, tuple(range(1, 10))),)))
)


def create_series(row_count):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (row_count, 1))
    variances = 0.1 * np.exp(np.sin(X[:, 0]))
    y = np.sin(X[:, 0] * 2 * np.pi / 0.3) + np.sqrt(variances) * rng.normal(size=row_count)
    return select_solver(KERNEL_SPEC, X), y, variances


def test_leverage_is_measured_only_on_a_long_series():
    solver, *point = create_series(100)
    assert solver.factorize(PARAMETERS, *point).measure_leverage() is None


def test_approximate_gradient_is_exact_at_its_state_and_close_nearby():
    solver, y, variances = create_series(1000)
    factor = solver.factorize(PARAMETERS, y, variances)
    leverage = factor.measure_leverage()
    for actual, expected in zip(
        factor.approximate_gradient(leverage), factor.compute_gradient(), strict=True
    ):
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)
    assert_allclose(factor.approximate_leave_one_out(leverage), factor.compute_leave_one_out())
    parameters = PARAMETERS * [1.0, 1.1, 0.9, 1.3, 0.8]
    factor = solver.factorize(parameters, y, 1.1 * variances)
    actual, expected = factor.approximate_gradient(leverage), factor.compute_gradient()
    assert_allclose(actual.covariance * parameters, expected.covariance * parameters, atol=0.3)
    assert_allclose(actual.residual, expected.residual, atol=1e-8)
    assert_allclose(actual.variances @ variances, expected.variances @ variances, atol=0.3)


def check_sweeps_match_enumeration(monkeypatch):
    monkeypatch.setattr(BasisSolver, "has_low_leverage", True)
    solver, y, base = create_series(6)
    y[2] += 4.0
    increment, prior = np.array([9.0]), np.array([1.0, 4.0])
    points = KERNEL_SPEC.select_inputs(solver.inputs)
    covariance = PARAMETERS[0] + KERNEL_SPEC.compute_cross(points, points, PARAMETERS)
    indicators, log_priors = reference_posteriors.enumerate_indicators(len(y), *prior)
    variances = base + indicators * increment
    log_likelihoods = reference_posteriors.compute_log_likelihoods(covariance, y, variances)
    rng = np.random.default_rng(0)
    latent = np.zeros(len(y), dtype=np.int64)
    draws = []
    for _ in range(8000):
        factor = solver.factorize(PARAMETERS, y, base + latent * increment).draw_sweep_factor(rng)
        uniforms = rng.random((1, len(y)))
        cursor = factor.create_cursor()
        sweep_indicators(cursor, latent, base, increment, prior, 1.0, uniforms, 2.5, 0.9)
        draws.append(latent.copy())
    expected = softmax(log_likelihoods + log_priors) @ indicators
    reference_posteriors.assert_rates(np.reshape(draws, (2, -1, len(y))), expected)


def test_sweeps_given_drawn_coefficients_match_enumeration(monkeypatch):
    check_sweeps_match_enumeration(monkeypatch)


def test_sweeps_given_mean_coefficients_fail_enumeration_check(monkeypatch):
    monkeypatch.setattr(
        "gpoutlier.models.solvers.series.basis_regression.BasisRegression.draw_residual",
        lambda regression, rng: regression._subtract_basis(regression.padded_mean),
    )
    with pytest.raises(AssertionError, match=": rate"):
        check_sweeps_match_enumeration(monkeypatch)
