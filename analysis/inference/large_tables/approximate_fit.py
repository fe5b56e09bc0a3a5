"""When a table is approximated, and the stages of its fit."""

import logging
from dataclasses import replace

import numpy as np
import xarray as xr

from gpoutlier.analysis.inference.large_tables.block_selection import (
    describe_blocks,
    restrict_to_blocks,
    select_blocks,
)
from gpoutlier.analysis.inference.large_tables.row_chain import sweep_rows
from gpoutlier.analysis.inference.large_tables.row_scoring import (
    SCORING_NEIGHBOR_COUNT,
    score_all_rows,
)
from gpoutlier.analysis.inference.samplers.registry import run_sampler
from gpoutlier.analysis.inference.sampling_options import SamplingOptions, require_memory
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.selection import select_terms
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.results.fit_result import OUTLIER_CUTOFF
from gpoutlier.analysis.results.trace_builder import SAMPLE_DIMS, build_trace
from gpoutlier.models.array_types import Array
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.solvers.local import LocalSolver

logger = logging.getLogger(__name__)

MAX_EXACT_ROWS = 700
_INITIAL_SWEEP_COUNT = 5
_INITIAL_NEIGHBOR_COUNT = 128
_INITIAL_SEED = 0  # fixed, because the levels are part of the model


def is_large_table(data: PreparedData) -> bool:
    """Return whether to approximate. A series has an exact O(n) solver, so it never is."""
    model_spec = data.model_spec
    options = model_spec.options
    allows_approximation = options.preset == "auto" and options.solver == "auto"
    is_large = len(data.fitted_rows) > MAX_EXACT_ROWS
    return allows_approximation and is_large and not model_spec.is_series


def prepare_large_table(data: PreparedData, cores: int) -> PreparedData:
    """Return `data` with its blocks, its terms, and initial values for all rows."""
    options = data.model_spec.options
    default = ModelOptions()
    data = data.with_model(default.kernel, default.noise)
    data = replace(data, blocks=select_blocks(data, 1.0))
    require_memory(data)
    # Blocks that are compact in the relevant predictors say more about the parameters.
    log_rho = PilotFit(restrict_to_blocks(data), cores=cores).parameters["log_rho"]
    data = replace(data, blocks=select_blocks(data, np.exp(log_rho)))
    pilot = PilotFit(select_terms(restrict_to_blocks(data), cores), cores=cores)
    return _extend_to_all_rows(pilot, data).with_model(options.kernel, options.noise)


def _extend_to_all_rows(pilot: PilotFit, screened: PreparedData) -> PreparedData:
    """Apply the pilot's model to all rows, and find their levels and outliers at its mode."""
    status = screened.status.copy()
    if (hurdle := pilot.data.bounds.hurdle) is not None:
        status[(status == RowStatus.FITTED) & (screened.dataset.y == hurdle)] = RowStatus.BOUND
    data = replace(pilot.data, status=status, levels=None)
    model_spec = data.model_spec
    parameters = pilot.parameters
    rho = np.exp(parameters["log_rho"])
    solver = LocalSolver(model_spec.kernel_spec, data.inputs, rho, _INITIAL_NEIGHBOR_COUNT)
    rng = np.random.default_rng(_INITIAL_SEED)
    latent = np.zeros(len(data.response), dtype=model_spec.noise_model.latent_dtype)
    for _ in range(_INITIAL_SWEEP_COUNT):
        # The first sweeps also flag the outliers' neighbors, which must not raise the rate.
        draw = sweep_rows(data, solver, parameters, latent, rng, pilot.state.latent)
        latent = draw.latent
        if model_spec.extension:
            levels = np.full(len(status), np.nan)
            levels[data.fitted_rows] = model_spec.invert_response(draw.leave_one_out, parameters)
            data = replace(data, levels=levels)
    is_outlier = np.zeros(len(status), dtype=bool)
    is_outlier[data.fitted_rows] = draw.outlier_probability > OUTLIER_CUTOFF
    guesses = tuple(guess._replace(is_outlier=is_outlier) for guess in pilot.mode_guesses)
    data = replace(data, mode_guesses=guesses)
    # A hurdle may have emptied the blocks, or left few enough rows for an exact fit.
    return replace(data, blocks=select_blocks(data, rho) if is_large_table(data) else None)


def compute_approximate_densities(data: PreparedData, cores: int) -> Array:
    """Return each fitted row's leave-one-out log density at the mode of a prepared table."""
    parameters = PilotFit(restrict_to_blocks(data), cores=cores).parameters
    rho = np.exp(parameters["log_rho"])
    solver = LocalSolver(data.model_spec.kernel_spec, data.inputs, rho, _INITIAL_NEIGHBOR_COUNT)
    latent = data.mode_guesses[0].is_outlier[data.fitted_rows].astype(np.int64)
    rng = np.random.default_rng(_INITIAL_SEED)
    return sweep_rows(data, solver, parameters, latent, rng).log_density


def build_approximate_trace(data: PreparedData, options: SamplingOptions) -> xr.DataTree:
    """Sample the parameters on the blocks, and then score every row."""
    logger.info(f'Approximating a fit of {len(data.fitted_rows):,} rows; solver "dense" is exact.')
    run = run_sampler(restrict_to_blocks(data), options)
    # TMCMC's evidence is that of the blocks, and must not be taken for the table's.
    run = replace(run, details={f"block_{name}": value for name, value in run.details.items()})
    run = score_all_rows(data, run, options)
    trace = build_trace(data, run, options.sampler, options.seed)
    noise_model = data.model_spec.noise_model
    if noise_model.has_latent:
        # The sampler counted only the outliers in the blocks.
        for name in {"posterior", "thinned_posterior"} & set(trace.children):
            group = trace[name].to_dataset().rename(n_outliers="n_block_outliers")
            if noise_model.latent_name in group:
                latents = group[noise_model.latent_name].values
                counts = np.apply_along_axis(noise_model.count_outliers, -1, latents)
                group["n_outliers"] = SAMPLE_DIMS, counts
            trace[name] = group
    scored_draws = sum(block.summary_count for blocks in run.chains for block in blocks)
    trace.attrs["approximation"] = _describe_approximation(data, scored_draws)
    return trace


def _describe_approximation(data: PreparedData, scored_draws: int) -> str:
    return (
        f"Approximate, for speed: the parameters were sampled on {describe_blocks(data)}. Every "
        f"row was then scored against at least {SCORING_NEIGHBOR_COUNT} nearby rows, at "
        f'{scored_draws} draws. The solver "dense" is exact.'
    )
