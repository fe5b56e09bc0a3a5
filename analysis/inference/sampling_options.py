"""The sampling options, validated before any work starts, and the memory that they need."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpoutlier.analysis.parallel.resources import (
    WORKER_PROCESS_BYTES,
    count_available_cores,
    get_available_memory,
)
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.custom_steps.sampler_names import (
    BASELINE_SAMPLERS,
    DEFAULT_CONFIDENCE,
    DEFAULT_THRESHOLD,
    SAMPLERS,
)
from gpoutlier.models.errors import InputError
from gpoutlier.models.solvers.selection import estimate_solver_memory, uses_state_space
from gpoutlier.models.validation import require_choice, require_count

MAX_DRAWS = 16_000
MAX_PREDICTORS = 200  # under preset auto, which has up to four parameters for each
REPLICATE_STREAM = 15  # the first element of a `purpose` that no sampler uses otherwise
_SEED_BITS = 32
_FLOAT_BYTES = 8
_APPROXIMATE_BYTES_PER_ROW = 1500
_BYTES_PER_GIGABYTE = 1e9


def generate_seed() -> int:
    return secrets.randbits(_SEED_BITS)


@dataclass(frozen=True)
class SamplingOptions:
    """The options of `gpoutlier.fit` that affect the sampler and not the model."""

    sampler: str = "fast"
    chains: int = 4
    draws: int | None = None  # Per chain. None draws until convergence or `max_draws`.
    tune: int | None = None
    max_draws: int = MAX_DRAWS
    cores: int = field(default_factory=count_available_cores)
    seed: int = field(default_factory=generate_seed)
    threshold: float = DEFAULT_THRESHOLD
    confidence: float = DEFAULT_CONFIDENCE
    progressbar: bool = False
    mp_ctx: Any = None  # It has no effect, because loky starts every worker.

    def __post_init__(self) -> None:
        require_choice("sampler", self.sampler, SAMPLERS)
        require_count("chains", self.chains)
        if self.draws is not None:
            require_count("draws", self.draws)
        if self.tune is not None:
            require_count("tune", self.tune, minimum=0)
        require_count("max_draws", self.max_draws)
        require_count("cores", self.cores)
        require_count("seed", self.seed, minimum=0)

    def create_rng(self, *purpose: int) -> np.random.Generator:
        """Return the stream for one purpose, so that draws do not depend on where a task runs."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))


def build_sampling_options(**options: Any) -> SamplingOptions:
    """Return `SamplingOptions` in which every option given as None has its default value."""
    return SamplingOptions(**{name: value for name, value in options.items() if value is not None})


def require_memory(data: PreparedData, sampler: str = "fast") -> None:
    """Raise `InputError` if the model is too large, or a chain of `sampler` exceeds memory."""
    _require_few_predictors(data)
    required_bytes = _estimate_chain_memory(data, sampler)
    available_bytes = get_available_memory()
    if required_bytes <= available_bytes:
        return
    is_linear = data.blocks is not None or uses_state_space(data.model_spec.kernel_spec)
    advice = "Fit fewer rows."
    if requires_dense_solver(sampler) or not is_linear:
        advice = "Fit fewer rows, or use the default preset, kernel, solver and sampler."
    raise InputError(
        f"{len(data.fitted_rows):,} rows would need about "
        f"{required_bytes / _BYTES_PER_GIGABYTE:,.1f} GB of memory, but only "
        f"{available_bytes / _BYTES_PER_GIGABYTE:,.1f} GB is free. {advice}"
    )


def limit_cores_by_memory(data: PreparedData, options: SamplingOptions) -> SamplingOptions:
    """Return `options` with no more cores than memory allows. `require_memory` must pass."""
    require_memory(data, options.sampler)
    chain_bytes = _estimate_chain_memory(data, options.sampler)
    # The calling process runs a chain, and holds as much again for the initial states.
    spare_bytes = get_available_memory() - 2 * chain_bytes
    worker_count = max(0, spare_bytes // (chain_bytes + WORKER_PROCESS_BYTES))
    return replace(options, cores=min(options.cores, 1 + worker_count))


def _require_few_predictors(data: PreparedData) -> None:
    model_spec = data.model_spec
    if model_spec.options.preset == "auto" and model_spec.predictor_count > MAX_PREDICTORS:
        raise InputError(
            f"There are {model_spec.predictor_count:,} predictors, but the limit is "
            f"{MAX_PREDICTORS}, because each has its own length scale. Select fewer, or reduce "
            "them to principal components. If the table is transposed, transpose it back."
        )


def requires_dense_solver(sampler: str) -> bool:
    return sampler in BASELINE_SAMPLERS or sampler.endswith("refactor")


def _estimate_chain_memory(data: PreparedData, sampler: str) -> int:
    row_count = len(data.fitted_rows)
    spec = data.model_spec
    if data.blocks is not None:
        return _APPROXIMATE_BYTES_PER_ROW * row_count
    byte_count = estimate_solver_memory(
        spec.kernel_spec, row_count, dense=requires_dense_solver(sampler)
    )
    if sampler in BASELINE_SAMPLERS:  # Their graphs hold a distance matrix for each predictor.
        byte_count += _FLOAT_BYTES * row_count**2 * spec.predictor_count
    return int(byte_count)
