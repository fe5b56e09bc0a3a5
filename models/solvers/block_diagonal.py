"""A composite likelihood: blocks of rows that are independent, each with its own intercept."""

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.solvers.base import Factor, LikelihoodGradient, Solver
from gpoutlier.models.solvers.cholesky import DenseCursor, create_dense_cursor
from gpoutlier.models.solvers.cursor import compute_all_cavities
from gpoutlier.models.solvers.dense import DenseFactor, KernelSolver

_NO_PREDICTION = "Independent blocks define no single function: predict with LocalSolver."


class BlockDiagonalSolver(Solver):
    """`blocks` has one integer label for each row."""

    has_gradient = True

    def __init__(self, kernel_spec: KernelSpec, inputs: Array, blocks: Array) -> None:
        self.order = np.argsort(blocks, kind="stable")
        self.block_bounds = np.append(0, np.cumsum(np.unique_counts(blocks).counts))
        self._block_rows = np.split(self.order, self.block_bounds[1:-1])
        self._solvers = [KernelSolver(kernel_spec, inputs[rows]) for rows in self._block_rows]
        self.cost = sum(solver.cost for solver in self._solvers)

    def factorize(
        self, covariance: Array, residual: Array, variances: Array
    ) -> BlockDiagonalFactor:
        factors = [
            solver.factorize(covariance, residual[rows], variances[rows])
            for solver, rows in zip(self._solvers, self._block_rows, strict=True)
        ]
        return BlockDiagonalFactor(self, factors, variances)

    def compute_max_variance(self, covariance: Array) -> float:
        return max(solver.compute_max_variance(covariance) for solver in self._solvers)


class BlockDiagonalFactor(Factor):
    def __init__(
        self, solver: BlockDiagonalSolver, factors: list[DenseFactor], variances: Array
    ) -> None:
        self.variances = variances
        self.log_likelihood = sum(factor.log_likelihood for factor in factors)
        self._solver = solver
        self._factors = factors

    def create_cursor(self) -> DenseCursor:
        bounds = self._solver.block_bounds
        cursors = [factor.create_cursor() for factor in self._factors]
        inverse_factor = np.empty((bounds[-1], np.diff(bounds).max()))
        for start, cursor in zip(bounds[:-1], cursors, strict=True):
            size = len(cursor.order)
            inverse_factor[start : start + size, :size] = cursor.inverse_factor
        return create_dense_cursor(
            self._solver.order,
            cursors[0].constant,
            bounds,
            np.concatenate([cursor.block_forms for cursor in cursors]),
            inverse_factor,
            np.concatenate([cursor.summary for cursor in cursors]),
        )

    def compute_leave_one_out(self) -> tuple[Array, Array]:
        return compute_all_cavities(self.create_cursor(), self.variances)

    def compute_gradient(self) -> LikelihoodGradient:
        gradients = [factor.compute_gradient() for factor in self._factors]
        order = self._solver.order
        residual = np.empty(len(order))
        variances = np.empty(len(order))
        residual[order] = np.concatenate([gradient.residual for gradient in gradients])
        variances[order] = np.concatenate([gradient.variances for gradient in gradients])
        covariance = np.sum([gradient.covariance for gradient in gradients], axis=0)
        return LikelihoodGradient(covariance, residual, variances)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        raise NotImplementedError(_NO_PREDICTION)

    def draw_function(self, inputs: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError(_NO_PREDICTION)
