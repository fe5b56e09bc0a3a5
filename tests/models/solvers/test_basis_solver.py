from dataclasses import replace
from itertools import pairwise

import dense_reference
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from solver_checks import (
    QUICK,
    SEEDS,
    assert_cursor_matches_refactorization,
    assert_factor_matches_dense_algebra,
    assert_gradient_matches_finite_differences,
)

from gpoutlier.models.kernels.basis import Covariate, Season, SeriesTerms
from gpoutlier.models.kernels.pymc_kernel import KernelSum
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.options import KERNELS
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.solvers.series.state_space_basis import BasisSolver
from gpoutlier.models.terms.clock import LocalClock

SEASONS = (Season(0.7, (1, 2, 3)), Season(2.3, (1, 4)))
STEP_TIMES = (-0.4, 0.9)
STEP_SD = 1.7
DRIFT_KNOTS = (-1.0, 0.2, 0.6)
CLOCK = LocalClock((0.1, 1.2), (0.05, -0.05))


class RandomSeries:
    """Unsorted times with a tie."""

    def __init__(self, seed, name="matern32"):
        self.rng = rng = np.random.default_rng(seed)
        self.name = name
        self.X = rng.normal(size=(int(rng.integers(5, 30)), 1))
        self.X[1] = self.X[0]
        self.y = rng.normal(size=len(self.X))
        self.variances = np.exp(rng.uniform(-4, 2, len(self.X)))
        self.parameters = np.array([100.0, *np.exp(0.5 * rng.normal(size=7))])
        series_terms = SeriesTerms(0, SEASONS, STEP_TIMES, STEP_SD, (), DRIFT_KNOTS, CLOCK)
        self.kernel_spec = KernelSpec((StationaryTerm(name, (0,)), series_terms))
        self.point = self.parameters, self.y, self.variances

    def compute_covariance(self, X):
        constant, gamma, rho, *season_parameters, drift = self.parameters
        total = dense_reference.compute_kernel(
            self.name, X, X, constant=constant, gamma=gamma, rho=rho
        )
        local = X + 0.05 * ((X >= 0.1) & (X < 1.2))
        amplitudes, decays = np.reshape(season_parameters, (2, -1))
        for season, amplitude, decay in zip(SEASONS, amplitudes, decays, strict=True):
            for k in season.harmonics:
                total += (amplitude / k**decay) ** 2 * np.cos(
                    2 * np.pi * k * (local - local.T) / season.period
                )
        for start, stop in pairwise(DRIFT_KNOTS):
            ramp = np.interp(X, [start, stop], [0, 1])
            total += drift**2 * (stop - start) * ramp * ramp.T
        return total + X * X.T + sum(STEP_SD**2 * (np.minimum(X, X.T) >= t) for t in STEP_TIMES)


@pytest.mark.parametrize("name", KERNELS)
@QUICK
@given(seed=SEEDS)
def test_factor_and_gradient_match_dense_algebra(name, seed):
    case = RandomSeries(seed, name)
    solver = select_solver(case.kernel_spec, case.X)
    assert isinstance(solver, BasisSolver) == name.startswith("matern")
    new = case.rng.normal(size=(4, 1))
    covariance = case.compute_covariance(np.vstack([case.X, new]))
    factor = solver.factorize(*case.point)
    assert_factor_matches_dense_algebra(factor, covariance, case.y, case.variances, new)
    assert_gradient_matches_finite_differences(solver, case.point, case.rng)


@pytest.mark.parametrize("name", KERNELS[1:])
@QUICK
@given(seed=SEEDS)
def test_cursor_likelihood_ratio_matches_refactorization(name, seed):
    case = RandomSeries(seed, name)
    cursor = BasisSolver(case.kernel_spec, case.X).factorize(*case.point).create_cursor()
    covariance = case.compute_covariance(case.X)
    assert_cursor_matches_refactorization(cursor, covariance, case.y, case.variances, case.rng)


