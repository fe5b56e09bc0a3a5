"""The noise models, and each row's density with its own latent variable integrated out.

A row's noise variance is base_variance + multiplier · variance_increment. Every noise model is a
finite mixture over multipliers: one, two, or a quadrature grid over a Student-t's log scale.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logsumexp

from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.numerics.exponential import compute_negative_exp
from gpoutlier.models.numerics.jit import get_broadcast_value, jit
from gpoutlier.models.parameters import ParameterSpec, Unit

OUTLIER_RATE_PRIOR = (1.0, 19.0)
STUDENT_OUTLIER_SCALE = 9.0  # a Student-t row is an outlier above three times the noise sd
LOG_SIGMA0 = ParameterSpec("log_sigma0", "ordinary noise, σ₀", Unit.RESPONSE)
LOG_SIGMA1 = ParameterSpec("log_sigma1", "an outlier's extra noise, σ₁", Unit.RESPONSE)

_MAX_LOG_SCALE = 28.0
_NO_INDICATORS = np.zeros(1, dtype=np.int64)
_INDICATOR_MULTIPLIERS = np.array([0.0, 1.0])

type LatentPrior = Array | tuple[float, float]


class VarianceMixture(NamedTuple):
    """The prior of a row's multiplier."""

    multipliers: Array
    log_weights: Array  # one row for each value of `indicators`
    first_outlier_index: int  # this multiplier and all later ones count as outliers
    indicators: Array = _NO_INDICATORS  # each row's own, which must not inform its prior


class RowScores(NamedTuple):
    log_density: Array
    outlier_probability: Array
    residual: Array  # the response minus the function's mean given all rows


@dataclass(frozen=True)
class NoiseModel(ABC):
    """How a per-row latent variable sets that row's noise variance."""

    name: ClassVar[str]
    has_latent: ClassVar[bool] = True
    latent_name: ClassVar[str]  # in the trace
    latent_dtype: ClassVar[type[np.generic]] = np.float64  # in a sampler's state
    storage_dtype: ClassVar[type[np.generic]] = np.float64  # in the trace
    parameter_specs: ClassVar[tuple[ParameterSpec, ...]] = (LOG_SIGMA0,)
    inlier_multiplier: ClassVar[float] = 0.0  # that of an ordinary measurement
    scoring_cost: ClassVar[int] = 1  # relative time to score the rows of one draw

    @abstractmethod
    def compute_multipliers(self, latent: Array) -> Array: ...

    @abstractmethod
    def create_latent(self, is_outlier: Array, log_variance_ratio: float) -> Array:
        """Return a latent vector in which the marked rows are outliers of about this size."""

    @abstractmethod
    def build_predictive_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        """Return the mixture for a new row."""

    def build_training_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        """Return the mixture for each training row, given the other rows' latent variables."""
        return self.build_predictive_mixture(prior, latent)

    def count_outliers(self, latent: Array) -> int:
        return int(np.count_nonzero(latent))

    def get_latent_prior(self, nu: float) -> tuple[float, float]:
        """Return the two prior parameters that the presets use."""
        return OUTLIER_RATE_PRIOR

    def split_variance(self, inlier: Array, outlier_excess: Array) -> tuple[Array, Array]:
        """Convert σ₀² and σ₁² to the base variance and the variance increment."""
        return inlier, outlier_excess


class GaussianNoise(NoiseModel):
    name = "gaussian"
    has_latent = False
    latent_name = ""

    def compute_multipliers(self, latent: Array) -> Array:
        return np.zeros(1)

    def create_latent(self, is_outlier: Array, log_variance_ratio: float) -> Array:
        return EMPTY

    def build_predictive_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        return VarianceMixture(np.zeros(1), np.zeros((1, 1)), 1)


class OutlierMixtureNoise(NoiseModel):
    """The latent variables are indicators with a shared Beta rate, which is integrated out."""

    name = "outlier"
    latent_name = "o"
    latent_dtype = np.int64
    storage_dtype = np.int8
    parameter_specs = (LOG_SIGMA0, LOG_SIGMA1)

    def compute_multipliers(self, latent: Array) -> Array:
        return latent

    def create_latent(self, is_outlier: Array, log_variance_ratio: float) -> Array:
        return is_outlier.astype(self.latent_dtype)

    def build_predictive_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        log_weights = _compute_indicator_log_weights(prior[0], prior[1], latent, len(latent))
        return VarianceMixture(_INDICATOR_MULTIPLIERS, log_weights, 1)

    def build_training_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        log_weights = _compute_indicator_log_weights(prior[0], prior[1], latent, len(latent) - 1)
        return VarianceMixture(_INDICATOR_MULTIPLIERS, log_weights, 1, latent)


class StudentTNoise(NoiseModel):
    """The latent variables are the logarithms of inverse-gamma multipliers of σ₀²."""

    name = "student"
    latent_name = "log_noise_scale"
    storage_dtype = np.float32
    inlier_multiplier = 1.0
    scoring_cost = 4  # each row is integrated over about sixty scales

    def compute_multipliers(self, latent: Array) -> Array:
        return np.exp(latent)

    def create_latent(self, is_outlier: Array, log_variance_ratio: float) -> Array:
        return is_outlier * log_variance_ratio

    def build_predictive_mixture(self, prior: LatentPrior, latent: Array) -> VarianceMixture:
        return _build_scale_quadrature(float(prior[0]), float(prior[1]))

    def count_outliers(self, latent: Array) -> int:
        return int(np.count_nonzero(latent > math.log(STUDENT_OUTLIER_SCALE)))

    def get_latent_prior(self, nu: float) -> tuple[float, float]:
        return nu / 2, nu / 2

    def split_variance(self, inlier: Array, outlier_excess: Array) -> tuple[Array, Array]:
        return np.zeros(1), inlier


