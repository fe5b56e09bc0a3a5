"""Dense solvers: any kernel and any number of predictors, in O(n³)."""

from abc import abstractmethod

import numpy as np
import scipy  # which imports scipy.linalg only when it is used

from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.numerics.lapack import solve_backward, whiten_rows
from gpoutlier.models.numerics.triangular import compute_matrix_gradient
from gpoutlier.models.solvers.base import Factor, LikelihoodGradient, Solver, raise_mmap_threshold
from gpoutlier.models.solvers.cholesky import (
    DATA,
    ONES,
    DenseCursor,
    RefactoringCursor,
    create_dense_cursor,
    factorize_with_noise,
    invert_and_summarize,
)
from gpoutlier.models.solvers.constant_term import compute_constant_gradient, compute_intercept
from gpoutlier.models.solvers.cursor import compute_all_cavities

_PREDICTION_BLOCK_CELLS = 100_000  # so that a block of the cross-covariance stays in cache
_MIN_PREDICTION_BLOCK_ROWS = 256
_RANK_TOLERANCE = 1e-14  # relative to the prior variance, which sets the rounding error


class DenseSolver(Solver):
    has_gradient = True

    def __init__(self, row_count: int) -> None:
        self.order = np.arange(row_count)
        self.block_bounds = np.array([0, row_count])
        self.cost = row_count**2 / 280 + row_count**3 / 2.5e5
        raise_mmap_threshold()

    def factorize(self, covariance: Array, residual: Array, variances: Array) -> DenseFactor:
        return DenseFactor(self, covariance, residual, variances)

    @abstractmethod
    def compute_triangle(self, covariance: Array) -> tuple[Array, float]:
        """Return a new upper triangle of the covariance minus a constant, and that constant."""

    @abstractmethod
    def apply_chain_rule(
        self, covariance: Array, matrix_gradient: Array, constant_gradient: float
    ) -> Array:
        """Convert the gradient in the results of `compute_triangle` to one in `covariance`."""


class MatrixSolver(DenseSolver):
    """For a covariance that the model's graph evaluates as a matrix."""

    has_kernel = False

    def compute_max_variance(self, covariance: Array) -> float:
        return float(covariance.diagonal().max())

    def compute_triangle(self, covariance: Array) -> tuple[Array, float]:
        return np.array(covariance, order="C"), 0.0

    def apply_chain_rule(
        self, covariance: Array, matrix_gradient: Array, constant_gradient: float
    ) -> Array:
        return np.triu(matrix_gradient) + np.triu(matrix_gradient, 1).T


class KernelSolver(DenseSolver):
    """For a built-in kernel."""

    def __init__(self, kernel_spec: KernelSpec, inputs: Array) -> None:
        super().__init__(len(inputs))
        self.kernel_spec = kernel_spec
        self.inputs = kernel_spec.select_inputs(inputs)

    def compute_max_variance(self, covariance: Array) -> float:
        diagonal = self.kernel_spec.compute_diagonal(self.inputs, covariance)
        return float(diagonal.max() if isinstance(diagonal, np.ndarray) else diagonal)

    def compute_triangle(self, covariance: Array) -> tuple[Array, float]:
        kernel_spec = self.kernel_spec
        matrix = kernel_spec.compute_triangle(self.inputs, covariance)
        return matrix, kernel_spec.get_constant(covariance)

    def apply_chain_rule(
        self, covariance: Array, matrix_gradient: Array, constant_gradient: float
    ) -> Array:
        return self.kernel_spec.compute_gradient(
            self.inputs, covariance, matrix_gradient, constant_gradient
        )


