"""Compiled dense algebra: one factorization, and two cursors that then change rows' noise."""

import math
from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.numerics.lapack import (
    add_multiple,
    compute_dot,
    factorize_cholesky,
    solve_backward,
)
from gpoutlier.models.numerics.triangular import invert_factor, solve_forward
from gpoutlier.models.solvers.constant_term import MIXED_FORM, ONES_FORM, compute_log_likelihood

# The columns of a precision summary: each row's entry of C⁻¹r, of C⁻¹1 and of diag(C⁻¹).
DATA = 0
ONES = 1
DIAGONAL = 2

_CHANGE_COUNT = 2  # in a dense cursor's state
_BLOCK_INDEX = 3
_CURRENT = 0  # in a refactoring cursor's state
_PROPOSED = 1


@jit(allocates=False)
def factorize_with_noise(
    matrix: Array, variances: Array, residual: Array, constant: float, whitened: Array
) -> tuple[float, float, float]:
    """Add the noise to `matrix` and factorize it in place. `whitened` receives L⁻¹r and L⁻¹1.

    Return the log likelihood, 1ᵀC⁻¹1 and 1ᵀC⁻¹r.
    """
    n = len(matrix)
    data = whitened[DATA]
    ones = whitened[ONES]
    for row in range(n):
        matrix[row, row] += variances[row]
        data[row] = residual[row]
        ones[row] = 1.0
    if not factorize_cholesky(matrix):
        return -math.inf, 0.0, 0.0
    log_determinant = 0.0
    for row in range(n):
        log_determinant += 2.0 * math.log(matrix[row, row])
    solve_forward(matrix, whitened)
    data_form = compute_dot(data, data)
    ones_form = compute_dot(ones, ones)
    mixed_form = compute_dot(ones, data)
    log_likelihood = compute_log_likelihood(
        n, log_determinant, data_form, constant, ones_form, mixed_form
    )
    return log_likelihood, ones_form, mixed_form


@jit
def invert_and_summarize(factor: Array, whitened: Array) -> Array:
    """Replace L with L⁻¹ in place, and return the precision summary."""
    invert_factor(factor)
    summary = np.empty((len(factor), 3))
    for row in range(len(factor)):
        column = factor[row, row:]
        data = whitened[DATA, row:]
        ones = whitened[ONES, row:]
        data_total = ones_total = diagonal = 0.0
        for index in range(len(column)):
            data_total += column[index] * data[index]
            ones_total += column[index] * ones[index]
            diagonal += column[index] ** 2
        summary[row, DATA] = data_total
        summary[row, ONES] = ones_total
        summary[row, DIAGONAL] = diagonal
    return summary


class DenseCursor(NamedTuple):
    """Decides each row in O(1). A change is stored as a rank-one term and never applied.

    The rows form one or more independent blocks, and each matrix has the width of the largest.
    """

    order: Array
    state: Array  # the current block's 1ᵀC⁻¹1, 1ᵀC⁻¹r, number of changes so far, and index
    constant: float
    block_bounds: Array  # each block's first step, then the number of rows
    block_forms: Array  # each block's 1ᵀC⁻¹1 and 1ᵀC⁻¹r before any change
    inverse_factor: Array  # each block's L⁻¹, stacked
    summary: Array  # the precision summary before any change
    update_vectors: Array  # for each change, that row's column of C⁻¹ at the time
    update_coefficients: Array  # for each change, its vector's multiple in each summary column


def create_dense_cursor(
    order: Array,
    constant: float,
    block_bounds: Array,
    block_forms: Array,
    inverse_factor: Array,
    summary: Array,
) -> DenseCursor:
    width = inverse_factor.shape[1]
    state = np.array((*block_forms[0], 0.0, 0.0))
    updates = np.empty((width, width)), np.empty((width, 3))
    return DenseCursor(
        order, state, constant, block_bounds, block_forms, inverse_factor, summary, *updates
    )


@jit_row
def _get_block_bounds(cursor: DenseCursor) -> tuple[int, int]:
    block = int(cursor.state[_BLOCK_INDEX])
    return cursor.block_bounds[block], cursor.block_bounds[block + 1]


