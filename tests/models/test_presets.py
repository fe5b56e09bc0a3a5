import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import ancestors

from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.options import NOISES, PRESETS, ModelOptions
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.presets import build_preset_model
from gpoutlier.models.specification import ModelSpec

pytestmark = [pytest.mark.parametrize("preset", PRESETS), pytest.mark.parametrize("noise", NOISES)]


def build_random_model(preset, noise):
    rng = np.random.default_rng(0)
    model_spec = ModelSpec(ModelOptions(preset=preset, noise=noise), 2, noise_floor=0.01)
    return model_spec, build_preset_model(rng.normal(size=(8, 2)), rng.normal(size=8), model_spec)


def test_every_free_variable_reaches_the_trace(preset, noise):
    model_spec, model = build_random_model(preset, noise)
    recorded = [model[spec.name] for spec in model_spec.parameter_specs]
    parameters = set(model.free_RVs) - {get_single_process(model).latent}
    assert parameters <= set(ancestors(recorded))
    assert sum(each.eval(mode="FAST_COMPILE").size for each in recorded) == sum(
        each.eval(mode="FAST_COMPILE").size for each in parameters
    )


@pytest.mark.compiles
def test_solver_inputs_from_recorded_parameters_match_the_graph(preset, noise):
    model_spec, model = build_random_model(preset, noise)
    posterior = Posterior(model, get_single_process(model))
    position = np.random.default_rng(1).normal(size=posterior.sampled_layout.size)
    latent = model_spec.noise_model.create_latent(np.arange(8) % 3 == 0, 2.0)
    terms = posterior.create_state(position, latent).terms
    specs = model_spec.parameter_specs
    ends = np.cumsum([2 if spec.dims else 1 for spec in specs])
    values = np.split(terms.parameters, ends[:-1])
    parameters = {spec.name: value for spec, value in zip(specs, values, strict=True)}
    actual = model_spec.compute_solver_inputs(parameters, latent, model["response"].get_value())
    expected = (
        terms.covariance,
        terms.residual,
        terms.variances,
        terms.base_variance,
        terms.variance_increment,
    )
    for actual_part, expected_part in zip(actual, expected, strict=True):
        assert_allclose(actual_part, expected_part, rtol=1e-12)
