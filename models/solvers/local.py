"""Local conditionals in O(n): each leaf of a k-d tree is conditioned on its nearest rows only.

They are the dense solver's conditionals if every row is a neighbor. Otherwise they belong to no
joint density, so this solver has no likelihood and no cursor over all rows.
"""

import math
from typing import Any

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.solvers.base import Factor, Solver
from gpoutlier.models.solvers.dense import DenseFactor, KernelSolver, MatrixSolver
from gpoutlier.models.solvers.neighborhoods import Neighborhoods, embed_inputs, select_nearest

LEAF_SIZE = 128
PREDICTION_NEIGHBOR_COUNT = 512
_MIN_VARIANCE_RATIO = 1e-12  # to the prior variance, for a value that is observed without noise
_JITTER_GROWTH = 4.0


class LocalSolver(Solver):
    """`rho` holds the inverse length scales that define which rows are near."""

    def __init__(
        self,
        kernel_spec: KernelSpec,
        inputs: Array,
        rho: Array,
        neighbor_count: int = PREDICTION_NEIGHBOR_COUNT,
        leaf_size: int = LEAF_SIZE,
    ) -> None:
        self.kernel_spec = kernel_spec
        self.inputs = inputs
        self.neighbor_count = neighbor_count
        self._rho = rho
        self.neighborhoods = Neighborhoods(self.embed(inputs), leaf_size, neighbor_count)
        self.order = np.concatenate(self.neighborhoods.leaves)
        self.cost = len(self.neighborhoods.leaves) * MatrixSolver(leaf_size + neighbor_count).cost

    def embed(self, inputs: Array) -> Array:
        return embed_inputs(self.kernel_spec, inputs, self._rho)

    def factorize(self, covariance: Array, residual: Array, variances: Array) -> LocalFactor:
        return LocalFactor(self, covariance, residual, variances)

    def compute_max_variance(self, covariance: Array) -> float:
        return KernelSolver(self.kernel_spec, self.inputs).compute_max_variance(covariance)


class LocalFactor(Factor):
    """Factorizes a neighborhood on each use, so a caller may change `variances` between leaves."""

    log_likelihood = math.nan

    def __init__(
        self, solver: LocalSolver, covariance: Array, residual: Array, variances: Array
    ) -> None:
        self.variances = variances
        self._solver = solver
        self._covariance = covariance
        self._residual = residual

    def create_cursor(self) -> Any:
        raise NotImplementedError("Only a leaf has a cursor: see LocalFactor.condition_leaf.")

    def condition_leaf(self, leaf_index: int) -> tuple[Array, Array]:
        """Return the leaf's residuals from its neighbors' prediction, and its covariance."""
        solver = self._solver
        rows = solver.neighborhoods.leaves[leaf_index]
        neighbors = solver.neighborhoods.find_neighbors(leaf_index)
        mean, covariance = self._factorize_rows(neighbors).predict_jointly(solver.inputs[rows])
        return self._residual[rows] - mean, covariance

    def compute_leave_one_out(self) -> tuple[Array, Array]:
        results = np.empty((2, len(self.variances)))
        for leaf_index, rows in enumerate(self._solver.neighborhoods.leaves):
            factor = factorize_leaf(*self.condition_leaf(leaf_index), self.variances[rows])
            results[:, rows] = factor.compute_leave_one_out()
        return results[0], results[1]

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        solver = self._solver
        results = np.empty((2, len(inputs)))
        for leaf_index, indices in solver.neighborhoods.group_by_leaf(solver.embed(inputs)):
            factor = self._factorize_rows(self._list_rows(leaf_index))
            results[:, indices] = factor.predict(inputs[indices])
        return results[0], results[1]

    def draw_function(self, inputs: Array, rng: np.random.Generator) -> Array:
        """Draw leaf by leaf, each given the nearest values that are already drawn."""
        solver = self._solver
        points = solver.embed(inputs)
        function = np.empty(len(inputs))
        drawn = np.empty(0, dtype=int)
        for leaf_index, indices in solver.neighborhoods.group_by_leaf(points):
            rows = self._list_rows(leaf_index)
            earlier = drawn[select_nearest(points[indices], points[drawn], solver.neighbor_count)]
            local = KernelSolver(
                solver.kernel_spec, np.vstack([solver.inputs[rows], inputs[earlier]])
            )
            jitter = _MIN_VARIANCE_RATIO * local.compute_max_variance(self._covariance)
            residual = np.append(self._residual[rows], function[earlier])
            variances = np.append(self.variances[rows], np.full(len(earlier), jitter))
            factor = _factorize_with_jitter(local, self._covariance, residual, variances)
            function[indices] = factor.draw_function(inputs[indices], rng)
            drawn = np.append(drawn, indices)
        return function

    def _list_rows(self, leaf_index: int) -> Array:
        neighborhoods = self._solver.neighborhoods
        return np.append(neighborhoods.leaves[leaf_index], neighborhoods.find_neighbors(leaf_index))

    def _factorize_rows(self, rows: Array) -> DenseFactor:
        solver = KernelSolver(self._solver.kernel_spec, self._solver.inputs[rows])
        return _factorize_with_jitter(
            solver, self._covariance, self._residual[rows], self.variances[rows]
        )


def factorize_leaf(residual: Array, covariance: Array, variances: Array) -> DenseFactor:
    """Factorize the result of `LocalFactor.condition_leaf` with the leaf's noise variances."""
    return _factorize_with_jitter(MatrixSolver(len(residual)), covariance, residual, variances)


def _factorize_with_jitter(
    solver: KernelSolver | MatrixSolver, covariance: Array, residual: Array, variances: Array
) -> DenseFactor:
    """Add noise until the factorization succeeds, since no proposal is there to be rejected."""
    jitter = float(variances.min())
    factor = solver.factorize(covariance, residual, variances)
    while factor.log_likelihood == -math.inf:
        if not 0.0 < jitter < math.inf:
            raise FloatingPointError("A neighborhood's covariance or residual is not finite.")
        factor = solver.factorize(covariance, residual, variances + jitter)
        jitter *= _JITTER_GROWTH
    return factor
