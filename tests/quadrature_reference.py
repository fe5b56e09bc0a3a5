"""An eight-row model whose posterior is computed by enumeration and quadrature."""

from functools import cache
from typing import NamedTuple

import dense_reference
import numpy as np
import pymc as pm
import reference_posteriors
from scipy import stats
from scipy.special import logsumexp, softmax

import gpoutlier
from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.posterior import Posterior

# The inputs are unsorted and have a tie. Rows 3 to 5 may or may not be a run of outliers.
X = np.array([0.0, 2.1, 0.5, 1.0, 1.2, 1.4, 2.1, 2.8])[:, None]
Y = np.array([0.1, 0.8, 0.4, 1.9, 2.1, 2.0, 1.0, 0.3])
SIGMA1 = 1.5
CONSTANT_VARIANCE = 4.0
RATE_PRIOR = (1, 4)
PARAMETER_NAMES = ("log_rho", "log_sigma0")
PARAMETER_PRIOR = (-1, 0.7)
GRID = np.linspace(-4.6, 2.6, 29)
INDICATORS, INDICATOR_LOG_PRIORS = reference_posteriors.enumerate_indicators(len(Y), *RATE_PRIOR)


class QuadraturePosterior(NamedTuple):
    moments: dict[str, tuple[float, float]]  # These are each parameter's mean and sd.
    outlier_probabilities: np.ndarray
    log_evidence: float


def build_model(kernel_name, *, is_student=False, row_count=8):
    with pm.Model() as model:
        rho, sigma0 = (np.exp(pm.Normal(name, *PARAMETER_PRIOR)) for name in PARAMETER_NAMES)
        if is_student:
            noise = {"scales": pm.InverseGamma("scales", 2, 2, shape=row_count)}
        else:
            indicators = gpoutlier.OutlierIndicators("o", row_count, *RATE_PRIOR)
            noise = {"outliers": indicators, "sigma1": SIGMA1}
        kernel = gpoutlier.Kernel(1, kernel_name, 1.0, rho, CONSTANT_VARIANCE)
        observed = Y[:row_count]
        gpoutlier.OutlierGP("y", X[:row_count], kernel, sigma0=sigma0, observed=observed, **noise)
    return model


def create_initial_state(model, position):
    posterior = Posterior(model, get_single_process(model))
    state = posterior.create_state_from_point(posterior.initial_point)
    return state.with_position(np.array(position))


def compute_covariance(kernel_name, log_rho, row_count=8):
    inputs = X[:row_count]
    return dense_reference.compute_kernel(
        kernel_name, inputs, inputs, constant=CONSTANT_VARIANCE, gamma=1.0, rho=np.exp(log_rho)
    )


def compute_indicator_log_likelihoods(kernel_name, log_rho, log_sigma0):
    """Return the log likelihood of each row of `INDICATORS`."""
    covariance = compute_covariance(kernel_name, log_rho)
    variances = np.exp(2 * log_sigma0) + SIGMA1**2 * INDICATORS
    return reference_posteriors.compute_log_likelihoods(covariance, Y, variances)


@cache
def compute_posterior(kernel_name):
    """Sum over every indicator vector at each point of the parameter grid."""
    log_likelihoods = np.array(
        [
            [compute_indicator_log_likelihoods(kernel_name, log_rho, log_sd) for log_sd in GRID]
            for log_rho in GRID
        ]
    )
    log_priors = stats.norm(*PARAMETER_PRIOR).logpdf(GRID) + np.log(GRID[1] - GRID[0])
    log_joint = log_likelihoods + INDICATOR_LOG_PRIORS
    log_joint += log_priors[:, None, None] + log_priors[None, :, None]
    weights = softmax(log_joint)
    moments = {}
    for name, summed_axes in zip(PARAMETER_NAMES, [(1, 2), (0, 2)], strict=True):
        marginal = weights.sum(summed_axes)
        mean = GRID @ marginal
        moments[name] = (mean, np.sqrt((GRID - mean) ** 2 @ marginal))
    return QuadraturePosterior(moments, weights.sum((0, 1)) @ INDICATORS, logsumexp(log_joint))
