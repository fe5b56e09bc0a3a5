"""The cursor of a Matérn process plus p basis functions, which takes O(p²) for each row.

The filters of the module `kalman` give the gains, which these functions apply to every column of
the basis. Its layout is that of the module `innovations`.
"""

from typing import Any, NamedTuple

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.numerics.lapack import add_multiple, compute_dot
from gpoutlier.models.numerics.panels import sum_lanes
from gpoutlier.models.numerics.simd import LANE_COUNT, broadcast, load_lanes, store_lanes
from gpoutlier.models.solvers.series.innovations import MIN_RETAINED_FRACTION
from gpoutlier.models.solvers.series.kalman import (
    MaternParameters,
    allocate_on_stack,
    compute_process_noise,
    compute_transition,
    load_belief,
    predict_kalman_row,
    solve_system,
    update_kalman_row,
)

# The rows of a cursor's workspace: the current row's leave-one-out error in each column of the
# basis, and the product of the coefficients' covariance with those errors.
_ERRORS = 0
_DIRECTION = 1


class BasisCursor(NamedTuple):
    """Has the fields of a `KalmanCursor`, and the coefficients' posterior as views of `state`."""

    order: Array
    state: Array
    constant: float  # unused: the intercept is a column of the basis
    shape: Any
    gaps: Array
    parameters: MaternParameters
    residual: Array
    information: Array
    basis: Array
    basis_information: Array
    basis_means: Array  # d×p, of the forward filter
    coefficients: Array
    covariance: Array
    workspace: Array


@jit_row
def advance_means(
    d: int,
    belief: Array,
    means: Array,
    values: Array,
    variance: float,
    gap: float,
    parameters: MaternParameters,
) -> None:
    """Observe one row of columns, and predict the next step's means."""
    precision = 1.0 / (belief[0, 0] + variance)
    for j in range(d - 1, -1, -1):
        gain = belief[0, j] * precision
        for column in range(len(values)):
            means[j, column] += gain * (values[column] - means[0, column])
    diagonals = compute_transition(d, gap, parameters)[0]
    for j in range(d):
        for column in range(len(values)):
            total = 0.0
            for k in range(j, d):
                total += diagonals[k - j] * means[k, column]
            means[j, column] = total


@jit(allocates=False)
def run_basis_backward_filter(
    shape: Any,
    order: Array,
    gaps: Array,
    parameters: MaternParameters,
    variances: Array,
    information: Array,
    basis: Array,
    basis_information: Array,
) -> None:
    """Fill `basis_information`, whose last step is zero, from the process's `information`."""
    d = len(shape)
    system = allocate_on_stack(shape, 2 * d)
    for step in range(len(order) - 1, 0, -1):
        precision = 1.0 / variances[order[step]]
        diagonals, gammas, scale = compute_transition(d, gaps[step], parameters)
        for j in range(d):
            for column in range(d):
                total = system[j, d + column] = 1.0 if j == column else 0.0
                for k in range(d):
                    entry = information[step, j, k] + (precision if j == k == 0 else 0.0)
                    total += entry * compute_process_noise(d, k, column, gammas, scale)
                system[j, column] = total
        solve_system(d, system, 2 * d)
        for j in range(d):  # The first d columns receive the weights of this step's information.
            for source in range(d):
                weight = 0.0
                for k in range(j + 1):
                    weight += diagonals[j - k] * system[k, d + source]
                system[j, source] = weight
        for column in range(0, basis.shape[1], LANE_COUNT):
            observed = precision * load_lanes(basis, step, column)
            for j in range(d):
                lanes = system[j, 0] * observed
                for k in range(d):
                    lanes = lanes + system[j, k] * load_lanes(basis_information[step], k, column)
                store_lanes(basis_information[step - 1], j, column, lanes)


@jit_row
def predict_basis_row(
    cursor: BasisCursor, step: int, variance: float
) -> tuple[float, float, float]:
    """Return the row's error at the coefficients' mean, its variance from them, and the rest.

    The coefficients' posterior includes the row, but the process's does not.
    """
    error, _, conditional_variance = predict_kalman_row(cursor, step, variance)
    d = len(cursor.shape)
    belief = allocate_on_stack(cursor.shape, d + 2)
    system = allocate_on_stack(cursor.shape, d + 1)
    load_belief(d, cursor.state, belief)
    for j in range(d):
        for column in range(d):
            total = 1.0 if j == column else 0.0
            for k in range(d):
                total += cursor.information[step, j, k] * belief[k, column]
            system[j, column] = total
        system[j, d] = 1.0 if j == 0 else 0.0
    solve_system(d, system, d + 1)

    for j in range(d):  # Column 0 receives the weight of the backward filter's information.
        total = 0.0
        for k in range(d):
            total += belief[j, k] * system[k, d]
        system[j, 0] = total
    for column in range(0, len(cursor.coefficients), LANE_COUNT):
        errors = load_lanes(cursor.basis, step, column)
        for j in range(d):
            errors = errors - system[j, d] * load_lanes(cursor.basis_means, j, column)
            errors = errors - system[j, 0] * load_lanes(cursor.basis_information[step], j, column)
        store_lanes(cursor.workspace, _ERRORS, column, errors)
    error -= compute_dot(cursor.workspace[_ERRORS], cursor.coefficients)
    return error, _compute_spread(cursor.covariance, cursor.workspace), conditional_variance


@jit_row
def _compute_spread(covariance: Array, workspace: Array) -> float:
    """Return the quadratic form of the errors in `covariance`, from its upper triangle."""
    width = len(covariance)
    total = broadcast(0.0)
    for row in range(0, width, 2):
        start = row - row % LANE_COUNT
        errors = 0.5 * load_lanes(workspace, _ERRORS, start)
        first = errors * load_lanes(covariance, row, start)
        second = errors * load_lanes(covariance, row + 1, start)
        for column in range(start + LANE_COUNT, width, LANE_COUNT):
            errors = load_lanes(workspace, _ERRORS, column)
            first = first + errors * load_lanes(covariance, row, column)
            second = second + errors * load_lanes(covariance, row + 1, column)
        total = total + (workspace[_ERRORS, row] * first + workspace[_ERRORS, row + 1] * second)
    return max(2.0 * sum_lanes(total), 0.0)


@jit_row
def update_basis_row(cursor: BasisCursor, step: int, variance: float) -> None:
    d = len(cursor.shape)
    belief = allocate_on_stack(cursor.shape, d + 2)
    load_belief(d, cursor.state, belief)
    gap = cursor.gaps[step + 1]
    values = cursor.basis[step]
    advance_means(d, belief, cursor.basis_means, values, variance, gap, cursor.parameters)
    update_kalman_row(cursor, step, variance, variance)


@jit_row
def remove_row(
    fitted_error: float, spread: float, conditional_variance: float, variance: float
) -> tuple[float, float]:
    """Convert the results of `predict_basis_row` to the leave-one-out error and variance."""
    retained = max(1.0 - spread / (conditional_variance + variance), MIN_RETAINED_FRACTION)
    return fitted_error / retained, conditional_variance + spread / retained


@jit_row
def update_coefficients(cursor: BasisCursor, error: float, gain: float) -> None:
    """Apply the rank-one update for the row of the last call of `predict_basis_row`."""
    direction = cursor.workspace[_DIRECTION]
    for j in range(len(direction)):
        direction[j] = compute_dot(cursor.covariance[j], cursor.workspace[_ERRORS])
    add_multiple(cursor.coefficients, gain * error, direction)
    for j in range(len(direction)):
        add_multiple(cursor.covariance[j], -gain * direction[j], direction)
