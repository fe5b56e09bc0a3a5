import dense_reference
import numpy as np
import pytest
from hypothesis import given
from numba.core.errors import TypingError
from numpy.testing import assert_allclose
from solver_checks import (
    QUICK,
    SEEDS,
    assert_cursor_matches_refactorization,
    assert_factor_matches_dense_algebra,
    assert_gradient_matches_finite_differences,
)

from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.options import KERNELS
from gpoutlier.models.solvers.dense import KernelSolver, MatrixSolver
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.solvers.series.kalman import MAX_STATE_DIMENSION, run_forward_filter
from gpoutlier.models.solvers.series.state_space import StateSpaceSolver

MATERN_KERNELS = KERNELS[1:]
CASES = [*zip(KERNELS, (3, 5, 7, 9), strict=True), *((name, 1) for name in MATERN_KERNELS)]


class RandomCase:
    """Unsorted inputs with a tie, a near tie and a long gap."""

    def __init__(self, seed, name, predictor_count, row_count=None, gap=1e4):
        self.rng = rng = np.random.default_rng(seed)
        row_count = row_count or int(rng.integers(5, 45))
        self.X = X = rng.normal(size=(row_count, predictor_count))
        X[1] = X[0]
        X[2] = X[0] + 1e-7
        X[3] += gap
        self.name = name
        self.rho = np.exp(rng.normal(size=rng.choice([1, predictor_count])))
        self.constant = rng.choice([0.0, 100.0])
        self.gamma = np.exp(rng.normal())
        self.y = rng.normal(size=row_count)
        self.variances = np.exp(rng.uniform(-4, 2, row_count))
        term = StationaryTerm(name, tuple(range(predictor_count)), len(self.rho) == 1)
        self.kernel_spec = KernelSpec((term,))

    @property
    def parameters(self):
        return np.array([self.constant, self.gamma, *self.rho])

    def factorize(self):
        solver = select_solver(self.kernel_spec, self.X)
        return solver.factorize(self.parameters, self.y, self.variances.copy())

    def compute_covariance(self, new=None):
        X = self.X if new is None else np.vstack([self.X, new])
        return dense_reference.compute_kernel(
            self.name, X, X, constant=self.constant, gamma=self.gamma, rho=self.rho
        )


def test_state_space_solver_is_selected_for_one_matern_term_on_one_predictor():
    matern = StationaryTerm("matern32", (0,))
    X = np.zeros((4, 1))
    assert isinstance(select_solver(KernelSpec((matern,)), X), StateSpaceSolver)
    assert isinstance(select_solver(KernelSpec((matern,)), X, dense=True), KernelSolver)
    assert isinstance(select_solver(KernelSpec((matern, matern)), X), KernelSolver)
    smooth = StationaryTerm("squared-exponential", (0,))
    assert isinstance(select_solver(KernelSpec((smooth,)), X), KernelSolver)


@pytest.mark.parametrize(("name", "predictor_count"), CASES)
@QUICK
@given(seed=SEEDS)
def test_factor_matches_dense_algebra(name, predictor_count, seed):
    case = RandomCase(seed, name, predictor_count)
    new = np.vstack([case.rng.normal(size=(4, predictor_count)), case.X[:1]])
    covariance = case.compute_covariance(new)
    assert_factor_matches_dense_algebra(case.factorize(), covariance, case.y, case.variances, new)


@QUICK
@given(seed=SEEDS)
def test_sum_of_terms_matches_dense_algebra_and_finite_differences(seed):
    case = RandomCase(seed, "matern32", 3, gap=0.0)
    terms = StationaryTerm("matern32", (2, 0)), StationaryTerm("matern52", (1, 2), True)
    solver = select_solver(KernelSpec(terms), case.X)
    point = np.array([2.0, 1.5, 0.5, 2.0, 0.7, 1.2]), case.y, case.variances
    new = case.rng.normal(size=(3, 3))
    first, second = (np.vstack([case.X, new])[:, term.columns] for term in terms)
    covariance = dense_reference.compute_kernel(
        "matern32", first, first, constant=2.0, gamma=1.5, rho=[0.5, 2.0]
    ) + dense_reference.compute_kernel("matern52", second, second, constant=0, gamma=0.7, rho=1.2)
    factor = solver.factorize(*point)
    assert_factor_matches_dense_algebra(factor, covariance, case.y, case.variances, new)
    assert_gradient_matches_finite_differences(solver, point, case.rng)


