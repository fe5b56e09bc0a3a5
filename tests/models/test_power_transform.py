import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from gpoutlier.models.terms.power_transform import PowerTransform, apply_power, decompose_identity

QUICK = settings(max_examples=50, deadline=None, derandomize=True, database=None)
POWERS = st.sampled_from([0.0, 1.0]) | st.floats(-1.0, 2.5)
TRANSFORMS = st.builds(
    PowerTransform,
    sign=st.sampled_from([-1.0, 1.0]),
    origin=st.floats(-5, 5),
    pivot=st.floats(0.2, 5),
    gain=st.floats(0.2, 5),
    lower=st.floats(0.02, 0.9),
    upper=st.floats(1.1, 50),
)


def build_responses(transform):
    """Return responses below, within and above the transform's range, and at both of its ends."""
    ratios = [-30, -1, 0, *np.geomspace(transform.lower, transform.upper, 9), 60, 1000]
    return transform.sign * (transform.origin + transform.pivot * np.array(ratios))


@QUICK
@given(transform=TRANSFORMS, power=POWERS)
def test_invert_reverses_apply(transform, power):
    response = build_responses(transform)
    transformed, _ = transform.apply(response, power)
    assert_allclose(transform.invert(transformed, power), response, rtol=1e-8, atol=1e-8)


@QUICK
@given(transform=TRANSFORMS, power=POWERS)
def test_log_jacobian_matches_finite_differences(transform, power):
    response = build_responses(transform)
    step = 1e-8 * np.maximum(abs(response), 1)
    forward, backward = (transform.apply(response + each, power)[0] for each in (step, -step))
    _, log_jacobian = transform.apply(response, power)
    assert_allclose(np.exp(log_jacobian), (forward - backward) / (2 * step), rtol=2e-3)


@pytest.mark.parametrize("power", [-0.5, 0.0, 0.5, 1.0, 2.0])
def test_transform_is_box_cox_within_its_range(power):
    transform = PowerTransform(sign=1.0, origin=-2.0, pivot=4.0, gain=3.0, lower=0.1, upper=20.0)
    ratios = np.geomspace(0.1, 20, 7)
    transformed, _ = transform.apply(4 * ratios - 2, power)
    assert_allclose(transformed, 3 * special.boxcox(ratios, power), rtol=1e-9)


def test_inverse_of_the_logarithm_is_linear_above_the_range():
    transform = PowerTransform(sign=1.0, origin=0.0, pivot=1.0, gain=1.0, lower=0.1, upper=20.0)
    excess = np.array([1.0, 100.0])
    assert_allclose(transform.invert(np.log(20) + excess, 0.0), 20 * (1 + excess))


def test_identity_parts_leave_the_response_unchanged():
    response = np.array([-1e6, -1.0, 0.0, 3.5])
    transformed, log_jacobian = apply_power(decompose_identity(response), 1.0)
    assert_allclose(transformed, response)
    assert_allclose(log_jacobian, 0)
