"""A proposal distribution for the indicator vector, conditional on the parameters.

Each row's odds come from a logistic regression on the parameters and on the responsibilities of the
parameter mixture. The rows share an unknown outlier rate, so the outlier count is overdispersed.
To reproduce that, all the odds of one indicator vector are multiplied by one of three multipliers.
"""

import math

import numpy as np
from scipy.special import expit, logit

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.exponential import compute_negative_exp
from gpoutlier.models.numerics.jit import ORDERED_FASTMATH, jit, to_float_array
from gpoutlier.models.numerics.lapack import add_multiple

_NEWTON_ITERATIONS = 6
_MAX_NEWTON_STEP_NORM = 2.0
_RIDGE_PENALTY = 0.5
_INTERCEPT_RIDGE_PENALTY = 1e-3
_RELATIVE_JITTER = 1e-6
_ABSOLUTE_JITTER = 1e-12
# Probabilities are clipped at this value over the row count, so that any vector can be proposed.
_TOTAL_CLIPPED_PROBABILITY = 0.02
_MAX_LOGIT = 12.0

# The log multipliers are the nodes of the three-point Gauss-Hermite rule.
_NODE_COUNT = 3
_NODES = 3.0**0.5 * np.array([-1.0, 0.0, 1.0])
_NODE_WEIGHTS = np.array([1.0, 4.0, 1.0]) / 6.0

# This many rows' normalizers can be multiplied without overflow, and so share one logarithm.
_ROWS_PER_LOGARITHM = 32
_NO_UNIFORMS = np.empty((0, 0))


