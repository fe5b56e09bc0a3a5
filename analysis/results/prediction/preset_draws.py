"""A saved preset's draws as factorizations, rebuilt without PyMC."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.prediction.predictive_summary import (
    DrawPrediction,
    ResponseModel,
    select_evenly_spaced,
)
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.noise_models import OutlierMixtureNoise, draw_errors
from gpoutlier.models.solvers.base import Factor
from gpoutlier.models.solvers.local import LocalSolver
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.specification import OFFSET_WEIGHTS, SolverInputs, get_power
from gpoutlier.models.terms.extension import OUTLIER_RATIO, RowCovariates
from gpoutlier.models.terms.step_events import LEVEL_SHIFT

_MIN_CHUNK_ROWS = 8192
_TRAINING_ROWS_PER_CHUNK_ROW = 8
_MAX_DENSE_JOINT_POINTS = 5_000
# Each draw and each chunk of an approximate fit factorizes every neighborhood that it touches.
_LOCAL_CHUNK_ROWS = 250_000
_LOCAL_DRAW_RANGE = (4, 32)
_LOCAL_ROW_DRAWS = 160_000
_RELATIVE_JITTER = 1e-16


class PresetDraws:
    """The draws that have their latent variables, with chains joined, in the model's units."""

    is_thread_safe = True

    def __init__(self, idata: xr.DataTree, data: PreparedData) -> None:
        group = idata.children.get("thinned_posterior", idata["posterior"])
        self.draw_count = count = group.sizes["chain"] * group.sizes["draw"]
        self.chunk_rows = max(_MIN_CHUNK_ROWS, len(data.response) // _TRAINING_ROWS_PER_CHUNK_ROW)
        self._data = data
        self._model_spec = model_spec = data.model_spec
        self._solver = select_solver(model_spec.kernel_spec, data.inputs)
        self.factorization_cost = self._solver.cost
        self._parameters = {
            spec.name: group[spec.name].values.reshape(count, -1)
            - data.scaling.compute_unit_shift(spec)
            for spec in model_spec.recorded_specs
        }
        self._latents = np.empty((count, 0))
        if model_spec.noise_model.has_latent:
            self._latents = group[model_spec.noise_model.latent_name].values.reshape(count, -1)
        self._new_errors: Array | None = None
        # An outlier is wide beside the whole predictive distribution, not only the noise.
        is_mixture = isinstance(model_spec.noise_model, OutlierMixtureNoise)
        is_auto = model_spec.options.preset == "auto"
        self.outlier_inflation = OUTLIER_RATIO**2 if is_auto and is_mixture else 0.0
        self._has_probability_floor = is_auto and not is_mixture
        if data.blocks is not None:
            self._use_local_solver()

    def _use_local_solver(self) -> None:
        inputs = self._data.inputs
        log_rho = self._parameters["log_rho"].mean(axis=0)
        self._solver = LocalSolver(self._model_spec.kernel_spec, inputs, np.exp(log_rho))
        max_draws = int(np.clip(_LOCAL_ROW_DRAWS // len(inputs), *_LOCAL_DRAW_RANGE))
        indices = select_evenly_spaced(self.draw_count, max_draws)
        self._parameters = {name: values[indices] for name, values in self._parameters.items()}
        self._latents = self._latents[indices]
        self.draw_count = len(indices)
        self.chunk_rows = _LOCAL_CHUNK_ROWS

    def with_errors(self, y_error: Array | None) -> PresetDraws:
        """Return these draws for new rows that have the standard errors `y_error`."""
        draws = copy.copy(self)
        draws._new_errors = y_error
        return draws

    def with_reported_shifts(self) -> PresetDraws:
        """Return these draws given that the level shifts are exactly those of the fit's events."""
        draws = copy.copy(self)
        if terms := self._model_spec.series_terms:
            indicators = np.tile(
                terms.reported_indicators[: len(terms.shift_times)], (self.draw_count, 1)
            )
            draws._parameters = self._parameters | {LEVEL_SHIFT: indicators}
        return draws

    def build_response_model(self, X: Array) -> ResponseModel:
        data = self._data
        extension = self._model_spec.extension
        transform = extension.transform if extension else None
        return ResponseModel(
            data.scaling,
            transform,
            data.prediction_bounds,
            data.compute_hurdle_probability(X),
            self._has_probability_floor,
        )

    def bind_rows(self, X: Array, rows: Array) -> Callable[[int], DrawPrediction]:
        inputs = self._data.scaling.transform_inputs(X[rows])
        return partial(self._predict_draw, inputs, self.get_scaled_errors(rows))

    def get_scaled_errors(self, rows: Array) -> Array:
        """Return the standard errors of the new `rows`, by default the fitted rows' median."""
        data = self._data
        errors = np.full(len(rows), np.nan)
        if self._new_errors is not None:
            errors = self._new_errors[rows] / data.scaling.y_scale
        return np.where(np.isnan(errors), np.median(data.covariates.errors), errors)

    def draw_functions(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Return joint draws of the function at `X`, in the user's units."""
        if np.isnan(X).any():
            raise InputError("Joint draws need every predictor, but X has a missing value.")
        if len(X) > _MAX_DENSE_JOINT_POINTS and not self._solver.is_series:
            raise InputError(
                f"Joint draws are limited to {_MAX_DENSE_JOINT_POINTS:,} rows at a time."
            )
        data = self._data
        inputs = data.scaling.transform_inputs(X)
        functions = []
        for index in np.resize(select_evenly_spaced(self.draw_count, count), count):
            parameters = self.get_parameters(index)
            function = self.factorize_draw(index)[0].draw_function(inputs, rng)
            offsets, offset_variances = self._predict_offsets(inputs, parameters)
            if np.any(offset_variances):
                offsets = offsets + np.sqrt(offset_variances) * rng.standard_normal()
            functions.append(data.convert_to_user_units(function + offsets, parameters))
        return np.array(functions)

    def draw_replicate(self, index: int, leave_one_out: bool, rng: np.random.Generator) -> Array:
        """Draw the fitted rows again, on the Gaussian process's scale."""
        model_spec = self._model_spec
        factor, inputs = self.factorize_draw(index)
        response, _ = model_spec.transform_response(self._data.response, self.get_parameters(index))
        if not leave_one_out:
            errors = inputs.residual - factor.draw_function(self._data.inputs, rng)
            return rng.normal(response - errors, np.sqrt(inputs.variances))
        errors, function_variances = factor.compute_leave_one_out()
        latent = self._get_latent(index)
        mixture = model_spec.noise_model.build_training_mixture(model_spec.latent_prior, latent)
        noise = inputs.base_variance, inputs.variance_increment
        return response - errors + draw_errors(mixture, function_variances, *noise, rng)

    def compute_solver_inputs(self, index: int) -> SolverInputs:
        data = self._data
        return self._model_spec.compute_solver_inputs(
            self.get_parameters(index), self._get_latent(index), data.response, data.design
        )

    def factorize_draw(
        self, index: int, variance_multipliers: Array | float = 1.0
    ) -> tuple[Factor, SolverInputs]:
        inputs = self.compute_solver_inputs(index)
        variances = inputs.variances * variance_multipliers
        factor = self._solver.factorize(inputs.kernel_parameters, inputs.residual, variances)
        # Rounding in the conversion to the user's units can make a borderline matrix indefinite.
        while factor.log_likelihood == -np.inf:
            signal_variance = self._solver.compute_max_variance(inputs.kernel_parameters)
            variances = 2.0 * variances + _RELATIVE_JITTER * signal_variance
            factor = self._solver.factorize(inputs.kernel_parameters, inputs.residual, variances)
        return factor, inputs

    def get_parameters(self, index: int) -> dict[str, Array]:
        return {name: values[index] for name, values in self._parameters.items()}

    def _get_latent(self, index: int) -> Array:
        return self._latents[index].astype(self._model_spec.noise_model.latent_dtype)

    def _predict_offsets(
        self, inputs: Array, parameters: dict[str, Array]
    ) -> tuple[Array | float, Array | float]:
        """Return the mean and the variance of the categories' offsets."""
        if not (extension := self._model_spec.extension):
            return 0.0, 0.0
        mean = extension.build_offset_basis(inputs) @ parameters.get(OFFSET_WEIGHTS, EMPTY)
        return mean, extension.compute_unseen_offset_variance(inputs)

    def _predict_draw(self, inputs: Array, errors: Array, index: int) -> DrawPrediction:
        mean, variance = self.factorize_draw(index)[0].predict(inputs)
        return self.complete_prediction(inputs, errors, index, mean, variance)

    def complete_prediction(
        self, inputs: Array, errors: Array, index: int, mean: Array, variance: Array
    ) -> DrawPrediction:
        """Add the offsets and the noise to the Gaussian process' `mean` and `variance`."""
        model_spec = self._model_spec
        noise_model = model_spec.noise_model
        parameters = self.get_parameters(index)
        if extension := model_spec.extension:
            offsets, offset_variances = self._predict_offsets(inputs, parameters)
            mean = mean + offsets
            levels = model_spec.invert_response(mean, parameters)
            design = extension.build_design(inputs, RowCovariates(levels, errors))
            variance = variance + offset_variances
            base_variance, increment = model_spec.compute_noise(parameters, design)
        else:
            base_variance, increment = model_spec.compute_noise(parameters, None)
            variance = variance + errors**2
        return DrawPrediction(
            mean,
            variance,
            base_variance,
            increment + self.outlier_inflation * variance,
            noise_model.inlier_multiplier,
            noise_model.build_predictive_mixture(model_spec.latent_prior, self._get_latent(index)),
            get_power(parameters),
        )
