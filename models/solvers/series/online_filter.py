"""A robust Kalman filter that continues a Matérn process and a linear basis over new readings.

The state's belief is that of the module `kalman`, and `means` is the d×p mean given each basis
column. Both are conditional on the p coefficients, whose own posterior is updated beside them.
"""

import math
from collections.abc import Iterable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import VarianceMixture
from gpoutlier.models.numerics.jit import jit, jit_row, to_float_array
from gpoutlier.models.solvers.series.basis_cursor import advance_means
from gpoutlier.models.solvers.series.kalman import MaternParameters, predict_belief, update_belief

_MIN_RELATIVE_PRECISION = 1e-12  # a reading with less than this of the function's is skipped


class Readings(NamedTuple):
    """Rows in time order. The coefficients of `basis` have independent standard normal priors."""

    times: Array
    residual: Array  # NaN for a row that is only predicted
    basis: Array
    variances: Array  # of the noise, before any multiple of an increment


class NoiseMixture(NamedTuple):
    """Component k adds `multipliers[k]` × (increment + `inflation` × the function's variance)."""

    prior: VarianceMixture
    increments: Array
    inflation: float


class _State(NamedTuple):
    belief: Array
    means: Array
    parameters: MaternParameters


class OnlineFilter:
    """The exact posterior after the training rows, which `advance` updates in place."""

    def __init__(
        self, state_dimension: int, parameters: MaternParameters, training: Iterable[Readings]
    ) -> None:
        self._time = -math.inf
        for index, chunk in enumerate(training):
            table = np.column_stack((chunk.residual, chunk.basis))
            width = table.shape[1]
            if index == 0:
                belief = np.zeros((state_dimension, state_dimension + 2))
                means = np.zeros((state_dimension, width - 1))
                self._state = _State(belief, means, parameters)
                gram = np.eye(width)
            gaps = self._consume_gaps(chunk.times)
            _whiten_rows(self._state, gaps, to_float_array(chunk.variances), table)
            gram += table.T @ table
        cholesky = cho_factor(gram[1:, 1:])
        self._coefficients = cho_solve(cholesky, gram[1:, 0])
        self._covariance = to_float_array(cho_solve(cholesky, np.eye(width - 1)))

    def copy(self) -> OnlineFilter:
        return deepcopy(self)

    def advance(self, readings: Readings, noise: NoiseMixture) -> tuple[Array, Array]:
        """Return the function's mean and variance at each row, given all earlier readings.

        A reading updates the filter in proportion to its probability of being ordinary, so even
        an arbitrarily large outlier has no effect.
        """
        predictions = np.empty((2, len(readings.times)))
        _filter_rows(
            self._state,
            self._coefficients,
            self._covariance,
            self._consume_gaps(readings.times),
            to_float_array(np.column_stack((readings.residual, readings.basis))),
            to_float_array(np.broadcast_to(readings.variances, len(readings.times))),
            to_float_array(np.broadcast_to(noise.increments, len(readings.times))),
            noise.inflation,
            noise.prior.multipliers,
            to_float_array(noise.prior.log_weights[0]),
            noise.prior.first_outlier_index,
            predictions,
        )
        return predictions[0], predictions[1]

    def _consume_gaps(self, times: Array) -> Array:
        gaps = np.diff(times, prepend=self._time)
        assert (gaps >= 0).all(), "times must be sorted, and must not precede earlier readings."
        self._time = times[-1]
        return gaps


@jit_row
def _predict_state(state: _State, gap: float, values: Array, innovations: Array) -> None:
    """Move over `gap`, and compute the innovations of the residual and the basis in `values`."""
    belief, means, parameters = state
    d = len(belief)
    advance_means(d, belief, means, values[1:], math.inf, gap, parameters)
    predict_belief(d, belief, gap, parameters)
    innovations[0] = values[0] - belief[0, d]
    for column in range(1, len(values)):
        innovations[column] = values[column] - means[0, column - 1]


@jit_row
def _update_state(state: _State, values: Array, variance: float) -> None:
    belief, means, parameters = state
    advance_means(len(belief), belief, means, values[1:], variance, 0.0, parameters)
    update_belief(len(belief), belief, values[0], variance)


@jit
def _whiten_rows(state: _State, gaps: Array, variances: Array, table: Array) -> None:
    """Replace each row of `table` with its standardized innovations."""
    innovations = np.empty(table.shape[1])
    for row in range(len(gaps)):
        _predict_state(state, gaps[row], table[row], innovations)
        scale = 1.0 / math.sqrt(state.belief[0, 0] + variances[row])
        _update_state(state, table[row], variances[row])
        for column in range(len(innovations)):
            table[row, column] = scale * innovations[column]


@jit_row
def _compute_inlier_precision(
    error: float,
    variance: float,
    increment: float,
    multipliers: Array,
    log_weights: Array,
    first_outlier_index: int,
) -> float:
    """Return the posterior mean of 1 / total variance, counting zero for an outlier."""
    max_exponent = -math.inf
    total_weight = inlier_precision = 0.0
    for node in range(len(multipliers)):
        precision = 1.0 / (variance + multipliers[node] * increment)
        exponent = log_weights[node] - 0.5 * error**2 * precision
        if exponent > max_exponent:
            rescaling = math.exp(max_exponent - exponent)
            total_weight *= rescaling
            inlier_precision *= rescaling
            max_exponent = exponent
        weight = math.exp(exponent - max_exponent) * math.sqrt(precision)
        total_weight += weight
        if node < first_outlier_index:
            inlier_precision += weight * precision
    return inlier_precision / total_weight


@jit
def _filter_rows(
    state: _State,
    coefficients: Array,
    covariance: Array,
    gaps: Array,
    table: Array,
    variances: Array,
    increments: Array,
    inflation: float,
    multipliers: Array,
    log_weights: Array,
    first_outlier_index: int,
    predictions: Array,
) -> None:
    belief = state.belief
    count = len(coefficients)
    gains = np.empty(count)
    innovations = np.empty(count + 1)
    loadings = innovations[1:]
    for row in range(len(gaps)):
        values = table[row]
        _predict_state(state, gaps[row], values, innovations)
        mean = belief[0, len(belief)]
        basis_variance = 0.0
        for j in range(count):
            gain = 0.0
            for k in range(count):
                gain += covariance[j, k] * loadings[k]
            gains[j] = gain
            mean += loadings[j] * coefficients[j]
            basis_variance += loadings[j] * gain
        variance = belief[0, 0] + max(basis_variance, 0.0)
        predictions[0, row] = mean
        predictions[1, row] = variance
        error = values[0] - mean
        increment = increments[row] + inflation * variance
        total = variance + variances[row]
        precision = _compute_inlier_precision(
            error, total, increment, multipliers, log_weights, first_outlier_index
        )
        if precision * total > _MIN_RELATIVE_PRECISION:  # false for a NaN reading
            _update_state(state, values, max(1.0 / precision - variance, variances[row]))
            for j in range(count):
                gain = gains[j] * precision
                coefficients[j] += gain * error
                for k in range(count):
                    covariance[j, k] -= gain * gains[k]
