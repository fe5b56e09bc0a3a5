"""Compiled O(n) algebra for a Matérn process on one predictor.

The state is a chain of d first-order filters whose first element is the function, so a step's
transition matrix is exp(-u)·(uᵏ/k!) above the diagonal. A forward belief is the d×(d+2) matrix
[covariance | mean given r | mean given ones]. The backward filter holds the same in information
form. `shape` is a tuple of length d, which makes d a constant of the compiled code.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.solvers.constant_term import MIXED_FORM, ONES_FORM, compute_log_likelihood

type MaternParameters = Array  # γ and ρ

MAX_STATE_DIMENSION = 3
GAMMA = 0
RHO = 1
_BELIEF_OFFSET = 2  # in a cursor's state, after the two quadratic forms
# The stationary covariance, indexed by each element's distance from the driving noise.
_STATIONARY = np.array(
    [
        [math.comb(a + b, a) / 2.0 ** (a + b + 1) for b in range(MAX_STATE_DIMENSION)]
        for a in range(MAX_STATE_DIMENSION)
    ]
)
_RECIPROCALS = 1.0 / np.arange(1.0, 24.0)
_SERIES_TERMS = 10
_MAX_SERIES_ARGUMENT = 0.3
_MAX_SCALED_GAP = 300.0
_MAX_PRODUCT = 1e100


@intrinsic
def allocate_on_stack(typing_context: Any, shape: Any, column_count: Any) -> Any:
    """Return an uninitialized matrix of len(shape) rows, which the compiler keeps in registers.

    The buffer holds 2d + 2 columns, the width of the backward filter's system.
    """
    d = len(shape)
    if d > MAX_STATE_DIMENSION:
        raise TypingError(f"The state dimension is {d}, above the limit of {MAX_STATE_DIMENSION}.")
    matrix_type = types.Array(types.float64, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix = context.make_array(matrix_type)(context, builder)
        itemsize = context.get_constant(types.intp, 8)
        element_type = context.get_data_type(types.float64)
        context.populate_array(
            matrix,
            data=cgutils.alloca_once(builder, element_type, size=d * (2 * d + 2)),
            shape=(context.get_constant(types.intp, d), arguments[1]),
            strides=(builder.mul(arguments[1], itemsize), itemsize),
            itemsize=itemsize,
            meminfo=None,
        )
        return matrix._getvalue()

    return matrix_type(shape, types.intp), generate


@jit_row
def compute_transition(d: int, gap: float, parameters: MaternParameters) -> tuple[Any, Any, float]:
    """Return a step's transition diagonals, incomplete gammas P(1..5, 2u), and noise scale."""
    u = min(math.sqrt(2 * d - 1) * parameters[RHO] * gap, _MAX_SCALED_GAP)
    decay = math.exp(-u)
    z = 2.0 * u
    t0 = decay * decay
    t1 = t0 * z
    t2 = t0 * z**2 / 2.0
    t3 = t0 * z**3 / 6.0
    t4 = t3 * z / 4.0
    if z < _MAX_SERIES_ARGUMENT:  # 1 - Σ would lose every digit to cancellation
        series = 1.0
        for term in range(_SERIES_TERMS, 0, -1):
            series = 1.0 + series * z * _RECIPROCALS[2 * d - 2 + term]
        last = series * (t1 if d == 1 else t3 if d == 2 else t4 * z / 5.0)
    else:
        last = 1.0 - (t0 if d == 1 else t0 + t1 + t2 if d == 2 else t0 + t1 + t2 + t3 + t4)
    third = last + t4 + t3 if d == 3 else last
    first = third + t2 + t1 if d > 1 else last
    gammas = (first, third + t2, third, last + t4, last)
    return (
        (decay, decay * u, decay * u**2 / 2.0, decay * u**3 / 6.0),
        gammas,
        parameters[GAMMA] ** 2 / _STATIONARY[d - 1, d - 1],
    )


