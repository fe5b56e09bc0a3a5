"""Plain dense algebra that shares no code with the package: the reference for every fast path."""

import numpy as np
from scipy import stats

CORRELATIONS = {
    "squared-exponential": lambda r: np.exp(-(r**2)),
    "matern12": lambda r: np.exp(-r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}


def compute_kernel(name, left, right, *, constant, gamma, rho):
    distances = np.sqrt((((left[:, None] - right[None]) * rho) ** 2).sum(-1))
    return constant + gamma**2 * CORRELATIONS[name](distances)


def compute_log_likelihood(covariance, y, variances):
    return stats.multivariate_normal(cov=covariance + np.diag(variances)).logpdf(y)


def compute_conditional(covariance, y, variances, observed, targets):
    """Return the function's mean and covariance at `targets`, given y at the points `observed`."""
    cross = covariance[np.ix_(targets, observed)]
    total = covariance[np.ix_(observed, observed)] + np.diag(variances)
    gain = np.linalg.solve(total, cross.T).T
    return gain @ y, covariance[np.ix_(targets, targets)] - gain @ cross.T


def compute_leave_one_out(covariance, y, variances):
    rows = np.arange(len(y))
    errors = np.empty(len(y))
    function_variances = np.empty(len(y))
    for row in rows:
        others = rows[rows != row]
        mean, variance = compute_conditional(
            covariance, y[others], variances[others], others, [row]
        )
        errors[row] = y[row] - mean.item()
        function_variances[row] = variance.item()
    return errors, function_variances
