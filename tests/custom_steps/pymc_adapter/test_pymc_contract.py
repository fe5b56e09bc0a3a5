"""The private or unstable parts of PyMC on which `pymc_adapter` depends."""

import inspect
import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytest
import quadrature_reference
from pymc.step_methods import BlockedStep, CompoundStep

import gpoutlier
from gpoutlier.custom_steps.pymc_adapter.base_step import TransitionStep
from gpoutlier.custom_steps.pymc_adapter.prior_graph import (
    get_transform_name,
    is_custom_distribution,
)


@pytest.fixture(scope="module")
def model():
    return quadrature_reference.build_model("squared-exponential")


@pytest.mark.parametrize(
    "name",
    [
        "__getnewargs_ex__",
        "_make_progressbar_update_functions",
        "_progressbar_config",
        "setup_chain",
        "step",
        "stop_tuning",
    ],
)
def test_override_has_parameters_of_pymc_method(name):
    def get_parameter_names(cls):
        return [each for each in inspect.signature(getattr(cls, name)).parameters if each != "self"]

    assert get_parameter_names(TransitionStep) == get_parameter_names(BlockedStep)


def test_bypassed_constructor_sets_only_stats_and_pickle_arguments(model):
    class MinimalStep(BlockedStep):
        def step(self, point):
            return point, [{}]

    attribute_names = set(vars(MinimalStep.__new__(MinimalStep, model=model)))
    assert attribute_names == {"stats_dtypes", "stats_dtypes_shapes", "_BlockedStep__newargs"}


def test_compound_step_collects_progress_bar_columns(model):
    compound = CompoundStep(gpoutlier.steps("metropolis", model=model))
    columns, stats = compound._progressbar_config(2)
    assert len(columns) == 2
    assert stats == {"row_acceptance": [0.0, 0.0], "parameter_acceptance": [0.0, 0.0]}


def test_step_unpickles_outside_model_context(model):
    [step] = gpoutlier.steps(model=model)
    restored = pickle.loads(cloudpickle.dumps(step))
    restored.setup_chain(np.random.default_rng(0), 0, 1)
    [stats] = restored.step(model.initial_point())[1]
    assert list(stats) == list(step.stats_dtypes_shapes)


def test_transforms_and_custom_distributions_are_recognized():
    with pm.Model() as model:
        pm.Normal("unbounded")
        pm.HalfNormal("positive")
        pm.Beta("fraction", 1, 1)
        pm.Uniform("bounded", 0, 2)
        pm.CustomDist("by_logp", logp=lambda value: -(value**2))
        pm.CustomDist("by_dist", dist=lambda size: pm.Normal.dist(size=size))
    names = [get_transform_name(model, variable) for variable in model.free_RVs[:4]]
    assert names == [None, "log", "logodds", "interval"]
    custom_names = [each.name for each in model.free_RVs if is_custom_distribution(each)]
    assert custom_names == ["by_logp", "by_dist"]
