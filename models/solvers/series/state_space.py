"""The state-space solver: a Matérn kernel on one predictor, exact in O(n)."""

from functools import cached_property

import numpy as np

from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.numerics.jit import jit
from gpoutlier.models.solvers.base import Factor, LikelihoodGradient, Solver, raise_mmap_threshold
from gpoutlier.models.solvers.cursor import advance_cursor, compute_all_cavities, compute_cavity
from gpoutlier.models.solvers.series.basis_regression import BasisRegression
from gpoutlier.models.solvers.series.innovations import pad_basis
from gpoutlier.models.solvers.series.kalman import (
    GAMMA,
    KalmanCursor,
    MaternParameters,
    build_initial_cursor_state,
    run_backward_filter,
    run_forward_filter,
)

_UNOBSERVED_VARIANCE = 1e150  # the noise variance of a point that is only predicted
_RELATIVE_DRAW_JITTER = 1e-8
_MICROSECONDS_PER_ROW = 0.04


class StateSpaceSolver(Solver):
    is_series = True
    has_gradient = True

    def __init__(self, kernel_spec: KernelSpec, inputs: Array) -> None:
        term = kernel_spec.terms[0]
        assert isinstance(term, StationaryTerm)
        self.kernel_spec = kernel_spec
        self.inputs = inputs
        self.observed_count = len(inputs)  # the later rows are only predicted
        self.state_shape = (0,) * term.order
        times = term.select_inputs(inputs).values[0]
        self.order = np.argsort(times, kind="stable")
        self.cost = _MICROSECONDS_PER_ROW * len(times)
        # An infinite gap before the first row starts the filter from the stationary distribution.
        self.gaps = np.diff(times[self.order], prepend=-np.inf, append=np.inf)
        self._last_extended: StateSpaceSolver | None = None
        raise_mmap_threshold()

    @cached_property
    def basis(self) -> Array:
        """The padded basis, in the predictor's order."""
        return pad_basis(self.build_basis(self.inputs[self.order]))

    def append_inputs(self, inputs: Array) -> StateSpaceSolver:
        """Return a solver with more rows. It is kept, since every draw predicts the same rows."""
        extended = self._last_extended
        if extended is None or not np.array_equal(extended.inputs[len(self.inputs) :], inputs):
            extended = type(self)(self.kernel_spec, np.concatenate((self.inputs, inputs)))
            extended.observed_count = len(self.inputs)
            self._last_extended = extended
        return extended

    def build_basis(self, inputs: Array) -> Array:
        """The first column is the intercept's."""
        return np.ones((len(inputs), 1))

    def compute_prior_variances(self, covariance: Array) -> Array:
        """Return the variance of each coefficient of `build_basis`."""
        return np.array([self.kernel_spec.get_constant(covariance)])

    def backpropagate(self, covariance: Array, log_variance_gradient: Array) -> Array:
        """Return the gradient in the basis's parameters, given that of all but the intercept."""
        return EMPTY

    def factorize(self, covariance: Array, residual: Array, variances: Array) -> StateSpaceFactor:
        return StateSpaceFactor(self, covariance, residual, variances)

    def compute_max_variance(self, covariance: Array) -> float:
        return float(self.kernel_spec.get_term_parameters(covariance, 0)[0] ** 2)


