"""The undocumented behavior of PyMC and nutpie that the samplers depend on."""

import numpy as np
import pymc as pm
import pytest
from pymc.step_methods import BlockedStep

from gpoutlier.analysis.inference.samplers.nutpie_reference import start_nutpie, wait_for_nutpie
from gpoutlier.analysis.inference.samplers.pymc_baseline import EvaluationCounter
from gpoutlier.analysis.inference.samplers.pymc_sampling import sample_segment
from gpoutlier.analysis.parallel.progress import ProgressChannel


class IncrementStep(BlockedStep):
    stats_dtypes_shapes = {"is_tuning": (bool, [])}

    def __init__(self, vars, model):
        self.vars = [model.rvs_to_values[variable] for variable in vars]

    def step(self, point):
        return {"x": point["x"] + 1.0}, [{"is_tuning": self.tune}]


@pytest.mark.parametrize("is_warmup", [False, True])
def test_pm_sample_streams_each_iteration_to_the_backend(is_warmup):
    with pm.Model() as model:
        step = IncrementStep([pm.Normal("x")], model=model)
    channel = ProgressChannel()
    stats = []
    point = sample_segment(
        model,
        [step],
        {"x": np.array(10.0)},
        np.random.default_rng(0),
        channel,
        stats.extend,
        iteration_count=5,
        is_warmup=is_warmup,
    )
    assert point == {"x": 15.0}
    assert stats == [{"is_tuning": is_warmup}] * 5
    assert channel.iteration_count == 5


def test_binary_gibbs_evaluates_its_initial_state_and_each_proposal():
    with pm.Model() as model:
        step = pm.BinaryGibbsMetropolis([pm.Bernoulli("o", 0.5, shape=7)], transit_p=1.0)
    counter = EvaluationCounter(step)
    step.step(model.initial_point())
    assert counter.count == 1 + 7


def test_nutpie_expands_each_iteration_once_including_warmup():
    positions = []
    sampler = start_nutpie(
        lambda position: (-0.5 * position @ position, -position),
        lambda position: positions.append(position.copy()),
        np.ones(2),
        tune=20,
        draws=10,
        seed=0,
    )
    trace = wait_for_nutpie(sampler, ProgressChannel(), lambda: len(positions))
    assert len(positions) == 20 + 10
    expected = trace["posterior"]["first"].values.ravel()
    np.testing.assert_array_equal(np.array(positions)[20:, 0], expected)
    assert {"n_steps", "mean_tree_accept", "diverging"} <= set(trace["sample_stats"].data_vars)
