"""Optimization of the parameters at fixed latent variables, and measures of the resulting mode."""

import math

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from gpoutlier.custom_steps.transitions.hmc import uses_gradient
from gpoutlier.custom_steps.transitions.indicator_prior import compute_rate_log_penalty
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.state import State

# Optimization stops when two iterations together gain less log density than the tolerance.
DEFAULT_TOLERANCE = 0.1
_MAX_ITERATIONS = 40
_FAILED_EVALUATION_PENALTY = 1e3

_GRADIENT_DIFFERENCE_STEP = 1e-4
_HESSIAN_DIFFERENCE_STEP = 0.02
_MAX_LAPLACE_SD = 2.0  # No prior is much wider, so this also bounds a flat direction.
_MAX_LAPLACE_PRECISION = 1e9


def optimize_position(
    initial_state: State,
    tolerance: float = DEFAULT_TOLERANCE,
    fixed_index: int | None = None,
    covariance_factor: Array | None = None,
) -> State:
    """Return the best state that L-BFGS evaluates. The coordinate `fixed_index` is not changed.

    `covariance_factor` preconditions the search, and cannot be combined with `fixed_index`.
    """
    size = len(initial_state.position)
    factor = np.eye(size) if covariance_factor is None else covariance_factor
    initial_log_density = initial_state.compute_log_density()
    best_state = initial_state
    history = [initial_log_density]

    def compute_loss(offset: Array) -> tuple[float, Array]:
        nonlocal best_state
        state = initial_state.with_position(initial_state.position + factor @ offset)
        log_density = state.compute_log_density()
        gradient = estimate_gradient(state) if log_density > -math.inf else None
        if gradient is None or not np.isfinite(gradient).all():
            return _FAILED_EVALUATION_PENALTY + abs(initial_log_density), np.zeros(size)
        if fixed_index is not None:
            gradient[fixed_index] = 0.0
        best_state = max(best_state, state, key=State.compute_log_density)
        return initial_log_density - log_density, -gradient @ factor

    # SciPy selects the callback's signature by the name of this parameter.
    def check_convergence(intermediate_result: OptimizeResult) -> None:
        history.append(best_state.compute_log_density())
        if len(history) > 2 and history[-1] - history[-3] < tolerance:
            raise StopIteration

    minimize(
        compute_loss,
        np.zeros(size),
        jac=True,
        method="L-BFGS-B",
        callback=check_convergence,
        options={"maxiter": _MAX_ITERATIONS},
    )
    return best_state


def estimate_gradient(state: State) -> Array:
    """Return the analytic gradient if the samplers use it, and otherwise forward differences."""
    if uses_gradient(state.posterior):
        return state.compute_gradient()
    positions = state.position + _GRADIENT_DIFFERENCE_STEP * np.eye(len(state.position))
    log_densities = [state.with_position(position).compute_log_density() for position in positions]
    return (np.array(log_densities) - state.compute_log_density()) / _GRADIENT_DIFFERENCE_STEP


def compute_laplace_factor(mode: State) -> Array:
    """Return a square root of the covariance of the Laplace approximation at `mode`."""
    mode_gradient = estimate_gradient(mode)
    positions = mode.position + _HESSIAN_DIFFERENCE_STEP * np.eye(len(mode.position))
    with np.errstate(invalid="ignore"):
        gradients = [estimate_gradient(mode.with_position(position)) for position in positions]
        precision = (mode_gradient - np.array(gradients)) / _HESSIAN_DIFFERENCE_STEP
        precision = np.nan_to_num(precision, posinf=0.0, neginf=0.0)
    eigenvalues, eigenvectors = np.linalg.eigh((precision + precision.T) / 2.0)
    eigenvalues = np.clip(abs(eigenvalues), _MAX_LAPLACE_SD**-2, _MAX_LAPLACE_PRECISION)
    return eigenvectors / np.sqrt(eigenvalues)


def compute_mode_score(state: State) -> float:
    """Return the log density with each row's latent variable summed out in turn, up to a constant.

    The joint density would favor modes whose latent variables have little uncertainty.
    """
    posterior = state.posterior
    if state.log_prior == -math.inf:
        return -math.inf
    if not posterior.noise_model.has_latent or state.factor.log_likelihood == -math.inf:
        return state.log_prior + state.factor.log_likelihood
    row_scores, errors, function_variances = state.compute_row_scores()
    variances = function_variances + state.terms.variances
    conditional_log_densities = -0.5 * (np.log(2.0 * np.pi * variances) + errors**2 / variances)
    # Passing a log likelihood prevents a factorization, which the log prior does not need.
    zero_latent = np.zeros_like(state.latent)
    log_prior = State(posterior, state.position, state.fixed, zero_latent, 0.0).log_prior
    if isinstance(posterior.noise_model, OutlierMixtureNoise):
        log_prior += compute_rate_log_penalty(state.terms.latent_prior, state.latent)
    correction = (row_scores.log_density - conditional_log_densities).sum()
    return float(log_prior + state.log_likelihood + correction)
