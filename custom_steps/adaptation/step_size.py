"""Robbins-Monro tuning of step sizes towards a target acceptance rate."""

import copy
import math

import numpy as np

from gpoutlier.custom_steps.adaptation.base import Adapter
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.custom_steps.transitions.local import LocalTransition
from gpoutlier.custom_steps.transitions.random_walk import UnivariateInfo, UnivariateTransition
from gpoutlier.models.state import State

_INITIAL_UNIVARIATE_SCALE = 0.5

_UNIVARIATE_TARGET_RATE = 0.44
_RANDOM_WALK_TARGET_RATE = 0.3
_HMC_TARGET_RATE = 0.8

_LEARNING_RATE_SCALE = 2.0
_LEARNING_RATE_OFFSET = 3.0
_LEARNING_RATE_EXPONENT = 0.6


class UnivariateAdapter(Adapter):
    """This adapter tunes the scale of each coordinate of a `UnivariateTransition`."""

    transition: UnivariateTransition

    def __init__(self, parameter_count: int) -> None:
        self.transition = create_univariate_transition(parameter_count)
        self._update_count = 0

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Stats]:
        state, info = self.transition(state, rng)
        if self.is_warming_up:
            self.transition = tune_scales(self.transition, info, self._update_count)
            self._update_count += 1
        return state, info.to_stats()


def create_univariate_transition(parameter_count: int) -> UnivariateTransition:
    return UnivariateTransition(np.full(parameter_count, _INITIAL_UNIVARIATE_SCALE))


def create_local_transition(parameter_count: int) -> LocalTransition:
    """Return an untuned transition, with the d^(-1/4) scaling of HMC's optimal step size."""
    return LocalTransition(np.eye(parameter_count), step_size=parameter_count**-0.25 / 2.0)


def compute_learning_rate(update_count: int) -> float:
    return _LEARNING_RATE_SCALE / (update_count + _LEARNING_RATE_OFFSET) ** _LEARNING_RATE_EXPONENT


def tune_scales(
    transition: UnivariateTransition, info: UnivariateInfo, update_count: int
) -> UnivariateTransition:
    """Return `transition` with larger scales for accepted coordinates and smaller for the rest."""
    learning_rate = compute_learning_rate(update_count)
    growth = math.exp(learning_rate * (1.0 - _UNIVARIATE_TARGET_RATE))
    shrinkage = math.exp(learning_rate * -_UNIVARIATE_TARGET_RATE)
    factors = [growth if is_accepted else shrinkage for is_accepted in info.is_accepted]
    return UnivariateTransition(transition.scales * factors)


def tune_step_size(
    transition: LocalTransition, acceptance_rate: float, is_hmc: bool, learning_rate: float
) -> LocalTransition:
    """Return `transition` with a step size that brings `acceptance_rate` closer to its target."""
    target_rate = _HMC_TARGET_RATE if is_hmc else _RANDOM_WALK_TARGET_RATE
    factor = math.exp(learning_rate * (acceptance_rate - target_rate))
    return copy.replace(transition, step_size=transition.step_size * factor)
