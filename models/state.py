"""One point of a posterior, with its densities and its factorization."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpoutlier.models.array_types import EMPTY, Array, Point
from gpoutlier.models.noise_models import RowScores, draw_errors, score_rows
from gpoutlier.models.numerics.jit import jit
from gpoutlier.models.solvers.base import Factor, Leverage

if TYPE_CHECKING:
    from gpoutlier.models.posterior import Posterior

# Below this ratio of noise to signal variance, a rank-one update can succeed although the updated
# matrix is not numerically positive definite.
_MIN_RELIABLE_VARIANCE_RATIO = 1e-9


class GraphTerms(NamedTuple):
    """The outputs of the model's graph. A model without a process has only `log_densities`."""

    log_densities: Array  # the log prior, and the likelihood terms other than the process
    covariance: Array = EMPTY
    residual: Array = EMPTY
    variances: Array = EMPTY
    base_variance: Array = EMPTY
    variance_increment: Array = EMPTY
    latent_prior: Array = EMPTY
    parameters: Array = EMPTY  # the recorded parameters, flattened
    transformed_response: Array = EMPTY  # this and the next only if a preset has an extension
    log_jacobians: Array = EMPTY


class State:
    """Immutable, so a rejected proposal leaves nothing to undo."""

    __slots__ = (
        "_factor",
        "_leave_one_out",
        "fixed",
        "latent",
        "log_likelihood",
        "log_prior",
        "position",
        "posterior",
        "terms",
    )

    def __init__(
        self,
        posterior: Posterior,
        position: Array,
        fixed: Array,
        latent: Array,
        log_likelihood: float | None = None,
    ) -> None:
        self.posterior = posterior
        self.position = position
        self.fixed = fixed
        self.latent = latent
        self.terms = GraphTerms(*posterior.evaluate_terms(position, fixed, latent))
        self._factor: Factor | None = None
        self._leave_one_out: tuple[Array, Array] | None = None
        self.log_prior, other_terms = self.terms.log_densities.tolist()
        if not math.isfinite(self.log_prior + other_terms):
            self.log_prior = log_likelihood = -math.inf
        elif log_likelihood is None:
            log_likelihood = other_terms + (self.factor.log_likelihood if posterior.solver else 0.0)
        self.log_likelihood: float = log_likelihood

    @property
    def factor(self) -> Factor:
        if self._factor is None:
            solver = self.posterior.solver
            terms = self.terms
            assert solver is not None
            self._factor = solver.factorize(terms.covariance, terms.residual, terms.variances)
        return self._factor

    @property
    def leave_one_out(self) -> tuple[Array, Array]:
        """The error and the variance of each row's prediction from the other rows."""
        if self._leave_one_out is None:
            self._leave_one_out = self.factor.compute_leave_one_out()
        return self._leave_one_out

    @property
    def is_factorized(self) -> bool:
        return self._factor is not None

    def compute_log_density(self, beta: float = 1.0) -> float:
        """Return the log of prior × likelihood^beta."""
        return self.log_prior + beta * self.log_likelihood

    def to_point(self) -> Point:
        posterior = self.posterior
        point = posterior.sampled_layout.unflatten(self.position)
        point |= posterior.fixed_layout.unflatten(self.fixed)
        if posterior.latent_variable is not None:
            point[posterior.latent_variable.name] = self.latent
        return point

    def with_position(self, position: Array) -> State:
        return State(self.posterior, position, self.fixed, self.latent)

    def with_latent(self, latent: Array, log_likelihood_delta: float | None) -> State:
        """Return the state after a sweep, or this state if that one cannot be factorized."""
        log_likelihood = None
        if log_likelihood_delta is not None:
            log_likelihood = self.log_likelihood + log_likelihood_delta
        state = State(self.posterior, self.position, self.fixed, latent, log_likelihood)
        assert self.posterior.solver is not None
        signal_variance = self.posterior.solver.compute_max_variance(self.terms.covariance)
        if _is_ill_conditioned(signal_variance, self.terms.variances, state.terms.variances):
            state = State(self.posterior, self.position, self.fixed, latent)
        return state if state.log_likelihood > -math.inf else self

    def compute_row_scores(self) -> tuple[RowScores, Array, Array]:
        """Return each row's scores given the others, and the leave-one-out errors and variances."""
        terms = self.terms
        errors, variances = self.leave_one_out
        mixture = self.posterior.noise_model.build_training_mixture(terms.latent_prior, self.latent)
        scores = score_rows(
            mixture, errors, variances, terms.base_variance, terms.variance_increment
        )
        return scores, errors, variances

    def draw_errors(self, function_variances: Array, rng: np.random.Generator) -> Array:
        """Draw new leave-one-out errors, with a new latent variable for each row."""
        terms = self.terms
        mixture = self.posterior.noise_model.build_training_mixture(terms.latent_prior, self.latent)
        noise = terms.base_variance, terms.variance_increment
        return draw_errors(mixture, function_variances, *noise, rng)

    def compute_gradient(self, beta: float = 1.0, leverage: Leverage | None = None) -> Array:
        """Return the gradient of `compute_log_density` with respect to `position`.

        With the `leverage` of another state, it is approximate and faster.
        """
        solver_gradient: Sequence[Array] = ()
        if self.posterior.solver is not None:
            if self.factor.log_likelihood == -math.inf:
                return np.full(len(self.position), np.nan)
            factor = self.factor
            solver_gradient = (
                factor.approximate_gradient(leverage) if leverage else factor.compute_gradient()
            )
        return self.posterior.backpropagate(
            self.position, self.fixed, self.latent, np.array([beta]), *solver_gradient
        )[0]


@jit(allocates=False)
def _is_ill_conditioned(signal_variance: float, before: Array, after: Array) -> bool:
    smallest = math.inf
    largest = signal_variance
    for row in range(len(before)):
        smallest = min(smallest, before[row], after[row])
        largest = max(largest, before[row], after[row])
    return smallest < _MIN_RELIABLE_VARIANCE_RATIO * largest
