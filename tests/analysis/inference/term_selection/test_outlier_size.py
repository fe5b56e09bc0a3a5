"""Outliers may be small only where they are rare."""

import numpy as np
import pytest
from generated_tables import fit_briefly

pytestmark = [pytest.mark.compiles, pytest.mark.filterwarnings("ignore:NOT CONVERGED")]

X = np.linspace(0.0, 10.0, 1000)
CURVE = 20 * np.sin(X)


def test_rare_small_outliers_are_flagged():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=len(X))
    errors[30::60] = 4.0 * rng.choice([-1, 1], 17)
    fit = fit_briefly(X, CURVE + errors)
    is_flagged = fit.outlier_probability > 0.5
    assert fit.data.model_spec.min_outlier_ratio == 4
    assert is_flagged[30::60].sum() >= 14
    assert np.delete(is_flagged, slice(30, None, 60)).mean() < 0.01


def test_heavy_tails_keep_the_larger_minimum():
    rng = np.random.default_rng(0)
    fit = fit_briefly(X, CURVE + rng.standard_t(2.5, len(X)))
    assert fit.data.model_spec.min_outlier_ratio == 8