@jit_row
def compute_process_noise(d: int, j: int, k: int, gammas: Any, scale: float) -> float:
    return scale * _STATIONARY[d - 1 - j, d - 1 - k] * gammas[2 * d - 2 - j - k]


@jit_row
def predict_belief(d: int, belief: Array, gap: float, parameters: MaternParameters) -> None:
    diagonals, gammas, scale = compute_transition(d, gap, parameters)
    for j in range(d):
        for column in range(d + 2):
            total = 0.0
            for k in range(j, d):
                total += diagonals[k - j] * belief[k, column]
            belief[j, column] = total
    for j in range(d):
        for column in range(j, d):
            total = compute_process_noise(d, j, column, gammas, scale)
            for k in range(column, d):
                total += diagonals[k - column] * belief[j, k]
            belief[j, column] = total
        for column in range(j):
            belief[j, column] = belief[column, j]


@jit_row
def update_belief(d: int, belief: Array, value: float, variance: float) -> None:
    precision = 1.0 / (belief[0, 0] + variance)
    data_error = value - belief[0, d]
    ones_error = 1.0 - belief[0, d + 1]
    for j in range(d - 1, -1, -1):
        gain = belief[0, j] * precision
        belief[j, d] += gain * data_error
        belief[j, d + 1] += gain * ones_error
        if j > 0:
            for k in range(1, d):
                belief[j, k] -= gain * belief[0, k]
    for j in range(d):  # as a product: the usual difference cancels when the noise is small
        belief[j, 0] = belief[0, j] = belief[0, j] * (variance * precision)


@jit_row
def solve_system(d: int, system: Array, width: int) -> None:
    """Apply Gauss-Jordan elimination with pivoting. The solution replaces columns d to `width`."""
    for k in range(d):
        for j in range(k + 1, d):
            if abs(system[j, k]) > abs(system[k, k]):
                for column in range(k, width):
                    system[j, column], system[k, column] = system[k, column], system[j, column]
        reciprocal = 1.0 / system[k, k]
        for column in range(k + 1, width):
            system[k, column] *= reciprocal
        for j in range(d):
            if j != k:
                for column in range(k + 1, width):
                    system[j, column] -= system[j, k] * system[k, column]


@jit(allocates=False)
def run_forward_filter(
    shape: Any,
    order: Array,
    gaps: Array,
    parameters: MaternParameters,
    residual: Array,
    variances: Array,
    constant: float,
) -> tuple[float, float, float]:
    """Return the log likelihood, 1ᵀC⁻¹1 and 1ᵀC⁻¹r."""
    d = len(shape)
    belief = allocate_on_stack(shape, d + 2)
    for j in range(d):
        for column in range(d + 2):
            belief[j, column] = 0.0
    log_determinant = data_form = ones_form = mixed_form = 0.0
    product = 1.0
    for step in range(len(order)):
        row = order[step]
        predict_belief(d, belief, gaps[step], parameters)
        total = belief[0, 0] + variances[row]
        data_error = residual[row] - belief[0, d]
        ones_error = 1.0 - belief[0, d + 1]
        precision = 1.0 / total
        data_form += data_error**2 * precision
        ones_form += ones_error**2 * precision
        mixed_form += data_error * ones_error * precision
        product *= total
        if not 1.0 / _MAX_PRODUCT < product < _MAX_PRODUCT:  # one logarithm serves many rows
            log_determinant += math.log(product)
            product = 1.0
        update_belief(d, belief, residual[row], variances[row])
    log_determinant += math.log(product)
    log_likelihood = compute_log_likelihood(
        len(order), log_determinant, data_form, constant, ones_form, mixed_form
    )
    return log_likelihood, ones_form, mixed_form


