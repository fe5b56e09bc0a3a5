"""The search for the posterior modes from which chains start.

Chains that start from the prior tend to reach a local mode in which all variation is noise.
"""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.adaptation.mode_optimization import (
    DEFAULT_TOLERANCE,
    compute_laplace_factor,
    compute_mode_score,
    estimate_gradient,
    optimize_position,
)
from gpoutlier.custom_steps.adaptation.transition_schedule import is_factorization_expensive
from gpoutlier.custom_steps.proposals.mixture_em import AuxiliaryComponent
from gpoutlier.custom_steps.proposals.student_t_mixture import (
    Component,
    Proposal,
    build_defensive_mixture,
    compute_moments,
)
from gpoutlier.custom_steps.transitions.latent_updates import Sweep, create_sweep
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.state import State

# A mode whose score is further than this below the best score is discarded.
MAX_LOG_DENSITY_GAP = 8.0

_CANDIDATE_COUNTS = (6, 4, 3)  # Each round optimizes this many of the best candidates.
_SWEEPS_PER_ROUND = 3
# Up to this number of rows, every candidate within the gap of the best is also optimized.
_MAX_EXHAUSTIVE_ROWS = 120
_EXHAUSTIVE_SCORE_GAP = 3.0 * MAX_LOG_DENSITY_GAP
# Where factorizations are expensive, these limit the candidates that enter the next round.
_SCORE_GAP_PER_ROOT_ROW = 4.0
_MIN_COORDINATE_DIFFERENCE = 0.3
_MIN_REFINEMENT_GAIN = 0.3  # A smaller gain does not justify another Hessian.

# An auxiliary component is optimized with one log parameter lowered by this amount.
_LOG_PARAMETER_REDUCTION = 2.5
# An inverse length scale with a larger Laplace standard deviation needs no auxiliary component.
_MAX_REDUCED_SCALE_SD = _LOG_PARAMETER_REDUCTION / 4.0
_MAX_AUXILIARY_SEARCH_ROWS = 600

_OVERDISPERSION = 1.5
_MAX_DISPERSION_ATTEMPTS = 10
_MAX_LOG_DENSITY_LOSS_PER_PARAMETER = 3.0


class _Candidate(NamedTuple):
    score: float
    state: State


@dataclass(frozen=True, eq=False)
class ModeSet:
    """These are the distinct modes that the search found, in order of decreasing score."""

    modes: list[State]
    covariance_factors: list[Array]  # These are square roots of the Laplace covariances.
    score: float  # This is `compute_mode_score` of the best mode.
    scale_indices: tuple[int, ...] = ()
    noise_indices: tuple[int, ...] = ()

    def build_proposal(self) -> Proposal:
        """Return a mixture with one equally weighted component for each mode."""
        components = [
            Component(1.0, mode.position, factor @ factor.T)
            for mode, factor in zip(self.modes, self.covariance_factors, strict=True)
        ]
        mean, covariance = compute_moments(components)
        mixture = build_defensive_mixture(components, mean, covariance)
        return Proposal(mixture, mean, np.linalg.cholesky(covariance))

    def find_auxiliary_components(self) -> list[AuxiliaryComponent]:
        """Return the secondary modes, and the optima at which one ρ or one σ is nearly zero.

        Collinear predictors can substitute for each other, and so can the function and the two
        noise terms. The posterior then has ridges that warm-up may never reach.
        """
        states = self.modes[1:]
        factors = self.covariance_factors[1:]
        best_mode = self.modes[0]
        for index in self._select_reducible_indices():
            position = best_mode.position.copy()
            position[index] -= _LOG_PARAMETER_REDUCTION
            state = optimize_position(best_mode.with_position(position), fixed_index=index)
            if compute_mode_score(state) > self.score - MAX_LOG_DENSITY_GAP:
                states.append(state)
                factors.append(compute_laplace_factor(state))
        return [
            AuxiliaryComponent(state.position, factor @ factor.T)
            for state, factor in zip(states, factors, strict=True)
        ]

    def draw_initial_state(self, chain_index: int, rng: np.random.Generator) -> State:
        """Return an overdispersed draw around a mode. Chains are assigned to modes in rotation."""
        mode = self.modes[chain_index % len(self.modes)]
        factor = self.covariance_factors[chain_index % len(self.modes)]
        max_loss = _MAX_LOG_DENSITY_LOSS_PER_PARAMETER * len(factor)
        offset = _OVERDISPERSION * factor @ rng.standard_normal(len(factor))
        for _ in range(_MAX_DISPERSION_ATTEMPTS):
            state = mode.with_position(mode.position + offset)
            if state.compute_log_density() > mode.compute_log_density() - max_loss:
                return state
            offset /= 2.0
        return mode

    def _select_reducible_indices(self) -> list[int]:
        if len(self.modes[0].terms.residual) > _MAX_AUXILIARY_SEARCH_ROWS:
            return []
        factor = self.covariance_factors[0]
        scale_indices = [
            index
            for index in self.scale_indices
            if math.hypot(*factor[index]) < _MAX_REDUCED_SCALE_SD
        ]
        return sorted([*scale_indices, *self.noise_indices])


