"""Each transition must leave the tempered posterior invariant."""

from typing import NamedTuple

import numpy as np
import pytest
import quadrature_reference
import reference_posteriors
from scipy.special import softmax

from gpoutlier import InputError
from gpoutlier.custom_steps.transitions import rate_jump
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.custom_steps.transitions.hmc import HmcSettings
from gpoutlier.custom_steps.transitions.indicator_prior import compute_flip_log_odds
from gpoutlier.custom_steps.transitions.latent_updates import (
    FlipSweep,
    ResidualSweep,
    RunSweep,
    ScaleSweep,
    create_sweep,
)
from gpoutlier.custom_steps.transitions.local import LocalTransition
from gpoutlier.custom_steps.transitions.rate_jump import RateJumpTransition
from gpoutlier.custom_steps.transitions.tail_jump import TailJumpTransition
from gpoutlier.models.noise_models import get_noise_model
from gpoutlier.models.options import NOISES

LOG_RHO = -1.0
LOG_SIGMA0 = -1.5


def run_chain(transitions, model, beta, draw_count):
    """Return the positions and latent variables of one chain, split into two halves."""
    rng = np.random.default_rng(3)
    state = quadrature_reference.create_initial_state(model, (LOG_RHO, LOG_SIGMA0))
    positions = []
    latents = []
    for _ in range(draw_count):
        for transition in transitions:
            state = transition(state, rng, beta)[0]
        positions.append(state.position)
        latents.append(state.latent)
    refactorized = state.with_position(state.position)
    assert state.log_likelihood == pytest.approx(refactorized.log_likelihood, abs=1e-8)
    shape = (2, draw_count // 2, -1)
    return np.reshape(positions, shape), np.reshape(latents, shape)


@pytest.mark.parametrize("beta", [1.0, 0.4])
@pytest.mark.parametrize(
    ("sweep", "kernel_name"),
    [
        (FlipSweep(), "squared-exponential"),
        (ResidualSweep(threshold=0.7, confidence=0.8), "squared-exponential"),
        (RunSweep(np.array([[0, 2, 5, 6], [6, 6, 8, 8]])), "matern32"),
    ],
)
def test_indicator_sweep_preserves_tempered_conditional(sweep, kernel_name, beta):
    log_likelihoods = quadrature_reference.compute_indicator_log_likelihoods(
        kernel_name, LOG_RHO, LOG_SIGMA0
    )
    weights = softmax(beta * log_likelihoods + quadrature_reference.INDICATOR_LOG_PRIORS)
    indicators = run_chain([sweep], quadrature_reference.build_model(kernel_name), beta, 16_000)[1]
    reference_posteriors.assert_rates(indicators, weights @ quadrature_reference.INDICATORS)


@pytest.mark.parametrize(("kernel_name", "beta"), [("squared-exponential", 1.0), ("matern32", 0.5)])
def test_scale_sweep_matches_quadrature(kernel_name, beta):
    row_count = 4
    grids = [np.linspace(-3, 9, 21)] * row_count
    log_scales = np.stack(np.meshgrid(*grids, indexing="ij"), -1).reshape(-1, row_count)
    log_likelihoods = reference_posteriors.compute_log_likelihoods(
        quadrature_reference.compute_covariance(kernel_name, LOG_RHO, row_count),
        quadrature_reference.Y[:row_count],
        np.exp(log_scales + 2 * LOG_SIGMA0),
    )
    log_priors = -(2 * log_scales + 2 * np.exp(-log_scales)).sum(axis=1)
    weights = softmax(beta * log_likelihoods + log_priors)
    means = weights @ log_scales
    sds = np.sqrt(weights @ (log_scales - means) ** 2)

    model = quadrature_reference.build_model(kernel_name, is_student=True, row_count=row_count)
    draws = run_chain([ScaleSweep()], model, beta, 10_000)[1]
    for row in range(row_count):
        reference_posteriors.assert_moments(draws[..., row], means[row], sds[row], 0.005)


def test_hmc_matches_quadrature():
    model = quadrature_reference.build_model("squared-exponential")
    hmc = LocalTransition(
        covariance_factor=np.array([[0.9, 0.0], [0.2, 0.8]]),
        step_size=2**-0.25 / 2,
        hmc_settings=HmcSettings(min_parameter_count=1),
    )
    state = quadrature_reference.create_initial_state(model, (LOG_RHO, LOG_SIGMA0))
    assert hmc(state, np.random.default_rng(0))[1].is_hmc
    positions = run_chain([FlipSweep(), hmc], model, 1.0, 5000)[0]
    expected = quadrature_reference.compute_posterior("squared-exponential")
    reference_posteriors.assert_moments(positions[..., 1], *expected.moments["log_sigma0"])


def check_rate_jumps(kernel_name):
    """No sweep runs, so only the jumps change the indicators."""
    model = quadrature_reference.build_model(kernel_name)
    jump = RateJumpTransition(np.array([[-1.3, -0.5], [-0.7, -1.5]]), np.array([[1, 12], [4, 9]]))
    random_walk = LocalTransition(0.7 * np.eye(2), step_size=1.5)
    positions, indicators = run_chain([jump, jump, random_walk], model, 1.0, 8000)
    expected = quadrature_reference.compute_posterior(kernel_name)
    for index, (mean, sd) in enumerate(expected.moments.values()):
        reference_posteriors.assert_moments(positions[..., index], mean, sd)
    reference_posteriors.assert_rates(indicators, expected.outlier_probabilities)


@pytest.mark.parametrize("kernel_name", ["squared-exponential", "matern32"])
def test_rate_jump_matches_quadrature(kernel_name):
    check_rate_jumps(kernel_name)


def test_rate_jump_with_wrong_ratio_fails_quadrature_check(monkeypatch):
    monkeypatch.setattr(rate_jump, "accept_proposal", lambda r, u: accept_proposal(0.6 * r, u))
    with pytest.raises(AssertionError, match=r": (mean|sd|rate)"):
        check_rate_jumps("matern32")


class GumbelState(NamedTuple):
    position: np.ndarray

    def with_position(self, position):
        return GumbelState(position)

    def compute_log_density(self, beta):
        return -np.sum(self.position + np.exp(-self.position))


def test_tail_jump_preserves_independent_draws():
    """The normal approximation is too narrow and off center, so that tails are often visited."""
    rng = np.random.default_rng(0)
    jump = TailJumpTransition(np.full(3, 0.3), 0.6 * np.tril(np.ones((3, 3))))
    before = rng.gumbel(size=(30_000, 3))
    after = np.array([jump(GumbelState(position), rng)[0].position for position in before])
    assert np.any(after != before, axis=1).mean() > 0.3
    for statistic in (np.positive, np.abs, lambda values: 1.0 * (values > 2)):
        changes = statistic(after) - statistic(before)
        standard_errors = changes.std(axis=0) / np.sqrt(len(changes))
        assert (abs(changes.mean(axis=0)) < 4 * standard_errors).all()


def test_flip_log_odds_match_beta_binomial_prior():
    indicators, log_priors = reference_posteriors.enumerate_indicators(4, 2.0, 5.0)
    for index, vector in enumerate(indicators):
        flipped_index = index ^ 1  # The last indicator is the lowest bit of the index.
        actual = compute_flip_log_odds(np.array([2.0, 5.0]), vector.sum(), 4, vector[-1])
        assert actual == pytest.approx(log_priors[flipped_index] - log_priors[index])


@pytest.mark.parametrize("name", NOISES)
def test_noise_model_has_sweep_if_it_has_latent_variables(name):
    noise_model = get_noise_model(name)
    assert (create_sweep(noise_model) is not None) == noise_model.has_latent


@pytest.mark.parametrize(
    ("option", "value"),
    [("threshold", 0), ("threshold", np.inf), ("threshold", "2"), ("confidence", 1.0)],
)
def test_residual_sweep_rejects_invalid_option(option, value):
    with pytest.raises(InputError, match=f"{option} must"):
        ResidualSweep(**{option: value})
