"""Replacing the per-row results of a run on the blocks with results for every row."""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from gpoutlier.analysis.inference.large_tables.row_chain import RowDraw, sweep_rows
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.draw_recorder import (
    DrawBlock,
    SamplerRun,
    ThinnedDraws,
    stack_scalar_draws,
)
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.local import LocalSolver

logger = logging.getLogger(__name__)

SCORING_NEIGHBOR_COUNT = 320
_DRAW_COUNT_RANGE = (16, 64)  # over all chains
_ROW_DRAW_BUDGET = 1_000_000
_INITIAL_LOG_VARIANCE_RATIO = 4.0
_SCORING_STREAM = 14
_PROGRESS_INTERVAL_SECONDS = 5.0


class _RowChain:
    """One chain's latent variables, and its results so far."""

    def __init__(
        self, data: PreparedData, solver: LocalSolver, parameters: Array, rng: np.random.Generator
    ) -> None:
        self._data = data
        self._solver = solver
        self._parameters = parameters
        self._rng = rng
        self._noise_model = data.model_spec.noise_model
        is_outlier = np.zeros(len(data.status), dtype=bool)
        if data.mode_guesses:
            is_outlier = data.mode_guesses[0].is_outlier
        self._latent = self._noise_model.create_latent(
            is_outlier[data.fitted_rows], _INITIAL_LOG_VARIANCE_RATIO
        )
        self._latents: dict[int, Array] = {}
        self._log_likelihoods: dict[int, Array] = {}
        self._replicates: dict[int, Array] = {}
        self._row_sums = np.zeros((3, len(data.response)))

    def advance(self, draw_index: int) -> RowDraw:
        parameters = self._data.model_spec.split_parameters(self._parameters[draw_index])
        draw = sweep_rows(self._data, self._solver, parameters, self._latent, self._rng)
        self._latent = draw.latent
        return draw

    def record(self, draw_index: int) -> None:
        draw = self.advance(draw_index)
        self._latents[draw_index] = draw.latent.astype(self._noise_model.storage_dtype)
        self._log_likelihoods[draw_index] = draw.log_density.astype(np.float32)
        self._replicates[draw_index] = draw.replicate.astype(np.float32)
        self._row_sums += draw.outlier_probability, draw.fitted, draw.leave_one_out

    def merge_blocks(self, blocks: list[DrawBlock]) -> DrawBlock:
        """Return the scalar draws of `blocks` with this chain's per-row results."""
        return DrawBlock(
            np.vstack([block.parameters for block in blocks]),
            np.hstack([block.outlier_counts for block in blocks]),
            {name: np.hstack([block.stats[name] for block in blocks]) for name in blocks[0].stats},
            ThinnedDraws.from_mapping(self._latents),
            ThinnedDraws.from_mapping(self._log_likelihoods),
            ThinnedDraws.from_mapping(self._replicates),
            self._row_sums,
            len(self._latents),
        )


def score_all_rows(data: PreparedData, run: SamplerRun, options: SamplingOptions) -> SamplerRun:
    """Run one Gibbs chain over all rows along evenly spaced draws of each chain of `run`."""
    start_time = time.perf_counter()
    parameters, _ = stack_scalar_draws(run.chains)
    chain_count, draw_count = parameters.shape[:2]
    row_count = len(data.response)
    total_draws = np.clip(_ROW_DRAW_BUDGET // row_count, *_DRAW_COUNT_RANGE)
    chain_draws = 1 if run.interrupted else math.ceil(total_draws / chain_count)
    draw_indices = select_evenly_spaced(draw_count, chain_draws).tolist()
    logger.info(f"Scoring all {row_count:,} rows at {chain_count * len(draw_indices)} draws.")

    mean_parameters = data.model_spec.split_parameters(parameters.mean(axis=(0, 1)))
    rho = np.exp(mean_parameters["log_rho"])
    solver = LocalSolver(data.model_spec.kernel_spec, data.inputs, rho, SCORING_NEIGHBOR_COUNT)
    chains = [
        _RowChain(data, solver, draws, options.create_rng(_SCORING_STREAM, index))
        for index, draws in enumerate(parameters)
    ]
    report_time = time.perf_counter()
    with ThreadPoolExecutor(min(options.cores, chain_count)) as pool:
        neighborhoods = solver.neighborhoods
        list(pool.map(neighborhoods.find_neighbors, range(len(neighborhoods.leaves))))
        list(pool.map(_RowChain.advance, chains, [0] * chain_count))  # This is warm-up.
        for number, draw_index in enumerate(draw_indices, start=1):
            list(pool.map(_RowChain.record, chains, [draw_index] * chain_count))
            if time.perf_counter() - report_time > _PROGRESS_INTERVAL_SECONDS:
                report_time = time.perf_counter()
                logger.info(f"Scoring: {number / len(draw_indices):.0%}.")
    return replace(
        run,
        chains=[
            [chain.merge_blocks(blocks)] for chain, blocks in zip(chains, run.chains, strict=True)
        ],
        seconds=run.seconds | {"scoring": time.perf_counter() - start_time},
    )
