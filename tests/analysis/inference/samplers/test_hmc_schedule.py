"""The schedule for many parameters must reproduce a posterior that quadrature gives exactly."""

import numpy as np
import pymc as pm
import pytest
import quadrature_reference as reference
from reference_posteriors import assert_moments, assert_rates

import gpoutlier
from gpoutlier.custom_steps.adaptation import transition_schedule

SUMMAND_COUNT = 8


def add_normal_sum(name):
    """Add a sum of normal variables that has the prior of the reference model's parameter."""
    mean, sd = reference.PARAMETER_PRIOR
    summands = pm.Normal(f"{name}_summands", shape=SUMMAND_COUNT)
    return pm.Deterministic(name, mean + sd * summands.sum() / np.sqrt(SUMMAND_COUNT))


@pytest.mark.compiles
def test_hmc_schedule_matches_quadrature(monkeypatch):
    schedules = []
    build_schedule = transition_schedule._build_hmc_schedule

    def record_schedule(*rates):
        schedules.append(build_schedule(*rates))
        return schedules[-1]

    monkeypatch.setattr(transition_schedule, "_build_hmc_schedule", record_schedule)
    # Independence proposals suit this nearly normal posterior, so no rate may select them.
    monkeypatch.setattr(transition_schedule, "_LOCAL_STEP_ONSET_RATE", 1.01)
    with pm.Model():
        rho, sigma0 = (np.exp(add_normal_sum(name)) for name in reference.PARAMETER_NAMES)
        indicators = gpoutlier.OutlierIndicators("o", len(reference.Y), *reference.RATE_PRIOR)
        kernel = gpoutlier.Kernel(1, "matern32", 1.0, rho, reference.CONSTANT_VARIANCE)
        noise = {"sigma0": sigma0, "sigma1": reference.SIGMA1, "outliers": indicators}
        gpoutlier.OutlierGP("y", reference.X, kernel, observed=reference.Y, **noise)
        options = {"tune": 500, "chains": 2, "cores": 1, "random_seed": 2, "quiet": True}
        posterior = pm.sample(2500, step=gpoutlier.steps("fast"), **options).posterior
    assert schedules
    expected = reference.compute_posterior("matern32")
    for name, (mean, sd) in expected.moments.items():
        assert_moments(posterior[name].values, mean, sd, label=name)
    assert_rates(posterior["o"].values, expected.outlier_probabilities)
    # The likelihood does not depend on a difference of summands, which keeps its prior.
    summands = posterior["log_rho_summands"].values
    assert_moments(summands[..., 0] - summands[..., 1], 0.0, np.sqrt(2), label="difference")
