"""Independence Metropolis-Hastings, on the parameters alone or jointly with the indicators."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.proposals.indicator_proposal import IndicatorProposal
from gpoutlier.custom_steps.proposals.student_t_mixture import StudentTMixture
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import to_float_array
from gpoutlier.models.state import State

_BATCH_SIZE = 128
_MAX_BATCH_INDICATORS = 1_000_000

# The elements are a position, indicators or None, their log proposal density, and a uniform draw.
type _CachedProposal = tuple[Array, Array | None, float, float]


class IndependenceInfo(NamedTuple):
    proposal_count: int
    accepted_count: int
    # For each proposal, these are the log importance weights of the current and proposed states.
    log_weights: Sequence[tuple[float, float]]


class IndependenceTransition:
    """This transition proposes parameters from `mixture`, independently of the current state.

    Proposals are drawn in batches and cached, so each chain needs its own copy of the transition.
    """

    def __init__(self, mixture: StudentTMixture) -> None:
        self._mixture = mixture
        self._cached_proposals: list[_CachedProposal] = []
        self._last_state: State | None = None
        self._last_log_proposal = 0.0

    def __getstate__(self) -> dict[str, object]:
        # A state refers to its posterior, which must not be copied with the transition.
        return vars(self) | {"_last_state": None}

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0, proposal_count: int = 1
    ) -> tuple[State, IndependenceInfo]:
        if self._last_state is not None and self._has_same_density(self._last_state, state):
            current_log_proposal = self._last_log_proposal
        else:
            current_log_proposal = self._compute_log_proposal(state)
        accepted_count = 0
        log_weights = []
        for _ in range(proposal_count):
            if not self._cached_proposals:
                self._refill_cache(rng)
            position, indicators, log_proposal, uniform = self._cached_proposals.pop()
            latent = state.latent if indicators is None else indicators
            proposal = State(state.posterior, position, state.fixed, latent)
            current_log_weight = state.compute_log_density(beta) - current_log_proposal
            proposed_log_weight = proposal.compute_log_density(beta) - log_proposal
            log_weights.append((current_log_weight, proposed_log_weight))
            if accept_proposal(proposed_log_weight - current_log_weight, uniform):
                state = proposal
                current_log_proposal = log_proposal
                accepted_count += 1
        self._last_state = state
        self._last_log_proposal = current_log_proposal
        return state, IndependenceInfo(proposal_count, accepted_count, log_weights)

    def _refill_cache(self, rng: np.random.Generator) -> None:
        positions, indicators, log_densities = self._draw_batch(rng)
        uniforms = rng.random(len(positions)).tolist()
        self._cached_proposals = list(
            zip(positions, indicators, log_densities.tolist(), uniforms, strict=True)
        )

    def _has_same_density(self, first: State, second: State) -> bool:
        """Return True only if the two states certainly have the same proposal density."""
        return first.position is second.position

    def _compute_log_proposal(self, state: State) -> float:
        return self._mixture.evaluate_points(state.position[None])[0].item()

    def _draw_batch(self, rng: np.random.Generator) -> tuple[Array, Array | list[None], Array]:
        """Return positions, their indicators, and their log proposal densities."""
        positions = self._mixture.draw_points(rng, _BATCH_SIZE)
        return positions, [None] * _BATCH_SIZE, self._mixture.evaluate_points(positions)[0]


class JointIndependenceTransition(IndependenceTransition):
    """This transition also proposes every indicator, conditional on the proposed parameters.

    One factorization then replaces the whole state, so the chain can switch between modes that
    differ in both. The indicator proposal is fitted to `outlier_probabilities`, which holds each
    row's outlier probability, or its indicator, at each of `positions`.
    """

    def __init__(
        self, mixture: StudentTMixture, positions: Array, outlier_probabilities: Array
    ) -> None:
        super().__init__(mixture)
        row_count = outlier_probabilities.shape[1]
        self._batch_size = min(_BATCH_SIZE, math.ceil(_MAX_BATCH_INDICATORS / row_count))
        responsibilities = mixture.evaluate_points(to_float_array(positions))[1]
        self._indicator_proposal = IndicatorProposal(
            positions, responsibilities, outlier_probabilities
        )

    def _has_same_density(self, first: State, second: State) -> bool:
        return first is second

    def _compute_log_proposal(self, state: State) -> float:
        positions = state.position[None]
        log_density, responsibilities = self._mixture.evaluate_points(positions)
        indicator_log_density = self._indicator_proposal.compute_log_densities(
            positions, responsibilities, state.latent[None]
        )
        return log_density.item() + indicator_log_density.item()

    def _draw_batch(self, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        positions = self._mixture.draw_points(rng, self._batch_size)
        log_densities, responsibilities = self._mixture.evaluate_points(positions)
        indicators, indicator_log_densities = self._indicator_proposal.draw_indicators(
            positions, responsibilities, rng
        )
        return positions, indicators, log_densities + indicator_log_densities