@pytest.mark.parametrize(
    ("name", "predictor_count", "refactor"),
    [("squared-exponential", 2, False), ("squared-exponential", 2, True), ("matern32", 1, False)],
)
@QUICK
@given(seed=SEEDS)
def test_cursor_likelihood_ratio_matches_refactorization(name, predictor_count, refactor, seed):
    case = RandomCase(seed, name, predictor_count, row_count=12)
    covariance = case.compute_covariance()
    variances = case.variances
    factor = case.factorize()
    cursor = factor.create_refactoring_cursor() if refactor else factor.create_cursor()
    assert_cursor_matches_refactorization(cursor, covariance, case.y, variances, case.rng)


@pytest.mark.parametrize("name", MATERN_KERNELS)
def test_state_space_solver_is_accurate_at_tiny_noise_and_tiny_steps(name):
    X = np.sort(np.random.default_rng(0).uniform(0, 1, (60, 1)), axis=0)
    kernel_spec = KernelSpec((StationaryTerm(name, (0,)),))
    point = np.array([100.0, 1.0, 0.2]), np.sin(X[:, 0]), np.full(60, 1e-9)
    actual = StateSpaceSolver(kernel_spec, X).factorize(*point)
    expected = KernelSolver(kernel_spec, X).factorize(*point)
    assert_allclose(actual.log_likelihood, expected.log_likelihood, atol=1e-3)
    errors, variances = actual.compute_leave_one_out()
    expected_errors, expected_variances = expected.compute_leave_one_out()
    assert_allclose(errors, expected_errors, atol=1e-7)
    assert_allclose(variances, expected_variances, rtol=1e-2)


def test_filter_refuses_a_state_dimension_beyond_its_tables():
    shape = (0,) * (MAX_STATE_DIMENSION + 1)
    ones = np.ones(3)
    with pytest.raises(TypingError, match="state dimension is 4"):
        run_forward_filter(shape, np.arange(2), ones, ones, ones, ones, 1.0)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("seed", range(3))
def test_gradient_matches_finite_differences(name, seed):
    case = RandomCase(seed, name, 3, gap=0.0)
    case.constant += 1.0
    solver = select_solver(case.kernel_spec, case.X)
    point = case.parameters, case.y, case.variances
    assert_gradient_matches_finite_differences(solver, point, case.rng)


@pytest.mark.parametrize("name", MATERN_KERNELS)
@QUICK
@given(seed=SEEDS)
def test_state_space_gradient_matches_the_dense_gradient(name, seed):
    case = RandomCase(seed, name, 1)
    case.constant += 1.0
    point = case.parameters, case.y, case.variances
    actual, expected = (
        solver(case.kernel_spec, case.X).factorize(*point).compute_gradient()
        for solver in (StateSpaceSolver, KernelSolver)
    )
    for actual_part, expected_part in zip(actual, expected, strict=True):
        assert_allclose(actual_part, expected_part, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("name", "predictor_count"), [("squared-exponential", 2), ("matern32", 1)])
def test_joint_draws_have_the_conditional_covariance(name, predictor_count):
    case = RandomCase(1, name, predictor_count, row_count=8)
    case.constant = 100.0
    draw_count = 3000
    new = np.array([0.9, -2.0, 1.0, 1.0])[:, None].repeat(predictor_count, axis=1)
    mean, covariance = dense_reference.compute_conditional(
        case.compute_covariance(new), case.y, case.variances, range(8), range(8, 12)
    )
    factor = case.factorize()
    draws = np.array([factor.draw_function(new, case.rng) for _ in range(draw_count)])
    sd = np.sqrt(covariance.diagonal())
    assert np.all(abs(draws.mean(0) - mean) < 4 * sd / np.sqrt(draw_count))
    tolerance = 4 * np.outer(sd, sd) * np.sqrt(2 / draw_count)
    assert np.all(abs(np.cov(draws.T) - covariance) < tolerance)


@pytest.mark.parametrize("element", [2.0, np.nan, np.inf])
def test_failed_factorization_has_zero_likelihood(element):
    matrix = np.array([[1.0, element], [element, 1.0]])
    assert MatrixSolver(2).factorize(matrix, np.ones(2), np.full(2, 0.1)).log_likelihood == -np.inf
