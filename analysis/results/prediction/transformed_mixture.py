"""A mixture over draws of normal distributions, each on the scale of that draw's power."""

from dataclasses import dataclass

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.terms.power_transform import PowerTransform

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_MATCHED_QUANTILE = 1.96


@dataclass(frozen=True)
class TransformedMixture:
    transform: PowerTransform
    powers: Array  # this and the next two have one row for each draw
    means: Array
    sds: Array

    @property
    def common_power(self) -> float:
        return float(self.powers.mean())

    def compute_moments(self) -> tuple[Array, Array]:
        """Return the mean and sd of the untransformed response, by Gauss-Hermite quadrature."""
        center = self.transform.invert(self.means.mean(axis=0), self.common_power)
        first = np.zeros(len(center))
        second = np.zeros(len(center))
        for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
            deviations = self.transform.invert(self.means + node * self.sds, self.powers) - center
            first += weight * deviations.mean(axis=0)
            second += weight * (deviations**2).mean(axis=0)
        return center + first, np.sqrt(np.maximum(second - first**2, 0.0))

    def convert_to_common_power(self) -> tuple[Array, Array]:
        """Return means and variances on one scale that keep each draw's central 95% interval."""
        lower, upper = (
            self.transform.apply(
                self.transform.invert(self.means + quantile * self.sds, self.powers),
                self.common_power,
            )[0]
            for quantile in (-_MATCHED_QUANTILE, _MATCHED_QUANTILE)
        )
        variances = ((upper - lower) / (2.0 * _MATCHED_QUANTILE)) ** 2
        return (lower + upper) / 2.0, np.maximum(variances, np.finfo(float).tiny)
