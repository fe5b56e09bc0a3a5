"""An independence proposal is exact only if it draws from the density that it reports."""

import numpy as np
import pytest
import reference_posteriors
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from gpoutlier.custom_steps.proposals.indicator_proposal import IndicatorProposal
from gpoutlier.custom_steps.proposals.mixture_em import AuxiliaryComponent, fit_proposal
from gpoutlier.custom_steps.proposals.sinh_arcsinh import (
    fit_warp,
    unwarp_points,
    warp_point,
    warp_points,
)

HYPOTHESIS_SETTINGS = settings(max_examples=10, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)


def draw_skewed_points(rng, count=1500):
    first = np.log(rng.gamma(2.0, size=count))
    return np.column_stack([first, 30 + 0.5 * first + rng.exponential(size=count)])


@HYPOTHESIS_SETTINGS
@given(seed=SEEDS)
def test_warp_reduces_skew_and_has_correct_inverse_and_jacobian(seed):
    points = draw_skewed_points(np.random.default_rng(seed))
    warp = fit_warp(points, len(points))
    warped = warp_points(warp, points)
    assert np.all(abs(stats.skew(warped)) < 0.5 * abs(stats.skew(points)))
    assert_allclose(unwarp_points(warp, warped), points, atol=1e-9)
    differences = warp_points(warp, points[:1] + 1e-6) - warp_points(warp, points[:1] - 1e-6)
    expected = np.log(differences / 2e-6).sum()
    assert warp_point(warp, points[0], np.empty(2)) == pytest.approx(expected, abs=1e-6)


@HYPOTHESIS_SETTINGS
@given(seed=SEEDS)
def test_mixture_draws_match_its_density(seed):
    """Importance weights must average one for targets in the bulk and at an auxiliary component."""
    rng = np.random.default_rng(seed)
    auxiliary = AuxiliaryComponent(np.array([6.0, 20.0]), 0.3 * np.eye(2))
    mixture = fit_proposal(draw_skewed_points(rng), rng, [auxiliary]).mixture
    points = mixture.draw_points(rng, 40_000)
    for mean in ([0.3, 31.3], auxiliary.mean):
        target_log_densities = stats.multivariate_normal(mean, 0.1).logpdf(points)
        weights = np.exp(target_log_densities - mixture.evaluate_points(points)[0])
        assert abs(weights.mean() - 1) < 4 * weights.std() / np.sqrt(len(points)) < 0.15


@HYPOTHESIS_SETTINGS
@given(seed=SEEDS)
def test_indicator_draws_match_their_density(seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(200, 2))
    responsibilities = rng.dirichlet([1, 1], 200)
    outlier_probabilities = stats.norm.cdf(positions @ rng.normal(size=(2, 5)) - 0.5)
    proposal = IndicatorProposal(positions, responsibilities, outlier_probabilities)

    def repeat_first_point(count):
        return positions[[0] * count], responsibilities[[0] * count]

    vectors = reference_posteriors.enumerate_indicators(5)[0]
    log_probabilities = proposal.compute_log_densities(*repeat_first_point(len(vectors)), vectors)
    probabilities = np.exp(log_probabilities)
    assert probabilities.sum() == pytest.approx(1)

    draw_count = 20_000
    draws, log_densities = proposal.draw_indicators(*repeat_first_point(draw_count), rng)
    vector_indices = draws @ 2 ** np.arange(4, -1, -1)
    assert_allclose(np.exp(log_densities), probabilities[vector_indices])
    actual_counts = np.bincount(vector_indices, minlength=len(vectors))
    expected_counts = draw_count * probabilities
    assert np.all(abs(actual_counts - expected_counts) < 5 * np.sqrt(expected_counts) + 2)
