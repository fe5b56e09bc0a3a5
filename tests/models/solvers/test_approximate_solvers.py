import dense_reference
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gpoutlier.models.kernels.additive import AdditiveTerm
from gpoutlier.models.kernels.linear import LinearTerm
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.options import KERNELS
from gpoutlier.models.solvers.cursor import (
    advance_cursor,
    compute_cavity,
    compute_log_likelihood_ratio,
)
from gpoutlier.models.solvers.dense import KernelSolver
from gpoutlier.models.solvers.local import LocalSolver, factorize_leaf
from gpoutlier.models.solvers.neighborhoods import Neighborhoods
from gpoutlier.models.solvers.selection import select_solver

QUICK = settings(max_examples=20, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)
TOLERANCES = {"rtol": 1e-7, "atol": 1e-7}


class RandomTable:
    """Two numeric predictors with a tie and a category, under every kernel term."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.row_count = row_count = int(rng.integers(6, 40))
        self.X = self.draw_inputs(row_count)
        self.X[1] = self.X[0]
        stationary = StationaryTerm(str(rng.choice(KERNELS)), (0, 1, 2), categorical_columns=(2,))
        terms = stationary, LinearTerm((0, 1, 2), (2,)), AdditiveTerm((0, 1))
        self.kernel_spec = KernelSpec(terms)
        self.parameters = np.append(100.0, np.exp(rng.normal(size=7) / 2))
        self.y = rng.normal(size=row_count)
        self.variances = np.exp(rng.uniform(-4, 2, row_count))

    def draw_inputs(self, row_count):
        return np.c_[self.rng.normal(size=(row_count, 2)), self.rng.integers(3, size=row_count)]

    def factorize(self, solver):
        return solver.factorize(self.parameters, self.y, self.variances)

    def factorize_dense(self):
        return self.factorize(KernelSolver(self.kernel_spec, self.X))

    def factorize_local(self):
        rho = self.parameters[2:5]
        return self.factorize(LocalSolver(self.kernel_spec, self.X, rho, 100, leaf_size=5))

    def compute_block_covariance(self, blocks):
        inputs = self.kernel_spec.select_inputs(self.X)
        covariance = self.kernel_spec.compute_cross(inputs, inputs, self.parameters)
        return (covariance + self.parameters[0]) * (blocks[:, None] == blocks)


@QUICK
@given(seed=SEEDS)
def test_one_block_equals_the_dense_solver(seed):
    table = RandomTable(seed)
    blocks = np.zeros(table.row_count, dtype=int)
    actual = table.factorize(select_solver(table.kernel_spec, table.X, blocks=blocks))
    expected = table.factorize_dense()
    assert actual.log_likelihood == expected.log_likelihood
    assert_array_equal(actual.compute_leave_one_out(), expected.compute_leave_one_out())
    assert_array_equal(np.hstack(actual.compute_gradient()), np.hstack(expected.compute_gradient()))


@QUICK
@given(seed=SEEDS)
def test_blocks_equal_dense_algebra_on_a_block_diagonal_covariance(seed):
    table = RandomTable(seed)
    blocks = 2 * table.rng.integers(4, size=table.row_count)
    factor = table.factorize(select_solver(table.kernel_spec, table.X, blocks=blocks))
    covariance = table.compute_block_covariance(blocks)
    variances = table.variances
    log_likelihood = dense_reference.compute_log_likelihood(covariance, table.y, variances)
    assert_allclose(factor.log_likelihood, log_likelihood, **TOLERANCES)
    expected = dense_reference.compute_leave_one_out(covariance, table.y, variances)
    assert_allclose(factor.compute_leave_one_out(), expected, **TOLERANCES)

    cursor = factor.create_cursor()
    for step, row in enumerate(cursor.order):
        old = variances[row]
        variances = variances.copy()
        variances[row] = np.exp(table.rng.uniform(-4, 3))
        cavity = compute_cavity(cursor, step, old)
        log_likelihood += compute_log_likelihood_ratio(cursor, step, cavity, old, variances[row])[0]
        advance_cursor(cursor, step, cavity, old, variances[row])
    expected = dense_reference.compute_log_likelihood(covariance, table.y, variances)
    assert_allclose(log_likelihood, expected, **TOLERANCES)


@pytest.mark.parametrize("seed", range(3))
def test_block_gradient_matches_finite_differences(seed):
    table = RandomTable(seed)
    blocks = table.rng.integers(3, size=table.row_count)
    solver = select_solver(table.kernel_spec, table.X, blocks=blocks)
    point = table.parameters, table.y, table.variances
    direction = [table.rng.normal(size=len(part)) * part for part in point]
    forward, backward = (
        solver.factorize(*(p + step * d for p, d in zip(point, direction, strict=True)))
        for step in (1e-6, -1e-6)
    )
    actual = np.hstack(solver.factorize(*point).compute_gradient()) @ np.hstack(direction)
    assert_allclose(actual, (forward.log_likelihood - backward.log_likelihood) / 2e-6, rtol=1e-5)


@QUICK
@given(seed=SEEDS)
def test_local_solver_with_all_rows_as_neighbors_equals_the_dense_solver(seed):
    table = RandomTable(seed)
    actual = table.factorize_local()
    expected = table.factorize_dense()
    assert_allclose(actual.compute_leave_one_out(), expected.compute_leave_one_out(), **TOLERANCES)
    new = np.vstack([table.draw_inputs(6), table.X[:1], [0.0, 0.0, -1.0]])
    assert_allclose(actual.predict(new), expected.predict(new), **TOLERANCES)


def test_local_joint_draws_have_the_dense_covariance_across_leaves():
    table = RandomTable(0)
    new = table.draw_inputs(4) * [3.0, 3.0, 1.0]
    mean, covariance = table.factorize_dense().predict_jointly(new)
    factor = table.factorize_local()
    draw_count = 600
    draws = np.array([factor.draw_function(new, table.rng) for _ in range(draw_count)])
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0.0, atol=4 / np.sqrt(draw_count))
    assert_allclose(np.cov(whitened), np.eye(4), atol=4 * np.sqrt(2 / draw_count))


def test_leaves_partition_the_rows_and_have_near_neighbors_of_every_row():
    points = np.random.default_rng(0).standard_cauchy((500, 2))
    neighborhoods = Neighborhoods(points, leaf_size=16, neighbor_count=64)
    assert_array_equal(np.sort(np.concatenate(neighborhoods.leaves)), np.arange(500))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    np.fill_diagonal(distances, np.inf)
    for index, rows in enumerate(neighborhoods.leaves):
        neighbors = neighborhoods.find_neighbors(index)
        assert len(rows) <= 16
        assert len({*rows, *neighbors}) == len(rows) + 64
        nearest = distances[np.ix_(rows, [*rows, *neighbors])].min(axis=1)
        assert np.all(nearest <= 2.0 * distances[rows].min(axis=1))  # The search is approximate.


def test_indefinite_leaf_gets_jitter_and_a_non_finite_one_raises():
    covariance = np.array([[1.0, 1.0 + 1e-9], [1.0 + 1e-9, 1.0]])
    variances = np.full(2, 1e-12)
    assert np.isfinite(factorize_leaf(np.ones(2), covariance, variances).log_likelihood)
    with pytest.raises(FloatingPointError, match="not finite"):
        factorize_leaf(np.full(2, np.nan), covariance, variances)
