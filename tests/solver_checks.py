"""Assertions that compare a solver with plain dense algebra."""

import dense_reference
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gpoutlier.models.solvers.cursor import (
    advance_cursor,
    compute_cavity,
    compute_log_likelihood_ratio,
)

QUICK = settings(max_examples=25, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)


def assert_factor_matches_dense_algebra(factor, covariance, y, variances, new):
    n = len(y)
    training = covariance[:n, :n], y, variances
    tolerances = {"rtol": 1e-8, "atol": 1e-8}
    expected = dense_reference.compute_log_likelihood(*training)
    assert_allclose(factor.log_likelihood, expected, **tolerances)
    expected = dense_reference.compute_leave_one_out(*training)
    assert_allclose(factor.compute_leave_one_out(), expected, **tolerances)
    mean, conditional = dense_reference.compute_conditional(
        covariance, y, variances, range(n), range(n, n + len(new))
    )
    assert_allclose(factor.predict(new), (mean, conditional.diagonal()), **tolerances)


def assert_gradient_matches_finite_differences(solver, point, rng):
    direction = [rng.normal(size=len(part)) * part for part in point]
    forward, backward = (
        solver.factorize(*(p + step * d for p, d in zip(point, direction, strict=True)))
        for step in (1e-6, -1e-6)
    )
    gradient = solver.factorize(*point).compute_gradient()
    actual = sum(g @ d for g, d in zip(gradient, direction, strict=True))
    assert_allclose(actual, (forward.log_likelihood - backward.log_likelihood) / 2e-6, rtol=1e-5)


def assert_cursor_matches_refactorization(cursor, covariance, y, variances, rng):
    for step, row in enumerate(cursor.order):
        old = variances[row]
        proposed = variances.copy()
        proposed[row] = np.exp(rng.uniform(-4, 3))
        cavity = compute_cavity(cursor, step, old)
        expected = (
            np.linalg.solve(covariance + np.diag(variances), y)[row],
            dense_reference.compute_log_likelihood(covariance, y, proposed)
            - dense_reference.compute_log_likelihood(covariance, y, variances),
            np.linalg.solve(covariance + np.diag(proposed), y)[row],
        )
        ratio = compute_log_likelihood_ratio(cursor, step, cavity, old, proposed[row])
        assert_allclose((cavity.weight, *ratio), expected, rtol=1e-7, atol=1e-7)
        variances = proposed if rng.random() < 0.6 else variances
        advance_cursor(cursor, step, cavity, old, variances[row])
