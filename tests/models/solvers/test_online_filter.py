"""Tests of the online filter against dense Gaussian conditioning."""

import math

import numpy as np
import pytest

from gpoutlier.models.noise_models import VarianceMixture
from gpoutlier.models.solvers.series.online_filter import NoiseMixture, OnlineFilter, Readings

GAMMA, RHO = PARAMETERS = np.array([1.3, 0.7])
TRAINING_COUNT = 30
ROW_COUNT = 50
OUTLIER_RATE = 0.05
INCREMENT = 4.0
INFLATION = 64.0
GAUSSIAN = VarianceMixture(np.zeros(1), np.zeros((1, 1)), 1)
MIXTURE = VarianceMixture(np.array([0.0, 1.0]), np.log([[1 - OUTLIER_RATE, OUTLIER_RATE]]), 1)


def generate_readings():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 10, ROW_COUNT))
    times[40] = times[39]
    basis = np.column_stack([np.full(ROW_COUNT, 10.0), times, np.sin(3 * times), times > 4])
    residual = np.sin(times) + 0.2 * rng.standard_normal(ROW_COUNT)
    return Readings(times, residual, basis, rng.uniform(0.02, 0.06, ROW_COUNT))


def run_filter(order, readings, mixture):
    def select(start, stop):
        return Readings(*(values[start:stop] for values in readings))

    online_filter = OnlineFilter(order, PARAMETERS, [select(0, 11), select(11, TRAINING_COUNT)])
    noise = NoiseMixture(mixture, np.array([INCREMENT]), INFLATION)
    parts = [online_filter.advance(select(*span), noise) for span in [(30, 37), (37, ROW_COUNT)]]
    return np.hstack(parts)


def condition_densely(order, readings, is_robust):
    """Predict each new row from the earlier ones, each with its effective noise variance."""
    times, residual, basis, variances = readings
    variances = variances.copy()
    u = math.sqrt(2 * order - 1) * RHO * abs(times[:, None] - times)
    polynomial = [1.0, 1.0 + u, 1.0 + u + u**2 / 3.0][order - 1]
    covariance = GAMMA**2 * polynomial * np.exp(-u) + basis @ basis.T
    used = list(range(TRAINING_COUNT))
    predictions = []
    for row in range(TRAINING_COUNT, ROW_COUNT):
        matrix = covariance[np.ix_(used, used)] + np.diag(variances[used])
        weights = np.linalg.solve(matrix, covariance[used, row])
        mean = weights @ residual[used]
        variance = covariance[row, row] - weights @ covariance[used, row]
        predictions.append((mean, variance))
        if np.isnan(residual[row]):
            continue
        used.append(row)
        if is_robust:
            totals = variance + variances[row] + np.array([0.0, INCREMENT + INFLATION * variance])
            densities = np.exp(-0.5 * (residual[row] - mean) ** 2 / totals) / np.sqrt(totals)
            densities *= [1 - OUTLIER_RATE, OUTLIER_RATE]
            variances[row] = totals[0] * densities.sum() / densities[0] - variance
    return np.array(predictions).T


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("is_robust", [False, True])
def test_predictions_equal_dense_conditioning(order, is_robust):
    readings = generate_readings()
    readings.residual[35] = np.nan
    readings.residual[42] += 1.0
    actual = run_filter(order, readings, MIXTURE if is_robust else GAUSSIAN)
    np.testing.assert_allclose(actual, condition_densely(order, readings, is_robust), rtol=1e-6)


@pytest.mark.parametrize("value", [50.0, -1e9, 1e300, np.inf])
def test_a_gross_outlier_is_equivalent_to_a_missing_reading(value):
    readings = generate_readings()
    readings.residual[35] = np.nan
    expected = run_filter(2, readings, MIXTURE)
    readings.residual[35] = value
    np.testing.assert_allclose(run_filter(2, readings, MIXTURE), expected, rtol=1e-12)
