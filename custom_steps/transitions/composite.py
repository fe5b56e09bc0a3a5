"""The transition of the `fast` sampler: a scheduled sequence of the other transitions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.custom_steps.transitions.independence import (
    IndependenceInfo,
    IndependenceTransition,
    JointIndependenceTransition,
)
from gpoutlier.custom_steps.transitions.latent_updates import Sweep, SweepInfo
from gpoutlier.custom_steps.transitions.local import LocalInfo, LocalTransition
from gpoutlier.custom_steps.transitions.random_walk import UnivariateInfo, UnivariateTransition
from gpoutlier.custom_steps.transitions.rate_jump import RateJumpTransition
from gpoutlier.custom_steps.transitions.tail_jump import TailJumpTransition
from gpoutlier.models.state import State

_NO_SWEEP = SweepInfo(0, 0, 0)
_NO_PROPOSALS = IndependenceInfo(0, 0, ())


class TransitionSchedule(NamedTuple):
    """A schedule gives the probability or the count of each transition in one iteration."""

    sweep_probability: float = 1.0
    local_probability: float = 0.5
    tail_jump_probability: float = 0.5
    independence_count: int = 2
    joint_count: int = 0
    rate_jump_count: int = 0


class CompositeInfo(NamedTuple):
    """These are the results of one iteration. One that did not run has None or zero counts."""

    sweep: SweepInfo | None  # This is None only if the transition has no sweep.
    univariate: UnivariateInfo | None = None
    local: LocalInfo | None = None
    is_local_accepted: bool = False  # This is a Bernoulli draw at the local acceptance rate.
    jump_count: int = 0  # These are jumps to a tail and jumps of the outlier rate.
    independence: IndependenceInfo = _NO_PROPOSALS
    joint: IndependenceInfo = _NO_PROPOSALS

    def to_stats(self) -> Stats:
        stats = self.univariate.to_stats() if self.univariate else self._compute_parameter_stats()
        if self.sweep is not None:
            stats |= self.sweep.to_stats()
        return stats

    def _compute_parameter_stats(self) -> Stats:
        """Report the acceptance rate of the independence proposals, if any were scheduled."""
        proposal_count = self.independence.proposal_count + self.joint.proposal_count
        accepted_count = self.independence.accepted_count + self.joint.accepted_count
        factorization_count = proposal_count + self.jump_count
        acceptance_rate = 0.0
        if self.local is not None:
            factorization_count += self.local.factorization_count
            acceptance_rate = self.local.acceptance_rate
        if proposal_count > 0:
            acceptance_rate = accepted_count / proposal_count
        return {
            "parameter_acceptance": acceptance_rate,
            "parameter_factorisations": factorization_count,
        }


@dataclass(frozen=True, eq=False)
class CompositeTransition:
    """This transition updates the parameters and, if it has a `sweep`, the latent variables.

    While `independence` is None, no posterior covariance has been estimated, so `univariate`
    replaces every other update of the parameters.
    """

    sweep: Sweep | None
    univariate: UnivariateTransition
    local: LocalTransition
    schedule: TransitionSchedule
    independence: IndependenceTransition | None = None
    joint_independence: JointIndependenceTransition | None = None
    tail_jump: TailJumpTransition | None = None
    rate_jump: RateJumpTransition | None = None

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, CompositeInfo]:
        schedule = self.schedule
        # The local step and the tail jump use opposite ends of one draw, so they seldom coincide.
        selector = rng.random()

        sweep_info = None
        if self.sweep is not None:
            sweep_info = _NO_SWEEP
            if rng.random() < schedule.sweep_probability:
                state, sweep_info = self.sweep(state, rng, beta)

        if self.independence is None:
            state, univariate_info = self.univariate(state, rng, beta)
            return state, CompositeInfo(sweep_info, univariate_info)

        local_info = None
        is_local_accepted = False
        if selector < schedule.local_probability:
            state, local_info = self.local(state, rng, beta)
            is_local_accepted = rng.random() < local_info.acceptance_rate

        jump_count = 0
        if self.tail_jump is not None and selector > 1.0 - schedule.tail_jump_probability:
            state = self.tail_jump(state, rng, beta)[0]
            jump_count = 1

        independence_info = _NO_PROPOSALS
        if schedule.independence_count > 0:
            state, independence_info = self.independence(
                state, rng, beta, schedule.independence_count
            )

        joint_info = _NO_PROPOSALS
        if self.joint_independence is not None and schedule.joint_count > 0:
            state, joint_info = self.joint_independence(state, rng, beta, schedule.joint_count)

        if self.rate_jump is not None:
            for _ in range(schedule.rate_jump_count):
                state = self.rate_jump(state, rng, beta, self.local.leverage)[0]
            jump_count += schedule.rate_jump_count

        return state, CompositeInfo(
            sweep_info,
            None,
            local_info,
            is_local_accepted,
            jump_count,
            independence_info,
            joint_info,
        )
