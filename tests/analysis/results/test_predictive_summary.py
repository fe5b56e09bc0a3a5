"""Predictions under a power transform, against quadrature over the response."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from gpoutlier.analysis.preprocessing.response_bounds import ResponseBounds
from gpoutlier.analysis.preprocessing.transforms import Scaling
from gpoutlier.analysis.results.prediction.predictive_summary import (
    DrawPrediction,
    ResponseModel,
    summarize_predictions,
)
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.terms.power_transform import PowerTransform

SCALING = Scaling([0.0], [1.0], y_center=30.0, y_scale=10.0)
FUNCTION_VARIANCE = 0.02
NOISE_VARIANCE = 0.07
OUTLIER_VARIANCE = 9.0
OUTLIER_RATE = 1 / 20
MIXTURE = OutlierMixtureNoise().build_predictive_mixture((1.0, 19.0), np.zeros(0, dtype=np.int64))
GRID = np.linspace(-1500, 1500, 300_001)


def compute_density(transform, means, powers, variance):
    """Return the density on `GRID`, averaged over the draws, with a numerical Jacobian."""
    densities = []
    for mean, power in zip(means, powers, strict=True):
        transformed, _ = transform.apply((GRID - 30) / 10, power)
        slope = np.gradient(transformed, GRID)
        densities.append(stats.norm.pdf(transformed, mean, np.sqrt(variance)) * slope)
    return np.mean(densities, axis=0)


@pytest.mark.parametrize("sign", [1.0, -1.0])
@pytest.mark.parametrize("mean_power", [0.0, 0.5, 1.4])
def test_columns_match_quadrature(sign, mean_power):
    transform = PowerTransform(sign, origin=-3.0, pivot=3.0, gain=1.0, lower=0.01, upper=40.0)
    rng = np.random.default_rng(0)
    means = sign * rng.normal(1.0, 0.1, 6)
    powers = rng.normal(mean_power, 0.1, 6)
    grid_indices = np.searchsorted(GRID, 30 + sign * np.array([5.0, 40.0, 160.0]))
    variances = [np.full(3, each) for each in (FUNCTION_VARIANCE, NOISE_VARIANCE, OUTLIER_VARIANCE)]
    draws = [
        DrawPrediction(np.full(3, mean), *variances, 0.0, MIXTURE, power)
        for mean, power in zip(means, powers, strict=True)
    ]
    response_model = ResponseModel(SCALING, transform, ResponseBounds(), np.zeros(3))
    actual = summarize_predictions(draws, response_model, GRID[grid_indices])

    inlier_variance = FUNCTION_VARIANCE + NOISE_VARIANCE
    inlier = compute_density(transform, means, powers, inlier_variance)
    mean = np.average(GRID, weights=inlier)
    sd = np.sqrt(np.average((GRID - mean) ** 2, weights=inlier))
    assert_allclose(actual["mean"], mean, atol=1e-3 * sd)
    assert_allclose(actual["sd"], sd, rtol=1e-3)
    cdf = integrate.cumulative_trapezoid(inlier, GRID, initial=0)
    assert_allclose(np.interp(actual["lower"], GRID, cdf), 0.025, atol=1e-3)
    assert_allclose(np.interp(actual["upper"], GRID, cdf), 0.975, atol=1e-3)
    outlier = compute_density(transform, means, powers, inlier_variance + OUTLIER_VARIANCE)
    outlier_part = OUTLIER_RATE * outlier[grid_indices]
    total = outlier_part + (1 - OUTLIER_RATE) * inlier[grid_indices]
    assert_allclose(actual["log_density"], np.log(total), atol=1e-4)
    assert_allclose(actual["outlier_probability"], outlier_part / total, atol=1e-4)
