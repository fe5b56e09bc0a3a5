"""Every custom sampler must reproduce the reference posteriors."""

from functools import partial

import numpy as np
import pymc as pm
import pytest
import quadrature_reference
from reference_posteriors import (
    assert_matches_reference,
    assert_moments,
    assert_rates,
    load_dataset,
)

import gpoutlier
from gpoutlier.analysis.inference.samplers.registry import SAMPLER_REGISTRY
from gpoutlier.analysis.inference.samplers.tmcmc import run_tmcmc_sampler
from gpoutlier.custom_steps.adaptation import transition_schedule
from gpoutlier.custom_steps.sampler_names import CUSTOM_SAMPLERS
from gpoutlier.custom_steps.transitions import compiled_sweeps, independence, latent_updates
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")


def fit_dataset(name, sampler, draws):
    options = {"preset": "neal", "sampler": sampler, "draws": draws, "cores": 1, "seed": 1}
    return gpoutlier.fit(*load_dataset(name), **options)


@pytest.mark.parametrize("sampler", CUSTOM_SAMPLERS)
def test_sampler_matches_enumerated_posterior(sampler):
    draws = 2000 if sampler == "fast" else 4000
    assert_matches_reference(fit_dataset("ten_rows", sampler, draws), "ten_rows")


def test_tmcmc_matches_enumerated_posterior(monkeypatch):
    monkeypatch.setitem(SAMPLER_REGISTRY, "tmcmc", partial(run_tmcmc_sampler, particle_count=4096))
    assert_matches_reference(fit_dataset("ten_rows", "tmcmc", None), "ten_rows")


@pytest.mark.parametrize("name", ["five_predictors", "weak_noise", "no_outliers"])
def test_fast_sampler_matches_sampled_reference(name):
    assert_matches_reference(fit_dataset(name, "fast", 2000), name)


def test_expensive_factorization_shortens_warmup_on_any_core_count(monkeypatch):
    monkeypatch.setattr(transition_schedule, "EXPENSIVE_FACTORIZATION_COST", 0.0)
    X, y = load_dataset("five_predictors")
    serial = gpoutlier.fit(X, y, preset="neal", cores=1, seed=1)
    parallel = gpoutlier.fit(X, y, preset="neal", cores=2, seed=1)
    assert serial.converged
    assert serial.idata.attrs["tune"] < 250
    assert np.array_equal(serial.outlier_probability, parallel.outlier_probability)
    assert_matches_reference(serial, "five_predictors")


@pytest.mark.parametrize(
    ("module", "sampler"), [(independence, "fast"), (compiled_sweeps, "metropolis")]
)
def test_wrong_acceptance_ratio_fails_reference_check(module, sampler, monkeypatch):
    def accept_with_wrong_ratio(log_ratio, uniform):
        return accept_proposal(0.6 * log_ratio, uniform)

    # Only the uncompiled sweep looks up the replaced function.
    uncompiled_sweep = compiled_sweeps.sweep_indicators.py_func
    monkeypatch.setattr(latent_updates, "sweep_indicators", uncompiled_sweep)
    monkeypatch.setattr(module, "accept_proposal", accept_with_wrong_ratio)
    fit = fit_dataset("ten_rows", sampler, 1200)
    with pytest.raises(AssertionError, match=r": (mean|sd|rate)"):
        assert_matches_reference(fit, "ten_rows")


@pytest.mark.parametrize(
    ("sampler", "kernel_name"),
    [("fast", "matern12"), ("fast", "matern52"), *((name, "matern32") for name in CUSTOM_SAMPLERS)],
)
def test_sampler_on_series_matches_quadrature(sampler, kernel_name):
    with quadrature_reference.build_model(kernel_name):
        methods = gpoutlier.steps(sampler)
        assert methods[0].state_cache.posterior.solver.is_series != sampler.endswith("refactor")
        options = {"tune": 800, "chains": 2, "cores": 1, "random_seed": 2, "quiet": True}
        posterior = pm.sample(4000, step=methods, **options).posterior
    expected = quadrature_reference.compute_posterior(kernel_name)
    for name, (mean, sd) in expected.moments.items():
        assert_moments(posterior[name].values, mean, sd, label=name)
    assert_rates(posterior["o"].values, expected.outlier_probabilities)
