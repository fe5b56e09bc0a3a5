"""`sampler="pymc-default"`: the step methods that PyMC would assign, run a segment at a time."""

import copy
import time
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.step_methods.compound import CompoundStep
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiagAdapt

from gpoutlier.analysis.inference.initialization import build_data_model
from gpoutlier.analysis.inference.samplers.baseline_segments import (
    BaselineBlock,
    BaselineTask,
    PilotEstimate,
)
from gpoutlier.analysis.parallel.progress import ProgressChannel, StopRequested
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.array_types import Point
from gpoutlier.models.graph.parameter_layout import ParameterLayout

_PILOT_WEIGHT = 50  # The number of draws that the pilot counts as in the mass matrix.


class EvaluationCounter:
    """Counts the log-density evaluations of a `BinaryGibbsMetropolis`, which has no statistics."""

    def __init__(self, step: pm.BinaryGibbsMetropolis) -> None:
        self.count = 0
        (self._compute_log_density,) = step.fs
        step.fs = [self]

    def __call__(self, point: Any) -> float:
        self.count += 1
        return self._compute_log_density(point)


class PymcDefaultRunner:
    """PyMC's NUTS and `BinaryGibbsMetropolis` on the preset model, with its data as constants."""

    default_tune: ClassVar[int] = 150
    first_block_length: ClassVar[int] = 300
    can_resume: ClassVar[bool] = True
    requires_warmup: ClassVar[bool] = False

    def __init__(self, data: PreparedData, pilot: PilotEstimate) -> None:
        self._arguments = (data, pilot)
        self._latent_name = data.model_spec.noise_model.latent_name
        model = build_data_model(data)
        names = [variable.name for variable in model.continuous_value_vars]
        model = freeze_dims_and_data(model)  # This reorders the variables.
        variables = [model.rvs_to_values[model[name]] for name in names]
        self._initial_point = model.initial_point(random_seed=0)
        self._layout = ParameterLayout(variables, self._initial_point)
        variances = (pilot.covariance_factor**2).sum(axis=1)
        potential = QuadPotentialDiagAdapt(self._layout.size, pilot.mean, variances, _PILOT_WEIGHT)
        nuts = pm.NUTS(
            variables, potential=potential, model=model, initial_point=self._initial_point
        )
        gibbs = pm.BinaryGibbsMetropolis(
            [model[self._latent_name]], model=model, initial_point=self._initial_point
        )
        self._evaluations = EvaluationCounter(gibbs)
        self._step = CompoundStep([nuts, gibbs])
        self._initial_sampler_state = copy.deepcopy(self._step.sampling_state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, channel: ProgressChannel, task: BaselineTask) -> BaselineBlock:
        step = self._step
        step.sampling_state = copy.deepcopy(task.start.sampler_state or self._initial_sampler_state)
        if task.start.sampler_state is None:
            step.setup_chain(task.rng, task.tune, task.draws)
        point = self._initial_point | self._layout.unflatten(task.start.position)
        point[self._latent_name] = task.start.indicators
        positions = []
        indicators = []
        stats = []
        start_time = time.perf_counter()
        times = []  # The end of the warm-up, and then of each draw.
        with suppress(StopRequested), np.errstate(all="ignore"):
            for _ in range(task.tune):
                point, _ = step.step(point)
                channel.report_iteration()
            step.stop_tuning()
            times.append(time.perf_counter())
            for _ in range(task.draws):
                point, draw_stats = self._draw_point(point)
                positions.append(self._layout.flatten(point))
                indicators.append(point[self._latent_name].astype(np.int8))
                stats.append(draw_stats)
                times.append(time.perf_counter())
                channel.report_iteration()
        stat_names = stats[0] if stats else ()
        columns = {name: np.array([entry[name] for entry in stats]) for name in stat_names}
        columns["seconds"] = np.diff(times)
        warmup_seconds = times[0] - start_time if times else 0.0
        sampler_state = copy.deepcopy(step.sampling_state)
        return BaselineBlock(positions, indicators, columns, sampler_state, warmup_seconds)

    def _draw_point(self, point: Point) -> tuple[Point, dict[str, float]]:
        previous_indicators = point[self._latent_name].copy()
        self._evaluations.count = 0
        point, (nuts_stats, *_) = self._step.step(point)
        proposal_count = self._evaluations.count - 1  # One evaluation is of the initial state.
        flip_count = (previous_indicators != point[self._latent_name]).sum()
        return point, {
            "row_acceptance": flip_count / max(proposal_count, 1),
            "row_proposals": proposal_count,
            "row_factorisations": self._evaluations.count,
            "parameter_acceptance": nuts_stats["mean_tree_accept"],
            "parameter_factorisations": nuts_stats["tree_size"] + 1,
            "diverging": nuts_stats["diverging"],
        }
