"""The covariance's constant term c·11ᵀ, integrated analytically: inside C it would cost digits.

Solvers work with C alone, on two right-hand sides: the residual r and a vector of ones.
`ones_form` stands for 1ᵀC⁻¹1, `mixed_form` for 1ᵀC⁻¹r and `data_form` for rᵀC⁻¹r.
"""

import math

from gpoutlier.models.numerics.jit import jit_row

# Every cursor's `state` begins with these two quadratic forms.
ONES_FORM = 0
MIXED_FORM = 1


@jit_row
def compute_intercept(constant: float, ones_form: float, mixed_form: float) -> tuple[float, float]:
    """Return the posterior mean and variance of the function's intercept."""
    variance = constant / (1.0 + constant * ones_form)
    return variance * mixed_form, variance


@jit_row
def compute_log_likelihood(
    row_count: int,
    log_determinant: float,
    data_form: float,
    constant: float,
    ones_form: float,
    mixed_form: float,
) -> float:
    """Return the Gaussian log density from log|C| and the forms, or -inf if it is not finite."""
    explained = compute_intercept(constant, ones_form, mixed_form)[0] * mixed_form
    total = row_count * math.log(2.0 * math.pi) + log_determinant + math.log1p(constant * ones_form)
    total += data_form - explained
    return -0.5 * total if abs(total) < math.inf else -math.inf


def compute_constant_gradient(constant: float, ones_form: float, mixed_form: float) -> float:
    """Return the log likelihood's derivative with respect to the constant's variance."""
    shrinkage = 1.0 / (1.0 + constant * ones_form)
    return 0.5 * shrinkage * (shrinkage * mixed_form**2 - ones_form)