def test_graph_matches_dense_algebra():
    case = RandomSeries(0)
    constant, gamma, rho, *others, drift = case.parameters
    empty = np.empty(0)
    parameters = [gamma, rho, empty, empty, *np.reshape(others, (2, -1)), drift]
    matrix = KernelSum(1, case.kernel_spec, constant, parameters)(case.X).eval(mode="FAST_COMPILE")
    assert_allclose(matrix, case.compute_covariance(case.X))


@pytest.mark.parametrize("name", KERNELS)
@QUICK
@given(seed=SEEDS)
def test_category_strides_give_independent_curves(name, seed):
    case = RandomSeries(seed, name)
    times = np.vstack([case.X, case.rng.normal(size=(4, 1))])
    codes = case.rng.integers(-1, 3, times.shape)
    X = np.hstack([times, codes])
    constant, gamma, rho = parameters = case.parameters[:3]
    curve = dense_reference.compute_kernel(name, times, times, constant=0, gamma=gamma, rho=rho)
    covariance = constant + curve * (codes == codes.T)
    kernel_spec = KernelSpec((StationaryTerm(name, (0,), category_strides=((1, 1e4),)),))
    factor = select_solver(kernel_spec, X[:-4]).factorize(parameters, case.y, case.variances)
    assert_factor_matches_dense_algebra(factor, covariance, case.y, case.variances, X[-4:])
    graph = KernelSum(2, kernel_spec, constant, (gamma, rho))(X)
    assert_allclose(graph.eval(mode="FAST_COMPILE"), covariance)


def test_joint_draws_have_the_conditional_moments():
    case = RandomSeries(1)
    new = np.array([[-0.5], [0.95], [3.0]])
    n = len(case.y)
    covariance = case.compute_covariance(np.vstack([case.X, new]))
    mean, conditional = dense_reference.compute_conditional(
        covariance, case.y, case.variances, range(n), range(n, n + len(new))
    )
    factor = BasisSolver(case.kernel_spec, case.X).factorize(*case.point)
    count = 1500
    draws = np.array([factor.draw_function(new, case.rng) for _ in range(count)])
    whitened = np.linalg.solve(np.linalg.cholesky(conditional), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0.0, atol=4 / count**0.5)
    assert_allclose(np.cov(whitened), np.eye(len(new)), atol=4 * (2 / count) ** 0.5)


@pytest.mark.parametrize("name", KERNELS)
@QUICK
@given(seed=SEEDS)
def test_covariates_add_lines_and_cosines(name, seed):
    case = RandomSeries(seed, name)
    X = np.vstack([case.X, case.rng.normal(size=(4, 1))])
    values = case.rng.normal(size=(len(X), 2))
    amplitudes = [0.3, 0.7]
    covariance = case.compute_covariance(X) + values @ values.T
    for column, amplitude in zip(values.T, amplitudes, strict=True):
        for k in range(1, 11):
            cosine = np.cos(np.pi * k * np.interp(column, [-1, 2], [0, 1]))
            covariance += (3 * amplitude / k**2) ** 2 * np.outer(cosine, cosine)
    stationary, series_terms = case.kernel_spec.terms
    covariates = Covariate(1, -1.0, 2.0), Covariate(2, -1.0, 2.0)
    kernel_spec = KernelSpec((stationary, replace(series_terms, covariates=covariates)))
    X = np.hstack([X, values])
    parameters = np.insert(case.parameters, 3, amplitudes)
    solver = select_solver(kernel_spec, X[:-4])
    point = parameters, case.y, case.variances
    factor = solver.factorize(*point)
    assert_factor_matches_dense_algebra(factor, covariance, case.y, case.variances, X[-4:])
    assert_gradient_matches_finite_differences(solver, point, case.rng)
    graph = KernelSum(3, kernel_spec, parameters[0], [*parameters[1:3], parameters[3:]])(X)
    assert_allclose(graph.eval(mode="FAST_COMPILE"), covariance)