@jit_row
def _compute_updated_summary(cursor: DenseCursor, row: int) -> tuple[float, float, float]:
    index = row - _get_block_bounds(cursor)[0]
    data = cursor.summary[row, DATA]
    ones = cursor.summary[row, ONES]
    diagonal = cursor.summary[row, DIAGONAL]
    for change in range(int(cursor.state[_CHANGE_COUNT])):
        element = cursor.update_vectors[change, index]
        data -= cursor.update_coefficients[change, DATA] * element
        ones -= cursor.update_coefficients[change, ONES] * element
        diagonal -= cursor.update_coefficients[change, DIAGONAL] * element**2
    return data, ones, diagonal


@jit_row
def predict_dense_row(cursor: DenseCursor, row: int, variance: float) -> tuple[float, float, float]:
    data, ones, diagonal = _compute_updated_summary(cursor, row)
    return data / diagonal, ones / diagonal, 1.0 / diagonal - variance


@jit(allocates=False)
def _store_change(cursor: DenseCursor, row: int, added_variance: float) -> None:
    data, ones, diagonal = _compute_updated_summary(cursor, row)
    change_count = int(cursor.state[_CHANGE_COUNT])
    start, stop = _get_block_bounds(cursor)
    index = row - start
    size = stop - start
    inverse = cursor.inverse_factor[start:stop]
    # A cursor only moves forward, so only the later rows' entries are needed.
    vector = cursor.update_vectors[change_count]
    for later in range(index + 1, size):
        vector[later] = compute_dot(inverse[later, later:size], inverse[index, later:size])
    for change in range(change_count):
        earlier = cursor.update_vectors[change]
        overlap = cursor.update_coefficients[change, DIAGONAL] * earlier[index]
        add_multiple(vector[index + 1 : size], -overlap, earlier[index + 1 : size])
    scale = added_variance / (1.0 + added_variance * diagonal)
    coefficients = cursor.update_coefficients[change_count]
    coefficients[DATA] = scale * data
    coefficients[ONES] = scale * ones
    coefficients[DIAGONAL] = scale
    cursor.state[_CHANGE_COUNT] += 1


@jit_row
def update_dense_row(cursor: DenseCursor, row: int, old: float, new: float) -> None:
    if new != old:
        _store_change(cursor, row, new - old)
    if row + 1 == _get_block_bounds(cursor)[1] and row + 1 < len(cursor.order):
        block = int(cursor.state[_BLOCK_INDEX]) + 1
        cursor.state[ONES_FORM] = cursor.block_forms[block, ONES_FORM]
        cursor.state[MIXED_FORM] = cursor.block_forms[block, MIXED_FORM]
        cursor.state[_CHANGE_COUNT] = 0
        cursor.state[_BLOCK_INDEX] = block


class RefactoringCursor(NamedTuple):
    """Computes one factorization for each proposed change."""

    order: Array
    state: Array  # the current log likelihood, and that of the last proposal
    covariance: Array  # without noise, constant term included
    variances: Array
    residual: Array
    weights: Array  # the current C⁻¹r
    proposed_weights: Array  # its row `DATA` is C⁻¹r under the last proposal
    workspace: Array


class RefactoringCavity(NamedTuple):
    weight: float


@jit_row
def get_refactoring_cavity(
    cursor: RefactoringCursor, row: int, variance: float
) -> RefactoringCavity:
    return RefactoringCavity(cursor.weights[row])


@jit(allocates=False)
def compute_refactoring_ratio(
    cursor: RefactoringCursor, row: int, cavity: RefactoringCavity, old: float, new: float
) -> tuple[float, float]:
    for index in range(len(cursor.workspace)):
        target = cursor.workspace[index, index:]
        source = cursor.covariance[index, index:]
        for column in range(len(target)):
            target[column] = source[column]
    cursor.variances[row] = new
    log_likelihood = factorize_with_noise(
        cursor.workspace, cursor.variances, cursor.residual, 0.0, cursor.proposed_weights
    )[0]
    cursor.variances[row] = old
    cursor.state[_PROPOSED] = log_likelihood
    solve_backward(cursor.workspace, cursor.proposed_weights[DATA])
    return log_likelihood - cursor.state[_CURRENT], cursor.proposed_weights[DATA, row]


@jit_row
def advance_refactoring_cursor(
    cursor: RefactoringCursor, row: int, cavity: RefactoringCavity, old: float, new: float
) -> None:
    if new != old:
        cursor.variances[row] = new
        cursor.state[_CURRENT] = cursor.state[_PROPOSED]
        for index in range(len(cursor.weights)):
            cursor.weights[index] = cursor.proposed_weights[DATA, index]
