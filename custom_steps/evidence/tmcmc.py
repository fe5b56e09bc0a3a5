"""Transitional MCMC (TMCMC), which tempers from the prior to the posterior and gives the evidence.

Each stage resamples a few particles, runs a short chain from each, and keeps every state of those
chains (the waste-free scheme of Dau and Chopin). The particles are divided into islands, which
share temperatures and proposals but no particles, so their differences measure the error.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from gpoutlier.custom_steps.adaptation.acceptance_counts import AcceptanceCounts, sum_counts
from gpoutlier.custom_steps.adaptation.composite_adapter import create_composite_transition
from gpoutlier.custom_steps.adaptation.particle_adaptation import adapt_to_particles
from gpoutlier.custom_steps.monte_carlo.importance_resampling import (
    compute_weight_ess,
    resample_indices,
)
from gpoutlier.custom_steps.transitions.composite import CompositeTransition
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.state import State

_TARGET_ESS_FRACTION = 0.6
_TARGET_CHAIN_LENGTH = 32
_MIN_CHAINS_PER_ISLAND = 2
_MAX_STAGES = 2000
# A narrow mode can gain most of its mass late. The weights show this only after particles have
# reached the mode, so the step in beta is bounded even when the ESS is high.
_MAX_BETA_STEP = 0.0625
_MIN_LOG_BETA_STEP = -700.0
_LOG_BETA_STEP_TOLERANCE = 1e-3


class Island(NamedTuple):
    """Each array has one row per particle."""

    positions: Array
    latents: Array
    log_likelihoods: Array


class MutationTask(NamedTuple):
    """This is one island's work in one stage. Without a transition, it only evaluates particles."""

    initial_particles: Island
    beta: float
    chain_length: int
    transition: CompositeTransition | None
    rng: np.random.Generator


class MutationResult(NamedTuple):
    island: Island
    acceptance_counts: AcceptanceCounts


class TmcmcResult(NamedTuple):
    log_evidence: float
    standard_error: float
    betas: list[float]
    islands: list[Island]  # These are equally weighted draws from the posterior.


def restore_state(posterior: Posterior, island: Island, index: int) -> State:
    """Return the state of the particle at `index`."""
    latent = island.latents[index].astype(posterior.noise_model.latent_dtype)
    return posterior.create_state(island.positions[index].copy(), latent)


def mutate_particles(
    posterior: Posterior, task: MutationTask, report_iteration: Callable[[], None]
) -> MutationResult:
    """Run a chain from each initial particle, and return all the states as a new island."""
    initial = task.initial_particles
    transition = copy.deepcopy(task.transition)  # Islands must not share cached proposals.
    particle_count = len(initial.positions) * task.chain_length
    island = Island(
        np.empty((particle_count, initial.positions.shape[1])),
        np.empty((particle_count, initial.latents.shape[1]), initial.latents.dtype),
        np.empty(particle_count),
    )
    counts = AcceptanceCounts()
    for chain_index in range(len(initial.positions)):
        state = restore_state(posterior, initial, chain_index)
        first_index = chain_index * task.chain_length
        for index in range(first_index, first_index + task.chain_length):
            if transition is not None:
                state, info = transition(state, task.rng, task.beta)
                counts.record_iteration(info)
            island.positions[index] = state.position
            island.latents[index] = state.latent
            island.log_likelihoods[index] = state.log_likelihood
            report_iteration()
    return MutationResult(island, counts)


def run_tmcmc(
    posterior: Posterior,
    prior_islands: Sequence[Island],
    rng: np.random.Generator,
    run_mutations: Callable[[Sequence[MutationTask]], list[MutationResult]],
) -> TmcmcResult:
    """Temper `prior_islands` to the posterior.

    `run_mutations` must apply `mutate_particles` to each task, in any process, and keep the order.
    """
    results = run_mutations([MutationTask(island, 0.0, 1, None, rng) for island in prior_islands])
    particle_count = len(prior_islands[0].positions)
    chain_count = max(particle_count // _TARGET_CHAIN_LENGTH, _MIN_CHAINS_PER_ISLAND)
    chain_length = math.ceil(particle_count / chain_count)
    transition = create_composite_transition(posterior)
    log_evidences = np.zeros(len(results))
    within_variance = 0.0
    betas = [0.0]
    while betas[-1] < 1.0:
        islands = [result.island for result in results]
        log_likelihoods = np.array([island.log_likelihoods for island in islands])
        if not np.isfinite(log_likelihoods).any(axis=1).all() or len(betas) > _MAX_STAGES:
            raise InputError("Almost no draw from the prior gives the data any likelihood.")
        old_beta = betas[-1]
        beta = _select_next_beta(log_likelihoods.ravel(), old_beta)
        betas.append(beta)

        log_weights = (beta - old_beta) * log_likelihoods
        log_evidences += logsumexp(log_weights, axis=1) - math.log(log_weights.shape[1])
        batch_length = chain_length if old_beta > 0.0 else 1  # Prior draws are independent.
        within_variance += _estimate_log_mean_variance(log_weights, batch_length)

        particles = Island(*(np.concatenate(arrays) for arrays in zip(*islands, strict=True)))
        counts = sum_counts(result.acceptance_counts for result in results)
        transition = adapt_to_particles(
            transition, posterior, particles, counts, old_beta, beta, rng
        )
        tasks = []
        for island, island_log_weights in zip(islands, log_weights, strict=True):
            indices = resample_indices(island_log_weights, chain_count, rng)
            resampled = Island(*(array[indices] for array in island))
            tasks.append(MutationTask(resampled, beta, chain_length, transition, rng.spawn(1)[0]))
        results = run_mutations(tasks)

    # Either variance can be too low: there are few islands, and the stages are not independent.
    island_count = len(results)
    between_variance = log_evidences.var(ddof=1) / island_count if island_count > 1 else 0.0
    return TmcmcResult(
        log_evidence=float(logsumexp(log_evidences)) - math.log(island_count),
        standard_error=math.sqrt(max(between_variance, within_variance)),
        betas=betas,
        islands=[result.island for result in results],
    )


def _select_next_beta(log_likelihoods: Array, beta: float) -> float:
    """Return the largest permitted beta at which the weights keep the target ESS."""
    finite = log_likelihoods[np.isfinite(log_likelihoods)]

    def compute_excess_ess(log_step: float) -> float:
        return compute_weight_ess(math.exp(log_step) * finite) - _TARGET_ESS_FRACTION * len(finite)

    log_step = math.log(_MAX_BETA_STEP)
    if compute_excess_ess(log_step) < 0.0:
        log_step = brentq(
            compute_excess_ess, _MIN_LOG_BETA_STEP, log_step, xtol=_LOG_BETA_STEP_TOLERANCE
        )
    return min(beta + math.exp(log_step), 1.0)


def _estimate_log_mean_variance(log_weights: Array, batch_length: int) -> float:
    """Estimate the variance of the log of the mean weight from batch means."""
    means = np.exp(log_weights - log_weights.max()).reshape(-1, batch_length).mean(axis=1)
    return float(means.var(ddof=1) / means.mean() ** 2 / len(means))
