"""Sampling importance resampling, which converts draws from a proposal to draws from a target."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpoutlier.custom_steps.monte_carlo.validation import Seed, create_rng, require_real_array
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.validation import require_count

type LogDensity = ArrayLike | Callable[[Array], ArrayLike]

RESAMPLING_METHODS = ("multinomial", "systematic")
_EQUAL_WEIGHT_TOLERANCE = 1e-9
_DOMINANT_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class ResamplingResult:
    """The draws and weight diagnostics that `importance_resample` returns.

    Attributes
    ----------
    samples : ndarray
        The resampled draws, in random order along the first axis.
    indices : ndarray of int
        For each resampled draw, the index of the original draw that it copies.
    weights : ndarray
        The normalized importance weight of each original draw.
    ess : float
        The effective sample size of the weights, 1/Σω².
    pareto_k : float
        The shape of the weights' upper tail. The result is unreliable above 0.7. The value is NaN
        if there is no tail to fit.
    """

    samples: Array
    indices: Array
    weights: Array
    ess: float
    pareto_k: float


def importance_resample(
    samples: ArrayLike,
    log_target: LogDensity,
    log_proposal: LogDensity,
    *,
    size: int | None = None,
    method: str = "systematic",
    seed: Seed = None,
) -> ResamplingResult:
    """Resample draws from a proposal distribution so that they follow a target distribution.

    Parameters
    ----------
    samples : array_like
        The draws from the proposal, along the first axis.
    log_target, log_proposal : array_like or callable
        One log density per sample, or a function that maps all the samples to those values.
        Neither has to be normalized. A `log_target` of -inf gives a weight of zero.
    size : int, optional
        The number of draws to return. The default is the number of samples.
    method : {"systematic", "multinomial"}, default "systematic"
        Systematic resampling copies draw i `size`·ωᵢ times, rounded up or down. Multinomial
        resampling draws independently and has a higher variance.
    seed : int, numpy.random.SeedSequence or numpy.random.Generator, optional
        The source of random numbers.

    Returns
    -------
    ResamplingResult
        The resampled `samples` and their `indices`, with the `weights`, `ess` and `pareto_k`.

    Raises
    ------
    InputError
        If a log density is NaN or +inf, `log_proposal` is -inf, every weight is zero, or an
        argument has an invalid shape or value.
    """
    try:
        draws = np.asarray(samples)
    except ValueError as error:
        raise InputError("The samples must all have the same shape.") from error
    if draws.ndim == 0 or len(draws) == 0:
        raise InputError("samples must be an array with at least one sample on its first axis.")
    target = _evaluate_log_density(draws, log_target, "log_target")
    proposal = _evaluate_log_density(draws, log_proposal, "log_proposal")
    _raise_if_any(
        np.isneginf(proposal), "The proposal cannot have drawn these: log_proposal is -inf"
    )
    log_weights = target - proposal
    rng = create_rng(seed)
    indices = resample_indices(log_weights, len(draws) if size is None else size, rng, method)
    rng.shuffle(indices)  # Any slice of the result is then an unbiased sample too.
    return ResamplingResult(
        samples=draws[indices],
        indices=indices,
        weights=normalize_weights(log_weights),
        ess=compute_weight_ess(log_weights),
        pareto_k=estimate_pareto_k(log_weights),
    )


def normalize_weights(log_weights: ArrayLike) -> Array:
    """Return weights that sum to one. A log weight of -inf gives a weight of zero."""
    values = require_real_array(log_weights, "The log weights")
    if values.ndim != 1 or values.size == 0:
        raise InputError(
            f"The log weights must be a non-empty vector, not of shape {values.shape}."
        )
    _raise_if_any(np.isnan(values), "The log weight is NaN")
    _raise_if_any(np.isposinf(values), "The log weight is +inf")
    if values.max() == -np.inf:
        raise InputError("All weights are zero: the target density is zero at every sample.")
    weights = np.exp(values - values.max())
    return weights / weights.sum()


def compute_weight_ess(log_weights: ArrayLike) -> float:
    """Return the effective sample size 1/Σω², which is between 1 and the number of weights."""
    return float(1.0 / np.square(normalize_weights(log_weights)).sum())


def resample_indices(
    log_weights: ArrayLike, size: int, rng: np.random.Generator, method: str = "systematic"
) -> Array:
    """Draw `size` indices, among which index i has the expected count `size`·ωᵢ.

    Multinomial indices are independent. Systematic indices are sorted, and each count is the
    expected count rounded up or down.
    """
    size = require_count("size", size)
    if method not in RESAMPLING_METHODS:
        raise InputError(f"method must be {' or '.join(RESAMPLING_METHODS)}, not {method!r}.")
    cumulative_weights = np.cumsum(normalize_weights(log_weights))
    if method == "multinomial":
        uniforms = rng.random(size)
    else:
        uniforms = (np.arange(size) + rng.random()) / size
    # A value rounded up to 1 would select an index after the last positive weight.
    uniforms = np.minimum(uniforms, np.nextafter(1, 0))
    return np.searchsorted(cumulative_weights / cumulative_weights[-1], uniforms, side="right")


def estimate_pareto_k(log_weights: ArrayLike) -> float:
    """Return ArviZ's estimate of the weights' upper tail shape, or NaN if there is no tail."""
    from arviz_stats.base import array_stats

    weights = normalize_weights(log_weights)
    if weights.min() > (1 - _EQUAL_WEIGHT_TOLERANCE) * weights.max():
        return math.nan
    try:
        with np.errstate(all="ignore"):
            # With log_weights=True, ArviZ 1.3 fits the tail of the logarithms and returns k ≈ 0.
            shape = float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right"))
    except ValueError:  # There are fewer than 25 weights, or the largest ones are all equal.
        return math.nan
    # The fit also fails when one weight is so large that the others underflow.
    return math.inf if math.isnan(shape) and weights.max() > _DOMINANT_WEIGHT else shape


def _evaluate_log_density(draws: Array, log_density: LogDensity, name: str) -> Array:
    values = require_real_array(log_density(draws) if callable(log_density) else log_density, name)
    if values.shape not in {(len(draws),), (len(draws), 1)}:
        raise InputError(
            f"{name} must give one value for each of the {len(draws)} samples, "
            f"but has shape {values.shape}."
        )
    _raise_if_any(np.isnan(values), f"{name} is NaN")
    _raise_if_any(np.isposinf(values), f"{name} is +inf")
    return values.ravel()


def _raise_if_any(is_invalid: Array, message: str) -> None:
    if is_invalid.any():
        raise InputError(
            f"{message} for {is_invalid.sum()} of {is_invalid.size} samples, "
            f"first at index {is_invalid.argmax()}."
        )
