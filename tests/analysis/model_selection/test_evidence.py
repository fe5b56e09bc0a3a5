import numpy as np
import pymc as pm
import pytest
from reference_posteriors import REFERENCES, load_dataset
from scipy import stats

import gpoutlier
from gpoutlier.analysis.parallel.chain_pool import force_workers
from gpoutlier.custom_steps.adaptation import transition_schedule

X, Y = load_dataset("ten_rows")
REFERENCE = REFERENCES["ten_rows"]


def assert_errors_are_calibrated(results, expected):
    chi_square = sum(((r.log_evidence - expected) / r.standard_error) ** 2 for r in results)
    lower, upper = stats.chi2.ppf([0.001, 0.999], len(results))
    assert lower < chi_square < upper


def test_evidence_matches_reference():
    result = gpoutlier.evidence(X, Y, preset="neal", particles=2048, cores=1, seed=0)
    error = abs(result.log_evidence - REFERENCE["log_evidence"])
    assert error < min(0.1, 4 * result.standard_error)


def test_standard_error_is_calibrated_over_seeds():
    options = {"preset": "neal", "noise": "gaussian", "particles": 512, "cores": 1}
    results = [gpoutlier.evidence(X, Y, seed=seed, **options) for seed in range(6)]
    assert_errors_are_calibrated(results, REFERENCE["log_evidence_gaussian_noise"])


@pytest.mark.parametrize("is_user_model", [False, True])
def test_evidence_matches_reference_where_tempering_lags(is_user_model):
    """These data have a phase transition, so TMCMC alone is nats too low with 256 particles."""
    data = load_dataset("five_predictors")
    arguments = [gpoutlier.build_model(*data, preset="neal")] if is_user_model else data
    result = gpoutlier.evidence(*arguments, preset="neal", particles=256, cores=1, seed=0)
    assert result.standard_error < 0.05
    expected = REFERENCES["five_predictors"]["log_evidence"]
    assert abs(result.log_evidence - expected) < 4 * np.hypot(result.standard_error, 0.015)


def test_bridge_sampling_alone_is_calibrated_over_seeds(monkeypatch):
    monkeypatch.setattr(transition_schedule, "EXPENSIVE_FACTORIZATION_COST", 0.0)
    results = [gpoutlier.evidence(X, Y, preset="neal", cores=1, seed=seed) for seed in range(6)]
    assert {result.stages for result in results} == {0}
    assert_errors_are_calibrated(results, REFERENCE["log_evidence"])


def test_evidence_is_in_response_units_and_independent_of_cores():
    options = {"noise": "student", "particles": 512, "seed": 0}
    result = gpoutlier.evidence(X, Y, cores=1, **options)
    with force_workers():
        assert gpoutlier.evidence(X, Y, cores=2, **options) == result
    rescaled = gpoutlier.evidence(5 * X, 1000 * Y + 3, cores=1, **options)
    difference = rescaled.log_evidence - result.log_evidence + 10 * np.log(1000)
    assert abs(difference) < 4 * np.hypot(result.standard_error, rescaled.standard_error)


def test_evidence_of_conjugate_user_model_matches_closed_form():
    """Normal data with a conjugate prior are Student-t once the parameters are integrated out."""
    design = np.random.default_rng(0).normal(size=(10, 6))
    options = {"particles": 1024, "seed": 0}
    with pm.Model():
        variance = pm.InverseGamma("variance", 3, 2)
        weights = pm.Normal("weights", 0, np.sqrt(variance), shape=6)
        pm.Normal("y", design @ weights, np.sqrt(variance), observed=Y)
        result = gpoutlier.evidence(cores=1, **options)
        with force_workers():
            assert gpoutlier.evidence(cores=2, **options) == result
    expected = stats.multivariate_t(shape=(np.eye(10) + design @ design.T) * 2 / 3, df=6).logpdf(Y)
    assert abs(result.log_evidence - expected) < 4 * result.standard_error < 0.5


def test_evidence_accepts_unnormalized_prior_density():
    def draw_normal(rng=None, size=None):
        return rng.normal(size=size)

    with pm.Model():
        center = pm.CustomDist("center", logp=lambda value: -(value**2) / 2, random=draw_normal)
        pm.Normal("y", center, 1, observed=Y)
        result = gpoutlier.evidence(particles=512, cores=1, seed=0)
    expected = stats.multivariate_normal(cov=np.eye(10) + 1).logpdf(Y)
    assert abs(result.log_evidence - expected) < 4 * result.standard_error < 0.5


@pytest.mark.parametrize(
    ("prior", "parameters", "message"),
    [(pm.Flat, (), "drawn from"), (pm.Poisson, (3.0,), "discrete")],
)
def test_evidence_rejects_unsupported_priors(prior, parameters, message):
    with pm.Model() as model:
        pm.Normal("y", prior("center", *parameters), pm.HalfNormal("sd"), observed=Y)
    with pytest.raises(gpoutlier.InputError, match=message):
        gpoutlier.evidence(model)
