"""Running TMCMC and bridge sampling on one posterior, on several cores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.inference.initialization import find_preset_modes
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.chain_pool import ChainPool
from gpoutlier.analysis.parallel.progress import ProgressChannel, StopRequested
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.custom_steps.adaptation.mode_search import ModeSet
from gpoutlier.custom_steps.evidence.bridge_sampling import (
    CHAIN_COUNT,
    BridgeEstimate,
    ChainSegmentResult,
    ChainSegmentTask,
    run_bridge_sampling,
    run_chain_segment,
)
from gpoutlier.custom_steps.evidence.prior_sampling import draw_prior_islands, is_prior_normalized
from gpoutlier.custom_steps.evidence.tmcmc import (
    Island,
    MutationResult,
    MutationTask,
    mutate_particles,
    restore_state,
    run_tmcmc,
)
from gpoutlier.custom_steps.proposals.mixture_em import fit_proposal
from gpoutlier.custom_steps.transitions.hmc import uses_gradient
from gpoutlier.models.noise_models import StudentTNoise
from gpoutlier.models.posterior import Posterior

MIN_PARTICLES = 256
_MIN_DEFAULT_PARTICLES = 768
_MAX_DEFAULT_PARTICLES = 5120
_PARTICLES_WITHOUT_PROCESS = 8192
_MAX_LATENT_CELLS = 30_000_000

# These are in the units of `Solver.cost`.
_STAGE_COST_BUDGET = 8e5
_FIXED_PARTICLE_COST = 80
_FACTORIZATIONS_PER_PARTICLE = 2.0
_GRADIENT_COST_FACTOR = 2

_SMALL_ISLAND_COUNT = 8
_LARGE_ISLAND_COUNT = 16
_MIN_PARTICLES_FOR_LARGE_COUNT = 4096
_STANDARD_ERROR_PENALTY = 4.0


@dataclass(frozen=True)
class Evidence:
    """The result of `evidence`.

    Attributes
    ----------
    log_evidence : float
        The log marginal likelihood, in the response's units.
    standard_error : float
        The Monte Carlo standard error of `log_evidence`.
    stages, particles : int
        The numbers of TMCMC stages and particles. Both are 0 if only bridge sampling ran.
    """

    log_evidence: float
    standard_error: float
    stages: int
    particles: int


def compute_default_particle_count(
    posterior: Posterior, fraction: float = 1.0, minimum: int = _MIN_DEFAULT_PARTICLES
) -> int:
    """Return `fraction` of the count that the cost budget allows, but at least `minimum`.

    The memory for the latent variables can lower the count to `MIN_PARTICLES`.
    """
    if posterior.solver is None:
        return _PARTICLES_WITHOUT_PROCESS
    cost = _FIXED_PARTICLE_COST + _FACTORIZATIONS_PER_PARTICLE * posterior.solver.cost
    if uses_gradient(posterior):
        cost *= _GRADIENT_COST_FACTOR
    count = max(fraction * min(_STAGE_COST_BUDGET / cost, _MAX_DEFAULT_PARTICLES), minimum)
    return max(int(min(count, _MAX_LATENT_CELLS / len(posterior.solver.order))), MIN_PARTICLES)


def estimate_evidence(
    posterior: Posterior,
    options: SamplingOptions,
    particle_count: int | None,
    data: PreparedData | None = None,
    island_count: int | None = None,
) -> tuple[Evidence, list[Island]]:
    """Return the evidence and TMCMC's last particles.

    `data` is given for a preset. With `particle_count=0`, TMCMC runs only if bridge sampling fails.
    """
    if particle_count is None:
        particle_count = compute_default_particle_count(posterior)
    rng = options.create_rng()
    has_scales = isinstance(posterior.noise_model, StudentTNoise)
    can_bridge = not has_scales and is_prior_normalized(posterior.model)
    cores = min(options.cores, island_count or CHAIN_COUNT)
    modes = None
    islands: list[Island] = []
    tmcmc = None
    bridge = None
    with threadpool_limits(1):
        if data and can_bridge:
            modes = find_preset_modes(data, posterior, rng, options.cores)
        if particle_count:
            island_count = island_count or _select_island_count(particle_count)
            island_size = math.ceil(particle_count / island_count)
            islands = draw_prior_islands(posterior, island_count, island_size, rng)
        runner = partial(_run_task, posterior)
        runner(ProgressChannel(), None)  # This fills the disk cache that the workers read.
        try:
            with ChainPool(runner, None, cores, progressbar=options.progressbar) as pool:
                if islands:
                    run_mutations = partial(_run_mutations, pool, particle_count)
                    tmcmc = run_tmcmc(posterior, islands, rng, run_mutations)
                    islands = tmcmc.islands
                if can_bridge:
                    bridge = _run_bridge(pool, posterior, modes, islands, rng)
        except StopRequested:
            raise KeyboardInterrupt from None  # An incomplete run gives no estimate.
    estimates: list[Any] = [estimate for estimate in (bridge, tmcmc) if estimate]
    if not estimates:
        return estimate_evidence(posterior, options, None, data)
    # A large error can only come from a missed part of the posterior, which lowers the estimate.
    best = max(estimates, key=lambda e: e.log_evidence - _STANDARD_ERROR_PENALTY * e.standard_error)
    log_jacobian = float(data.log_jacobians.sum()) if data else 0.0
    evidence = Evidence(
        log_evidence=best.log_evidence + log_jacobian,
        standard_error=best.standard_error,
        stages=len(tmcmc.betas) - 1 if tmcmc else 0,
        particles=sum(len(island.positions) for island in islands),
    )
    return evidence, islands


def _select_island_count(particle_count: int) -> int:
    is_large = particle_count >= _MIN_PARTICLES_FOR_LARGE_COUNT
    return _LARGE_ISLAND_COUNT if is_large else _SMALL_ISLAND_COUNT


def _run_task(
    posterior: Posterior, channel: ProgressChannel, task: MutationTask | ChainSegmentTask | None
) -> MutationResult | ChainSegmentResult | None:
    """Run one task. The trial task, None, only loads the model's compiled code."""
    if task is None:
        with np.errstate(all="ignore"):
            posterior.create_state_from_point(posterior.initial_point).compute_log_density()
        return None
    if isinstance(task, ChainSegmentTask):
        return run_chain_segment(posterior, task, channel.report_iteration)
    return mutate_particles(posterior, task, channel.report_iteration)