class IndicatorProposal:
    """The regression is fitted to `probabilities`, which has one row for each of `positions`."""

    def __init__(self, positions: Array, responsibilities: Array, probabilities: Array) -> None:
        mean = positions.mean(axis=0)
        jitter = np.diag(_RELATIVE_JITTER * positions.var(axis=0) + _ABSOLUTE_JITTER)
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(positions.T) + jitter)).T
        features = np.column_stack(
            (np.ones(len(positions)), responsibilities, (positions - mean) @ whitening)
        )
        min_probability = _TOTAL_CLIPPED_PROBABILITY / probabilities.shape[1]
        targets = np.clip(probabilities, min_probability, 1.0 - min_probability)
        coefficients = _fit_logistic_regressions(features, targets)
        self._position_coefficients = to_float_array(whitening @ coefficients[-len(mean) :])
        # The responsibilities sum to one, so their coefficients can absorb the intercept.
        self._responsibility_coefficients = (
            coefficients[1 : -len(mean)] + coefficients[0] - mean @ self._position_coefficients
        )
        log_rate_sd = (1.0 + probabilities.sum(axis=1).mean()) ** -0.5
        self._odds_multipliers = np.exp(log_rate_sd * _NODES)

    def compute_log_densities(
        self, positions: Array, responsibilities: Array, indicators: Array
    ) -> Array:
        """Return the log probability of each row of `indicators` at the matching position."""
        return self._evaluate_vectors(positions, responsibilities, indicators, _NO_UNIFORMS)

    def draw_indicators(
        self, positions: Array, responsibilities: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return an indicator vector for each position, and its log probability."""
        row_count = self._position_coefficients.shape[1]
        indicators = np.empty((len(positions), row_count), dtype=np.int64)
        uniforms = rng.random((len(positions), row_count + 1))
        return indicators, self._evaluate_vectors(positions, responsibilities, indicators, uniforms)

    def _evaluate_vectors(
        self, positions: Array, responsibilities: Array, indicators: Array, uniforms: Array
    ) -> Array:
        return _evaluate_indicator_vectors(
            positions,
            responsibilities,
            self._position_coefficients,
            self._responsibility_coefficients,
            self._odds_multipliers,
            indicators,
            uniforms,
        )


@jit
def _evaluate_indicator_vectors(
    positions: Array,
    responsibilities: Array,
    position_coefficients: Array,
    responsibility_coefficients: Array,
    odds_multipliers: Array,
    indicators: Array,
    uniforms: Array,
) -> Array:
    """Return the log probability of each indicator vector.

    If `uniforms` is not empty, the vectors are first drawn into `indicators`. Its last column
    selects the odds multiplier.
    """
    vector_count, row_count = indicators.shape
    log_densities = np.empty(vector_count)
    logits = np.empty(row_count)
    odds = np.empty(row_count)
    log_terms = np.empty(_NODE_COUNT)
    for index in range(vector_count):
        vector = indicators[index]
        for row in range(row_count):
            logits[row] = 0.0
        for j in range(len(position_coefficients)):
            add_multiple(logits, positions[index, j], position_coefficients[j])
        for j in range(len(responsibility_coefficients)):
            add_multiple(logits, responsibilities[index, j], responsibility_coefficients[j])
        _compute_odds(logits, odds)

        if len(uniforms) > 0:
            selector = uniforms[index, row_count]
            if selector > 1.0 - _NODE_WEIGHTS[2]:
                multiplier = odds_multipliers[2]
            elif selector > _NODE_WEIGHTS[0]:
                multiplier = odds_multipliers[1]
            else:
                multiplier = odds_multipliers[0]
            for row in range(row_count):
                row_odds = multiplier * odds[row]
                vector[row] = 1 if uniforms[index, row] * (1.0 + row_odds) < row_odds else 0

        outlier_count = 0
        logit_sum = 0.0
        for row in range(row_count):
            outlier_count += vector[row]
            logit_sum += vector[row] * logits[row]
        for node in range(_NODE_COUNT):
            log_multiplier = math.log(odds_multipliers[node])
            log_terms[node] = math.log(_NODE_WEIGHTS[node]) + outlier_count * log_multiplier
            for start in range(0, row_count, _ROWS_PER_LOGARITHM):
                normalizer = 1.0
                for row in range(start, min(start + _ROWS_PER_LOGARITHM, row_count)):
                    normalizer *= 1.0 + odds_multipliers[node] * odds[row]
                log_terms[node] -= math.log(normalizer)
        max_term = max(log_terms[0], log_terms[1], log_terms[2])
        total = (
            math.exp(log_terms[0] - max_term)
            + math.exp(log_terms[1] - max_term)
            + math.exp(log_terms[2] - max_term)
        )
        log_densities[index] = logit_sum + max_term + math.log(total)
    return log_densities


@jit(allocates=False, fastmath=ORDERED_FASTMATH)
def _compute_odds(logits: Array, odds: Array) -> None:
    """Clip `logits` in place, and write their exponentials to `odds`."""
    for row in range(len(logits)):
        logits[row] = min(max(logits[row], -_MAX_LOGIT), _MAX_LOGIT)
        odds[row] = math.exp(_MAX_LOGIT) * compute_negative_exp(_MAX_LOGIT - logits[row])


def _fit_logistic_regressions(features: Array, targets: Array) -> Array:
    """Fit a ridge logistic regression to each column of `targets`, by damped Newton steps."""
    size = features.shape[1]
    coefficients = np.zeros((size, targets.shape[1]))
    coefficients[0] = logit(targets.mean(axis=0))
    penalties = np.append(_INTERCEPT_RIDGE_PENALTY, np.full(size - 1, _RIDGE_PENALTY))
    outer_products = (features[:, :, None] * features[:, None, :]).reshape(len(features), -1)
    for _ in range(_NEWTON_ITERATIONS):
        fitted = expit(features @ coefficients)
        gradients = (targets - fitted).T @ features - penalties * coefficients.T
        hessians = ((fitted * (1.0 - fitted)).T @ outer_products).reshape(-1, size, size)
        steps = np.linalg.solve(hessians + np.diag(penalties), gradients[..., None])[..., 0].T
        damping = np.maximum(1.0, np.linalg.norm(steps, axis=0) / _MAX_NEWTON_STEP_NORM)
        coefficients += steps / damping
    return coefficients
