"""Shifts and runs must be sampled from the posterior that enumeration and dense algebra give."""

from itertools import product

import dense_reference
import numpy as np
import pytest
import reference_posteriors
from scipy.special import softmax

from gpoutlier.custom_steps.transitions import shift_update
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.custom_steps.transitions.latent_updates import FlipSweep
from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.presets import build_preset_model
from gpoutlier.models.specification import ModelSpec
from gpoutlier.models.terms.extension import ModelExtension, RowCovariates
from gpoutlier.models.terms.step_events import ShiftWindow

pytestmark = pytest.mark.compiles

X = np.array([0.0, 0.5, 0.2, 0.8, 1.0, 1.3, 1.5])[:, None]
Y = np.array([0.1, 0.9, -0.1, 1.5, 1.4, 2.4, 2.2])
# The estimates are deliberately wrong, since they must affect only the efficiency.
WINDOWS = (
    ShiftWindow((0.5, 0.8, 1.0), (0.1, 0.1, 0.7)),
    ShiftWindow((1.3,), (0.9,)),
    ShiftWindow((0.5, 0.8), (0.6, 0.1), ends=(1.0, 1.3)),
)
TERMS = SeriesTerms(0, step_sd=1.2, shift_windows=WINDOWS, shift_log_odds=-1.0)
STEP_COUNTS = np.array([1, 1, 1, 1, 2, 2])  # of each indicator
DRAW_COUNT = 12_000


def compute_event_covariance(indicators):
    starts, ends = np.array([0.5, 0.8]), np.array([1.0, 1.3])
    offsets = (starts <= X) & (ends >= X)
    tilts = 0.3 * offsets * (X - (starts + ends) / 2) / (ends - starts)
    basis = TERMS.step_sd * np.hstack([np.array(TERMS.shift_times) <= X, offsets, tilts])
    return basis * np.append(indicators, indicators[-2:]) @ basis.T


def create_state(kernel_name):
    options = ModelOptions(kernel=kernel_name)
    model_spec = ModelSpec(options, 1, extension=ModelExtension(), series_terms=TERMS)
    design = model_spec.extension.build_design(X, RowCovariates(*np.zeros((2, len(Y)))))
    model = build_preset_model(X, Y, model_spec, design)
    posterior = Posterior(model, get_single_process(model))
    point = posterior.initial_point | {"log_gamma": np.array(-1.0), "log_rho": np.zeros(1)}
    return posterior.create_state_from_point(point)


def enumerate_posterior(kernel_name, state):
    """Return the probability of each shift and run, and then that of each outlier."""
    shifts = np.array(list(product((0, 1), repeat=len(STEP_COUNTS))))
    indicators, log_priors = reference_posteriors.enumerate_indicators(len(Y))
    variances = state.terms.base_variance + indicators * state.terms.variance_increment
    kernel = dense_reference.compute_kernel(
        kernel_name, X, X, constant=100.0, gamma=np.exp(-1.0), rho=1.0
    )
    log_densities = [
        reference_posteriors.compute_log_likelihoods(
            kernel + compute_event_covariance(each), Y, variances
        )
        + log_priors
        + TERMS.shift_log_odds * each @ STEP_COUNTS
        for each in shifts
    ]
    weights = softmax(log_densities)
    return np.append(weights.sum(axis=1) @ shifts, weights.sum(axis=0) @ indicators)


def check_shift_rates(kernel_name):
    rng = np.random.default_rng(0)
    state = create_state(kernel_name)
    expected = enumerate_posterior(kernel_name, state)
    transition = shift_update.ShiftTransition(WINDOWS)
    draws = []
    for _ in range(DRAW_COUNT):
        state = FlipSweep()(transition(state, rng)[0], rng)[0]
        draws.append(np.append(state.fixed, state.latent))
    reference_posteriors.assert_rates(np.reshape(draws, (2, DRAW_COUNT // 2, -1)), expected)


@pytest.mark.parametrize("kernel_name", ["matern32", "squared-exponential"])
def test_shifts_and_outliers_match_enumeration(kernel_name):
    check_shift_rates(kernel_name)


@pytest.mark.parametrize("kernel_name", ["matern32", "squared-exponential"])
def test_prediction_omits_the_offset_of_a_run(kernel_name):
    state = create_state(kernel_name)
    indicators = np.array([0.0, 0.0, 0.0, 0.0, 1.0, 0.0])
    state = state.posterior.create_state(state.position, state.latent, indicators)
    kernel = dense_reference.compute_kernel(
        kernel_name, X, X, constant=100.0, gamma=np.exp(-1.0), rho=1.0
    )
    covariance = kernel + compute_event_covariance(indicators) + np.diag(state.terms.variances)
    gains = np.linalg.solve(covariance, kernel).T
    mean, variance = state.factor.predict(X)
    assert mean == pytest.approx(gains @ Y)
    assert variance == pytest.approx(np.diag(kernel - gains @ kernel))
    is_in_run = state.posterior.detect_run_rows(state.terms.covariance)
    assert X[is_in_run].ravel().tolist() == [0.5, 0.8, 1.0]


def test_wrong_acceptance_ratio_fails_enumeration_check(monkeypatch):
    monkeypatch.setattr(shift_update, "accept_proposal", lambda r, u: accept_proposal(0.6 * r, u))
    with pytest.raises(AssertionError, match=": rate"):
        check_shift_rates("matern32")
