"""Compiled O(n·p²) algebra for a Matérn process plus p basis functions with Gaussian coefficients.

With C = LLᵀ the covariance of the process and the noise, the Kalman filter applies L⁻¹ to a column,
and its adjoint applies L⁻ᵀ. A basis has its rows in the predictor's order, and is padded with zeros
to a multiple of `LANE_COUNT` columns. Its last column is reserved for the residual.
"""

import math
from typing import Any

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.numerics.lapack import (
    compute_dot,
    compute_gram,
    factorize_cholesky,
    whiten_rows,
)
from gpoutlier.models.numerics.panels import sum_lanes
from gpoutlier.models.numerics.simd import (
    LANE_COUNT,
    broadcast,
    get_lane,
    load_lanes,
    replace_lane,
    store_lanes,
)
from gpoutlier.models.numerics.triangular import invert_factor
from gpoutlier.models.solvers.series.kalman import (
    GAMMA,
    MAX_STATE_DIMENSION,
    RHO,
    MaternParameters,
    allocate_on_stack,
    compute_transition,
    predict_belief,
    update_belief,
)

MIN_RETAINED_FRACTION = 1e-14  # of a row's precision, once the coefficients are integrated out

# The columns of the table of steps: the reciprocal of the innovation's standard deviation, its
# gains in the next state, and the transition's diagonals, of which the derivative needs one more.
_SCALE = 0
_GAINS = 1
_DIAGONALS = _GAINS + MAX_STATE_DIMENSION
_TABLE_WIDTH = _DIAGONALS + MAX_STATE_DIMENSION + 1
# Row d − 1 has the multiples of exp(−u)·uᵏ/k! in −ρ times the correlation's derivative in ρ.
_RHO_DERIVATIVES = np.array([[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 2.0, 0.0], [0.0, 0.0, 2 / 3, 2.0]])
_RESIDUAL_LANE = LANE_COUNT - 1


def pad_basis(basis: Array) -> Array:
    """Append at least one column of zeros. The result is C-ordered, as `load_lanes` requires."""
    return np.pad(
        np.ascontiguousarray(basis), ((0, 0), (0, LANE_COUNT - basis.shape[1] % LANE_COUNT))
    )


@jit
def tabulate_steps(
    shape: Any, order: Array, gaps: Array, parameters: MaternParameters, variances: Array
) -> Array:
    d = len(shape)
    table = np.empty((len(order), _TABLE_WIDTH))
    belief = allocate_on_stack(shape, d + 2)
    for j in range(d):
        for column in range(d + 2):
            belief[j, column] = 0.0
    predict_belief(d, belief, gaps[0], parameters)
    for step in range(len(order)):
        variance = variances[order[step]]
        precision = 1.0 / (belief[0, 0] + variance)
        diagonals = compute_transition(d, gaps[step + 1], parameters)[0]
        table[step, _SCALE] = math.sqrt(precision)
        for j in range(d):
            gain = 0.0
            for k in range(j, d):
                gain += diagonals[k - j] * belief[0, k]
            table[step, _GAINS + j] = gain * precision
        for k in range(d + 1):
            table[step, _DIAGONALS + k] = diagonals[k]
        update_belief(d, belief, 0.0, variance)
        predict_belief(d, belief, gaps[step + 1], parameters)
    return table


@jit
def _whiten_columns(shape: Any, table: Array, basis: Array, residual: Array) -> Array:
    """Return L⁻¹[basis, residual]."""
    d = len(shape)
    width = basis.shape[1]
    whitened = np.empty(basis.shape)
    means = np.zeros((d, width))
    for step in range(len(table)):
        for column in range(0, width, LANE_COUNT):
            values = load_lanes(basis, step, column)
            if column + LANE_COUNT == width:
                values = replace_lane(values, _RESIDUAL_LANE, residual[step])
            innovations = values - load_lanes(means, 0, column)
            for j in range(d):
                mean = table[step, _GAINS + j] * innovations
                for k in range(j, d):
                    mean = mean + table[step, _DIAGONALS + k - j] * load_lanes(means, k, column)
                store_lanes(means, j, column, mean)
            store_lanes(whitened, step, column, table[step, _SCALE] * innovations)
    return whitened


