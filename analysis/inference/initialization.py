"""A preset's posterior, and the initial points of the search for its modes.

Chains that start from the prior settle in a mode where everything is noise.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm

from gpoutlier.analysis.inference.group_readmission import readmit_groups, readmit_majority
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.custom_steps.adaptation.mode_search import MAX_LOG_DENSITY_GAP, ModeSet, find_modes
from gpoutlier.custom_steps.proposals.outlier_candidates import (
    compute_robust_sd,
    detect_outlier_candidates,
    estimate_noise_sd,
)
from gpoutlier.custom_steps.proposals.trimmed_regression import compute_trimmed_residuals
from gpoutlier.models import presets
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.specification import POWER, ModelSpec
from gpoutlier.models.state import State

_DISTANT_RESPONSE_SDS = 4.0
_NOISE_FRACTION_WITH_OUTLIERS = 0.1
_NOISE_FRACTIONS = (0.5, 0.15, 0.03)
_MIN_OUTLIER_TO_NOISE = 6.0
_SERIES_GRID_STEP = 0.8  # of log ρ
_TABLE_GRID_STEP = 0.6
_GRID_MARGINS = (0.5, 0.8)
_CATEGORY_LOG_RHO = -1.0
_GUESSED_LOG_VARIANCE_RATIO = 4.0
_INITIAL_POWERS = (1.0, 0.0)
_CONCENTRATION_STEPS = 4
_MAX_READMISSIONS = 3
_TRIMMED_SDS = 3.0
_TRIMMED_QUANTILE = 0.4
_TRIMMED_QUANTILE_TO_SD = 1.0 / 0.75  # between its values at no outliers and at half outliers


class _NoiseGuess(NamedTuple):
    is_outlier: Array
    noise_sd: float


def build_data_model(data: PreparedData) -> pm.Model:
    """The model shares its graphs with others of its kind, so nothing may be added to it."""
    model_spec = data.model_spec
    model = presets.build_preset_model(data.inputs, data.response, model_spec, data.design)
    options = model_spec.options
    model["y"].tag.graph_key = options.preset, options.noise, model_spec.extension is None
    if data.blocks is not None:
        model["y"].tag.blocks = data.blocks[data.fitted_rows]
    return model


def build_preset_posterior(data: PreparedData) -> Posterior:
    model = build_data_model(data)
    return Posterior(model, get_single_process(model))


def find_preset_modes(
    data: PreparedData,
    posterior: Posterior,
    rng: np.random.Generator,
    cores: int = 1,
    *,
    is_exhaustive: bool = False,
) -> ModeSet:
    """Search from the pilot's modes if they are this model's, and otherwise from scratch too."""
    noise_model = data.model_spec.noise_model
    states = [
        _create_state(
            data.model_spec,
            posterior,
            noise_model.create_latent(is_outlier[data.fitted_rows], _GUESSED_LOG_VARIANCE_RATIO),
            values,
        )
        for values, is_outlier in data.mode_guesses
    ]
    options = data.model_spec.options
    default = ModelOptions()
    is_default = (options.kernel_name, options.noise) == (default.kernel_name, default.noise)
    is_from_scratch = is_exhaustive or not (states and is_default)
    if is_from_scratch:
        has_power = POWER in data.model_spec.parameter_specs
        for power in _INITIAL_POWERS if has_power else _INITIAL_POWERS[:1]:
            states += _InitialStates(data, posterior, power)
    layout = posterior.sampled_layout
    search = partial(
        find_modes,
        rng=rng,
        thread_count=cores,
        scale_indices=layout.get_indices(*presets.SCALE_VARIABLES),
        noise_indices=layout.get_indices(
            *presets.INLIER_NOISE_VARIABLES, *presets.OUTLIER_NOISE_VARIABLES
        ),
    )
    modes = search(states)
    if state := readmit_majority(modes.modes[0]):
        modes = search([state, *modes.modes])
    for _ in range(_MAX_READMISSIONS if is_from_scratch else 0):
        if (state := readmit_groups(data, modes.modes[0])) is None:
            break
        previous_score = modes.score
        modes = search([state, *modes.modes])
        if modes.score < previous_score + MAX_LOG_DENSITY_GAP:
            break
    return modes


class _InitialStates:
    """For each guess at the outliers and the noise, the best length scale on a grid."""

    def __init__(self, data: PreparedData, posterior: Posterior, power: float) -> None:
        self._model_spec = model_spec = data.model_spec
        self._posterior = posterior
        self._inputs = data.inputs
        self._power = power
        self._response, _ = model_spec.transform_response(
            data.response, {POWER.name: np.array(power)}
        )
        self._robust_sd = compute_robust_sd(self._response - np.median(self._response)) or 1.0
        self._numbers = data.inputs[:, model_spec.curve_columns or model_spec.kernel_columns]
        self._is_series = model_spec.is_series
        self._log_rho_range = lower, upper = presets.compute_log_rho_range(self._numbers)
        step = _SERIES_GRID_STEP if self._is_series else _TABLE_GRID_STEP
        self._grid = np.arange(lower - _GRID_MARGINS[0], upper + _GRID_MARGINS[1], step)

    def __iter__(self) -> Iterator[State]:
        yield from map(self._search_grid, self._guess_noise())

        # With no visible curve, all the scatter may be noise, or a function too rough to resolve.
        log_sd = math.log(np.std(self._response) or 1.0)
        lower, upper = self._log_rho_range
        no_outliers = np.zeros(len(self._response), dtype=bool)
        latent = self._model_spec.noise_model.create_latent(no_outliers, 0.0)
        create_state = partial(self._create_state, latent)
        yield create_state(log_sd - 3.0, lower, log_sd, log_sd + 1.0)
        yield create_state(log_sd, upper + 3.0, log_sd - 2.0, log_sd)

        if self._model_spec.options.preset == "auto" and self._model_spec.noise_model.has_latent:
            yield self._concentrate(self._search_grid(_NoiseGuess(no_outliers, self._robust_sd)))
            residuals = compute_trimmed_residuals(self._numbers, self._response)
            yield self._search_grid(self._trim_residuals(residuals))

    def _concentrate(self, state: State) -> State:
        """Refit repeatedly to the rows nearest the curve, which finds heavy contamination."""
        for _ in range(_CONCENTRATION_STEPS):
            if state.compute_log_density() == -math.inf:
                break
            errors, _ = state.factor.compute_leave_one_out()
            is_outlier = abs(errors) > np.median(abs(errors))
            state = self._search_grid(self._trim_residuals(errors)._replace(is_outlier=is_outlier))
        return state

    def _trim_residuals(self, residuals: Array) -> _NoiseGuess:
        noise_sd = np.quantile(abs(residuals), _TRIMMED_QUANTILE) * _TRIMMED_QUANTILE_TO_SD
        noise_sd = max(noise_sd, _NOISE_FRACTIONS[-1] ** 2 * self._robust_sd)
        return _NoiseGuess(abs(residuals) > _TRIMMED_SDS * noise_sd, noise_sd)

    def _search_grid(self, guess: _NoiseGuess) -> State:
        is_outlier, noise_sd = guess
        response = self._response
        inlier_sd = np.std(response[~is_outlier]) if is_outlier.mean() < 0.5 else self._robust_sd
        outlier_sd = float(np.std(response[is_outlier] if is_outlier.any() else response))
        outlier_sd = max(outlier_sd, _MIN_OUTLIER_TO_NOISE * noise_sd)
        latent = self._model_spec.noise_model.create_latent(
            is_outlier, 2.0 * math.log(outlier_sd / noise_sd)
        )
        log_gamma = math.log(max(inlier_sd, noise_sd))
        candidates = (
            self._create_state(latent, log_gamma, log_rho, math.log(noise_sd), math.log(outlier_sd))
            for log_rho in self._grid
        )
        return max(candidates, key=State.compute_log_density)

    def _guess_noise(self) -> list[_NoiseGuess]:
        """Return distinct guesses at the outliers and the noise level."""
        response = self._response
        robust_sd = self._robust_sd
        no_outliers = np.zeros(len(response), dtype=bool)
        if self._is_series:
            categories = self._inputs[:, self._model_spec.categorical_columns]
            order = np.lexsort((self._numbers[:, 0], *categories.T))
            ranks = np.argsort(order)
            noise_sd = estimate_noise_sd(response[order]) or robust_sd
            candidates = [each[ranks] for each in detect_outlier_candidates(response[order])]
            guesses = [_NoiseGuess(each, noise_sd) for each in (*candidates, no_outliers)]
            guesses.append(_NoiseGuess(no_outliers, robust_sd))
        else:
            is_distant = abs(response - np.median(response)) > _DISTANT_RESPONSE_SDS * robust_sd
            guesses = [_NoiseGuess(is_distant, _NOISE_FRACTION_WITH_OUTLIERS * robust_sd)]
            guesses += [_NoiseGuess(no_outliers, each * robust_sd) for each in _NOISE_FRACTIONS]
        if not self._model_spec.noise_model.has_latent:
            guesses = [guess._replace(is_outlier=no_outliers) for guess in guesses]
        return list({(each.is_outlier.tobytes(), each.noise_sd): each for each in guesses}.values())

    def _create_state(
        self, latent: Array, log_gamma: float, log_rho: float, log_sigma0: float, log_sigma1: float
    ) -> State:
        values: dict[str, Array | float] = {"log_gamma": log_gamma, POWER.name: self._power}
        values["log_rho"] = log_rho
        if self._model_spec.categorical_columns:
            is_categorical = self._model_spec.kernel_spec.terms[0].is_categorical
            values["log_rho"] = np.where(is_categorical, _CATEGORY_LOG_RHO, log_rho)
        values |= dict.fromkeys(presets.INLIER_NOISE_VARIABLES, log_sigma0)
        values |= dict.fromkeys(presets.OUTLIER_NOISE_VARIABLES, log_sigma1)
        return _create_state(self._model_spec, self._posterior, latent, values)


def _create_state(
    model_spec: ModelSpec, posterior: Posterior, latent: Array, values: Mapping[str, Array | float]
) -> State:
    """A variable keeps its default unless `values` has a scalar or an array of its shape."""
    point = dict(posterior.initial_point)
    for name, value in values.items():
        if name in point and np.shape(value) in ((), point[name].shape):
            point[name] = np.full_like(point[name], value)
    terms = model_spec.series_terms
    fixed = terms.reported_indicators.astype(float) if terms else EMPTY
    return posterior.create_state(posterior.sampled_layout.flatten(point), latent, fixed)
