"""Compiled correlation functions.

`order` is a Matérn kernel's smoothness ν + ½, or `SQUARED_EXPONENTIAL`.
"""

import math

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.exponential import compute_negative_exp
from gpoutlier.models.numerics.jit import ORDERED_FASTMATH, jit, jit_row

SQUARED_EXPONENTIAL = 0
CORRELATION_ORDERS = {
    "squared-exponential": SQUARED_EXPONENTIAL,
    "matern12": 1,
    "matern32": 2,
    "matern52": 3,
}
_MIN_DISTANCE = 1e-150  # keeps the Matérn 1/2 derivative finite between equal points


@jit_row(fastmath=ORDERED_FASTMATH)
def _correlate(order: int, squared_distance: float) -> tuple[float, float]:
    """Return the correlation, and its derivative with respect to the squared scaled distance."""
    if order == SQUARED_EXPONENTIAL:
        correlation = compute_negative_exp(squared_distance)
        return correlation, -correlation
    u = math.sqrt((2 * order - 1) * squared_distance)
    decay = compute_negative_exp(u)
    if order == 1:
        return decay, -0.5 * decay / max(u, _MIN_DISTANCE)
    if order == 2:
        return (1.0 + u) * decay, -1.5 * decay
    return (1.0 + u * (1.0 + u * (1.0 / 3.0))) * decay, -5.0 / 6.0 * (1.0 + u) * decay


@jit(allocates=False, fastmath=ORDERED_FASTMATH)
def convert_to_correlations(order: int, values: Array) -> None:
    """Replace squared scaled distances with correlations, in place."""
    for index in range(len(values)):
        values[index] = _correlate(order, values[index])[0]


@jit(allocates=False, fastmath=ORDERED_FASTMATH)
def weight_correlations(order: int, values: Array, weights: Array) -> None:
    """Replace squared distances with weighted correlations, and `weights` with derivatives."""
    for index in range(len(values)):
        correlation, derivative = _correlate(order, values[index])
        values[index] = weights[index] * correlation
        weights[index] *= derivative
