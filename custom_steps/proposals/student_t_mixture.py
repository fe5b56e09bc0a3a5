"""A mixture of multivariate Student-t distributions: the independence proposal for parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gpoutlier.custom_steps.proposals.sinh_arcsinh import unwarp_points, warp_point
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, to_float_array

# By default, the tails of a component are slightly heavier than those of a normal distribution.
_BASE_DEGREES_OF_FREEDOM = 12.0
_DEGREES_OF_FREEDOM_PER_DIMENSION = 2.0

# One wide, heavy-tailed component bounds the importance weights where the others have no mass.
_DEFENSIVE_WEIGHT = 0.05
_DEFENSIVE_DEGREES_OF_FREEDOM = 4.0
_DEFENSIVE_VARIANCE_FACTOR = 2.0

_NO_WARP = np.empty((4, 0))


class Component(NamedTuple):
    weight: float
    mean: Array
    covariance: Array
    degrees_of_freedom: float | None = None


class StudentTMixture:
    """The first `warped_count` components are distributions of points transformed by `warp`."""

    def __init__(
        self, components: Sequence[Component], warp: Array = _NO_WARP, warped_count: int = 0
    ) -> None:
        weights, means, covariances, degrees_of_freedom = zip(*components, strict=True)
        size = len(means[0])
        default_degrees = _BASE_DEGREES_OF_FREEDOM + _DEGREES_OF_FREEDOM_PER_DIMENSION * size
        degrees = np.array([each or default_degrees for each in degrees_of_freedom])
        self._weights = np.array(weights) / sum(weights)
        self._means = to_float_array(means)
        self._degrees_of_freedom = degrees
        self._covariance_factors = np.linalg.cholesky(covariances)
        self._inverse_factors = to_float_array(np.linalg.inv(self._covariance_factors))
        self._warp = warp
        self._warped_count = warped_count
        self._log_normalizers = (
            np.log(self._weights)
            + gammaln((degrees + size) / 2)
            - gammaln(degrees / 2)
            - size / 2 * np.log(degrees * np.pi)
            - np.log(np.diagonal(self._covariance_factors, axis1=1, axis2=2)).sum(axis=1)
        )

    def draw_points(self, rng: np.random.Generator, count: int) -> Array:
        indices = rng.choice(len(self._weights), count, p=self._weights)
        degrees = self._degrees_of_freedom[indices]
        standardized = rng.standard_normal((count, self._means.shape[1]))
        standardized *= np.sqrt(degrees / rng.chisquare(degrees))[:, None]
        offsets = np.einsum("ijk,ik->ij", self._covariance_factors[indices], standardized)
        points = self._means[indices] + offsets
        if self._warped_count > 0:
            is_warped = indices < self._warped_count
            points[is_warped] = unwarp_points(self._warp, points[is_warped])
        return points

    def evaluate_points(self, points: Array) -> tuple[Array, Array]:
        """Return the log density of each point, and the components' responsibilities for it."""
        return _evaluate_mixture(
            points,
            self._log_normalizers,
            self._means,
            self._inverse_factors,
            self._degrees_of_freedom,
            self._warp,
            self._warped_count,
        )


class Proposal(NamedTuple):
    mixture: StudentTMixture
    mean: Array
    covariance_factor: Array  # This is a square root of the estimated posterior covariance.


def build_defensive_mixture(
    components: Sequence[Component],
    mean: Array,
    covariance: Array,
    warp: Array = _NO_WARP,
    warped_count: int = 0,
) -> StudentTMixture:
    """Return a mixture of `components` and a defensive one that covers `mean` and `covariance`."""
    total_weight = sum(component.weight for component in components)
    defensive_component = Component(
        total_weight * _DEFENSIVE_WEIGHT / (1.0 - _DEFENSIVE_WEIGHT),
        mean,
        _DEFENSIVE_VARIANCE_FACTOR * covariance,
        _DEFENSIVE_DEGREES_OF_FREEDOM,
    )
    return StudentTMixture([*components, defensive_component], warp, warped_count)


def compute_moments(components: Sequence[Component]) -> tuple[Array, Array]:
    """Return the mean and covariance of a mixture of unwarped components, treated as normal."""
    weights = np.array([component.weight for component in components])
    means = np.array([component.mean for component in components])
    covariances = np.array([component.covariance for component in components])
    weights = weights / weights.sum()
    mean = weights @ means
    between_covariance = (means - mean).T * weights @ (means - mean)
    return mean, np.tensordot(weights, covariances, 1) + between_covariance


@jit
def _evaluate_mixture(
    points: Array,
    log_normalizers: Array,
    means: Array,
    inverse_factors: Array,
    degrees_of_freedom: Array,
    warp: Array,
    warped_count: int,
) -> tuple[Array, Array]:
    point_count, size = points.shape
    log_densities = np.empty(point_count)
    responsibilities = np.empty((point_count, len(means)))
    warped_point = np.empty(size)
    for index in range(point_count):
        log_jacobian = warp_point(warp, points[index], warped_point) if warped_count > 0 else 0.0
        max_log_density = -math.inf
        for component in range(len(means)):
            is_warped = component < warped_count
            point = warped_point if is_warped else points[index]
            squared_distance = 0.0
            for j in range(size):
                whitened = 0.0
                for k in range(j + 1):
                    whitened += inverse_factors[component, j, k] * (point[k] - means[component, k])
                squared_distance += whitened**2
            degrees = degrees_of_freedom[component]
            energy = 0.5 * (degrees + size) * math.log1p(squared_distance / degrees)
            log_density = log_normalizers[component] - energy + (log_jacobian if is_warped else 0.0)
            responsibilities[index, component] = log_density
            max_log_density = max(max_log_density, log_density)
        total = 0.0
        for component in range(len(means)):
            relative_density = math.exp(responsibilities[index, component] - max_log_density)
            responsibilities[index, component] = relative_density
            total += relative_density
        for component in range(len(means)):
            responsibilities[index, component] /= total
        log_densities[index] = max_log_density + math.log(total)
    return log_densities, responsibilities
