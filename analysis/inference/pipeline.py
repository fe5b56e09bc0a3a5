"""From data to a fit."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.inference.covariate_series import (
    build_covariate_series,
    select_table_or_series,
)
from gpoutlier.analysis.inference.large_tables.approximate_fit import (
    build_approximate_trace,
    is_large_table,
    prepare_large_table,
)
from gpoutlier.analysis.inference.prior_draws import draw_prior
from gpoutlier.analysis.inference.samplers.registry import run_sampler
from gpoutlier.analysis.inference.sampling_options import (
    MAX_DRAWS,
    SamplingOptions,
    build_sampling_options,
    limit_cores_by_memory,
    require_memory,
    requires_dense_solver,
)
from gpoutlier.analysis.inference.term_selection.selection import select_terms
from gpoutlier.analysis.inference.term_selection.series_terms import check_periods
from gpoutlier.analysis.inference.time_estimate import describe_added_work, describe_work
from gpoutlier.analysis.preprocessing.dataset import Dataset, build_dataset
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.analysis.results.diagnostics import ConvergenceWarning
from gpoutlier.analysis.results.fit_result import OUTLIER_CUTOFF, Fit
from gpoutlier.analysis.results.isolated_rows import find_isolated_rows
from gpoutlier.analysis.results.trace_builder import build_trace
from gpoutlier.custom_steps.pymc_adapter.registration import register_step_methods
from gpoutlier.custom_steps.sampler_names import (
    CUSTOM_SAMPLERS,
    DEFAULT_CONFIDENCE,
    DEFAULT_THRESHOLD,
)
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.presets import build_preset_model

logger = logging.getLogger(__name__)

_EXCLUDED_ROW_DRAWS = 32
_PRIOR_STREAM = 16
_MAX_CLUSTERED_ROWS = 5000  # of an approximate fit, since clustering takes O(n²) memory


def fit(
    X: Any,
    y: Any,
    *,
    y_error: Any = None,
    categorical: Sequence[str | int] | None = None,
    preset: str = "auto",
    kernel: str | None = None,
    noise: str = "outlier",
    nu: float = 4.0,
    bend: bool = True,
    solver: str = "auto",
    periods: Sequence[str | float] | None = None,
    sampler: str = "fast",
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    max_draws: int = MAX_DRAWS,
    cores: int | None = None,
    seed: int | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    confidence: float = DEFAULT_CONFIDENCE,
    progressbar: bool = True,
    mp_ctx: Any = None,
) -> Fit:
    """Fit a Gaussian process, and compute the probability that each row is an outlier.

    Parameters
    ----------
    X : array_like or pandas object
        The predictors: a vector, a matrix, a Series or a DataFrame.
    y : array_like or str
        The response, or the name of a column of `X`.
    y_error : array_like, float or str, optional
        The known standard error of each response, or the name of a column of `X`. By default, a
        column that is named for the response's error.
    categorical : sequence of str or int, optional
        The names or positions of numeric columns that hold categories, such as batch numbers.
    preset : {"auto", "neal"}, default "auto"
        The priors and the preprocessing.
    kernel : str, optional
        "matern12", "matern32", "matern52" or "squared-exponential". The default is the preset's.
    noise : {"outlier", "student", "gaussian"}, default "outlier"
        The noise model.
    nu : float, default 4
        The degrees of freedom of Student-t noise.
    bend : bool, default True
        Whether the response may be transformed.
    solver : {"auto", "dense"}, default "auto"
        "auto" approximates a table of over 700 rows and several predictors. "dense" is exact.
    periods : sequence of str or float, optional
        The periods of a series' seasons, such as "1d" and "7d", or numbers for a numeric
        predictor. By default they are found from the data; an empty sequence allows none.
    sampler : str, default "fast"
        The name of the sampler.
    chains : int, default 4
        The number of chains.
    draws : int, optional
        The draws for each chain. By default, sampling continues until it converges.
    tune : int, optional
        The warm-up iterations for each chain. The default depends on the sampler and the model.
    max_draws : int, default 16000
        The draws for each chain at which sampling stops without convergence.
    cores : int, optional
        The maximum number of processes. The default is all available cores.
    seed : int, optional
        The random seed. The draws do not depend on `cores`.
    threshold, confidence : float, default 2.5 and 0.9
        The settings of the residual proposal.
    progressbar : bool, default True
        Whether to show progress in a terminal or notebook.
    mp_ctx : str or multiprocessing context, optional
        Ignored, because workers do not depend on the start method.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the data or an option cannot be used.

    Warns
    -----
    ConvergenceWarning
        If the chains have not converged.
    """
    sampling_options = build_sampling_options(
        sampler=sampler,
        chains=chains,
        draws=draws,
        tune=tune,
        max_draws=max_draws,
        cores=cores,
        seed=seed,
        threshold=threshold,
        confidence=confidence,
        progressbar=progressbar,
        mp_ctx=mp_ctx,
    )
    model_options = ModelOptions(
        preset=preset, kernel=kernel, noise=noise, nu=nu, bend=bend, solver=solver, periods=periods
    )
    dataset = build_dataset(X, y, categorical=categorical, y_error=y_error, preset=preset)
    data = prepare_data(dataset, model_options, cores)
    result = fit_prepared_data(data, sampling_options)
    if not result.converged:
        warnings.warn(result.verdict, ConvergenceWarning, stacklevel=2)
    return result


def build_model(
    X: Any,
    y: Any,
    *,
    y_error: Any = None,
    categorical: Sequence[str | int] | None = None,
    preset: str = "auto",
    kernel: str | None = None,
    noise: str = "outlier",
    nu: float = 4.0,
) -> pm.Model:
    """Build the PyMC model that `fit` samples.

    Parameters
    ----------
    X, y, y_error, categorical, preset, kernel, noise, nu
        As for `fit`.

    Returns
    -------
    pymc.Model
        Under preset "auto" it holds the filtered and scaled data.

    Raises
    ------
    InputError
        If the data or an option cannot be used.
    """
    register_step_methods()
    options = ModelOptions(preset=preset, kernel=kernel, noise=noise, nu=nu)
    dataset = build_dataset(X, y, categorical=categorical, y_error=y_error, preset=preset)
    data = prepare_data(dataset, options)
    return build_preset_model(data.inputs, data.response, data.model_spec, data.design)


def prepare_data(dataset: Dataset, options: ModelOptions, cores: int | None = 1) -> PreparedData:
    """Select the rows, the scaling and the terms. They depend on neither the seed nor `cores`."""
    data = screen_dataset(dataset, options)
    series = build_covariate_series(data) if options.preset == "auto" else None
    check_periods(series or data)
    cores = build_sampling_options(cores=cores).cores
    if not is_large_table(data):
        require_memory(data)
    logger.info(describe_work(data, cores))
    with threadpool_limits(1):
        selected = _select_model(series or data, cores)
        if series is not None and not options.periods:
            selected = select_table_or_series(_select_model(data, cores), selected, cores)
    if message := describe_added_work(data, selected, cores):
        logger.info(message)
    return selected


def _select_model(data: PreparedData, cores: int) -> PreparedData:
    if is_large_table(data):
        return prepare_large_table(data, cores)
    thread_count = limit_cores_by_memory(data, build_sampling_options(cores=cores)).cores
    return select_terms(data, thread_count) if data.model_spec.options.preset == "auto" else data


def fit_prepared_data(data: PreparedData, options: SamplingOptions) -> Fit:
    if data.blocks is not None and requires_dense_solver(options.sampler):
        data = replace(data, blocks=None)
    if options.sampler not in CUSTOM_SAMPLERS:
        data = data.with_fixed_events()
    options = limit_cores_by_memory(data, options)
    # With one BLAS thread, chains do not compete with it and results do not depend on the cores.
    with threadpool_limits(1):
        if data.blocks is None:
            run = run_sampler(data, options)
            result = Fit(build_trace(data, run, options.sampler, options.seed))
        else:
            result = Fit(build_approximate_trace(data, options))
        can_cluster = data.blocks is None or len(data.fitted_rows) <= _MAX_CLUSTERED_ROWS
        if data.model_spec.options.preset == "auto" and can_cluster:
            _mark_isolated_rows(result)
    _predict_excluded_rows(result)
    result.idata["prior"] = draw_prior(data, options.create_rng(_PRIOR_STREAM))
    return result


def _mark_isolated_rows(result: Fit) -> None:
    data = result.data
    is_isolated = np.zeros(len(data.status), dtype=np.int8)
    inputs = data.inputs[:, data.model_spec.curve_columns]
    is_isolated[data.fitted_rows] = find_isolated_rows(result.preset_draws, inputs)
    is_isolated[result.outlier_probability > OUTLIER_CUTOFF] = 0
    result.idata["table"]["is_isolated"] = xr.DataArray(is_isolated, dims="given_row")


def _predict_excluded_rows(result: Fit) -> None:
    """Give the curve's value to each row that is not fitted or in a run; with a hurdle, to all."""
    data = result.data
    is_excluded = data.status[data.original_rows] != RowStatus.FITTED
    is_excluded |= data.detect_possible_runs()
    if len(rows := np.flatnonzero(is_excluded | (data.bounds.hurdle is not None))):
        mean = result.predict_encoded(data.dataset.X[rows], draws=_EXCLUDED_ROW_DRAWS)["mean"]
        table = result.idata["table"]
        table["fitted"].values[rows] = mean
        table["leave_one_out"].values[is_excluded] = mean[is_excluded[rows]]
