"""Hamiltonian Monte Carlo (HMC) updates of the continuous parameters."""

import math
from dataclasses import dataclass

import numpy as np

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.solvers.base import Leverage
from gpoutlier.models.state import State


@dataclass(frozen=True)
class HmcSettings:
    """These settings of HMC are not adapted. Lengths are in whitened coordinates."""

    # With fewer parameters, the gradient saves less time than its compilation takes.
    min_parameter_count: int = 6
    max_leapfrog_steps: int = 24
    # Each trajectory draws a step size multiplier and a length uniformly from these ranges.
    step_size_jitter: tuple[float, float] = (0.6, 1.2)
    trajectory_length: tuple[float, float] = (1.0, 2.0)
    # This is the correlation between one trajectory's final momentum and the next one's initial.
    momentum_persistence: float = 0.6
    # A trajectory's length is multiplied by `step_scale` raised to this power.
    length_scale_exponent: float = 0.3
    # A trajectory is rejected as divergent once its log density falls by this much.
    divergence_threshold: float = 200.0
    divergence_threshold_per_parameter: float = 10.0


DEFAULT_HMC_SETTINGS = HmcSettings()


class Momentum:
    """This is one chain's whitened momentum, which is standard normal whatever the state.

    Retaining part of it lets a chain continue in one direction across the sweeps between
    trajectories (Horowitz 1991).
    """

    def __init__(self) -> None:
        self.value = EMPTY

    def refresh(self, rng: np.random.Generator, size: int, persistence: float) -> Array:
        noise = rng.standard_normal(size)
        if len(self.value) != size:
            return noise
        return persistence * self.value + math.sqrt(1.0 - persistence**2) * noise


def uses_gradient(posterior: Posterior, settings: HmcSettings = DEFAULT_HMC_SETTINGS) -> bool:
    """Return whether `posterior` has an analytic gradient and enough parameters to justify it."""
    return posterior.sampled_layout.size >= settings.min_parameter_count and posterior.has_gradient


def run_hmc_step(
    state: State,
    rng: np.random.Generator,
    beta: float,
    momentum: Momentum,
    covariance_factor: Array,
    step_size: float,
    step_scale: float = 1.0,
    settings: HmcSettings = DEFAULT_HMC_SETTINGS,
    leverage: Leverage | None = None,
) -> tuple[State, float, int]:
    """Integrate one trajectory, and accept or reject its end.

    `covariance_factor` is a square root of the inverse mass matrix. `step_scale` shortens both the
    leapfrog steps and the trajectory. The result is the new state, the acceptance probability and
    the number of factorizations.

    Each leapfrog step evaluates the gradient at its midpoint. Neither end of the trajectory then
    needs one, so the other transitions may change the state at no extra cost. A fixed
    `leverage` makes those gradients approximate, which the exact acceptance test corrects.
    """
    step_size = step_scale * step_size * rng.uniform(*settings.step_size_jitter)
    length = step_scale**settings.length_scale_exponent * rng.uniform(*settings.trajectory_length)
    step_count = min(max(round(length / step_size), 1), settings.max_leapfrog_steps)
    velocity = momentum.refresh(rng, len(covariance_factor), settings.momentum_persistence)
    momentum.value = -velocity  # A rejection reverses the momentum.
    uniform = rng.random()
    initial_log_joint = state.compute_log_density(beta) - 0.5 * velocity @ velocity
    min_log_density = initial_log_joint - settings.divergence_threshold
    min_log_density -= settings.divergence_threshold_per_parameter * len(velocity)

    step_matrix = step_size * covariance_factor
    position = state.position
    for completed_count in range(step_count):
        midpoint = state.with_position(position + 0.5 * (step_matrix @ velocity))
        if not midpoint.compute_log_density(beta) > min_log_density:
            return state, 0.0, completed_count + 1
        velocity = velocity + midpoint.compute_gradient(beta, leverage) @ step_matrix
        position = midpoint.position + 0.5 * (step_matrix @ velocity)

    proposal = state.with_position(position)
    final_log_joint = proposal.compute_log_density(beta) - 0.5 * velocity @ velocity
    log_ratio = float(final_log_joint - initial_log_joint)
    probability = math.exp(min(log_ratio, 0.0)) if math.isfinite(log_ratio) else 0.0
    if accept_proposal(log_ratio, uniform):
        state = proposal
        momentum.value = velocity
    return state, probability, step_count + 1