def _run_mutations(
    pool: ChainPool[Any, Any], particle_count: int, tasks: Sequence[MutationTask]
) -> list[MutationResult]:
    return pool.map(tasks, f"Tempering: likelihood^{tasks[0].beta:.2g}", particle_count)


def _run_bridge(
    pool: ChainPool[Any, Any],
    posterior: Posterior,
    modes: ModeSet | None,
    islands: list[Island],
    rng: np.random.Generator,
) -> BridgeEstimate | None:
    """Run bridge sampling from the modes and from TMCMC's particles, whichever exist."""
    states = []
    proposal = None
    if modes:
        proposal = modes.build_proposal()
        mode_chain_count = CHAIN_COUNT // 2 if islands else CHAIN_COUNT
        states = [modes.draw_initial_state(index, rng) for index in range(mode_chain_count)]
    if islands:
        for island in islice(cycle(islands), CHAIN_COUNT - len(states)):
            index = int(rng.integers(len(island.positions)))
            states.append(restore_state(posterior, island, index))
        positions = np.concatenate([island.positions for island in islands])
        proposal = fit_proposal(positions, rng) or proposal
    auxiliary_components = modes.find_auxiliary_components() if modes else []

    def run_segments(tasks: Sequence[ChainSegmentTask]) -> list[ChainSegmentResult]:
        label = "Warming up" if tasks[0].is_warmup else "Bridging"
        return pool.map(tasks, label, len(tasks) * tasks[0].iteration_count)

    return run_bridge_sampling(posterior, states, proposal, auxiliary_components, rng, run_segments)
