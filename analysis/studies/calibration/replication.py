"""One calibration replication: simulate from a preset's prior, fit, and rank the true values."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pymc.pytensorf import collect_default_updates, reseed_rngs
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import graph_replace

from gpoutlier.analysis.inference.initialization import build_data_model
from gpoutlier.analysis.inference.pipeline import fit_prepared_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.result_cache import derive_seed
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.analysis.studies.calibration.cases import (
    CASES,
    TEST_ROW_COUNT,
    build_case_data,
    select_training_rows,
)
from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN

# A joint draw maps each parameter's name, and "o" for the outlier indicators, to its value.
type JointDraw = Mapping[str, Array]

RANKED_DRAW_COUNT = 99
CHAIN_COUNT = 2
MAX_DRAWS = 2000


class ReplicationTask(NamedTuple):
    case_name: str
    study_seed: int
    number: int
    max_draws: int = MAX_DRAWS


class PriorSimulator(NamedTuple):
    data: PreparedData  # The training rows come first, followed by the test rows.
    simulate: Callable[[int], JointDraw]  # It maps a seed to a draw that includes the response "y".


def run_replication(task: ReplicationTask) -> bytes:
    """Run one replication, and return the values that the statistical tests need as JSON."""
    simulation_seed, fit_seed, tie_seed = (
        derive_seed(task.study_seed, task.case_name, task.number, purpose) for purpose in range(3)
    )
    data, simulate = build_prior_simulator(task.case_name, task.study_seed)
    prior_draw = simulate(simulation_seed)
    test_rows = slice(-TEST_ROW_COUNT, None)
    truth = {**prior_draw, "o": prior_draw["o"][:-TEST_ROW_COUNT]}

    options = SamplingOptions(chains=CHAIN_COUNT, max_draws=task.max_draws, cores=1, seed=fit_seed)
    fit = fit_prepared_data(select_training_rows(data, prior_draw["y"]), options)
    predicted = fit.predict_encoded(
        data.dataset.X[test_rows], y_error=data.covariates.errors[test_rows]
    )
    test_response = prior_draw["y"][test_rows]
    is_covered = (predicted["lower"] <= test_response) & (test_response <= predicted["upper"])
    record = {
        "converged": fit.converged,
        "draws": fit.idata["posterior"].sizes["draw"],
        "r_hat": fit.idata.attrs["r_hat"],
        "ess": min(fit.idata.attrs["ess_bulk"], fit.idata.attrs["ess_tail"]),
        **_compute_rank_statistics(fit, truth, np.random.default_rng(tie_seed)),
        "is_outlier": _detect_outliers(fit.data, truth).tolist(),
        "outlier_probability": fit.outlier_probability.tolist(),
        "covered_row_count": int(is_covered.sum()),
    }
    return json.dumps(record).encode()


@lru_cache(maxsize=len(CASES))
def build_prior_simulator(case_name: str, study_seed: int) -> PriorSimulator:
    """Draw a case's inputs, and compile a sampler of the model's prior at those inputs."""
    case = CASES[case_name]
    data = build_case_data(case, np.random.default_rng(derive_seed(study_seed, case_name)))
    model = build_data_model(select_training_rows(data, data.response))
    # The test rows are added after the model is built, so that a prior that depends on the inputs
    # equals the prior of the fit.
    for variable in build_data_model(data).data_vars:
        if variable.get_value().shape != model[variable.name].get_value().shape:
            model.set_data(variable.name, variable.get_value())
    # A prediction interval applies to an inlier, so the test rows' indicators are zero.
    is_training_row = np.arange(len(data.response)) < case.row_count
    indicators = model["o"] * is_training_row
    variables = {spec.name: model[spec.name] for spec in data.model_spec.recorded_specs}
    variables["o"] = indicators
    variables["y"] = graph_replace(model["y"], {model["o"]: indicators})
    if data.model_spec.extension:
        # The graph observes the response with a mean that subtracts its transform.
        variables["y"] += model["transformed_response"] - model["response"]
    outputs = list(variables.values())
    draw_outputs = compile_graph([], outputs, mode="FAST_COMPILE")
    shared_rngs = list(collect_default_updates(outputs))

    def simulate(seed: int) -> JointDraw:
        reseed_rngs(shared_rngs, seed)
        draw = dict(zip(variables, draw_outputs(), strict=True))
        return draw | {"y": data.model_spec.invert_response(draw["y"], draw)}

    return PriorSimulator(data, simulate)


def _detect_outliers(data: PreparedData, draw: JointDraw) -> Array:
    if (terms := data.model_spec.series_terms) is None:
        return draw["o"]
    kernel_spec = data.model_spec.kernel_spec
    parameters = kernel_spec.get_term_parameters(kernel_spec.pack_parameters(0.0, draw), -1)
    return draw["o"] | terms.detect_run_rows(data.inputs, parameters)


def compute_rank(draws: Array, true_value: float, rng: np.random.Generator) -> int:
    """Count the draws below `true_value`, breaking ties at random."""
    return int((draws < true_value).sum() + rng.integers((draws == true_value).sum() + 1))


def _compute_rank_statistics(
    fit: Fit, truth: JointDraw, rng: np.random.Generator
) -> dict[str, Any]:
    """Return each quantity's true value and rank, and each parameter's posterior quantile."""
    outlier_counts = fit.get_scalar_draws()["n_outliers"].ravel()
    draw_indices = select_evenly_spaced(len(outlier_counts), RANKED_DRAW_COUNT)
    true_values: dict[str, float] = {}
    thinned_draws = {}
    quantiles = {}
    flat_truth = np.hstack([truth[spec.name] for spec in fit.data.model_spec.parameter_specs])
    for parameter, true_value in zip(fit.get_scalar_parameters(), flat_truth.tolist(), strict=True):
        true_values[parameter.name] = true_value
        thinned_draws[parameter.name] = parameter.draws.ravel()[draw_indices]
        quantiles[parameter.name] = float(np.mean(parameter.draws < true_value))
    true_values["n_outliers"] = int(truth["o"].sum())
    thinned_draws["n_outliers"] = outlier_counts[draw_indices]
    for name, count_name in {LEVEL_SHIFT: "n_shifts", OUTLIER_RUN: "n_runs"}.items():
        if name in truth:
            true_values[count_name] = int(truth[name].sum())
            counts = fit.idata["posterior"][name].values.sum(axis=-1)
            thinned_draws[count_name] = counts.ravel()[draw_indices]

    # A sampler that ignored the data would give uniform ranks for every parameter, but not for the
    # log likelihood.
    joint_draws = [truth, *_select_joint_draws(fit, draw_indices)]
    log_likelihoods = _compute_log_likelihoods(fit.data, joint_draws)
    true_values["log_likelihood"] = log_likelihoods[0]
    thinned_draws["log_likelihood"] = log_likelihoods[1:]
    ranks = {
        name: compute_rank(thinned_draws[name], true_value, rng)
        for name, true_value in true_values.items()
    }
    return {"truth": true_values, "ranks": ranks, "quantiles": quantiles}


def _select_joint_draws(fit: Fit, draw_indices: Array) -> list[JointDraw]:
    """Index the concatenated chains. With identity scaling, the trace is in the model's units."""
    names = [*(spec.name for spec in fit.data.model_spec.recorded_specs), "o"]
    draws = {name: np.concatenate(fit.idata["posterior"][name].values) for name in names}
    return [{name: values[index] for name, values in draws.items()} for index in draw_indices]


def _compute_log_likelihoods(data: PreparedData, draws: Iterable[JointDraw]) -> Array:
    solver = select_solver(data.model_spec.kernel_spec, data.inputs)
    log_likelihoods = []
    for draw in draws:
        inputs = data.model_spec.compute_solver_inputs(draw, draw["o"], data.response, data.design)
        factor = solver.factorize(inputs.kernel_parameters, inputs.residual, inputs.variances)
        _, log_jacobians = data.model_spec.transform_response(data.response, draw)
        log_likelihoods.append(factor.log_likelihood + log_jacobians.sum())
    return np.array(log_likelihoods)
