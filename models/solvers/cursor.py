"""The interface between solvers and sweeps: three compiled operations on a cursor.

A sweep visits `cursor.order` from first to last. At each step it calls `compute_cavity` once,
`compute_log_likelihood_ratio` for each noise variance that it considers, and `advance_cursor` with
the one that it selects. Restoring `cursor.state` returns a cursor to where that was saved.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.solvers.cholesky import (
    DenseCursor,
    RefactoringCursor,
    advance_refactoring_cursor,
    compute_refactoring_ratio,
    get_refactoring_cavity,
    predict_dense_row,
    update_dense_row,
)
from gpoutlier.models.solvers.constant_term import MIXED_FORM, ONES_FORM, compute_intercept
from gpoutlier.models.solvers.series.basis_cursor import (
    BasisCursor,
    predict_basis_row,
    remove_row,
    update_basis_row,
    update_coefficients,
)
from gpoutlier.models.solvers.series.innovations import MIN_RETAINED_FRACTION
from gpoutlier.models.solvers.series.kalman import (
    KalmanCursor,
    predict_kalman_row,
    update_kalman_row,
)

type RankOneCursor = DenseCursor | KalmanCursor | BasisCursor
type Cursor = RankOneCursor | RefactoringCursor


class Cavity(NamedTuple):
    """The prediction of one row's function value from all the other rows."""

    weight: float  # the row's entry of C⁻¹r
    error: float
    variance: float
    # The same with the intercept fixed at zero, for the residual and for a vector of ones.
    # A basis cursor keeps the first two results of `predict_basis_row` here instead.
    data_error: float
    ones_error: float
    conditional_variance: float


def _dispatch_on_cursor(implementations: dict[type, Any]) -> Any:
    """Return a function that compiled callers resolve by the type of its first argument."""

    def dispatch(*arguments: Any) -> Any:
        return implementations[type(arguments[0])](*arguments)

    @overload(dispatch, jit_options={"forceinline": True, "_nrt": False})
    def resolve(*arguments):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        implementation = implementations[arguments[0].instance_class]
        return lambda *arguments: implementation(*arguments)

    dispatch.implementations = list(implementations.values())  # type: ignore[attr-defined]
    return dispatch


_predict_row = _dispatch_on_cursor(
    {DenseCursor: predict_dense_row, KalmanCursor: predict_kalman_row}
)
_update_row = _dispatch_on_cursor({DenseCursor: update_dense_row, KalmanCursor: update_kalman_row})


@jit_row
def _compute_rank_one_cavity(cursor: RankOneCursor, step: int, variance: float) -> Cavity:
    data_error, ones_error, conditional_variance = _predict_row(cursor, step, variance)
    ones_weight = ones_error / (conditional_variance + variance)
    ones_form = cursor.state[ONES_FORM] - ones_weight * ones_error
    mixed_form = cursor.state[MIXED_FORM] - ones_weight * data_error
    intercept_mean, intercept_variance = compute_intercept(
        cursor.constant, max(ones_form, 0.0), mixed_form
    )
    error = data_error - intercept_mean * ones_error
    function_variance = conditional_variance + intercept_variance * ones_error**2
    weight = error / (function_variance + variance)
    return Cavity(weight, error, function_variance, data_error, ones_error, conditional_variance)


@jit_row
def _compute_rank_one_ratio(
    cursor: RankOneCursor, step: int, cavity: Cavity, old: float, new: float
) -> tuple[float, float]:
    """Return the change in log likelihood, and the row's weight after the change."""
    before = cavity.variance + old
    after = cavity.variance + new
    delta = -0.5 * (math.log(after / before) + cavity.error**2 * (old - new) / (before * after))
    return delta, cavity.error / after


@jit_row
def _advance_rank_one_cursor(
    cursor: RankOneCursor, step: int, cavity: Cavity, old: float, new: float
) -> None:
    if new != old:
        variance = cavity.conditional_variance
        weight_change = cavity.ones_error * (1.0 / (variance + new) - 1.0 / (variance + old))
        cursor.state[ONES_FORM] += weight_change * cavity.ones_error
        cursor.state[MIXED_FORM] += weight_change * cavity.data_error
    _update_row(cursor, step, old, new)


@jit_row
def _compute_basis_cavity(cursor: BasisCursor, step: int, variance: float) -> Cavity:
    fitted_error, spread, conditional_variance = predict_basis_row(cursor, step, variance)
    error, function_variance = remove_row(fitted_error, spread, conditional_variance, variance)
    weight = error / (function_variance + variance)
    return Cavity(weight, error, function_variance, fitted_error, spread, conditional_variance)


@jit_row
def _advance_basis_cursor(
    cursor: BasisCursor, step: int, cavity: Cavity, old: float, new: float
) -> None:
    if new != old:
        variance = cavity.conditional_variance
        change = 1.0 / (variance + new) - 1.0 / (variance + old)
        retained = max(1.0 + change * cavity.ones_error, MIN_RETAINED_FRACTION)
        update_coefficients(cursor, cavity.data_error, change / retained)
    update_basis_row(cursor, step, new)


def _dispatch_operation(rank_one: Any, basis: Any, refactoring: Any) -> Any:
    plain = dict.fromkeys((DenseCursor, KalmanCursor), rank_one)
    return _dispatch_on_cursor({**plain, BasisCursor: basis, RefactoringCursor: refactoring})


compute_cavity = _dispatch_operation(
    _compute_rank_one_cavity, _compute_basis_cavity, get_refactoring_cavity
)
compute_log_likelihood_ratio = _dispatch_operation(
    _compute_rank_one_ratio, _compute_rank_one_ratio, compute_refactoring_ratio
)
advance_cursor = _dispatch_operation(
    _advance_rank_one_cursor, _advance_basis_cursor, advance_refactoring_cursor
)


def compute_all_cavities(cursor: RankOneCursor, variances: Array) -> tuple[Array, Array]:
    """Return the error and the variance of each row's prediction from the other rows."""
    errors = np.empty(len(variances))
    function_variances = np.empty(len(variances))
    _write_cavities(cursor, variances, errors, function_variances)
    return errors, function_variances


@jit(allocates=False)
def _write_cavities(
    cursor: RankOneCursor, variances: Array, errors: Array, function_variances: Array
) -> None:
    for step in range(len(cursor.order)):
        row = cursor.order[step]
        cavity = compute_cavity(cursor, step, variances[row])
        errors[row] = cavity.error
        function_variances[row] = max(cavity.variance, 0.0)
        advance_cursor(cursor, step, cavity, variances[row], variances[row])
