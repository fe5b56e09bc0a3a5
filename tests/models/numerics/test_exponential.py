import numpy as np

from gpoutlier.models.numerics.exponential import compute_negative_exp


def test_negative_exp_matches_numpy_to_rounding_error():
    arguments = np.append(np.linspace(0, 100, 2001), np.geomspace(1e-300, 1, 100))
    actual = [compute_negative_exp(argument) for argument in arguments]
    np.testing.assert_allclose(actual, np.exp(-arguments), rtol=1e-15)


def test_negative_exp_flushes_large_arguments_to_zero_and_propagates_nan():
    assert compute_negative_exp(100.5) == 0.0
    assert compute_negative_exp(np.inf) == 0.0
    assert np.isnan(compute_negative_exp(np.nan))
