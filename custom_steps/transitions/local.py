"""The local transition: HMC if the gradient is used, and otherwise a multivariate random walk."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.transitions.hmc import (
    DEFAULT_HMC_SETTINGS,
    HmcSettings,
    Momentum,
    run_hmc_step,
    uses_gradient,
)
from gpoutlier.custom_steps.transitions.random_walk import run_random_walk
from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.base import Leverage
from gpoutlier.models.state import State


class LocalInfo(NamedTuple):
    acceptance_rate: float
    factorization_count: int
    is_hmc: bool
    is_short_step: bool


@dataclass(frozen=True, eq=False)
class LocalTransition:
    """This transition updates all the parameters together, near their current values."""

    covariance_factor: Array  # This is a square root of the estimated posterior covariance.
    step_size: float
    hmc_settings: HmcSettings = DEFAULT_HMC_SETTINGS
    # A step size that suits the bulk can neither enter nor leave a narrow region of the posterior.
    short_step_probability: float = 0.3
    short_step_scale: float = 0.4
    momentum: Momentum = field(default_factory=Momentum)
    leverage: Leverage | None = None

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, LocalInfo]:
        is_hmc = uses_gradient(state.posterior, self.hmc_settings)
        is_short_step = rng.random() < self.short_step_probability
        scale = self.short_step_scale if is_short_step else 1.0
        if is_hmc:
            state, acceptance_rate, factorization_count = run_hmc_step(
                state,
                rng,
                beta,
                self.momentum,
                self.covariance_factor,
                self.step_size,
                scale,
                self.hmc_settings,
                self.leverage,
            )
        else:
            state, acceptance_rate, factorization_count = run_random_walk(
                state, rng, beta, self.covariance_factor, scale * self.step_size
            )
        return state, LocalInfo(acceptance_rate, factorization_count, is_hmc, is_short_step)
