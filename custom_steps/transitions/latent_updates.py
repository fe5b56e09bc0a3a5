"""Transitions for the rows' latent variables: outlier indicators or Student-t scales."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.proposals.outlier_candidates import (
    build_run_windows,
    detect_outlier_candidates,
)
from gpoutlier.custom_steps.sampler_names import (
    DEFAULT_CONFIDENCE,
    DEFAULT_THRESHOLD,
    validate_residual_options,
)
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.custom_steps.transitions.compiled_sweeps import (
    SweepResult,
    sweep_indicators,
    sweep_runs,
    sweep_scales,
)
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import (
    GaussianNoise,
    NoiseModel,
    OutlierMixtureNoise,
    StudentTNoise,
)
from gpoutlier.models.solvers.base import Factor
from gpoutlier.models.state import GraphTerms, State

_RUN_SWEEP_PROBABILITY = 0.15
_SCALE_PROPOSALS_PER_ROW = 3
_SCALE_STEP_SIZE = 2.2  # This is in approximate conditional standard deviations of a log scale.


class SweepInfo(NamedTuple):
    proposal_count: int
    accepted_count: int
    factorization_count: int

    def to_stats(self) -> Stats:
        return {
            "row_acceptance": self.accepted_count / max(self.proposal_count, 1),
            "row_proposals": self.proposal_count,
            "row_factorisations": self.factorization_count,
        }


class Sweep(ABC):
    """A transition that updates the latent variables in one pass of the solver's cursor."""

    refactor: bool = False  # If True, each proposal is evaluated by a new factorization.

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, SweepInfo]:
        factorization_count = 0 if state.is_factorized else 1
        if not state.factor.log_likelihood > -math.inf:
            return state, SweepInfo(0, 0, factorization_count)
        latent = state.latent.copy()
        factor = state.factor.draw_sweep_factor(rng) if beta == 1.0 else state.factor
        delta, proposal_count, accepted_count = self._update_latent(
            state, factor, latent, rng, beta
        )
        if accepted_count > 0:
            state = state.with_latent(latent, delta if factor is state.factor else None)
        if self.refactor:
            factorization_count += proposal_count
        return state, SweepInfo(proposal_count, accepted_count, factorization_count)

    @abstractmethod
    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        """Update `latent`, a copy of `state.latent`, in place."""


@dataclass(frozen=True)
class FlipSweep(Sweep):
    """This sweep proposes the opposite of each indicator in turn."""

    refactor: bool = False

    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        uniforms = rng.random((1, len(latent)))
        return _run_indicator_sweep(state.terms, factor, latent, beta, uniforms, self.refactor)


@dataclass(frozen=True)
class ResidualSweep(Sweep):
    """This sweep proposes the favored value of each indicator with probability `confidence`.

    The favored value is 1 if |residual| > threshold·σ₀, and 0 otherwise.
    """

    refactor: bool = False
    threshold: float = DEFAULT_THRESHOLD
    confidence: float = DEFAULT_CONFIDENCE

    def __post_init__(self) -> None:
        validate_residual_options(self.threshold, self.confidence)

    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        uniforms = rng.random((2, len(latent)))
        # An integer threshold would compile a second specialization of the sweep.
        threshold = float(self.threshold)
        confidence = float(self.confidence)
        return _run_indicator_sweep(
            state.terms, factor, latent, beta, uniforms, self.refactor, threshold, confidence
        )


@dataclass(frozen=True, eq=False)
class RunSweep(Sweep):
    """This sweep makes one block proposal in each of `windows` (see `build_run_windows`)."""

    windows: Array

    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        terms = state.terms
        return sweep_runs(
            factor.create_cursor(),
            latent,
            terms.base_variance,
            terms.variance_increment,
            terms.latent_prior,
            beta,
            rng.random((2, len(latent))),
            self.windows,
        )


class FlipAndRunSweep(Sweep):
    """This sweep flips single indicators. On a series, it sometimes runs a `RunSweep` first.

    The windows are detected in the residuals of the first state and cached, so that later
    proposals do not depend on the state.
    """

    def __init__(self) -> None:
        self._run_sweeps: list[RunSweep] | None = None

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, SweepInfo]:
        if self._run_sweeps is None:
            self._run_sweeps = _create_run_sweeps(state)
        if not self._run_sweeps or rng.random() > _RUN_SWEEP_PROBABILITY:
            return super().__call__(state, rng, beta)
        run_sweep = self._run_sweeps[rng.integers(len(self._run_sweeps))]
        state, run_info = run_sweep(state, rng, beta)
        state, info = super().__call__(state, rng, beta)
        factorization_count = info.factorization_count + run_info.factorization_count
        return state, info._replace(factorization_count=factorization_count)

    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        uniforms = rng.random((1, len(latent)))
        return _run_indicator_sweep(state.terms, factor, latent, beta, uniforms, self.refactor)


class ScaleSweep(Sweep):
    """This sweep makes several Metropolis-Hastings updates of each Student-t scale per cavity."""

    def _update_latent(
        self, state: State, factor: Factor, latent: Array, rng: np.random.Generator, beta: float
    ) -> SweepResult:
        terms = state.terms
        shape, scale = terms.latent_prior
        step_size = _SCALE_STEP_SIZE / math.sqrt(shape + 0.5)
        proposals = rng.standard_normal((_SCALE_PROPOSALS_PER_ROW, len(latent))) * step_size
        proposals[0] = np.log(scale / rng.standard_gamma(shape, len(latent)))
        return sweep_scales(
            factor.create_cursor(),
            latent,
            terms.base_variance,
            terms.variance_increment,
            terms.latent_prior,
            beta,
            rng.random(proposals.shape),
            proposals,
        )


_SWEEP_CLASSES: dict[type[NoiseModel], type[Sweep] | None] = {
    GaussianNoise: None,
    OutlierMixtureNoise: FlipAndRunSweep,
    StudentTNoise: ScaleSweep,
}


def create_sweep(noise_model: NoiseModel) -> Sweep | None:
    """Return the default sweep of `noise_model`, or None if it has no latent variables."""
    sweep_class = _SWEEP_CLASSES[type(noise_model)]
    return None if sweep_class is None else sweep_class()


def _run_indicator_sweep(
    terms: GraphTerms,
    factor: Factor,
    indicators: Array,
    beta: float,
    uniforms: Array,
    refactor: bool,
    threshold: float = DEFAULT_THRESHOLD,
    confidence: float = DEFAULT_CONFIDENCE,
) -> SweepResult:
    return sweep_indicators(
        factor.create_refactoring_cursor() if refactor else factor.create_cursor(),
        indicators,
        terms.base_variance,
        terms.variance_increment,
        terms.latent_prior,
        beta,
        uniforms,
        threshold,
        confidence,
    )


def _create_run_sweeps(state: State) -> list[RunSweep]:
    """Return one sweep for each set of outlier candidates that contains a run."""
    solver = state.posterior.solver
    if solver is None or not solver.is_series:
        return []
    candidate_masks = detect_outlier_candidates(state.terms.residual[solver.order])
    window_sets = [build_run_windows(mask) for mask in candidate_masks]
    return [RunSweep(windows) for windows in window_sets if len(windows) > 0]
