import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from gpoutlier.custom_steps.monte_carlo.importance_resampling import (
    RESAMPLING_METHODS,
    compute_weight_ess,
    estimate_pareto_k,
    importance_resample,
    normalize_weights,
    resample_indices,
)
from gpoutlier.models.errors import InputError

WEIGHTS = np.array([0.0, 0.07, 0.5, 0.0, 0.43, 0.0])
with np.errstate(divide="ignore"):
    LOG_WEIGHTS = np.log(WEIGHTS)


@pytest.mark.parametrize("shift", [-1e4, 0.0, 1e4])
def test_weights_and_ess_are_invariant_to_log_weight_shift(shift):
    np.testing.assert_allclose(normalize_weights(LOG_WEIGHTS + shift), WEIGHTS)
    assert compute_weight_ess(LOG_WEIGHTS + shift) == pytest.approx(1 / (WEIGHTS @ WEIGHTS))


@pytest.mark.parametrize("method", RESAMPLING_METHODS)
def test_index_counts_are_proportional_to_weights(method):
    rng = np.random.default_rng(0)
    repeat_count = 2000
    size = 10
    draws = [resample_indices(LOG_WEIGHTS, size, rng, method) for _ in range(repeat_count)]
    counts = np.array([np.bincount(indices, minlength=len(WEIGHTS)) for indices in draws])
    binomial_variance = size * WEIGHTS * (1 - WEIGHTS)
    error = np.abs(counts.mean(axis=0) - size * WEIGHTS)
    assert (error <= 4 * np.sqrt(binomial_variance / repeat_count)).all()
    if method == "systematic":
        assert np.abs(counts - size * WEIGHTS).max() < 1
    else:
        np.testing.assert_allclose(counts.var(axis=0), binomial_variance, rtol=0.2)


@pytest.mark.parametrize("uniform", [0.0, np.nextafter(1, 0)])
def test_extreme_uniforms_never_select_zero_weight(uniform):
    class ConstantGenerator:
        def random(self):
            return uniform

    assert WEIGHTS[resample_indices(LOG_WEIGHTS, 1000, ConstantGenerator())].min() > 0


@pytest.mark.parametrize("shape", [0.2, 0.9, 1.5])
def test_pareto_k_recovers_tail_shape(shape):
    # For a unit exponential Y, exp(shape·Y) is exactly Pareto, and its reciprocal is bounded.
    size = 100_000
    samples = np.random.default_rng(1).exponential(size=size)
    result = importance_resample(samples, (shape - 1) * samples, -samples, seed=0)
    standard_error = (1 + shape) / np.sqrt(3 * np.sqrt(size))
    assert result.pareto_k == pytest.approx(shape, abs=4 * standard_error)
    assert estimate_pareto_k(-shape * samples) < 0


def test_pareto_k_is_not_finite_for_degenerate_weights():
    noise = np.random.default_rng(2).standard_normal(1000)
    assert np.isnan(estimate_pareto_k(noise[:10]))
    assert np.isnan(estimate_pareto_k(1e-14 * noise))
    assert np.isnan(estimate_pareto_k(np.where(noise > 0, 0, -np.inf)))
    assert estimate_pareto_k(1e5 * noise) == np.inf


def test_array_and_callable_densities_select_same_samples():
    target = stats.multivariate_normal([1, 0])
    proposal = stats.multivariate_normal([0, 0], 4)
    samples = proposal.rvs(500, random_state=0)
    densities = target.logpdf(samples), proposal.logpdf(samples)
    array_result = importance_resample(samples, *densities, size=70, seed=3)
    result = importance_resample(samples, target.logpdf, proposal.logpdf, size=70, seed=3)
    assert result.samples.shape == (70, 2)
    np.testing.assert_array_equal(result.samples, samples[array_result.indices])
    ratios = target.pdf(samples) / proposal.pdf(samples)
    np.testing.assert_allclose(result.weights, ratios / ratios.sum())
    assert result.ess == pytest.approx(ratios.sum() ** 2 / (ratios @ ratios))


def test_resampled_draws_are_shuffled():
    log_density = np.zeros(1000)
    result = importance_resample(np.arange(1000), log_density, log_density, seed=0)
    assert abs(np.corrcoef(result.samples, np.arange(1000))[0, 1]) < 4 / np.sqrt(1000)


@pytest.mark.parametrize(
    ("log_weights", "expected_message"),
    [
        ([0, np.nan], "NaN for 1 of 2 samples, first at index 1"),
        ([np.inf, 0], r"\+inf"),
        ([-np.inf, -np.inf], "All weights are zero"),
        ([], "non-empty"),
        ([[0.0]], "vector"),
        (["heavy"], "numeric"),
        ([1j], "real"),
    ],
)
def test_invalid_log_weights_are_rejected(log_weights, expected_message):
    with pytest.raises(InputError, match=expected_message):
        resample_indices(log_weights, 3, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"samples": []}, "at least one"),
        ({"samples": [[1], [1, 2]]}, "same shape"),
        ({"log_target": [0, np.nan]}, "log_target is NaN"),
        ({"log_target": [-np.inf, -np.inf]}, "All weights are zero"),
        ({"log_target": np.sum}, "one value for each"),
        ({"log_proposal": [0, -np.inf]}, "log_proposal is -inf"),
        ({"size": 0}, "size"),
        ({"size": 2.5}, "size"),
        ({"method": "residual"}, "multinomial or systematic"),
        ({"seed": -1}, "seed"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, expected_message):
    arguments = {"samples": [1.0, 2.0], "log_target": [0, 0], "log_proposal": [0, 0]}
    with pytest.raises(InputError, match=expected_message):
        importance_resample(**arguments | overrides)


def test_import_loads_neither_arviz_nor_pymc():
    script = (
        "import sys\n"
        "from gpoutlier import importance_resample, mcmc_routine\n"
        "print([name for name in sys.modules if name.startswith(('arviz', 'pymc'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
