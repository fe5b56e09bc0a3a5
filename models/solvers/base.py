"""The solver interface. A solver owns the linear algebra; no code above it does any."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array

_MMAP_THRESHOLD_BYTES = 33_000_000  # just below the maximum that glibc adapts to


@cache
def raise_mmap_threshold() -> None:
    """Free one large block, after which glibc keeps smaller blocks for reuse.

    Otherwise each factorization gets new pages, and the page faults take as long as the algebra.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, dtype=np.uint8)


class LikelihoodGradient(NamedTuple):
    """The log likelihood's gradient with respect to each argument of `Solver.factorize`."""

    covariance: Array
    residual: Array
    variances: Array


class Leverage(NamedTuple):
    """The effect of integrating out a basis's coefficients, at one state."""

    retained_fractions: Array  # of each row's precision
    log_rho_derivative: float


class Factor(ABC):
    """A factorized covariance with one noise variance for each row, and a residual."""

    log_likelihood: float  # -inf if the factorization failed; no method may then be called
    variances: Array

    @abstractmethod
    def create_cursor(self) -> Any:
        """Return a cursor at the first row; see the module `cursor`."""

    @abstractmethod
    def compute_leave_one_out(self) -> tuple[Array, Array]:
        """Return the error and the variance of each row's prediction from the other rows."""

    @abstractmethod
    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """Return the function's mean and variance at new inputs."""

    @abstractmethod
    def draw_function(self, inputs: Array, rng: np.random.Generator) -> Array:
        """Return one joint draw of the function at new inputs."""

    def compute_weights(self) -> Array:
        """Return the product of the precision matrix and the residual."""
        errors, function_variances = self.compute_leave_one_out()
        return errors / (function_variances + self.variances)

    def compute_gradient(self) -> LikelihoodGradient:
        raise NotImplementedError("This solver has no gradient: check Solver.has_gradient.")

    def measure_leverage(self) -> Leverage | None:
        """Return None unless reusing the leverage at other states saves time and loses little."""
        return None

    def approximate_gradient(self, leverage: Leverage) -> LikelihoodGradient:
        """Return the gradient as if the leverage were that of another state."""
        raise NotImplementedError("This solver measures no leverage.")

    def approximate_leave_one_out(self, leverage: Leverage) -> tuple[Array, Array]:
        """Return `compute_leave_one_out` as if the leverage were that of another state."""
        raise NotImplementedError("This solver measures no leverage.")

    def draw_sweep_factor(self, rng: np.random.Generator) -> Factor:
        """Return this factor, or a cheaper one given a posterior draw of what this integrates out.

        A sweep of either leaves the posterior invariant.
        """
        return self

    def create_refactoring_cursor(self) -> Any:
        """Return a cursor that factorizes the covariance for each likelihood ratio."""
        raise NotImplementedError("Only the dense solvers have a refactoring cursor.")


class Solver(ABC):
    """Factorizes covariances on fixed inputs."""

    order: Array  # the row indices in the order that cursors visit them
    cost: float  # of a factorization, in microseconds; a formula, so that seeded runs repeat
    has_gradient = False
    is_series = False  # whether neighbors in `order` are neighbors in the input
    has_kernel = True  # whether it can evaluate the covariance at new inputs

    @abstractmethod
    def factorize(self, covariance: Array, residual: Array, variances: Array) -> Factor:
        """`covariance` is the kernel's parameter vector or, unless `has_kernel`, the matrix."""

    @abstractmethod
    def compute_max_variance(self, covariance: Array) -> float:
        """Return the largest diagonal entry before noise, which sets the rounding error."""
