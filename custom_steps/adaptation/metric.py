"""The metric of HMC, estimated from both the draws and their gradients."""

import numpy as np

from gpoutlier.models.array_types import Array

_SHRINKAGE_DRAWS_PER_DIMENSION = 0.5


def balance_metric(covariance_factor: Array, gradients: Array) -> Array:
    """Return a square root of the geometric mean of cov(draws) and cov(gradients)⁻¹.

    The two are equal for a normal posterior. Otherwise the first ignores the steep regions that
    limit the step size, and the second ignores the long tails.
    """
    whitened = gradients[np.isfinite(gradients).all(axis=1)] @ covariance_factor
    draw_count, size = whitened.shape
    prior_count = _SHRINKAGE_DRAWS_PER_DIMENSION * size
    information = (whitened.T @ whitened + prior_count * np.eye(size)) / (draw_count + prior_count)
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    return covariance_factor @ (eigenvectors * eigenvalues**-0.25)
