"""Jumps of one parameter between the bulk of its distribution and a distant tail.

A scale parameter often has a plateau on which its term is switched off. The plateau is many
standard deviations wide and has little mass, so independence proposals omit it and local steps
cross it slowly.
"""

import math

import numpy as np

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row, to_float_array
from gpoutlier.models.state import State

# These are deviations: distances from the conditional mean, in conditional standard deviations.
_TAIL_ONSET = 2.2
_TAIL_MEDIAN = 4.0
_TAIL_LOG_SD = 0.6


class TailJumpTransition:
    """This transition proposes the tail from the bulk, and the bulk from the tail.

    The conditional distributions are those of a normal approximation. A coordinate that is in its
    tail is selected more often, so that leaving a tail is not slower with more parameters.
    """

    def __init__(self, mean: Array, covariance_factor: Array) -> None:
        precision = np.linalg.inv(covariance_factor @ covariance_factor.T)
        self._mean = to_float_array(mean)
        self._deviation_matrix = to_float_array(precision / np.sqrt(precision.diagonal())[:, None])

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, bool]:
        """Return the new state, and whether the proposal was accepted."""
        uniforms = rng.random(4)
        position, log_ratio = _propose_jump(
            state.position, self._mean, self._deviation_matrix, uniforms, rng.standard_normal()
        )
        proposal = state.with_position(position)
        log_ratio += proposal.compute_log_density(beta) - state.compute_log_density(beta)
        is_accepted = accept_proposal(log_ratio, uniforms[3])
        return proposal if is_accepted else state, is_accepted


@jit_row
def _compute_weight(deviation: float) -> float:
    """Return a coordinate's selection weight. Its reciprocal is the chance of proposing a tail."""
    return 1.0 + (deviation / _TAIL_ONSET) ** 4


@jit_row
def _compute_log_proposal(old: float, new: float, total_weight: float) -> float:
    """Return the log density of selecting a coordinate and its deviation, plus a constant."""
    log_distance = math.log(abs(new) / _TAIL_MEDIAN) / _TAIL_LOG_SD
    tail_density = math.exp(-0.5 * log_distance**2) / (2.0 * _TAIL_LOG_SD * abs(new))
    bulk_density = math.exp(-0.5 * new**2)
    return math.log((tail_density + (_compute_weight(old) - 1.0) * bulk_density) / total_weight)


@jit
def _propose_jump(
    position: Array, mean: Array, deviation_matrix: Array, uniforms: Array, normal: float
) -> tuple[Array, float]:
    """Return the proposal, and the log ratio of the backward density to the forward density."""
    size = len(position)
    deviations = np.zeros(size)
    total_weight = 0.0
    for row in range(size):
        for column in range(size):
            deviations[row] += deviation_matrix[row, column] * (position[column] - mean[column])
        total_weight += _compute_weight(deviations[row])

    index = 0
    remainder = uniforms[0] * total_weight - _compute_weight(deviations[0])
    while remainder > 0.0 and index < size - 1:
        index += 1
        remainder -= _compute_weight(deviations[index])
    old = deviations[index]
    new = normal
    if uniforms[1] * _compute_weight(old) < 1.0:
        new = math.copysign(_TAIL_MEDIAN * math.exp(_TAIL_LOG_SD * normal), uniforms[2] - 0.5)

    increment = (new - old) / deviation_matrix[index, index]
    proposal = position.copy()
    proposal[index] += increment
    new_total_weight = 0.0
    for row in range(size):
        new_total_weight += _compute_weight(
            deviations[row] + deviation_matrix[row, index] * increment
        )
    log_backward = _compute_log_proposal(new, old, new_total_weight)
    return proposal, log_backward - _compute_log_proposal(old, new, total_weight)
