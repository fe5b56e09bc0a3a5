"""The evidence estimators must be unbiased and report their error correctly."""

import numpy as np
import pytest
import quadrature_reference

import gpoutlier
from gpoutlier.custom_steps.evidence.bridge_sampling import compute_bridge_estimate

LOG_EVIDENCE = 3.0


def draw_log_weights(shift, rng):
    """Return the log weights of e³·N(shift, 1) over N(0, 1), at draws from each of the two."""
    points = rng.normal(size=(16, 100, 2)) + np.array([shift, 0.0])
    return LOG_EVIDENCE + shift * points - shift**2 / 2


@pytest.mark.parametrize("shift", [0.5, 3.0])
def test_bridge_estimate_is_unbiased_with_calibrated_error(shift):
    rng = np.random.default_rng(0)
    results = [compute_bridge_estimate(draw_log_weights(shift, rng)) for _ in range(200)]
    estimates, errors = np.array(results).T
    assert abs(estimates.mean() - LOG_EVIDENCE) < 4 * estimates.std() / np.sqrt(200)
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.2)


def test_bridge_estimate_reports_large_error_without_overlap():
    estimate, error = compute_bridge_estimate(draw_log_weights(12.0, np.random.default_rng(0)))
    assert error > max(10, abs(estimate - LOG_EVIDENCE))


def test_evidence_with_state_space_solver_matches_quadrature():
    model = quadrature_reference.build_model("matern32")
    actual = gpoutlier.evidence(model, particles=1024, cores=1, seed=0)
    expected = quadrature_reference.compute_posterior("matern32").log_evidence
    assert abs(actual.log_evidence - expected) < 4 * actual.standard_error < 0.15
