"""Adapters must tune transitions during warm-up only, and without modifying them."""

import numpy as np
import pymc as pm
import pytest
import quadrature_reference

import gpoutlier
from gpoutlier.custom_steps.adaptation.composite_adapter import CompositeAdapter
from gpoutlier.custom_steps.adaptation.mode_search import find_modes


def create_state(position=(-1.0, -1.5)):
    model = quadrature_reference.build_model("squared-exponential")
    return quadrature_reference.create_initial_state(model, position)


@pytest.mark.parametrize("sampler", ["fast", "metropolis"])
def test_adaptation_stops_when_warmup_ends(sampler):
    transitions = []
    step_scales = []

    def record_settings(trace, draw):
        transition = methods[-1].adapter.transition
        if sampler == "metropolis":
            scales = transition.scales
        else:
            scales = transition.local.covariance_factor * transition.local.step_size
        transitions.append(transition)
        step_scales.append(scales.tobytes())

    with quadrature_reference.build_model("squared-exponential"):
        methods = gpoutlier.steps(sampler)
        options = {"tune": 200, "chains": 1, "random_seed": 0, "quiet": True}
        pm.sample(200, step=methods, callback=record_settings, **options)
    assert len(set(step_scales[:200])) > 2
    assert len(set(step_scales[200:])) == 1
    assert all(transition is transitions[200] for transition in transitions[200:])


def test_warmup_replaces_transition_without_modifying_it():
    state = create_state()
    rng = np.random.default_rng(0)
    adapter = CompositeAdapter(state.posterior)
    initial = adapter.transition
    initial_scales = initial.univariate.scales.copy()
    adapter.start_warmup(200)
    for _ in range(200):
        state = adapter.advance(state, rng)[0]
    assert adapter.transition.joint_independence is not None
    assert not np.array_equal(adapter.transition.univariate.scales, initial_scales)
    np.testing.assert_array_equal(initial.univariate.scales, initial_scales)
    np.testing.assert_array_equal(initial.local.covariance_factor, np.eye(2))


def test_mode_search_finds_posterior_bulk_of_user_model():
    state = create_state((1.5, 1.5))
    mode_set = find_modes([state], np.random.default_rng(0))
    moments = quadrature_reference.compute_posterior("squared-exponential").moments
    for value, (mean, sd) in zip(mode_set.modes[0].position, moments.values(), strict=True):
        assert abs(value - mean) < 3 * sd


def test_mode_search_rejects_states_without_density():
    with pytest.raises(gpoutlier.InputError, match="cannot be factorized"):
        find_modes([create_state((np.nan, np.nan))], np.random.default_rng(0))