def find_modes(
    initial_states: Sequence[State],
    rng: np.random.Generator,
    *,
    thread_count: int = 1,
    scale_indices: Iterable[int] = (),
    noise_indices: Iterable[int] = (),
) -> ModeSet:
    """Alternate sweeps with optimization from `initial_states`, and return the best modes.

    `scale_indices` and `noise_indices` are the indices in `State.position` of the log inverse
    length scales and the log noise parameters, for `ModeSet.find_auxiliary_components`.
    """
    states = [state for state in initial_states if state.compute_log_density() > -math.inf]
    if not states:
        raise InputError("The covariance cannot be factorized at any initial parameter values.")
    candidates = _optimize_candidates(_rank_states(states), rng, thread_count)
    modes, factors = _select_distinct_modes(candidates)
    score = candidates[0].score
    if is_factorization_expensive(modes[0].posterior):
        # On many rows, plain L-BFGS stops before it moves the loosely constrained parameters.
        refined = optimize_position(modes[0], covariance_factor=factors[0])
        if refined.compute_log_density() > modes[0].compute_log_density() + _MIN_REFINEMENT_GAIN:
            modes[0], factors[0] = refined, compute_laplace_factor(refined)
            score = compute_mode_score(refined)
    return ModeSet(modes, factors, score, tuple(scale_indices), tuple(noise_indices))


def _rank_states(states: Iterable[State]) -> list[_Candidate]:
    candidates = [_Candidate(compute_mode_score(state), state) for state in states]
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _optimize_candidates(
    candidates: list[_Candidate], rng: np.random.Generator, thread_count: int
) -> list[_Candidate]:
    """Optimize the best candidates in several rounds, and rank them again after each round."""
    posterior = candidates[0].state.posterior
    row_count = len(candidates[0].state.terms.residual)
    sweep = create_sweep(posterior.noise_model)
    is_expensive = is_factorization_expensive(posterior)
    uses_threads = is_expensive and thread_count > 1
    if uses_threads:
        estimate_gradient(candidates[0].state)  # The gradient must be compiled in one thread.

    candidate_counts = _CANDIDATE_COUNTS[:1] if sweep is None else _CANDIDATE_COUNTS
    for round_number, count in enumerate(candidate_counts, 1):
        if row_count <= _MAX_EXHAUSTIVE_ROWS:
            min_score = candidates[0].score - _EXHAUSTIVE_SCORE_GAP
            count = max(count, sum(1 for each in candidates if each.score > min_score))
        tolerance = DEFAULT_TOLERANCE
        if is_expensive and round_number < len(candidate_counts):
            # The next round's sweeps change the log density by more than a precise optimum gains.
            tolerance *= math.sqrt(row_count)
        states = [candidate.state for candidate in candidates[:count]]
        rngs = rng.spawn(len(states))
        optimize = partial(
            _optimize_mode, sweep=sweep, tolerance=tolerance, is_new=round_number == 1
        )
        if uses_threads:
            with ThreadPoolExecutor(thread_count) as executor:
                states = list(executor.map(optimize, states, rngs))
        else:
            states = list(map(optimize, states, rngs, strict=True))
        candidates = _rank_states(states)
        if is_expensive:
            candidates = _discard_redundant(candidates, _SCORE_GAP_PER_ROOT_ROW * row_count**0.5)
    return candidates


def _discard_redundant(candidates: list[_Candidate], max_gap: float) -> list[_Candidate]:
    """Discard each candidate that is over `max_gap` behind the best, or close to a better one."""
    retained: list[_Candidate] = []
    for candidate in candidates:
        position = candidate.state.position
        distances = (abs(position - other.state.position).max() for other in retained)
        is_distinct = min(distances, default=math.inf) > _MIN_COORDINATE_DIFFERENCE
        if is_distinct and candidate.score >= candidates[0].score - max_gap:
            retained.append(candidate)
    return retained


def _optimize_mode(
    state: State, rng: np.random.Generator, sweep: Sweep | None, tolerance: float, is_new: bool
) -> State:
    # The parameters are fitted to the current outliers before a sweep can remove any of them.
    if is_new and state.latent.any():
        state = optimize_position(state, tolerance)
    if sweep is not None:
        for _ in range(_SWEEPS_PER_ROUND):
            state = sweep(state, rng)[0]
    return optimize_position(state, tolerance)


def _select_distinct_modes(candidates: list[_Candidate]) -> tuple[list[State], list[Array]]:
    """Return the competitive candidates and their Laplace factors, without duplicates.

    A duplicate is within a Mahalanobis distance of √(parameter count) of a better mode.
    """
    modes: list[State] = []
    factors: list[Array] = []
    min_score = candidates[0].score - MAX_LOG_DENSITY_GAP
    for score, state in candidates:
        distances = [
            float(np.linalg.norm(np.linalg.solve(factor, state.position - mode.position)))
            for mode, factor in zip(modes, factors, strict=True)
        ]
        is_distinct = min(distances, default=math.inf) > math.sqrt(len(state.position))
        if is_distinct and score >= min_score:
            modes.append(state)
            factors.append(compute_laplace_factor(state))
    return modes, factors
