"""Selection of a composite transition's schedule from its acceptance rates."""

from dataclasses import dataclass

from gpoutlier.custom_steps.transitions.composite import TransitionSchedule
from gpoutlier.custom_steps.transitions.hmc import uses_gradient
from gpoutlier.models.posterior import Posterior

# Above this `Solver.cost`, in microseconds, the Python overhead of an iteration is negligible.
EXPENSIVE_FACTORIZATION_COST = 300.0
# Up to this number of rows, the cost of a sweep is negligible.
MAX_CHEAP_SWEEP_ROWS = 60
_MAX_INDEPENDENCE_PARAMETERS = 14

# Joint proposals replace parameter-only proposals if their acceptance rate exceeds both the
# minimum and this fraction of the parameter-only rate.
_MIN_JOINT_RATE = 0.15
_MIN_RELATIVE_JOINT_RATE = 0.7

# The probability of a local step rises linearly as the acceptance rate falls below this value.
_LOCAL_STEP_ONSET_RATE = 0.45

_MAX_RATE_JUMP_COUNT = 3
_RARE_TAIL_JUMP_PROBABILITY = 0.1
_MODERATE_TAIL_JUMP_PROBABILITY = 0.5

# These constants define a schedule that is based on joint proposals.
_HIGH_JOINT_RATE = 0.55
_REDUCED_SWEEP_PROBABILITY = 0.35
_TARGET_JOINT_ACCEPTANCES = 1.5
_TARGET_JOINT_ACCEPTANCES_IF_EXPENSIVE = 0.85
_MAX_JOINT_COUNT = 6
_JOINT_LOCAL_RAMP_WIDTH = 0.4

# These constants define a schedule that is based on parameter-only proposals.
_NEGLIGIBLE_INDEPENDENCE_RATE = 0.03
_LOW_INDEPENDENCE_RATE = 0.2
_HIGH_INDEPENDENCE_RATE = 0.7
_TARGET_INDEPENDENCE_ACCEPTANCES = 1.2
_MIN_INDEPENDENCE_COUNT = 2
_MAX_INDEPENDENCE_COUNT = 4
_INDEPENDENCE_LOCAL_RAMP_WIDTH = 0.2
_JOINT_COUNT_THRESHOLDS = (0.04, 0.1, 0.3)  # Each rate that is exceeded adds one joint proposal.


@dataclass(frozen=True)
class CostProfile:
    """These are the properties of a posterior that the schedule depends on."""

    is_sweep_cheap: bool
    is_factorization_expensive: bool
    is_high_dimensional: bool = False


def is_factorization_expensive(posterior: Posterior) -> bool:
    return posterior.solver is not None and posterior.solver.cost > EXPENSIVE_FACTORIZATION_COST


def is_high_dimensional(posterior: Posterior) -> bool:
    """Return whether HMC, rather than independence proposals, does most of the work."""
    return posterior.sampled_layout.size > _MAX_INDEPENDENCE_PARAMETERS and uses_gradient(posterior)


def create_cost_profile(posterior: Posterior) -> CostProfile:
    row_count = 0 if posterior.solver is None else len(posterior.solver.order)
    return CostProfile(
        row_count <= MAX_CHEAP_SWEEP_ROWS,
        is_factorization_expensive(posterior),
        is_high_dimensional(posterior),
    )


def select_schedule(
    independence_rate: float, joint_rate: float, costs: CostProfile
) -> TransitionSchedule:
    """Return the schedule for these acceptance rates of parameter-only and joint proposals."""
    if costs.is_high_dimensional and max(independence_rate, joint_rate) < _LOCAL_STEP_ONSET_RATE:
        return _build_hmc_schedule(independence_rate, joint_rate)
    min_joint_rate = max(_MIN_JOINT_RATE, _MIN_RELATIVE_JOINT_RATE * independence_rate)
    if joint_rate > min_joint_rate and not costs.is_sweep_cheap:
        return _build_joint_schedule(joint_rate, costs.is_factorization_expensive)
    return _build_independence_schedule(independence_rate, joint_rate)


def _build_hmc_schedule(independence_rate: float, joint_rate: float) -> TransitionSchedule:
    """Keep one joint proposal at least, since only that can cross to another mode."""
    return TransitionSchedule(
        local_probability=1.0,
        tail_jump_probability=_MODERATE_TAIL_JUMP_PROBABILITY,
        independence_count=1 if independence_rate > 2.0 * joint_rate else 0,
        joint_count=1 + sum(1 for threshold in _JOINT_COUNT_THRESHOLDS if joint_rate > threshold),
    )


def _build_joint_schedule(joint_rate: float, is_expensive: bool) -> TransitionSchedule:
    """Keep some sweeps and random-walk steps, to leave states of low proposal density."""
    if is_expensive:
        target_acceptances = _TARGET_JOINT_ACCEPTANCES_IF_EXPENSIVE
        tail_jump_probability = _MODERATE_TAIL_JUMP_PROBABILITY
    else:
        target_acceptances = _TARGET_JOINT_ACCEPTANCES
        tail_jump_probability = 1.0
    sweep_probability = 1.0
    if joint_rate > _HIGH_JOINT_RATE:
        sweep_probability = _REDUCED_SWEEP_PROBABILITY
        tail_jump_probability = _RARE_TAIL_JUMP_PROBABILITY
    return TransitionSchedule(
        sweep_probability=sweep_probability,
        local_probability=_compute_local_probability(joint_rate, _JOINT_LOCAL_RAMP_WIDTH),
        tail_jump_probability=tail_jump_probability,
        independence_count=0,
        joint_count=min(max(round(target_acceptances / joint_rate), 1), _MAX_JOINT_COUNT),
    )


def _build_independence_schedule(independence_rate: float, joint_rate: float) -> TransitionSchedule:
    independence_count = _MIN_INDEPENDENCE_COUNT
    if independence_rate > _NEGLIGIBLE_INDEPENDENCE_RATE:
        target_count = round(_TARGET_INDEPENDENCE_ACCEPTANCES / independence_rate)
        independence_count = min(max(target_count, independence_count), _MAX_INDEPENDENCE_COUNT)
    if independence_rate > _HIGH_INDEPENDENCE_RATE:
        tail_jump_probability = _RARE_TAIL_JUMP_PROBABILITY
    elif independence_rate > _LOW_INDEPENDENCE_RATE:
        tail_jump_probability = 1.0
    else:
        tail_jump_probability = _MODERATE_TAIL_JUMP_PROBABILITY
    return TransitionSchedule(
        local_probability=_compute_local_probability(
            independence_rate, _INDEPENDENCE_LOCAL_RAMP_WIDTH
        ),
        tail_jump_probability=tail_jump_probability,
        independence_count=independence_count,
        joint_count=sum(1 for threshold in _JOINT_COUNT_THRESHOLDS if joint_rate > threshold),
    )


def add_rate_jumps(schedule: TransitionSchedule, variance_ratio: float) -> TransitionSchedule:
    """Rate jumps pay beside local steps, which are costly and cannot move the outlier count."""
    count = round(schedule.local_probability * min(variance_ratio, _MAX_RATE_JUMP_COUNT))
    return schedule._replace(rate_jump_count=count)


def _compute_local_probability(acceptance_rate: float, ramp_width: float) -> float:
    return min(max((_LOCAL_STEP_ONSET_RATE - acceptance_rate) / ramp_width, 0.0), 1.0)
