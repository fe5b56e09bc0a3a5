"""The posterior of a basis's coefficients, under a Matérn process and noise."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.simd import LANE_COUNT
from gpoutlier.models.solvers.series.innovations import (
    smooth_rows,
    solve_coefficients,
    tabulate_steps,
)
from gpoutlier.models.solvers.series.kalman import MaternParameters


class BasisRegression:
    """It keeps no table of steps, because a mode search holds many states of a long series."""

    def __init__(
        self,
        shape: Any,
        order: Array,
        gaps: Array,
        parameters: MaternParameters,
        residual: Array,
        variances: Array,
        basis: Array,
        prior_variances: Array,
    ) -> None:
        self.size = len(prior_variances)  # `basis` also has padding
        self._shape = shape
        self._order = order
        self._parameters = parameters
        self._residual = residual
        self._basis = basis
        self._tabulate_steps = partial(tabulate_steps, shape, order, gaps, parameters, variances)
        self._prior_sds = np.zeros(basis.shape[1])
        self._prior_sds[: self.size] = np.sqrt(prior_variances)
        self._prior_sds[-1] = 1.0
        self.log_likelihood, self._solution = solve_coefficients(
            shape, self._tabulate_steps(), basis, residual[order], self._prior_sds
        )

    @cached_property
    def _root(self) -> Array:
        return self._prior_sds[:, None] * self._solution

    @property
    def padded_mean(self) -> Array:
        return np.append(-self._root[:-1, -1], 0.0)

    @cached_property
    def padded_covariance(self) -> Array:
        root = self._root[:, :-1]
        return root @ root.T

    @cached_property
    def smoothed_rows(self) -> tuple[Array, Array, float]:
        """The results of `smooth_rows`, by row."""
        return self._smooth(self._basis, self._residual, self._root)

    @cached_property
    def smoothed_given_mean(self) -> tuple[Array, Array, float]:
        """`smoothed_rows` for coefficients that are known to equal their mean, in O(n·p)."""
        no_basis = np.zeros((len(self._order), LANE_COUNT))
        return self._smooth(no_basis, self._subtract_basis(self.padded_mean), np.eye(LANE_COUNT))

    def draw_residual(self, rng: np.random.Generator) -> Array:
        """Return the residual minus a posterior draw of the basis's part."""
        deviations = self._root[:, :-1] @ rng.standard_normal(len(self._root) - 1)
        return self._subtract_basis(self.padded_mean + deviations)

    def _subtract_basis(self, coefficients: Array) -> Array:
        residual = self._residual.copy()
        residual[self._order] -= self._basis @ coefficients
        return residual

    def _smooth(self, basis: Array, residual: Array, root: Array) -> tuple[Array, Array, float]:
        order = self._order
        weights, precisions = np.empty((2, len(order)))
        weights[order], precisions[order], rho_gradient = smooth_rows(
            self._shape, self._tabulate_steps(), basis, residual[order], root, self._parameters
        )
        return weights, precisions, rho_gradient

    def compute_log_variance_gradient(self) -> Array:
        """Return the log likelihood's gradient in the coefficients' log prior variances."""
        rows = self._solution[: self.size]
        return 0.5 * (np.einsum("ij,ij->i", rows, rows) - 1.0)
