"""Warm-up adaptation of one chain's composite transition."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.adaptation.acceptance_counts import AcceptanceCounts
from gpoutlier.custom_steps.adaptation.base import Adapter
from gpoutlier.custom_steps.adaptation.leverage_monitor import LeverageMonitor
from gpoutlier.custom_steps.adaptation.metric import balance_metric
from gpoutlier.custom_steps.adaptation.step_size import (
    compute_learning_rate,
    create_local_transition,
    create_univariate_transition,
    tune_scales,
    tune_step_size,
)
from gpoutlier.custom_steps.adaptation.transition_schedule import (
    CostProfile,
    add_rate_jumps,
    create_cost_profile,
    select_schedule,
)
from gpoutlier.custom_steps.proposals.mixture_em import AuxiliaryComponent, fit_proposal
from gpoutlier.custom_steps.proposals.student_t_mixture import Proposal
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.custom_steps.transitions.composite import (
    CompositeInfo,
    CompositeTransition,
    TransitionSchedule,
)
from gpoutlier.custom_steps.transitions.hmc import (
    DEFAULT_HMC_SETTINGS,
    HmcSettings,
    Momentum,
    uses_gradient,
)
from gpoutlier.custom_steps.transitions.independence import (
    IndependenceTransition,
    JointIndependenceTransition,
)
from gpoutlier.custom_steps.transitions.latent_updates import create_sweep
from gpoutlier.custom_steps.transitions.rate_jump import RateJumpTransition, compute_rate_shapes
from gpoutlier.custom_steps.transitions.tail_jump import TailJumpTransition
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.state import State

_REFIT_FRACTIONS = (0.15, 0.3, 0.5, 0.8, 1.0)  # These are fractions of the warm-up's length.
_DISCARDED_DRAW_DIVISOR = 3  # A chain that refits its own proposals omits its first third.
_MIN_REFIT_DRAWS = 21
_RESCHEDULE_INTERVAL = 8
_LEVERAGE_INTERVAL = 4
_MIN_RESCHEDULE_PROPOSALS = 8
_LOCAL_LEARNING_RATE_FACTOR = 0.5
# A new covariance factor lowers the update count to this value, which raises the learning rate.
_MAX_RETAINED_UPDATE_COUNT = 20
# With few parameters, HMC only bridges the time until the independence proposal is fitted.
_SHORT_TRAJECTORIES = HmcSettings(max_leapfrog_steps=3)
# A fixed leverage makes leapfrog steps cheap beside the other transitions.
_LONG_TRAJECTORIES = HmcSettings(trajectory_length=(1.5, 2.5))

# With more rows, joint proposals gain too little over sweeps.
_MAX_JOINT_ROWS = 2000
# To bound memory, outlier probabilities are stored every (row count // this value) iterations.
_PROBABILITY_STRIDE_ROWS = 10_000
# The indicator regression is thinned to this many probabilities, or to the minimum draw count.
_MAX_REGRESSION_VALUES = 500_000
_MIN_REGRESSION_DRAWS = 64


class WarmupDraw(NamedTuple):
    position: Array
    outlier_probability: Array | None
    gradient: Array | None
    rate_shapes: tuple[float, float] | None


class CompositeAdapter(Adapter):
    """This adapter tunes the step sizes, the schedule and the proposals of a composite transition.

    Given an initial `proposal`, it leaves refitting to a `CrossChainAdapter`. Otherwise warm-up
    starts with univariate updates, and the proposals are fitted to this chain's draws.
    `include_latent=False` leaves the latent variables to another step. Joint proposals are fitted
    only if there are at most `max_joint_rows` rows.
    """

    transition: CompositeTransition

    def __init__(
        self,
        posterior: Posterior,
        proposal: Proposal | None = None,
        *,
        include_latent: bool = True,
        max_joint_rows: float = _MAX_JOINT_ROWS,
    ) -> None:
        self.transition = create_composite_transition(
            posterior, proposal, include_latent=include_latent
        )
        self.acceptance_counts = AcceptanceCounts()  # These start again at each refit.
        self._costs = create_cost_profile(posterior)
        has_indicators = isinstance(posterior.noise_model, OutlierMixtureNoise)
        self._samples_indicators = include_latent and has_indicators
        self._max_joint_rows = max_joint_rows
        self._refits_itself = proposal is None
        self._refit_iterations: list[int] = []
        self._warmup_draws: list[WarmupDraw] = []
        self._leverage_monitor = LeverageMonitor()
        self._univariate_update_count = 0
        self._local_update_count = 0

    def start_warmup(self, iteration_count: int) -> None:
        super().start_warmup(iteration_count)
        if self._refits_itself:
            self._refit_iterations = [int(each * iteration_count) for each in _REFIT_FRACTIONS]

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Stats]:
        transition = self._build_warmup_transition() if self.is_warming_up else self.transition
        state, info = transition(state, rng, 1.0)
        self.acceptance_counts.record_iteration(info)
        if self.is_warming_up:
            self._tune_step_sizes(info)
            self._update_leverage(state)
            self._record_draw(state)
            self._update_proposals_and_schedule(rng)
        return state, info.to_stats()

    def pop_warmup_draws(self) -> list[WarmupDraw]:
        """Return the warm-up draws since the previous call, and remove them from the adapter."""
        draws = self._warmup_draws
        self._warmup_draws = []
        return draws

    def set_step_size(self, step_size: float) -> None:
        local = copy.replace(self.transition.local, step_size=step_size)
        self.transition = copy.replace(self.transition, local=local)

    def refit_proposals(
        self,
        draws: Sequence[WarmupDraw],
        counts: AcceptanceCounts,
        rng: np.random.Generator,
        auxiliary_components: Sequence[AuxiliaryComponent] = (),
    ) -> None:
        """Fit the proposals to `draws`, and select a schedule from `counts`."""
        proposal = None
        if len(draws) >= _MIN_REFIT_DRAWS:
            positions = np.array([draw.position for draw in draws])
            proposal = fit_proposal(positions, rng, auxiliary_components)
        joint_independence = None
        if proposal is not None:
            joint_independence = _fit_joint_independence(proposal, draws)
            self._local_update_count = min(self._local_update_count, _MAX_RETAINED_UPDATE_COUNT)
        transition = replace_proposals(self.transition, proposal, joint_independence)
        if proposal is not None and self._costs.is_high_dimensional:
            gradients = np.array([draw.gradient for draw in draws])
            factor = balance_metric(proposal.covariance_factor, gradients)
            local = copy.replace(transition.local, covariance_factor=factor)
            transition = copy.replace(transition, local=local)
        if proposal is not None and self._samples_indicators:
            rate_jump = RateJumpTransition(
                positions, np.array([draw.rate_shapes for draw in draws])
            )
            transition = copy.replace(transition, rate_jump=rate_jump)
        self.transition = replace_schedule(transition, counts, self._costs)
        self.acceptance_counts = AcceptanceCounts()

    def _build_warmup_transition(self) -> CompositeTransition:
        """Add the independence proposals that the schedule omits, to measure their rates."""
        transition = self.transition
        schedule = transition.schedule
        if schedule.independence_count == 0 and len(self._warmup_draws) % 2 == 0:
            schedule = schedule._replace(independence_count=1)
        if schedule.joint_count == 0 and transition.joint_independence is not None:
            schedule = schedule._replace(joint_count=1)
        if schedule is transition.schedule:
            return transition
        return copy.replace(transition, schedule=schedule)

    def _tune_step_sizes(self, info: CompositeInfo) -> None:
        if info.univariate is not None:
            univariate = tune_scales(
                self.transition.univariate, info.univariate, self._univariate_update_count
            )
            self.transition = copy.replace(self.transition, univariate=univariate)
            self._univariate_update_count += 1
        if info.local is not None and not info.local.is_short_step:
            learning_rate = compute_learning_rate(self._local_update_count)
            local = tune_step_size(
                self.transition.local,
                info.local.acceptance_rate,
                info.local.is_hmc,
                learning_rate * _LOCAL_LEARNING_RATE_FACTOR,
            )
            self.transition = copy.replace(self.transition, local=local)
            self._local_update_count += 1

    def _update_leverage(self, state: State) -> None:
        local = self.transition.local
        is_due = len(self._warmup_draws) % _LEVERAGE_INTERVAL == _LEVERAGE_INTERVAL - 1
        if not (is_due and state.posterior.solver and uses_gradient(state.posterior)):
            return
        leverage = self._leverage_monitor.select_leverage(state, local.covariance_factor)
        local = copy.replace(local, leverage=leverage)
        if self._costs.is_high_dimensional:
            settings = _LONG_TRAJECTORIES if leverage else DEFAULT_HMC_SETTINGS
            local = copy.replace(local, hmc_settings=settings)
        self.transition = copy.replace(self.transition, local=local)

    def _record_draw(self, state: State) -> None:
        row_count = len(state.latent)
        stride = max(1, row_count // _PROBABILITY_STRIDE_ROWS)
        fits_joint_proposal = self._samples_indicators and row_count <= self._max_joint_rows
        outlier_probability = None
        if fits_joint_proposal and len(self._warmup_draws) % stride == 0:
            outlier_probability = state.compute_row_scores()[0].outlier_probability.copy()
        gradient = None
        if self._costs.is_high_dimensional:
            gradient = state.compute_gradient(leverage=self.transition.local.leverage)
        rate_shapes = compute_rate_shapes(state) if self._samples_indicators else None
        self._warmup_draws.append(
            WarmupDraw(state.position, outlier_probability, gradient, rate_shapes)
        )

    def _update_proposals_and_schedule(self, rng: np.random.Generator) -> None:
        draw_count = len(self._warmup_draws)
        counts = self.acceptance_counts
        has_enough_proposals = counts.independence_proposed >= _MIN_RESCHEDULE_PROPOSALS
        if has_enough_proposals and draw_count % _RESCHEDULE_INTERVAL == 0:
            self.transition = replace_schedule(self.transition, counts, self._costs)
        if draw_count in self._refit_iterations:
            retained_draws = self._warmup_draws[draw_count // _DISCARDED_DRAW_DIVISOR :]
            self.refit_proposals(retained_draws, counts, rng)
            if draw_count == self._refit_iterations[-1]:
                self._warmup_draws = []


def create_composite_transition(
    posterior: Posterior, proposal: Proposal | None = None, *, include_latent: bool = True
) -> CompositeTransition:
    """Return an untuned transition for `posterior`, with the default schedule."""
    parameter_count = posterior.sampled_layout.size
    local = create_local_transition(parameter_count)
    costs = create_cost_profile(posterior)
    if costs.is_factorization_expensive and not costs.is_high_dimensional:
        local = copy.replace(local, hmc_settings=_SHORT_TRAJECTORIES)
    transition = CompositeTransition(
        sweep=create_sweep(posterior.noise_model) if include_latent else None,
        univariate=create_univariate_transition(parameter_count),
        local=local,
        schedule=TransitionSchedule(),
    )
    return replace_proposals(transition, proposal, None)


def replace_proposals(
    transition: CompositeTransition,
    proposal: Proposal | None,
    joint_independence: JointIndependenceTransition | None,
) -> CompositeTransition:
    """Return `transition` with new proposals. If `proposal` is None, the old mixture is kept."""
    transition = copy.replace(transition, joint_independence=joint_independence)
    if proposal is None:
        return transition
    return copy.replace(
        transition,
        independence=IndependenceTransition(proposal.mixture),
        tail_jump=TailJumpTransition(proposal.mean, proposal.covariance_factor),
        local=copy.replace(
            transition.local, covariance_factor=proposal.covariance_factor, momentum=Momentum()
        ),
    )


def replace_schedule(
    transition: CompositeTransition, counts: AcceptanceCounts, costs: CostProfile
) -> CompositeTransition:
    """Return `transition` with the schedule that suits the acceptance rates in `counts`."""
    joint_rate = 0.0 if transition.joint_independence is None else counts.joint_rate
    schedule = select_schedule(counts.independence_rate, joint_rate, costs)
    if transition.rate_jump is not None:
        schedule = add_rate_jumps(schedule, transition.rate_jump.variance_ratio)
    return copy.replace(transition, schedule=schedule)


def _fit_joint_independence(
    proposal: Proposal, draws: Sequence[WarmupDraw]
) -> JointIndependenceTransition | None:
    """Return None if fewer than two of `draws` have outlier probabilities."""
    positions = []
    probabilities = []
    for draw in draws:
        if draw.outlier_probability is not None:
            positions.append(draw.position)
            probabilities.append(draw.outlier_probability)
    if len(positions) < 2:
        return None
    max_draws = max(_MAX_REGRESSION_VALUES // len(probabilities[0]), _MIN_REGRESSION_DRAWS)
    stride = math.ceil(len(positions) / max_draws)
    return JointIndependenceTransition(
        proposal.mixture, np.array(positions[::stride]), np.array(probabilities[::stride])
    )