def get_noise_model(name: str) -> NoiseModel:
    models = (GaussianNoise(), OutlierMixtureNoise(), StudentTNoise())
    return next(model for model in models if model.name == name)


@jit
def _compute_indicator_log_weights(
    alpha: float, beta: float, indicators: Array, other_row_count: int
) -> Array:
    log_weights = np.empty((2, 2))
    outlier_count = indicators.sum()
    for indicator in range(2):
        rate = (alpha + outlier_count - indicator) / (alpha + beta + other_row_count)
        log_weights[indicator, 0] = math.log1p(-rate)
        log_weights[indicator, 1] = math.log(rate)
    return log_weights


@lru_cache(maxsize=4)
def _build_scale_quadrature(shape: float, scale: float) -> VarianceMixture:
    """Apply the midpoint rule, which converges geometrically on this smooth integrand."""
    spacing = min(0.5, 0.75 / math.sqrt(shape + 0.5))
    threshold = math.log(STUDENT_OUTLIER_SCALE)
    lower_tail = math.log(scale / (shape + 20.0 + 6.0 * math.sqrt(shape)))
    min_log_scale = min(lower_tail, threshold - spacing)
    inlier_nodes = math.ceil((threshold - min_log_scale) / spacing)
    outlier_nodes = math.ceil((_MAX_LOG_SCALE + 12.0 / shape - threshold) / spacing)
    log_scales = threshold + spacing * (np.arange(-inlier_nodes, outlier_nodes) + 0.5)
    log_weights = -shape * log_scales - scale * np.exp(-log_scales)
    log_weights -= logsumexp(log_weights)
    return VarianceMixture(np.exp(log_scales), log_weights[None], inlier_nodes)


def score_rows(
    mixture: VarianceMixture,
    errors: Array,
    function_variances: Array,
    base_variance: Array,
    variance_increment: Array,
) -> RowScores:
    """Score rows whose function values are predicted with these errors and variances."""
    scores = _score_rows(*mixture, errors, function_variances, base_variance, variance_increment)
    return RowScores(*scores)


def draw_errors(
    mixture: VarianceMixture,
    function_variances: Array,
    base_variance: Array,
    variance_increment: Array,
    rng: np.random.Generator,
) -> Array:
    """Draw new errors from the distributions under which `score_rows` scores them."""
    errors = rng.standard_normal(len(function_variances))
    variances = function_variances, base_variance, variance_increment
    _scale_errors(*mixture, *variances, rng.random(len(errors)), errors)
    return errors


@jit
def _scale_errors(
    multipliers: Array,
    log_weights: Array,
    first_outlier_index: int,
    indicators: Array,
    function_variances: Array,
    base_variance: Array,
    variance_increment: Array,
    uniforms: Array,
    errors: Array,
) -> None:
    weights = np.exp(log_weights)
    for row in range(len(errors)):
        indicator = get_broadcast_value(indicators, row)
        node = 0
        total_weight = weights[indicator, 0]
        while total_weight < uniforms[row] and node < len(multipliers) - 1:
            node += 1
            total_weight += weights[indicator, node]
        variance = function_variances[row] + get_broadcast_value(base_variance, row)
        variance += multipliers[node] * get_broadcast_value(variance_increment, row)
        errors[row] *= math.sqrt(variance)


@jit
def _score_rows(
    multipliers: Array,
    log_weights: Array,
    first_outlier_index: int,
    indicators: Array,
    errors: Array,
    function_variances: Array,
    base_variance: Array,
    variance_increment: Array,
) -> Array:
    scores = np.empty((3, len(errors)))
    exponents = np.empty(len(multipliers))
    for row in range(len(errors)):
        indicator = get_broadcast_value(indicators, row)
        squared_error = errors[row] ** 2
        variance = function_variances[row] + get_broadcast_value(base_variance, row)
        increment = get_broadcast_value(variance_increment, row)
        max_exponent = -math.inf
        for node in range(len(multipliers)):
            exponents[node] = log_weights[indicator, node] - 0.5 * squared_error / (
                variance + multipliers[node] * increment
            )
            max_exponent = max(max_exponent, exponents[node])
        total_weight = outlier_weight = explained_weight = 0.0
        for node in range(len(multipliers)):
            precision = 1.0 / (variance + multipliers[node] * increment)
            weight = compute_negative_exp(max_exponent - exponents[node]) * math.sqrt(precision)
            total_weight += weight
            outlier_weight += weight if node >= first_outlier_index else 0.0
            explained_weight += weight * precision * function_variances[row]
        scores[0, row] = max_exponent + math.log(total_weight / math.sqrt(2.0 * math.pi))
        scores[1, row] = min(outlier_weight / total_weight, 1.0)
        scores[2, row] = errors[row] * (1.0 - explained_weight / total_weight)
    return scores
