"""Random-walk Metropolis updates of the continuous parameters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.models.array_types import Array
from gpoutlier.models.state import State


class UnivariateInfo(NamedTuple):
    is_accepted: list[bool]  # There is one element for each coordinate.

    def to_stats(self) -> Stats:
        size = len(self.is_accepted)
        return {
            "parameter_acceptance": self.is_accepted.count(True) / size,
            "parameter_factorisations": size,
        }


@dataclass(frozen=True, eq=False)
class UnivariateTransition:
    """This transition makes a random-walk Metropolis update of each coordinate in turn."""

    scales: Array

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, UnivariateInfo]:
        size = len(self.scales)
        increments = self.scales * rng.standard_normal(size)
        is_accepted = []
        for index, uniform in enumerate(rng.random(size).tolist()):
            position = state.position.copy()
            position[index] += increments[index]
            state = _run_metropolis_step(state, position, beta, uniform)
            is_accepted.append(state.position is position)
        return state, UnivariateInfo(is_accepted)


def run_random_walk(
    state: State, rng: np.random.Generator, beta: float, covariance_factor: Array, step_size: float
) -> tuple[State, float, int]:
    """Make as many multivariate random-walk updates as there are parameters.

    The result is the new state, the acceptance rate and the number of factorizations.
    """
    size = len(covariance_factor)
    accepted_count = 0
    for increment in step_size * rng.standard_normal((size, size)) @ covariance_factor.T:
        new_state = _run_metropolis_step(state, state.position + increment, beta, rng.random())
        if new_state is not state:
            accepted_count += 1
        state = new_state
    return state, accepted_count / size, size


def _run_metropolis_step(state: State, position: Array, beta: float, uniform: float) -> State:
    """Accept or reject `position`, which was drawn from a symmetric proposal distribution."""
    proposal = state.with_position(position)
    log_ratio = proposal.compute_log_density(beta) - state.compute_log_density(beta)
    return proposal if accept_proposal(log_ratio, uniform) else state
