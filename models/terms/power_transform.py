"""A Box-Cox transform of the response, extended to the whole real line.

With u = (sign·y − origin)/pivot, it is sign·gain·(u^λ − 1)/λ for u between `lower` and `upper`.
Above that range it continues linearly, so that no predictive mean can explode. Below it, it
continues as a square root, so that a value under the origin is remote but does not dwarf every
other outlier.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array, Tensor

POWER_PRIOR = (1.0, 0.6)  # the mean and standard deviation of λ
_POWER_OFFSET = 1e-12  # avoids 0/0 at λ = 0


class ResponseParts(NamedTuple):
    """The functions of the response that do not depend on λ. They are arrays or tensors."""

    log_ratio: Tensor  # log u, with u clipped to the range
    excess: Tensor  # the distance of u above the range
    deficit: Tensor  # the distance of u below the range
    coefficients: Tensor  # sign·gain, and log(gain/pivot)


def apply_power(parts: ResponseParts, power: Tensor, math: Any = np) -> tuple[Tensor, Tensor]:
    """Return the transformed response and its log Jacobian. `math` is NumPy or PyTensor."""
    power = power + _POWER_OFFSET
    log_slope = (power - 1.0) * parts.log_ratio
    slope = math.exp(log_slope)
    root = math.sqrt(1.0 + 2.0 * slope * parts.deficit)
    value = math.expm1(power * parts.log_ratio) / power + slope * parts.excess - (root - 1.0)
    return parts.coefficients[0] * value, parts.coefficients[1] + log_slope - math.log(root)


@dataclass(frozen=True)
class PowerTransform:
    sign: float  # -1 mirrors a response whose long tail points down
    origin: float
    pivot: float
    gain: float
    lower: float
    upper: float

    def decompose(self, response: Array) -> ResponseParts:
        ratio = (self.sign * response - self.origin) / self.pivot
        return ResponseParts(
            np.log(np.clip(ratio, self.lower, self.upper)),
            np.maximum(ratio - self.upper, 0.0),
            np.maximum(self.lower - ratio, 0.0),
            np.array([self.sign * self.gain, np.log(self.gain / self.pivot)]),
        )

    def apply(self, response: Array, power: Array | float) -> tuple[Array, Array]:
        """Return the transformed response and its log Jacobian."""
        return apply_power(self.decompose(response), power)

    def invert(self, transformed: Array, power: Array | float) -> Array:
        power = power + _POWER_OFFSET
        value = transformed / (self.sign * self.gain)
        low, high = (np.expm1(power * np.log(end)) / power for end in (self.lower, self.upper))
        deficit = np.maximum(low - value, 0.0)
        ratio = np.exp(np.log1p(power * np.clip(value, low, high)) / power)
        ratio += np.maximum(value - high, 0.0) * self.upper ** (1.0 - power)
        ratio -= deficit * (1.0 + deficit / 2.0) * self.lower ** (1.0 - power)
        return self.sign * (self.origin + self.pivot * ratio)


def decompose_identity(response: Array) -> ResponseParts:
    """Return the parts for which `apply_power` is the identity."""
    zeros = np.zeros(len(response))
    return ResponseParts(zeros, response, zeros, np.array([1.0, 0.0]))
