"""Reference posteriors, and the assertions that compare a sampler's draws with them."""

import json
from itertools import product
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import betaln

DATA_DIRECTORY = Path(__file__).parent / "data"
REFERENCES = json.loads((DATA_DIRECTORY / "posteriors.json").read_text())

# The error of the enumerated reference is absolute. The error of a sampled reference is absolute
# for probabilities, and in posterior standard deviations for parameters.
ENUMERATED_ERROR = 0.005
SAMPLED_ERROR = 0.02
MAX_STANDARD_ERRORS = 4
MIN_BULK_ESS = 60


def load_dataset(name):
    """Return the predictors and the response of the table `name`."""
    table = np.loadtxt(DATA_DIRECTORY / f"{name}.txt")
    return table[:, :-1], table[:, -1]


def compute_mcse(draws, method="mean"):
    """Return the Monte Carlo standard error of `draws`, which has the shape (chain, draw)."""
    return float(array_stats.mcse(draws.astype(float), chain_axis=0, draw_axis=1, method=method))


def assert_moments(draws, mean, sd, reference_error=0.0, label=""):
    """Assert that `draws` has this `mean` and `sd`, within Monte Carlo error."""
    mean_tolerance = MAX_STANDARD_ERRORS * compute_mcse(draws) + reference_error
    assert abs(draws.mean() - mean) < mean_tolerance, f"{label}: mean"
    sd_tolerance = MAX_STANDARD_ERRORS * compute_mcse(draws, "sd") + reference_error
    assert abs(draws.std() - sd) < sd_tolerance, f"{label}: sd"


def assert_rates(indicators, rates, reference_error=0.0, estimates=None):
    """Assert that `estimates`, by default the means of `indicators`, match `rates`.

    `indicators` has the shape (chain, draw, row). The MCSE of a rarely set indicator is too low,
    so the binomial standard error is a lower bound.
    """
    for row, rate in enumerate(rates):
        draws = indicators[..., row]
        binomial_error = np.sqrt(max(rate * (1 - rate), 1 / draws.size) / draws.size)
        tolerance = MAX_STANDARD_ERRORS * max(compute_mcse(draws), binomial_error) + reference_error
        actual = draws.mean() if estimates is None else estimates[row]
        assert abs(actual - rate) < tolerance, f"row {row}: rate"


def assert_matches_reference(fit, name):
    """Assert that the parameters and outlier probabilities of `fit` match the reference `name`."""
    reference = REFERENCES[name]
    posterior = fit.idata.posterior
    is_enumerated = name == "ten_rows"
    for variable, sd in reference["sd"].items():
        error = ENUMERATED_ERROR if is_enumerated else 2 * SAMPLED_ERROR * sd
        assert_moments(posterior[variable].values, reference["mean"][variable], sd, error, variable)
    error = ENUMERATED_ERROR if is_enumerated else SAMPLED_ERROR
    rates = reference["outlier_probability"]
    assert_rates(posterior["o"].values, rates, error)
    assert_rates(posterior["o"].values, rates, error, fit.outlier_probability)
    assert fit.idata.attrs["ess_bulk"] > MIN_BULK_ESS, "ess_bulk is too low to detect an error"


def enumerate_indicators(row_count, alpha=1, beta=19):
    """Return every indicator vector, and its log probability under the beta-binomial prior."""
    indicators = np.array(list(product((0, 1), repeat=row_count)))
    counts = indicators.sum(axis=1)
    return indicators, betaln(alpha + counts, beta + row_count - counts) - betaln(alpha, beta)


def compute_log_likelihoods(covariance, y, variances):
    """Return the log likelihood of `y` for each row of noise variances in `variances`."""
    covariances = covariance + variances[..., None] * np.eye(len(y))
    quadratic_forms = np.linalg.solve(covariances, y) @ y
    log_determinants = np.linalg.slogdet(covariances)[1]
    return -0.5 * (log_determinants + quadratic_forms + len(y) * np.log(2 * np.pi))
