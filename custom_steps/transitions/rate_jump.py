"""Jumps of the outlier rate, which the parameters and the indicators follow.

Where many rows are doubtful, the outlier count and the noise levels constrain each other, so
alternating between sweeps and parameter updates moves slowly along their ridge.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, digamma, polygamma

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import get_broadcast_value, jit, jit_row
from gpoutlier.models.solvers.base import Leverage
from gpoutlier.models.state import State

_DEGREES_OF_FREEDOM = 8.0
_NO_UNIFORMS = np.empty(0)


class _RowModel(NamedTuple):
    """With the cavities, these define each row's outlier probability."""

    log_odds: float  # of the outlier rate
    base_variance: Array
    variance_increment: Array


def compute_rate_shapes(state: State) -> tuple[float, float]:
    """Return the parameters of the outlier rate's beta distribution, given `state`."""
    alpha, beta = state.terms.latent_prior.tolist()
    outlier_count = np.count_nonzero(state.latent)
    return alpha + outlier_count, beta + len(state.latent) - outlier_count


class RateJumpTransition:
    """This transition draws the outlier rate given the state, and proposes an independent one.

    The parameters move along their regression on the rate's log odds, which is fitted to
    `positions` and to the `compute_rate_shapes` of their states. An indicator flips only as far as
    its probability changes, so for independent rows the indicators are in effect integrated out.
    """

    def __init__(self, positions: Array, rate_shapes: Array) -> None:
        means = digamma(rate_shapes) @ (1.0, -1.0)
        self._mean = means.mean()
        conditional_variance = polygamma(1, rate_shapes).sum(axis=1).mean()
        self._variance = means.var() + conditional_variance
        # Sweeps alone need about twice this many iterations for an independent outlier count.
        self.variance_ratio = float(means.var() / conditional_variance)
        self._slopes = (means - self._mean) @ positions / (len(means) * self._variance)

    def __call__(
        self,
        state: State,
        rng: np.random.Generator,
        beta: float = 1.0,
        leverage: Leverage | None = None,
    ) -> tuple[State, bool]:
        """Return the new state, and whether the proposal was accepted.

        The cavities only shape the proposal, so they may be approximated from a fixed `leverage`.
        """

        def compute_cavities(point: State) -> tuple[Array, Array]:
            if leverage:
                return point.factor.approximate_leave_one_out(leverage)
            return point.leave_one_out

        alpha_shape, beta_shape = compute_rate_shapes(state)
        with np.errstate(divide="ignore"):
            old_log_odds = np.log(rng.standard_gamma(alpha_shape) / rng.standard_gamma(beta_shape))
        new_log_odds = self._mean + math.sqrt(self._variance) * rng.standard_t(_DEGREES_OF_FREEDOM)
        position = state.position + (new_log_odds - old_log_odds) * self._slopes
        # Passing a log likelihood prevents a factorization, which the variances do not need.
        moved = State(state.posterior, position, state.fixed, state.latent, 0.0)
        old = _RowModel(old_log_odds, state.terms.base_variance, state.terms.variance_increment)
        new = _RowModel(new_log_odds, moved.terms.base_variance, moved.terms.variance_increment)

        indicators = np.empty_like(state.latent)
        uniforms = rng.random(len(indicators))
        log_forward = _flip_indicators(
            *compute_cavities(state), old, new, state.latent, indicators, uniforms
        )
        proposal = State(state.posterior, position, state.fixed, indicators)
        if not proposal.log_likelihood > -math.inf:
            return state, False
        log_backward = _flip_indicators(
            *compute_cavities(proposal), new, old, indicators, state.latent, _NO_UNIFORMS
        )
        log_ratio = self._compute_log_weight(proposal, new_log_odds, beta) + log_backward
        log_ratio -= self._compute_log_weight(state, old_log_odds, beta) + log_forward
        is_accepted = accept_proposal(log_ratio, rng.random())
        return proposal if is_accepted else state, is_accepted

    def _compute_log_weight(self, state: State, log_odds: float, beta: float) -> float:
        """Return the joint log density of `state` and `log_odds`, over the proposal's."""
        shapes = compute_rate_shapes(state)
        log_conditional = shapes[0] * log_odds - sum(shapes) * _compute_softplus(log_odds)
        squared_deviation = (log_odds - self._mean) ** 2 / self._variance
        energy = (_DEGREES_OF_FREEDOM + 1) / 2 * math.log1p(squared_deviation / _DEGREES_OF_FREEDOM)
        return state.compute_log_density(beta) + log_conditional - betaln(*shapes) + energy


@jit_row
def _compute_softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@jit_row
def _compute_log_probability(
    model: _RowModel, row: int, error: float, function_variance: float, indicator: int
) -> float:
    inlier_variance = function_variance + get_broadcast_value(model.base_variance, row)
    ratio = inlier_variance / (inlier_variance + get_broadcast_value(model.variance_increment, row))
    log_odds = model.log_odds + 0.5 * (math.log(ratio) + (1.0 - ratio) * error**2 / inlier_variance)
    return -_compute_softplus(-log_odds if indicator else log_odds)


@jit(allocates=False)
def _flip_indicators(
    errors: Array,
    function_variances: Array,
    old: _RowModel,
    new: _RowModel,
    indicators: Array,
    proposed: Array,
    uniforms: Array,
) -> float:
    """Return the log probability of `proposed`, which is first drawn unless `uniforms` is empty."""
    total = 0.0
    for row in range(len(indicators)):
        cavity = errors[row], function_variances[row]
        indicator = indicators[row]
        log_stay = _compute_log_probability(new, row, *cavity, indicator)
        log_stay = min(log_stay - _compute_log_probability(old, row, *cavity, indicator), 0.0)
        if len(uniforms) > 0:
            proposed[row] = indicator if uniforms[row] < math.exp(log_stay) else 1 - indicator
        total += log_stay if proposed[row] == indicator else math.log(-math.expm1(log_stay))
    return total
