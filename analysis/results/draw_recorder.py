"""Recording a chain in memory that does not grow as draws × rows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import NoiseModel
from gpoutlier.models.state import State

_MAX_LATENT_BYTES = 40_000_000
_MAX_LIKELIHOOD_CELLS = 4_000_000
_MIN_STORED_DRAWS = 64
_MIN_SUMMARIES = 256
_MAX_SUMMARIES = 8_000
_MAX_SUMMARY_CELLS = 3e7
# Above this many rows a summary costs about as much as a draw, so fewer draws are summarized.
_MAX_CHEAP_SUMMARY_ROWS = 200
_SUFFICIENT_SUMMARIES = 1600
_EXPENSIVE_SUMMARY_STRIDE = 4
_MAX_DOUBLE_PRECISION_ROWS = 10_000


class ThinningStrides(NamedTuple):
    """Each stride is a power of two, so that a longer run can thin its earlier blocks further."""

    latent: int
    summary: int
    likelihood: int


def compute_strides(
    row_count: int, noise_model: NoiseModel, chain_count: int, draw_count: int
) -> ThinningStrides:
    total_draws = chain_count * draw_count

    def compute_stride(capacity: float) -> int:
        max_draws = max(capacity, _MIN_STORED_DRAWS, chain_count)
        return 2 ** max(0, math.ceil(math.log2(total_draws / max_draws)))

    summaries = min(_MAX_SUMMARIES, _MAX_SUMMARY_CELLS / row_count) / noise_model.scoring_cost
    if row_count > _MAX_CHEAP_SUMMARY_ROWS:
        sufficient = max(_SUFFICIENT_SUMMARIES, total_draws / _EXPENSIVE_SUMMARY_STRIDE)
        summaries = min(summaries, sufficient)
    summary_stride = compute_stride(max(summaries, _MIN_SUMMARIES))
    latent_bytes = row_count * np.dtype(noise_model.storage_dtype).itemsize
    return ThinningStrides(
        compute_stride(_MAX_LATENT_BYTES / latent_bytes),
        summary_stride,
        max(summary_stride, compute_stride(_MAX_LIKELIHOOD_CELLS / row_count)),
    )


class ThinnedDraws(NamedTuple):
    """A subset of a block's draws. As two arrays, they pass quickly between processes."""

    indices: Array  # in the chain
    values: Array  # one row for each index

    @classmethod
    def from_mapping(cls, draws: Mapping[int, Array]) -> ThinnedDraws:
        return cls(np.array(list(draws), dtype=int), np.array(list(draws.values())))

    def thin(self, stride: int) -> ThinnedDraws:
        is_kept = self.indices % stride == 0
        return self if is_kept.all() else ThinnedDraws(self.indices[is_kept], self.values[is_kept])


@dataclass
class DrawBlock:
    """Consecutive draws of one chain, in the model's units."""

    parameters: Array  # each draw's recorded parameters, in the order of their specs
    outlier_counts: Array
    stats: dict[str, Array]
    latents: ThinnedDraws
    log_likelihoods: ThinnedDraws
    replicates: ThinnedDraws  # of each row given the others, at the log likelihoods' draws
    row_sums: Array  # of the outlier probability, the fitted value and the leave-one-out one
    summary_count: int  # the number of draws in `row_sums`

    @property
    def draw_count(self) -> int:
        return len(self.outlier_counts)


@dataclass
class SamplerRun:
    """The result of any sampler."""

    chains: list[list[DrawBlock]]
    seconds: dict[str, float]  # "setup" (compilation and mode search), "warmup" and "sampling"
    tune: int = 0
    interrupted: bool = False
    details: dict[str, float | str] = field(default_factory=dict)  # saved as attributes of the fit


