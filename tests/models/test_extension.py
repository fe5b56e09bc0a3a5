"""Preset `auto` with its optional terms: the graph, the sampler and a saved fit must agree."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.options import NOISES, ModelOptions
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.presets import build_preset_model
from gpoutlier.models.specification import ModelSpec
from gpoutlier.models.terms.extension import ModelExtension, RowCovariates
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN, fit_category_block, fit_cosine_block
from gpoutlier.models.terms.power_transform import PowerTransform

ROW_COUNT = 12
RNG = np.random.default_rng(0)
INPUTS = np.column_stack([RNG.normal(size=ROW_COUNT), np.arange(ROW_COUNT) % 3])
RESPONSE = np.append(RNG.normal(size=ROW_COUNT - 2), [-4.0, 9.0])  # beyond the transform's range
COVARIATES = RowCovariates(RNG.normal(size=ROW_COUNT), RNG.uniform(0, 0.5, ROW_COUNT))
CATEGORY_BLOCK = fit_category_block(1, INPUTS[:, 1], 3, 0.5)
EVERY_TERM = ModelExtension(
    has_additive_terms=True,
    noise_blocks=(
        fit_cosine_block(LEVEL_COLUMN, COVARIATES.levels, 2, 0.5),
        fit_cosine_block(0, INPUTS[:, 0], 3, 0.25),
        CATEGORY_BLOCK,
    ),
    transform=PowerTransform(sign=1.0, origin=-3.0, pivot=2.5, gain=2.0, lower=0.1, upper=3.0),
    rounding_sd=0.05,
)
EXTENSIONS = {
    "known errors": ModelExtension(),
    "kernel categories": EVERY_TERM,
    "offsets": replace(EVERY_TERM, has_additive_terms=False, offset_blocks=(CATEGORY_BLOCK,)),
}
CASES = [(name, "outlier") for name in EXTENSIONS]
CASES += [("kernel categories", noise) for noise in NOISES if noise != "outlier"]


def create_random_state(name, noise):
    extension = EXTENSIONS[name]
    model_spec = ModelSpec(
        ModelOptions(noise=noise),
        2,
        noise_floor=0.01,
        categorical_columns=(1,),
        has_kernel_categories=not extension.offset_blocks,
        extension=extension,
    )
    design = extension.build_design(INPUTS, COVARIATES)
    model = build_preset_model(INPUTS, RESPONSE, model_spec, design)
    posterior = Posterior(model, get_single_process(model))
    position = 0.7 * np.random.default_rng(1).normal(size=posterior.sampled_layout.size)
    latent = model_spec.noise_model.create_latent(np.arange(ROW_COUNT) % 4 == 0, 2.0)
    return model_spec, design, posterior.create_state(position, latent)


@pytest.mark.compiles
@pytest.mark.parametrize(("name", "noise"), CASES)
def test_solver_inputs_from_recorded_parameters_match_the_graph(name, noise):
    model_spec, design, state = create_random_state(name, noise)
    terms = state.terms
    parameters = model_spec.split_parameters(terms.parameters)
    actual = model_spec.compute_solver_inputs(parameters, state.latent, RESPONSE, design)
    assert_allclose(actual.kernel_parameters, terms.covariance, rtol=1e-10)
    for field in ("residual", "variances", "base_variance", "variance_increment"):
        assert_allclose(getattr(actual, field), getattr(terms, field), rtol=1e-10, err_msg=field)
    _, log_jacobians = model_spec.transform_response(RESPONSE, parameters)
    assert_allclose(terms.log_jacobians - log_jacobians, 0, atol=1e-10)


@pytest.mark.compiles
@pytest.mark.parametrize(("name", "noise"), CASES)
def test_sampler_density_matches_model_logp(name, noise):
    *_, state = create_random_state(name, noise)
    compute_logp = state.posterior.model.compile_logp(mode="FAST_COMPILE")
    assert_allclose(state.compute_log_density(), compute_logp(state.to_point()), rtol=1e-9)


@pytest.mark.compiles
@pytest.mark.parametrize("name", EXTENSIONS)
def test_gradient_matches_finite_differences(name):
    *_, state = create_random_state(name, "outlier")
    step = 1e-5
    differences = [
        state.with_position(state.position + offset).compute_log_density()
        - state.with_position(state.position - offset).compute_log_density()
        for offset in step * np.eye(len(state.position))
    ]
    assert_allclose(state.compute_gradient(), np.array(differences) / (2 * step), 1e-4, 1e-5)


def test_known_errors_pass_through_the_slope_of_the_transform_at_the_level():
    transform = PowerTransform(sign=1.0, origin=0.0, pivot=1.0, gain=1.0, lower=0.1, upper=100.0)
    extension = ModelExtension(transform=transform)
    model_spec = ModelSpec(ModelOptions(noise="gaussian"), 1, extension=extension)
    covariates = RowCovariates(levels=np.array([2.0, 50.0]), errors=np.array([0.4, 1.0]))
    design = extension.build_design(np.zeros((2, 1)), covariates)
    parameters = {"log_gamma": 0.0, "log_sigma0": np.log(0.1), "power": 0.0}
    variances, _ = model_spec.compute_noise(parameters, design)
    assert_allclose(variances, [0.1**2 + 0.2**2, 0.1**2 + 0.02**2], rtol=1e-6)


def test_category_block_is_centered_and_zero_for_an_unseen_category():
    assert_allclose(CATEGORY_BLOCK.evaluate(INPUTS[:, 1]).mean(axis=0), 0, atol=1e-12)
    assert_allclose(CATEGORY_BLOCK.evaluate(np.array([-1.0])), 0)


def test_cosine_block_depends_only_on_ranks_and_is_constant_beyond_the_data():
    values = np.linspace(0, 1, 97)
    block = fit_cosine_block(0, values, 3, 1.0)
    basis = block.evaluate(values)
    skewed = np.exp(8 * values)
    assert_allclose(fit_cosine_block(0, skewed, 3, 1.0).evaluate(skewed), basis, atol=0.01)
    assert_allclose(block.evaluate(np.array([-5.0, 5.0])), basis[[0, -1]])