@jit(allocates=False)
def run_backward_filter(
    shape: Any,
    order: Array,
    gaps: Array,
    parameters: MaternParameters,
    residual: Array,
    variances: Array,
    information: Array,
) -> None:
    """Fill `information` with the likelihood of the later rows, in each step's state."""
    d = len(shape)
    system = allocate_on_stack(shape, 2 * d + 2)
    for j in range(d):
        for column in range(d + 2):
            information[-1, j, column] = system[j, d + column] = 0.0
    for step in range(len(order) - 1, 0, -1):
        row = order[step]
        precision = 1.0 / variances[row]
        system[0, d] += precision
        system[0, 2 * d] += precision * residual[row]
        system[0, 2 * d + 1] += precision
        diagonals, gammas, scale = compute_transition(d, gaps[step], parameters)
        for j in range(d):
            for column in range(d):
                total = 1.0 if j == column else 0.0
                for k in range(d):
                    total += system[j, d + k] * compute_process_noise(d, k, column, gammas, scale)
                system[j, column] = total
        solve_system(d, system, 2 * d + 2)
        for j in range(d - 1, -1, -1):
            for column in range(d, 2 * d + 2):
                total = 0.0
                for k in range(j + 1):
                    total += diagonals[j - k] * system[k, column]
                system[j, column] = total
        for j in range(d - 1, -1, -1):
            for column in range(d - 1, j - 1, -1):
                total = 0.0
                for k in range(column + 1):
                    total += diagonals[column - k] * system[j, d + k]
                system[column, d + j] = system[j, d + column] = total
        for j in range(d):
            for column in range(d + 2):
                information[step - 1, j, column] = system[j, d + column]


class KalmanCursor(NamedTuple):
    """Visits the rows in the predictor's order, filtering under the updated noise variances."""

    order: Array
    state: Array  # 1ᵀC⁻¹1, 1ᵀC⁻¹r, then the belief at the current step
    constant: float
    shape: Any
    gaps: Array
    parameters: MaternParameters
    residual: Array
    information: Array


@jit_row
def load_belief(d: int, state: Array, belief: Array) -> None:
    for j in range(d):
        for column in range(d + 2):
            belief[j, column] = state[_BELIEF_OFFSET + j * (d + 2) + column]


@jit_row
def predict_kalman_row(
    cursor: KalmanCursor, step: int, variance: float
) -> tuple[float, float, float]:
    d = len(cursor.shape)
    information = cursor.information[step]
    belief = allocate_on_stack(cursor.shape, d + 2)
    system = allocate_on_stack(cursor.shape, d + 3)
    load_belief(d, cursor.state, belief)
    for j in range(d):
        for column in range(d + 2):
            total = belief[j, column] if column >= d else 1.0 if j == column else 0.0
            for k in range(d):
                total += belief[j, k] * information[k, column]
            system[j, column] = total
        system[j, d + 2] = belief[j, 0]
    solve_system(d, system, d + 3)
    value = cursor.residual[cursor.order[step]]
    return value - system[0, d], 1.0 - system[0, d + 1], system[0, d + 2]


@jit_row
def update_kalman_row(cursor: KalmanCursor, step: int, old: float, new: float) -> None:
    d = len(cursor.shape)
    belief = allocate_on_stack(cursor.shape, d + 2)
    load_belief(d, cursor.state, belief)
    update_belief(d, belief, cursor.residual[cursor.order[step]], new)
    predict_belief(d, belief, cursor.gaps[step + 1], cursor.parameters)
    for j in range(d):
        for column in range(d + 2):
            cursor.state[_BELIEF_OFFSET + j * (d + 2) + column] = belief[j, column]


@jit
def build_initial_cursor_state(
    d: int, parameters: MaternParameters, ones_form: float, mixed_form: float
) -> Array:
    """Return a cursor's state at the first step, where the belief is the stationary one."""
    state = np.zeros(_BELIEF_OFFSET + d * (d + 2))
    state[ONES_FORM] = ones_form
    state[MIXED_FORM] = mixed_form
    scale = parameters[GAMMA] ** 2 / _STATIONARY[d - 1, d - 1]
    for j in range(d):
        for k in range(d):
            state[_BELIEF_OFFSET + j * (d + 2) + k] = scale * _STATIONARY[d - 1 - j, d - 1 - k]
    return state