class DrawRecorder:
    """Collects a preset's states into a `DrawBlock`."""

    def __init__(
        self,
        noise_model: NoiseModel,
        row_count: int,
        strides: ThinningStrides,
        rng: np.random.Generator,
        first_draw: int = 0,
    ) -> None:
        self._noise_model = noise_model
        self._strides = strides
        self._rng = rng
        self._draw_index = first_draw
        self._likelihood_dtype = np.float32 if row_count > _MAX_DOUBLE_PRECISION_ROWS else float
        self._draws: list[tuple[Array, int, Mapping[str, float]]] = []
        self._latents: dict[int, Array] = {}
        self._log_likelihoods: dict[int, Array] = {}
        self._replicates: dict[int, Array] = {}
        self._row_sums = np.zeros((3, row_count))
        self._summary_count = 0

    def record(self, state: State, stats: Mapping[str, float]) -> None:
        index = self._draw_index
        noise_model = self._noise_model
        outlier_count = noise_model.count_outliers(state.latent)
        self._draws.append((state.terms.parameters, outlier_count, stats))
        if index % self._strides.latent == 0:
            self._latents[index] = state.latent.astype(noise_model.storage_dtype)
        if index % self._strides.summary == 0:
            scores, errors, function_variances = state.compute_row_scores()
            terms = state.terms
            is_transformed = len(terms.transformed_response) > 0
            response = terms.transformed_response if is_transformed else terms.residual
            is_in_run = state.posterior.detect_run_rows(terms.covariance)
            self._row_sums[0] += np.maximum(scores.outlier_probability, is_in_run)
            self._row_sums[1] += response - scores.residual
            predicted = response - errors
            self._row_sums[2] += predicted
            self._summary_count += 1
            if index % self._strides.likelihood == 0:
                log_density = scores.log_density + (terms.log_jacobians if is_transformed else 0.0)
                self._log_likelihoods[index] = log_density.astype(self._likelihood_dtype)
                replicate = predicted + state.draw_errors(function_variances, self._rng)
                self._replicates[index] = replicate.astype(np.float32)
        self._draw_index += 1

    def build_block(self) -> DrawBlock | None:
        if not self._draws:
            return None
        parameters, outlier_counts, stats = zip(*self._draws, strict=True)
        return DrawBlock(
            np.array(parameters),
            np.array(outlier_counts),
            {name: np.array([entry[name] for entry in stats]) for name in stats[0]},
            ThinnedDraws.from_mapping(self._latents),
            ThinnedDraws.from_mapping(self._log_likelihoods),
            ThinnedDraws.from_mapping(self._replicates),
            self._row_sums,
            self._summary_count,
        )


def record_states(
    states: Iterable[State],
    stats: Mapping[str, Array],
    noise_model: NoiseModel,
    row_count: int,
    strides: ThinningStrides,
    rng: np.random.Generator,
) -> list[DrawBlock]:
    """Record a chain that another sampler produced. `stats` has one value for each state."""
    recorder = DrawRecorder(noise_model, row_count, strides, rng)
    for index, state in enumerate(states):
        recorder.record(state, {name: values[index] for name, values in stats.items()})
    return [block] if (block := recorder.build_block()) else []


def stack_scalar_draws(chains: list[list[DrawBlock]]) -> tuple[Array, Array]:
    """Return the parameters and outlier counts by chain and draw, cut to the shortest chain."""
    length = min(sum(block.draw_count for block in blocks) for blocks in chains)
    parameters = [np.vstack([block.parameters for block in blocks])[:length] for blocks in chains]
    counts = [np.hstack([block.outlier_counts for block in blocks])[:length] for blocks in chains]
    return np.array(parameters), np.array(counts)


def thin_blocks(blocks: list[DrawBlock], strides: ThinningStrides) -> None:
    """Free what a chain's blocks hold beyond these strides, and merge their sums into the first."""
    for block in blocks:
        block.latents = block.latents.thin(strides.latent)
        block.log_likelihoods = block.log_likelihoods.thin(strides.likelihood)
        block.replicates = block.replicates.thin(strides.likelihood)
        if block is not blocks[0] and block.summary_count:
            blocks[0].row_sums = blocks[0].row_sums + block.row_sums
            blocks[0].summary_count += block.summary_count
            block.row_sums = np.zeros((3, 1))
            block.summary_count = 0
