"""`sampler="tmcmc"`: the last particles as a fit, with each island as a chain."""

import time

import numpy as np

from gpoutlier.analysis.inference.evidence_estimation import (
    compute_default_particle_count,
    estimate_evidence,
)
from gpoutlier.analysis.inference.initialization import build_preset_posterior
from gpoutlier.analysis.inference.sampling_options import REPLICATE_STREAM, SamplingOptions
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.draw_recorder import SamplerRun, compute_strides, record_states
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.custom_steps.evidence.tmcmc import restore_state

_MIN_ISLAND_PARTICLES = 500


def run_tmcmc_sampler(
    data: PreparedData, options: SamplingOptions, particle_count: int | None = None
) -> SamplerRun:
    """Run TMCMC. `particle_count` is raised if an island would have fewer than `options.draws`."""
    start_time = time.perf_counter()
    posterior = build_preset_posterior(data)
    particle_count = max(
        particle_count or compute_default_particle_count(posterior),
        options.chains * max(options.draws or 0, _MIN_ISLAND_PARTICLES),
    )
    sampling_time = time.perf_counter()
    evidence, islands = estimate_evidence(posterior, options, particle_count, data, options.chains)
    seconds = {
        "setup": sampling_time - start_time,
        "warmup": 0.0,
        "sampling": time.perf_counter() - sampling_time,
    }
    island_size = len(islands[0].positions)
    indices = select_evenly_spaced(island_size, options.draws or island_size)
    row_count = len(data.response)
    noise_model = data.model_spec.noise_model
    strides = compute_strides(row_count, noise_model, options.chains, len(indices))
    stats = {"seconds": np.full(len(indices), seconds["sampling"] / options.chains / len(indices))}
    rng = options.create_rng(REPLICATE_STREAM)
    chains = []
    for island in islands:
        states = (restore_state(posterior, island, index) for index in indices)
        chains.append(record_states(states, stats, noise_model, row_count, strides, rng))
    details: dict[str, float | str] = {
        "log_evidence": evidence.log_evidence,
        "log_evidence_error": evidence.standard_error,
    }
    return SamplerRun(chains, seconds, details=details)