class StateSpaceFactor(Factor):
    def __init__(
        self, solver: StateSpaceSolver, covariance: Array, residual: Array, variances: Array
    ) -> None:
        self.variances = variances
        self._solver = solver
        self._covariance = covariance
        self._residual = residual
        self._constant = solver.kernel_spec.get_constant(covariance)
        self._parameters: MaternParameters = solver.kernel_spec.get_term_parameters(covariance, 0)
        self._filter_arguments = (
            solver.state_shape,
            solver.order,
            solver.gaps,
            self._parameters,
            residual,
            variances,
        )
        self.log_likelihood = self._run_filter()

    def _run_filter(self) -> float:
        log_likelihood, *self._forms = run_forward_filter(*self._filter_arguments, self._constant)
        return log_likelihood

    @cached_property
    def _backward_information(self) -> Array:
        d = len(self._solver.state_shape)
        information = np.empty((len(self.variances), d, d + 2))
        run_backward_filter(*self._filter_arguments, information)
        return information

    def create_cursor(self) -> KalmanCursor:
        solver = self._solver
        return KalmanCursor(
            solver.order,
            build_initial_cursor_state(len(solver.state_shape), self._parameters, *self._forms),
            self._constant,
            solver.state_shape,
            solver.gaps,
            self._parameters,
            self._residual,
            self._backward_information,
        )

    def compute_leave_one_out(self) -> tuple[Array, Array]:
        return compute_all_cavities(self.create_cursor(), self.variances)

    @cached_property
    def _regression(self) -> BasisRegression:
        solver = self._solver
        return BasisRegression(
            *self._filter_arguments, solver.basis, solver.compute_prior_variances(self._covariance)
        )

    def compute_gradient(self) -> LikelihoodGradient:
        return self._assemble_gradient(*self._regression.smoothed_rows)

    def _assemble_gradient(
        self, weights: Array, precisions: Array, rho_gradient: float
    ) -> LikelihoodGradient:
        variance_gradient = 0.5 * (weights**2 - precisions)
        basis_gradient = self._regression.compute_log_variance_gradient()
        # Scaling the basis, γ² and the variances together scales the whole covariance.
        scale_derivative = 0.5 * (weights @ self._residual - len(weights))
        scale_derivative -= basis_gradient.sum() + self.variances @ variance_gradient
        kernel_gradient = np.concatenate(
            (
                # A constant of zero is not a parameter.
                [basis_gradient[0] / (self._constant or 1.0)],
                [2.0 * scale_derivative / self._parameters[GAMMA], rho_gradient],
                self._solver.backpropagate(self._covariance, basis_gradient[1:]),
            )
        )
        return LikelihoodGradient(kernel_gradient, -weights, variance_gradient)

    def _append_unobserved(self, inputs: Array) -> StateSpaceFactor:
        """Return the same posterior with the new points added as the last rows."""
        return self._solver.append_inputs(inputs).factorize(
            self._covariance,
            np.concatenate((self._residual, np.zeros(len(inputs)))),
            np.concatenate((self.variances, np.full(len(inputs), _UNOBSERVED_VARIANCE))),
        )

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        extended = self._append_unobserved(inputs)
        errors, function_variances = compute_all_cavities(
            extended.create_cursor(), extended.variances
        )
        new_rows = slice(len(self.variances), None)
        return -errors[new_rows], function_variances[new_rows]

    def draw_function(self, inputs: Array, rng: np.random.Generator) -> Array:
        extended = self._append_unobserved(inputs)
        observed_count = len(self.variances)
        jitter = _RELATIVE_DRAW_JITTER * self.variances.min()
        cursor = extended.create_cursor()
        normals = rng.standard_normal(len(inputs))
        _draw_sequentially(cursor, extended.variances, observed_count, normals, jitter)
        return cursor.residual[observed_count:]


@jit(allocates=False)
def _draw_sequentially(
    cursor: KalmanCursor, variances: Array, observed_count: int, normals: Array, jitter: float
) -> None:
    """Draw each new point given the earlier draws, then treat it as observed without noise."""
    for step in range(len(cursor.order)):
        row = cursor.order[step]
        variance = variances[row]
        is_new = row >= observed_count
        if is_new:
            cavity = compute_cavity(cursor, step, variance)
            sd = (max(cavity.variance, 0.0) + jitter) ** 0.5
            cursor.residual[row] = sd * normals[row - observed_count] - cavity.error
        cavity = compute_cavity(cursor, step, variance)
        advance_cursor(cursor, step, cavity, variance, jitter if is_new else variance)