class DenseFactor(Factor):
    """Holds the Cholesky factor L until a cursor or a gradient replaces it with L⁻¹."""

    def __init__(
        self, solver: DenseSolver, covariance: Array, residual: Array, variances: Array
    ) -> None:
        self.variances = variances
        self._solver = solver
        self._covariance = covariance
        self._residual = residual
        self._matrix, self._constant = solver.compute_triangle(covariance)
        self._whitened = np.empty((2, len(residual)))
        self._precision_summary: Array | None = None  # set when `_matrix` becomes L⁻¹
        self.log_likelihood, *self._forms = factorize_with_noise(
            self._matrix, variances, residual, self._constant, self._whitened
        )

    def _invert_once(self) -> Array:
        """Replace L with L⁻¹ unless that is done, and return the precision summary."""
        if self._precision_summary is None:
            self._precision_summary = invert_and_summarize(self._matrix, self._whitened)
        return self._precision_summary

    def create_cursor(self) -> DenseCursor:
        solver = self._solver
        summary = self._invert_once()
        forms = np.array([self._forms])
        return create_dense_cursor(
            solver.order, self._constant, solver.block_bounds, forms, self._matrix, summary
        )

    def create_refactoring_cursor(self) -> RefactoringCursor:
        intercept, _ = compute_intercept(self._constant, *self._forms)
        if (summary := self._precision_summary) is not None:
            weights = summary[:, DATA] - intercept * summary[:, ONES]
        else:
            weights = self._whitened[DATA] - intercept * self._whitened[ONES]
            solve_backward(self._matrix, weights)
        covariance = np.triu(self._solver.compute_triangle(self._covariance)[0]) + self._constant
        return RefactoringCursor(
            self._solver.order,
            np.full(2, self.log_likelihood),
            covariance,
            self.variances.copy(),
            self._residual,
            weights,
            np.empty_like(self._whitened),
            np.empty_like(covariance),
        )

    def compute_leave_one_out(self) -> tuple[Array, Array]:
        return compute_all_cavities(self.create_cursor(), self.variances)

    def compute_gradient(self) -> LikelihoodGradient:
        summary = self._invert_once()
        intercept_mean, intercept_variance = compute_intercept(self._constant, *self._forms)
        weights = summary[:, DATA] - intercept_mean * summary[:, ONES]
        # The second vector adds the constant term to the inverse of the covariance.
        matrix_gradient = compute_matrix_gradient(
            self._matrix, np.array((weights, summary[:, ONES])), np.array((1.0, intercept_variance))
        )
        constant_gradient = compute_constant_gradient(self._constant, *self._forms)
        return LikelihoodGradient(
            self._solver.apply_chain_rule(self._covariance, matrix_gradient, constant_gradient),
            -weights,
            matrix_gradient.diagonal().copy(),
        )

    def _whiten_cross(self, cross: Array) -> tuple[Array, Array, Array]:
        """Return the predictive mean, cross·L⁻ᵀ, and the loadings on the uncertain intercept."""
        intercept_mean, intercept_variance = compute_intercept(self._constant, *self._forms)
        # Solving with L keeps digits that its inverse loses when there is almost no noise.
        whitened = np.array(cross, dtype=float, order="C")
        whiten_rows(self._matrix, self._precision_summary is not None, whitened)
        data_mean, ones_mean = self._whitened @ whitened.T
        loadings = np.sqrt(intercept_variance) * (1.0 - ones_mean)
        return data_mean + intercept_mean * (1.0 - ones_mean), whitened, loadings

    def predict_from_covariances(
        self, cross: Array, prior_variances: Array | float
    ) -> tuple[Array, Array]:
        """Return the mean and variance at points whose covariances with the rows are `cross`."""
        mean, whitened, loadings = self._whiten_cross(cross)
        explained = np.einsum("ij,ij->i", whitened, whitened)
        return mean, np.maximum(prior_variances - explained, 0.0) + loadings**2

    def draw_from_covariances(self, cross: Array, prior: Array, rng: np.random.Generator) -> Array:
        """Return a joint draw at points with covariances `cross` to the rows, and `prior`."""
        mean, covariance = self._condition(cross, prior)
        # The covariance is often singular, so the factorization pivots and stops at its rank.
        tolerance = _RANK_TOLERANCE * prior.diagonal().max(initial=0.0)
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(covariance.T, tolerance, lower=True)
        mean[pivots - 1] += np.tril(factor[:, :rank]) @ rng.standard_normal(len(mean))[:rank]
        return mean

    def _condition(self, cross: Array, prior: Array) -> tuple[Array, Array]:
        mean, whitened, loadings = self._whiten_cross(cross)
        return mean, prior - whitened @ whitened.T + np.outer(loadings, loadings)

    def _get_kernel_solver(self) -> KernelSolver:
        if not isinstance(self._solver, KernelSolver):
            raise InputError("A covariance given as a matrix cannot be evaluated at new inputs.")
        return self._solver

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        solver = self._get_kernel_solver()
        kernel_spec = solver.kernel_spec
        mean = np.empty(len(inputs))
        variance = np.empty(len(inputs))
        block_rows = max(_MIN_PREDICTION_BLOCK_ROWS, _PREDICTION_BLOCK_CELLS // len(self.variances))
        for start in range(0, len(inputs), block_rows):
            block = slice(start, start + block_rows)
            points = kernel_spec.select_inputs(inputs[block])
            cross = kernel_spec.compute_cross(points, solver.inputs, self._covariance)
            prior = kernel_spec.compute_diagonal(points, self._covariance)
            mean[block], variance[block] = self.predict_from_covariances(cross, prior)
        return mean, variance

    def predict_jointly(self, inputs: Array) -> tuple[Array, Array]:
        """Return the function's mean and covariance matrix at new inputs."""
        return self._condition(*self._compute_covariances(inputs))

    def draw_function(self, inputs: Array, rng: np.random.Generator) -> Array:
        return self.draw_from_covariances(*self._compute_covariances(inputs), rng)

    def _compute_covariances(self, inputs: Array) -> tuple[Array, Array]:
        """Return the prior covariances of new inputs with the rows, and with each other."""
        solver = self._get_kernel_solver()
        points = solver.kernel_spec.select_inputs(inputs)
        cross = solver.kernel_spec.compute_cross(points, solver.inputs, self._covariance)
        return cross, solver.kernel_spec.compute_cross(points, points, self._covariance)
