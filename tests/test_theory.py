"""One numerical check for each proof in docs/theory.md."""

import itertools

import numpy as np
import pytest
from scipy import stats

from gpoutlier.custom_steps.monte_carlo import simulated_annealing
from gpoutlier.custom_steps.monte_carlo.importance_resampling import (
    RESAMPLING_METHODS,
    importance_resample,
    normalize_weights,
    resample_indices,
)
from gpoutlier.custom_steps.monte_carlo.simulated_annealing import metropolis_step
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal

KOLMOGOROV_QUANTILE_999 = 1.95


@pytest.mark.parametrize("method", RESAMPLING_METHODS)
def test_resampled_draws_converge_to_target(method):
    target = stats.gamma(3)
    proposal = stats.expon(scale=4)
    rng = np.random.default_rng(0)
    distances = []
    for size in (100, 100_000):
        samples = proposal.rvs(size, random_state=rng)
        result = importance_resample(
            samples, target.logpdf, proposal.logpdf, method=method, seed=rng
        )
        distances.append(stats.ks_1samp(result.samples, target.cdf, method="asymp").statistic)
        # The variances of weighting and of resampling add.
        assert distances[-1] < KOLMOGOROV_QUANTILE_999 * np.sqrt(1 / result.ess + 1 / size)
    assert distances[1] < distances[0] / 5


@pytest.mark.parametrize("method", RESAMPLING_METHODS)
def test_resampling_preserves_expected_weighted_mean(method):
    # Three draws from three values have 27 outcomes, so the right-hand side is an exact sum.
    f = np.array([0.1, 0.2, 0.7])
    g = np.array([0.5, 0.3, 0.2])
    h = np.array([0.0, 1.0, 4.0])
    log_weights = np.log(f / g)
    outcomes = np.array(list(itertools.product(range(3), repeat=3)))
    expected = sum(g[Y].prod() * normalize_weights(log_weights[Y]) @ h[Y] for Y in outcomes)

    rng = np.random.default_rng(1)
    samples = rng.choice(3, (4000, 3), p=g)
    means = [h[Y[resample_indices(log_weights[Y], 3, rng, method)]].mean() for Y in samples]
    tolerance = 4 * stats.sem(means)
    assert np.mean(means) == pytest.approx(expected, abs=tolerance)
    # The target's mean differs, so convergence alone could not satisfy the assertion above.
    assert abs(expected - f @ h) > 2 * tolerance


@pytest.mark.parametrize(("exponent", "expects_balance"), [(1.0, True), (0.5, False)])
def test_metropolis_step_satisfies_detailed_balance(monkeypatch, exponent, expects_balance):
    """From exact draws of exp(-E/T), transition counts are symmetric only for the correct ratio."""

    def accept_with_exponent(log_ratio, uniform):
        return accept_proposal(exponent * log_ratio, uniform)

    monkeypatch.setattr(simulated_annealing, "accept_proposal", accept_with_exponent)
    temperature = 0.5
    rng = np.random.default_rng(2)
    states = rng.laplace(scale=temperature, size=5000)
    next_states = [metropolis_step(abs, x, temperature, 1.0, seed=rng)[0][0] for x in states]
    edges = [-np.inf, -0.7, 0.0, 0.4, np.inf]
    transition_counts = np.histogram2d(states, next_states, [edges, edges])[0]
    pairs = np.triu_indices(len(transition_counts), 1)
    forward = transition_counts[pairs]
    backward = transition_counts.T[pairs]
    bowker_statistic = np.sum((forward - backward) ** 2 / (forward + backward))
    assert (bowker_statistic < stats.chi2.ppf(0.999, len(forward))) == expects_balance
