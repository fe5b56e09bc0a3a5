"""The sinh-arcsinh transformation, which makes each coordinate's distribution closer to normal.

The posterior of an irrelevant predictor's scale has the prior's tail on one side and a sharp cutoff
on the other. Every such coordinate lowers the acceptance rate of a symmetric proposal.

A warp is an array with the rows (location, scale, skew, power) and one column per coordinate. It
maps x to sinh(power · asinh((x − location) / scale) − skew).
"""

import math

import numpy as np
from scipy.optimize import minimize

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit_row

_LOCATION, _SCALE, _SKEW, _POWER = range(4)

_MAX_FITTED_POINTS = 1500
_OPTIMIZER_OPTIONS = {"maxiter": 25, "ftol": 1e-5}
# The penalty on the skew and the log power is relative to the log density of one distinct point.
_RIDGE_PENALTY = 20.0
# These bound the location, log scale, skew and log power of a standardized coordinate.
_PARAMETER_BOUNDS = ((-4.0, 4.0), (-3.0, 2.0), (-1.5, 1.5), (-0.5, 0.3))


@jit_row
def warp_point(warp: Array, point: Array, output: Array) -> float:
    """Write the transformed `point` to `output`, and return the log Jacobian determinant."""
    total = 0.0
    for j in range(len(point)):
        u = (point[j] - warp[_LOCATION, j]) / warp[_SCALE, j]
        z = math.sinh(warp[_POWER, j] * math.asinh(u) - warp[_SKEW, j])
        output[j] = z
        total += math.log((warp[_POWER, j] / warp[_SCALE, j]) ** 2 * (1.0 + z * z) / (1.0 + u * u))
    return total / 2.0


def warp_points(warp: Array, points: Array) -> Array:
    warped = np.empty_like(points)
    for point, output in zip(points, warped, strict=True):
        warp_point(warp, point, output)
    return warped


def unwarp_points(warp: Array, warped: Array) -> Array:
    location, scale, skew, power = warp
    return location + scale * np.sinh((np.arcsinh(warped) + skew) / power)


def fit_warp(points: Array, distinct_count: int) -> Array:
    """Return the warp under which each coordinate of `points` is closest to standard normal."""
    mean = points.mean(axis=0)
    sd = points.std(axis=0)
    stride = math.ceil(len(points) / _MAX_FITTED_POINTS)
    bounds = np.repeat(_PARAMETER_BOUNDS, len(mean), axis=0)
    result = minimize(
        _compute_loss,
        np.zeros(len(bounds)),
        args=((points[::stride] - mean) / sd, _RIDGE_PENALTY / distinct_count),
        jac=True,
        bounds=bounds,
        options=_OPTIMIZER_OPTIONS,
    )
    location, log_scale, skew, log_power = result.x.reshape(4, -1)
    return np.array([mean + sd * location, sd * np.exp(log_scale), skew, np.exp(log_power)])


def _compute_loss(parameters: Array, points: Array, penalty: float) -> tuple[float, Array]:
    """Return the penalized mean negative log density of `points`, and its gradient."""
    location, log_scale, skew, log_power = parameters.reshape(4, -1)
    u = (points - location) * np.exp(-log_scale)
    angle = np.exp(log_power) * np.arcsinh(u)
    hypotenuse = np.sqrt(1.0 + u * u)
    z = np.sinh(angle - skew)
    cosh = np.cosh(angle - skew)
    loss = (0.5 * z * z + np.log(hypotenuse / cosh)).mean(axis=0) + log_scale - log_power
    angle_gradient = z * (cosh - 1.0 / cosh)
    u_gradient = (angle_gradient * np.exp(log_power) + u / hypotenuse) / hypotenuse
    gradients = (
        -u_gradient.mean(axis=0) * np.exp(-log_scale),
        1.0 - (u_gradient * u).mean(axis=0),
        2.0 * penalty * skew - angle_gradient.mean(axis=0),
        2.0 * penalty * log_power + (angle_gradient * angle).mean(axis=0) - 1.0,
    )
    return np.sum(loss + penalty * (skew**2 + log_power**2)), np.concatenate(gradients)
