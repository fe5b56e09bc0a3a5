"""Evidence by bridge sampling between the posterior and the independence proposal.

Tempering underestimates the evidence if outliers and a small noise level gain their mass abruptly,
because the particles lag behind the target. An independence proposal of the whole state needs no
path from the prior. Its density is known, so the importance weights of the proposed states and of
the chain's states determine the evidence.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_expit, logsumexp

from gpoutlier.custom_steps.adaptation.composite_adapter import CompositeAdapter
from gpoutlier.custom_steps.adaptation.cross_chain import DEFAULT_CHAIN_COUNT, CrossChainAdapter
from gpoutlier.custom_steps.adaptation.transition_schedule import is_factorization_expensive
from gpoutlier.custom_steps.proposals.mixture_em import AuxiliaryComponent
from gpoutlier.custom_steps.proposals.student_t_mixture import Proposal
from gpoutlier.custom_steps.transitions.composite import CompositeTransition
from gpoutlier.models.array_types import Array
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.state import State

CHAIN_COUNT = 8
_FIRST_ROUND_LENGTH = 50  # Each later round is twice as long as the previous one.
_MAX_ROUNDS = 4
_BATCHES_PER_CHAIN = 2
_TARGET_ERROR = 0.015
_TARGET_ERROR_IF_EXPENSIVE = 0.05
_ROOT_BRACKET_MARGIN = 50.0


class BridgeEstimate(NamedTuple):
    log_evidence: float
    standard_error: float


class ChainPoint(NamedTuple):
    """This is the part of a `State` that is sent between processes."""

    position: Array
    latent: Array


class ChainSegmentTask(NamedTuple):
    initial_point: ChainPoint
    adapter: CompositeAdapter
    iteration_count: int
    is_warmup: bool
    rng: np.random.Generator


class ChainSegmentResult(NamedTuple):
    final_point: ChainPoint
    adapter: CompositeAdapter
    # After warm-up, each whole-state proposal has a row: the current and the proposed log weight.
    log_weights: Array


def run_chain_segment(
    posterior: Posterior, task: ChainSegmentTask, report_iteration: Callable[[], None]
) -> ChainSegmentResult:
    """Advance one chain, with adaptation in warm-up and with recorded log weights after it."""
    state = posterior.create_state(*task.initial_point)
    adapter = copy.deepcopy(task.adapter)
    log_weights: list[tuple[float, float]] = []
    if task.is_warmup:
        adapter.start_warmup(task.iteration_count)
        for _ in range(task.iteration_count):
            state = adapter.advance(state, task.rng)[0]
            report_iteration()
    else:
        transition = _schedule_whole_state_proposals(adapter.transition)
        for _ in range(task.iteration_count):
            state, info = transition(state, task.rng)
            whole_state_info = info.independence if transition.sweep is None else info.joint
            log_weights += whole_state_info.log_weights
            report_iteration()
    final_point = ChainPoint(state.position, state.latent)
    return ChainSegmentResult(final_point, adapter, np.array(log_weights))


def run_bridge_sampling(
    posterior: Posterior,
    initial_states: Sequence[State],
    proposal: Proposal | None,
    auxiliary_components: Sequence[AuxiliaryComponent],
    rng: np.random.Generator,
    run_segments: Callable[[Sequence[ChainSegmentTask]], list[ChainSegmentResult]],
) -> BridgeEstimate | None:
    """Estimate the log evidence from one chain for each of `initial_states`.

    `run_segments` must apply `run_chain_segment` to each task, in any process, and keep the order.
    The result is None if warm-up has too few distinct draws to fit a whole-state proposal.
    """
    points = [ChainPoint(state.position, state.latent) for state in initial_states]
    adapter = CompositeAdapter(posterior, proposal, max_joint_rows=math.inf)
    cross_chain = CrossChainAdapter(posterior, auxiliary_components)

    def advance_chains(iteration_count: int, is_warmup: bool) -> list[ChainSegmentResult]:
        nonlocal points
        tasks = [
            ChainSegmentTask(point, adapter, iteration_count, is_warmup, rng.spawn(1)[0])
            for point in points
        ]
        results = run_segments(tasks)
        points = [result.final_point for result in results]
        return results

    tune = DEFAULT_CHAIN_COUNT * cross_chain.default_tune // len(points)
    for stage_length in cross_chain.generate_stage_lengths(tune, min_iterations=0):
        results = advance_chains(stage_length, is_warmup=True)
        adapter = cross_chain.refit_proposal([result.adapter for result in results], rng)
    if not _has_whole_state_proposal(adapter.transition):
        return None

    is_expensive = is_factorization_expensive(posterior)
    target_error = _TARGET_ERROR_IF_EXPENSIVE if is_expensive else _TARGET_ERROR
    round_log_weights = []
    for round_index in range(_MAX_ROUNDS):
        results = advance_chains(_FIRST_ROUND_LENGTH * 2**round_index, is_warmup=False)
        round_log_weights.append([result.log_weights for result in results])
        log_weights: Array = np.concatenate(round_log_weights, axis=1)
        batch_count = len(points) * _BATCHES_PER_CHAIN
        estimate = compute_bridge_estimate(log_weights.reshape(batch_count, -1, 2))
        if estimate.standard_error < target_error:
            break
    return estimate


def compute_bridge_estimate(log_weights: Array) -> BridgeEstimate:
    """Apply the optimal bridge of Meng and Wong.

    `log_weights` has the shape (batch, proposal, 2). Its last axis holds the log weights of the
    current state and of the proposed state. The variance between batches gives the error.
    """
    current = log_weights[..., 0]
    proposed = log_weights[..., 1]

    def compute_log_overlaps(log_evidence: float) -> Array:
        """Return the log of each batch's sum on both sides of the bridge identity."""
        return logsumexp(log_expit([proposed - log_evidence, log_evidence - current]), axis=2)

    def compute_imbalance(log_evidence: float) -> float:
        return float(np.subtract(*logsumexp(compute_log_overlaps(log_evidence), axis=1)))

    finite = log_weights[np.isfinite(log_weights)]
    if not np.isfinite(proposed).any():
        return BridgeEstimate(float(finite.min()), math.inf)
    log_evidence = brentq(
        compute_imbalance, finite.min() - _ROOT_BRACKET_MARGIN, finite.max() + _ROOT_BRACKET_MARGIN
    )
    log_overlaps = compute_log_overlaps(log_evidence)
    fractions = np.exp(log_overlaps - logsumexp(log_overlaps, axis=1, keepdims=True))
    batch_error = np.std(fractions[0] - fractions[1], ddof=1) * math.sqrt(len(log_weights))
    # If the two sets of weights do not overlap, the log evidence can be anywhere in the gap.
    gap = max(current.min() - proposed.max(), 0.0)
    return BridgeEstimate(log_evidence, math.hypot(batch_error, gap / 2.0))


def _has_whole_state_proposal(transition: CompositeTransition) -> bool:
    """Without latent variables, a proposal of the parameters is a proposal of the whole state."""
    if transition.sweep is None:
        return transition.independence is not None
    return transition.joint_independence is not None


def _schedule_whole_state_proposals(transition: CompositeTransition) -> CompositeTransition:
    """Return `transition` with at least one joint proposal per iteration, if it has any."""
    joint_count = max(transition.schedule.joint_count, 1)
    return copy.replace(transition, schedule=transition.schedule._replace(joint_count=joint_count))
