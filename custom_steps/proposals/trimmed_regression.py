"""Least trimmed squares, a linear fit that tolerates almost half outliers, even at high leverage.

It only supplies an initial point, so it never changes a posterior.
"""

import numpy as np

from gpoutlier.models.array_types import Array

_SUBSET_COUNT = 300
_CONCENTRATION_STEPS = 3
_MAX_ROWS = 400
_MAX_BATCH_CELLS = 2e7
_RIDGE = 1e-8


def compute_trimmed_residuals(inputs: Array, response: Array) -> Array:
    """Return the residuals of the best fit that concentration from random subsets reaches."""
    rng = np.random.default_rng(0)
    design = np.column_stack((np.ones(len(inputs)), inputs))
    rows = rng.permutation(len(design))[:_MAX_ROWS]
    X = design[rows]
    y = response[rows]
    row_count, column_count = X.shape
    subset_count = int(np.clip(_MAX_BATCH_CELLS / (row_count * column_count**2), 1, _SUBSET_COUNT))
    kept_count = min((row_count + column_count + 1) // 2, row_count)
    squares = rng.random((subset_count, row_count))  # the first subsets are random and minimal
    for size in (min(column_count, row_count), *[kept_count] * _CONCENTRATION_STEPS):
        subsets = np.argpartition(squares, size - 1, axis=1)[:, :size]
        transposed = X[subsets].transpose(0, 2, 1)
        gram = transposed @ X[subsets]
        ridge = _RIDGE * gram.diagonal(axis1=1, axis2=2)[..., None] + _RIDGE
        coefficients = np.linalg.solve(
            gram + ridge * np.eye(column_count), transposed @ y[subsets, None]
        )[..., 0]
        squares = (y - coefficients @ X.T) ** 2
    trimmed_sums = np.sort(squares, axis=1)[:, :kept_count].sum(axis=1)
    return response - design @ coefficients[trimmed_sums.argmin()]
