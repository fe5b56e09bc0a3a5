import dense_reference
import numpy as np
import pytensor
import pytest
from scipy import stats
from scipy.special import expit

from gpoutlier.models.nuts_reference import (
    NUGGET_FRACTION,
    build_reference,
    compute_matching_multipliers,
)
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.specification import ModelSpec


@pytest.mark.parametrize("kernel", ["squared-exponential", "matern32"])
@pytest.mark.compiles
def test_density_is_that_of_the_plain_model_times_the_jacobian(kernel):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, 2))
    y = rng.normal(size=6)
    guess = rng.random(6)
    z = rng.normal(size=6)
    model_spec = ModelSpec(ModelOptions("neal", kernel), 2)
    model, log_odds = build_reference(X, y, model_spec, guess)
    logs = np.array([0.3, -0.2, -1.0, 0.5])
    rate = expit(-2.0)
    evaluate = pytensor.function(model.value_vars, [model.logp(), log_odds], mode="FAST_COMPILE")
    actual, actual_odds = evaluate(*logs, -2.0, z)

    gamma, rho, sigma0, sigma1 = np.exp(logs)
    prior = dense_reference.compute_kernel(kernel, X, X, constant=100.0, gamma=gamma, rho=rho)
    prior += NUGGET_FRACTION * sigma0**2 * np.eye(6)
    inlier_variance = (1 - NUGGET_FRACTION) * sigma0**2
    rows = np.arange(6)
    mean, covariance = dense_reference.compute_conditional(
        prior, y, inlier_variance + guess * sigma1**2, rows, rows
    )
    factor = np.linalg.cholesky(covariance)
    f = mean + factor @ z
    inlier = (1 - rate) * stats.norm.pdf(y, f, np.sqrt(inlier_variance))
    outlier = rate * stats.norm.pdf(y, f, np.sqrt(inlier_variance + sigma1**2))
    expected = (
        stats.norm.logpdf(logs, [0, 0, -1, 1], 3).sum()
        + stats.beta.logpdf(rate, 1, 19)
        + np.log(rate * (1 - rate))
        + stats.multivariate_normal(cov=prior).logpdf(f)
        + np.log(np.diag(factor)).sum()
        + np.log(inlier + outlier).sum()
    )
    assert actual == pytest.approx(expected, abs=1e-6)
    assert actual_odds == pytest.approx(np.log(outlier / inlier), abs=1e-6)


def test_the_guess_matches_the_expected_precision():
    guess = compute_matching_multipliers(np.array([0.0, 0.5, 1.0]), variance_ratio=99.0)
    assert 1 / (1 + 99.0 * guess) == pytest.approx([1.0, 0.505, 0.01])
