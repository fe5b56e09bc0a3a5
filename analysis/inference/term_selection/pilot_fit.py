"""A quick fit at the posterior's modes, with a Laplace approximation to its evidence."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpoutlier.analysis.inference.initialization import build_preset_posterior, find_preset_modes
from gpoutlier.analysis.parallel.chain_pool import prestart_workers
from gpoutlier.analysis.preprocessing.prepared_data import ModeGuess, PreparedData
from gpoutlier.custom_steps.adaptation.cross_chain import DEFAULT_CHAIN_COUNT
from gpoutlier.custom_steps.adaptation.transition_schedule import is_factorization_expensive
from gpoutlier.models.array_types import Array
from gpoutlier.models.state import State
from gpoutlier.models.terms.extension import ModelExtension

_PILOT_SEED = 0  # fixed, so that every seed and every sampler fits the same model
_MAX_INLIER_LOSS = 3.0  # in leave-one-out log density


class PilotFit:
    """The per-row values are for the fitted rows, at the best mode."""

    def __init__(self, data: PreparedData, *, is_exhaustive: bool = False, cores: int = 1) -> None:
        self.data = data
        self.cores = cores
        self.posterior = build_preset_posterior(data)
        if is_factorization_expensive(self.posterior):
            prestart_workers(min(cores, DEFAULT_CHAIN_COUNT))  # for the sampling that follows
        rng = np.random.default_rng(_PILOT_SEED)
        self.modes = find_preset_modes(
            data, self.posterior, rng, cores, is_exhaustive=is_exhaustive
        )
        self.state = self.modes.modes[0]
        self.parameters = data.model_spec.split_parameters(self.state.terms.parameters)
        scores, self.errors, self.function_variances = self.state.compute_row_scores()
        self.log_densities = scores.log_density
        if len(log_jacobians := self.state.terms.log_jacobians):
            self.log_densities = scores.log_density + log_jacobians
        self.is_inlier = scores.outlier_probability <= 0.5

    def refit(self, data: PreparedData, *, is_exhaustive: bool = False) -> PilotFit:
        """Fit another model, starting from this one's modes as well as from those of `data`."""
        guesses = self.mode_guesses if not data.mode_guesses else data.mode_guesses
        data = replace(data, mode_guesses=guesses)
        return PilotFit(data, is_exhaustive=is_exhaustive, cores=self.cores)

    @cached_property
    def log_evidence(self) -> float:
        factor = self.modes.covariance_factors[0]
        log_volume = np.linalg.slogdet(factor)[1] + 0.5 * len(factor) * math.log(2.0 * math.pi)
        return self.modes.score + float(log_volume)

    def compute_log_evidence_gain(self, other: PilotFit, max_distance: float = math.inf) -> float:
        """Compare with a fit to the same rows, without credit for describing outliers.

        These are the outliers of both fits, and those of `other` that are more than
        `max_distance` standard deviations from its curve if this fit predicts its inliers worse.
        """
        inlier_loss = (other.log_densities - self.log_densities)[other.is_inlier].sum()
        is_distant = abs(other.errors) > max_distance * other.inlier_sds
        is_distant &= inlier_loss > _MAX_INLIER_LOSS
        is_outlier = ~other.is_inlier & (~self.is_inlier | is_distant)
        outlier_gain = (self.log_densities - other.log_densities)[is_outlier].sum()
        return self.log_evidence - other.log_evidence - float(outlier_gain)

    def prefer_simpler(self, other: PilotFit, min_gain: float) -> PilotFit:
        """Return this fit, unless `other` gains more than `min_gain` in log evidence."""
        return other if other.compute_log_evidence_gain(self) > min_gain else self

    @property
    def extension(self) -> ModelExtension:
        return self.data.model_spec.extension or ModelExtension()

    @property
    def mode_guesses(self) -> tuple[ModeGuess, ...]:
        return tuple(map(self._convert_to_guess, self.modes.modes))

    @property
    def inlier_sds(self) -> Array:
        """The standard deviation of an inlier's leave-one-out error."""
        return np.sqrt(self.function_variances + self.state.terms.base_variance)

    def compute_levels(self) -> tuple[Array, Array]:
        """Return the leave-one-out curve and its uncertainty, in the scaled response's units."""
        model_spec = self.data.model_spec
        transformed, _ = model_spec.transform_response(self.data.response, self.parameters)
        mean = transformed - self.errors
        sd = np.sqrt(self.function_variances)
        low, levels, high = (
            model_spec.invert_response(mean + sign * sd, self.parameters) for sign in (-1, 0, 1)
        )
        return levels, (high - low) / 2.0

    def _convert_to_guess(self, mode: State) -> ModeGuess:
        is_outlier = np.zeros(len(self.data.status), dtype=bool)
        is_outlier[self.data.fitted_rows] = mode.latent
        return ModeGuess(self.posterior.sampled_layout.unflatten(mode.position), is_outlier)
