"""The state-space solver with a series' basis functions, whose coefficients are integrated out."""

from functools import cached_property

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.solvers.base import Leverage, LikelihoodGradient
from gpoutlier.models.solvers.series.basis_cursor import (
    BasisCursor,
    run_basis_backward_filter,
)
from gpoutlier.models.solvers.series.kalman import RHO
from gpoutlier.models.solvers.series.state_space import StateSpaceFactor, StateSpaceSolver

_COST_PER_COLUMN = 0.12  # relative to the plain filter's
# With this many columns, O(n·p²) passes dominate. With this many rows for each, the coefficients
# depend little on any one row or parameter, so some passes can hold them fixed.
_MIN_COSTLY_WIDTH = 24
_MIN_ROWS_PER_COLUMN = 16


class BasisSolver(StateSpaceSolver):
    def __init__(self, kernel_spec: KernelSpec, inputs: Array) -> None:
        super().__init__(kernel_spec, inputs)
        term = kernel_spec.terms[1]
        assert isinstance(term, SeriesTerms)
        self.term = term
        self.cost *= 1.0 + _COST_PER_COLUMN * (1 + len(term.component_names))

    @cached_property
    def basis(self) -> Array:
        basis = super().basis
        is_kept = self.term.is_curve_column
        basis[self.order >= self.observed_count, 1 : 1 + len(is_kept)] *= is_kept
        return basis

    @property
    def has_low_leverage(self) -> bool:
        row_count, width = self.basis.shape
        return _MIN_COSTLY_WIDTH <= width <= row_count / _MIN_ROWS_PER_COLUMN

    def build_basis(self, inputs: Array) -> Array:
        basis = self.term.build_basis(self.term.select_columns(inputs))
        return np.column_stack((np.ones(len(inputs)), basis))

    def compute_prior_variances(self, covariance: Array) -> Array:
        variances = self.term.compute_variances(self.kernel_spec.get_term_parameters(covariance, 1))
        return np.concatenate(([self.kernel_spec.get_constant(covariance)], variances))

    def backpropagate(self, covariance: Array, log_variance_gradient: Array) -> Array:
        parameters = self.kernel_spec.get_term_parameters(covariance, 1)
        return self.term.backpropagate(parameters, log_variance_gradient)

    def factorize(self, covariance: Array, residual: Array, variances: Array) -> BasisFactor:
        return BasisFactor(self, covariance, residual, variances)

    def compute_max_variance(self, covariance: Array) -> float:
        basis_variance = self.compute_prior_variances(covariance)[1:].sum()
        return super().compute_max_variance(covariance) + float(basis_variance)


class BasisFactor(StateSpaceFactor):
    _solver: BasisSolver

    def _run_filter(self) -> float:
        self._forms = [0.0, 0.0]
        return self._regression.log_likelihood

    @property
    def coefficients(self) -> Array:
        """The posterior mean, with the intercept first."""
        return self._regression.padded_mean[: self._regression.size]

    @property
    def coefficient_covariance(self) -> Array:
        size = self._regression.size
        return self._regression.padded_covariance[:size, :size]

    def compute_basis_mean(self, inputs: Array) -> Array:
        return self._solver.build_basis(inputs) @ self.coefficients

    def measure_leverage(self) -> Leverage | None:
        if not self._solver.has_low_leverage:
            return None
        _, precisions, rho_gradient = self._regression.smoothed_rows
        _, plain_precisions, plain_gradient = self._regression.smoothed_given_mean
        rho = self._parameters[RHO]
        return Leverage(precisions / plain_precisions, rho * (rho_gradient - plain_gradient))

    def approximate_gradient(self, leverage: Leverage) -> LikelihoodGradient:
        weights, precisions, rho_gradient = self._regression.smoothed_given_mean
        rho_gradient += leverage.log_rho_derivative / self._parameters[RHO]
        return self._assemble_gradient(
            weights, precisions * leverage.retained_fractions, rho_gradient
        )

    def draw_sweep_factor(self, rng: np.random.Generator) -> StateSpaceFactor:
        # A few rows determine a step, so they could not change while it is fixed.
        if self._solver.term.has_steps or not self._solver.has_low_leverage:
            return self
        without_constant = np.append(0.0, self._covariance[1:])
        residual = self._regression.draw_residual(rng)
        return StateSpaceFactor(self._solver, without_constant, residual, self.variances)

    def create_cursor(self) -> BasisCursor:  # type: ignore[override]
        solver = self._solver
        regression = self._regression
        plain = super().create_cursor()
        d = len(solver.state_shape)
        row_count, width = solver.basis.shape
        information = np.empty((row_count, d, width))
        information[-1] = 0.0
        filter_arguments = self._filter_arguments[:4]
        run_basis_backward_filter(
            *filter_arguments, self.variances, plain.information, solver.basis, information
        )
        posterior = (
            np.zeros(d * width),
            regression.padded_mean,
            regression.padded_covariance.ravel(),
        )
        state = np.concatenate((plain.state, *posterior))
        view = state[len(plain.state) :].reshape(-1, width)
        return BasisCursor(
            *plain._replace(state=state),
            solver.basis,
            information,
            view[:d],
            view[d],
            view[d + 1 :],
            np.empty((2, width)),
        )

    def compute_leave_one_out(self) -> tuple[Array, Array]:
        """This is faster than a cursor, but loses the variance of a row that is not observed."""
        return self._convert_to_cavities(*self._regression.smoothed_rows[:2])

    def approximate_leave_one_out(self, leverage: Leverage) -> tuple[Array, Array]:
        weights, precisions, _ = self._regression.smoothed_given_mean
        return self._convert_to_cavities(weights, precisions * leverage.retained_fractions)

    def _convert_to_cavities(self, weights: Array, precisions: Array) -> tuple[Array, Array]:
        return weights / precisions, np.maximum(1.0 / precisions - self.variances, 0.0)