@jit
def solve_coefficients(
    shape: Any, table: Array, basis: Array, residual: Array, prior_sds: Array
) -> tuple[float, Array]:
    """Return the log likelihood, and the posterior of the standardized coefficients.

    That is the triangular matrix [[R, −mean], [0, 1]], where RRᵀ is the covariance. The last of
    `prior_sds` is the residual's, and is 1.
    """
    whitened = _whiten_columns(shape, table, basis, residual)
    matrix = compute_gram(whitened)
    last = len(matrix) - 1
    for j in range(last + 1):
        for k in range(last + 1):
            matrix[j, k] = matrix[j, k] * prior_sds[j] * prior_sds[k] if k >= j else 0.0
        matrix[j, j] += 1.0
    matrix[last, last] *= 2.0  # so that the residual's own pivot, which is unused, cannot fail
    if not factorize_cholesky(matrix):
        return -math.inf, matrix
    matrix[last, last] = 1.0
    invert_factor(matrix)

    total = len(table) * math.log(2.0 * math.pi)
    multiples = np.ones(last + 1)
    for j in range(last):
        multiples[j] = prior_sds[j] * matrix[j, last]
        total += matrix[j, last] ** 2 - 2.0 * math.log(matrix[j, j])
    # As a sum of squares: the usual difference of quadratic forms cancels under small noise.
    for step in range(len(table)):
        total += compute_dot(multiples, whitened[step]) ** 2 - 2.0 * math.log(table[step, _SCALE])
    return -0.5 * total if abs(total) < math.inf else -math.inf, matrix


@jit_row
def _apply_adjoint(
    d: int, table: Array, step: int, whitened: Array, adjoints: Array
) -> tuple[float, float, float]:
    """Move one step back in every column.

    Return the step's element of L⁻ᵀ `whitened` in the last column, the sum of its squares in the
    others, and the step's share in ρ·∂/∂ρ of their quadratic forms in the correlation, halved.
    """
    width = whitened.shape[1]
    squares = derivatives = broadcast(0.0)
    weight = 0.0
    for column in range(0, width, LANE_COUNT):
        values = table[step, _SCALE] * load_lanes(whitened, step, column)
        for j in range(d):
            values = values + table[step, _GAINS + j] * load_lanes(adjoints, j, column)
        for k in range(d, -1, -1):
            adjoint = table[step, _DIAGONALS] * load_lanes(adjoints, k, column)
            for j in range(k):
                adjoint = adjoint + table[step, _DIAGONALS + k - j] * load_lanes(
                    adjoints, j, column
                )
            store_lanes(adjoints, k, column, adjoint if k else adjoint - values)
            if _RHO_DERIVATIVES[d - 1, k]:
                derivatives = derivatives + _RHO_DERIVATIVES[d - 1, k] * values * adjoint
        if column + LANE_COUNT == width:
            weight = get_lane(values, _RESIDUAL_LANE)
            values = replace_lane(values, _RESIDUAL_LANE, 0.0)
        squares = squares + values * values
    return weight, sum_lanes(squares), sum_lanes(derivatives)


@jit_row
def _propagate_covariance(
    d: int, table: Array, step: int, covariance: Array
) -> tuple[float, float]:
    """Return the means of the last two results of `_apply_adjoint` for a column of white noise.

    `covariance` is that of the adjoints, and also moves one step back.
    """
    precision = table[step, _SCALE] ** 2
    derivative = 0.0
    for row in range(d + 1):
        _transform_adjoints(d, table, step, covariance[row])
    for column in range(d + 2):
        _transform_adjoints(d, table, step, covariance[:, column])
    covariance[0, 0] += precision
    for k in range(1, d + 1):
        derivative += _RHO_DERIVATIVES[d - 1, k] * covariance[k, d + 1]
    return precision + covariance[d + 1, d + 1], derivative


@jit_row
def _transform_adjoints(d: int, table: Array, step: int, adjoints: Array) -> None:
    """Apply a step's linear map to d + 1 adjoints. One more element receives its output."""
    value = 0.0
    for j in range(d):
        value += table[step, _GAINS + j] * adjoints[j]
    for k in range(d, -1, -1):
        total = 0.0 if k else -value
        for j in range(k + 1):
            total += table[step, _DIAGONALS + k - j] * adjoints[j]
        adjoints[k] = total
    adjoints[d + 1] = value


@jit
def smooth_rows(
    shape: Any,
    table: Array,
    basis: Array,
    residual: Array,
    root: Array,
    parameters: MaternParameters,
) -> tuple[Array, Array, float]:
    """Return each step's entry of P·residual and of diag(P), and the derivative in ρ.

    P is the precision with the coefficients integrated out. `root` is the result of
    `solve_coefficients`, with each row multiplied by its prior standard deviation.
    """
    d = len(shape)
    whitened = _whiten_columns(shape, table, basis, residual)
    whiten_rows(root, True, whitened)
    adjoints = np.zeros((d + 1, basis.shape[1]))
    covariance = np.zeros((d + 2, d + 2))
    weights = np.empty(len(table))
    precisions = np.empty(len(table))
    total = 0.0
    for step in range(len(table) - 1, -1, -1):
        weights[step], explained, derivative = _apply_adjoint(d, table, step, whitened, adjoints)
        precision, expected_derivative = _propagate_covariance(d, table, step, covariance)
        precisions[step] = max(precision - explained, MIN_RETAINED_FRACTION * precision)
        total += derivative - expected_derivative
    return weights, precisions, parameters[GAMMA] ** 2 * total / parameters[RHO]
