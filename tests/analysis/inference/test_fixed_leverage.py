"""Fits of long seasonal series, whose sampler may hold the basis's leverage fixed."""

import numpy as np
import pytest
from reference_posteriors import MAX_STANDARD_ERRORS, compute_mcse
from scipy.signal import lfilter

import gpoutlier
from gpoutlier.custom_steps.adaptation import transition_schedule
from gpoutlier.models.solvers.series.state_space_basis import BasisFactor, BasisSolver

pytestmark = [pytest.mark.compiles, pytest.mark.filterwarnings("ignore:NOT CONVERGED")]

TIMES = np.arange(1000.0)


def fit_series(variation, period):
    rng = np.random.default_rng(0)
    y = 3 * np.sin(2 * np.pi * TIMES / period) + variation + 0.3 * rng.normal(size=len(TIMES))
    y[::37] += rng.normal(0, 3, len(y[::37]))
    return gpoutlier.fit(TIMES, y, periods=[period], draws=400, cores=1, seed=0, progressbar=False)


def count_approximations(monkeypatch):
    """Return a list that receives each leverage with which a gradient is approximated."""
    calls = []
    approximate = BasisFactor.approximate_gradient

    def record_call(factor, leverage):
        calls.append(leverage)
        return approximate(factor, leverage)

    monkeypatch.setattr(BasisFactor, "approximate_gradient", record_call)
    return calls


def test_posterior_equals_that_with_the_coefficients_always_integrated_out(monkeypatch):
    variation = lfilter([0.4], [1, -1.0, 0.25], np.random.default_rng(1).normal(size=len(TIMES)))
    # Every iteration then has an HMC step.
    monkeypatch.setattr(transition_schedule, "_LOCAL_STEP_ONSET_RATE", 2.0)
    calls = count_approximations(monkeypatch)
    actual = fit_series(variation, 20).get_scalar_draws()
    assert len(calls) > 1000
    monkeypatch.setattr(BasisSolver, "has_low_leverage", False)
    expected = fit_series(variation, 20).get_scalar_draws()
    for name, draws in actual.items():
        error = np.hypot(compute_mcse(draws), compute_mcse(expected[name]))
        assert abs(draws.mean() - expected[name].mean()) < MAX_STANDARD_ERRORS * error, name


def test_inaccurate_leverage_is_only_tested_and_never_used(monkeypatch):
    measure = BasisFactor.measure_leverage

    def measure_wrongly(factor):
        leverage = measure(factor)
        return leverage and leverage._replace(log_rho_derivative=100.0)

    monkeypatch.setattr(BasisFactor, "measure_leverage", measure_wrongly)
    calls = count_approximations(monkeypatch)
    fit = fit_series(np.sin(TIMES / 70), 20)
    assert 0 < len(calls) <= fit.idata.attrs["tune"]
