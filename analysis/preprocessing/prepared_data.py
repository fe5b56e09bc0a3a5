"""A data set prepared for a model: which rows are fitted, in what units, under which priors."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.neighbors import NeighborIndex
from gpoutlier.analysis.preprocessing.response_bounds import HurdleProbability, ResponseBounds
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus, estimate_noise_floor
from gpoutlier.analysis.preprocessing.transforms import Scaling, fit_robust_scaling
from gpoutlier.models.array_types import Array, Point
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.specification import ModelSpec, Parameters
from gpoutlier.models.terms.extension import ModelExtension, RowCovariates, RowDesign

MIN_NOISE_FLOOR = 1e-5  # relative to the response's scale


class ModeGuess(NamedTuple):
    """A mode of a pilot fit, from which a later search starts."""

    values: Point
    is_outlier: Array  # for every row given


@dataclass(frozen=True)
class PreparedData:
    dataset: Dataset
    status: Array  # each row's `RowStatus`
    original_rows: Array  # each row's own index, or that of the row that it duplicates
    scaling: Scaling
    model_spec: ModelSpec
    levels: Array | None = None  # for every row given, if the model has an extension
    bounds: ResponseBounds = field(default_factory=ResponseBounds)
    min_noise_sd: float = 0.0  # in the user's units; rounding may imply a higher floor
    mode_guesses: tuple[ModeGuess, ...] = ()
    # Only if the fit is approximate: each given row's block in the parameters' likelihood, or -1.
    blocks: Array | None = None

    @cached_property
    def fitted_rows(self) -> Array:
        return np.flatnonzero(self.status == RowStatus.FITTED)

    @cached_property
    def inputs(self) -> Array:
        return self.scaling.transform_inputs(self.dataset.X[self.fitted_rows])

    @cached_property
    def response(self) -> Array:
        return self.scaling.transform_response(self.dataset.y[self.fitted_rows])

    @cached_property
    def log_jacobians(self) -> Array:
        """The terms that convert the fitted rows' log densities to the user's units."""
        return self.scaling.compute_log_jacobian(self.dataset.y[self.fitted_rows])

    @cached_property
    def covariates(self) -> RowCovariates:
        rows = self.fitted_rows
        levels = np.zeros(len(rows)) if self.levels is None else self.levels[rows]
        errors = np.zeros(len(rows))
        if self.dataset.y_error is not None:
            errors = self.dataset.y_error[rows] / self.scaling.y_scale
            is_known = ~np.isnan(errors)
            errors[~is_known] = np.median(errors[is_known]) if is_known.any() else 0.0
        return RowCovariates(levels, errors)

    def get_series_terms(self) -> SeriesTerms:
        """Return a series' terms, which are empty if none is selected."""
        return self.model_spec.series_terms or SeriesTerms(self.model_spec.curve_columns[0])

    def compute_step_positions(self, inputs: Array | None = None) -> Array:
        """Return a series' coordinate of steps and events, by default at the fitted rows."""
        inputs = self.inputs if inputs is None else inputs
        terms = self.get_series_terms()
        return terms.compute_positions(terms.select_columns(inputs))

    def detect_possible_runs(self) -> Array:
        """Mark the given rows that a run may include."""
        terms = self.model_spec.series_terms
        if terms is None:
            return np.zeros(len(self.status), dtype=bool)
        inputs = self.scaling.transform_inputs(self.dataset.X)
        return terms.detect_run_rows(inputs, np.ones(terms.parameter_count))

    @property
    def has_known_errors(self) -> bool:
        return bool(self.covariates.errors.any())

    @cached_property
    def design(self) -> RowDesign | None:
        extension = self.model_spec.extension
        return extension.build_design(self.inputs, self.covariates) if extension else None

    @property
    def is_transformed(self) -> bool:
        """Whether the model sees the response on a nonlinear scale."""
        extension = self.model_spec.extension
        return self.scaling.is_transformed or bool(extension and extension.transform)

    @cached_property
    def prediction_bounds(self) -> ResponseBounds:
        """The bounds, and zero if a power transform applies to a response that is not negative."""
        extension = self.model_spec.extension
        if extension and extension.transform and self.dataset.y[self.fitted_rows].min() >= 0:
            return replace(self.bounds, lower=max(self.bounds.lower, 0.0))
        return self.bounds

    def convert_to_user_units(self, values: Array, parameters: Parameters) -> Array:
        """Convert draws on the Gaussian process's scale, for one set of `parameters` or many."""
        scaled = self.model_spec.invert_response(values, parameters)
        bounds = self.prediction_bounds
        return np.clip(self.scaling.inverse_transform_response(scaled), bounds.lower, bounds.upper)

    def build_neighbor_index(self, rows: Array) -> NeighborIndex:
        inputs = self.scaling.transform_inputs(self.dataset.X[rows])
        return NeighborIndex(inputs, self.model_spec.categorical_columns)

    def compute_hurdle_probability(self, X: Array) -> Array:
        """Return the probability of a reading at the hurdle, which is zero if there is none."""
        if self.bounds.hurdle is None:
            return np.zeros(len(X))
        return self._hurdle_probability(self.scaling.transform_inputs(X))

    @cached_property
    def _hurdle_probability(self) -> HurdleProbability:
        rows = np.flatnonzero(np.isin(self.status, (RowStatus.FITTED, RowStatus.BOUND)))
        is_at_bound = self.status[rows] == RowStatus.BOUND
        count = min(self.bounds.neighbor_count, len(rows))
        return HurdleProbability(self.build_neighbor_index(rows), is_at_bound, count)

    def with_model(self, kernel: str | None, noise: str) -> PreparedData:
        """Return the same rows, scaling and terms under another kernel and noise model."""
        options = replace(self.model_spec.options, kernel=kernel, noise=noise)
        return replace(self, model_spec=replace(self.model_spec, options=options))

    def without_row(self, row: int) -> PreparedData:
        """Leave out one row (an index into all rows), with the scaling and the terms held fixed."""
        status = self.status.copy()
        status[self.original_rows == row] = RowStatus.MISSING
        return replace(self, status=status)

    def with_robust_scaling(self, log_columns: dict[int, float]) -> PreparedData:
        """Fit the scaling and the noise floor to the fitted rows."""
        X = self.dataset.X[self.fitted_rows]
        y = self.dataset.y[self.fitted_rows]
        scaling = fit_robust_scaling(X, y, self.model_spec.categorical_columns, log_columns)
        floor = max(self._estimate_resolution() / scaling.y_scale, MIN_NOISE_FLOOR)
        return replace(
            self, scaling=scaling, model_spec=replace(self.model_spec, noise_floor=floor)
        )

    def _estimate_resolution(self) -> float:
        return max(estimate_noise_floor(self.dataset.y[self.fitted_rows]), self.min_noise_sd)

    def with_log_predictor(self, column: int, scale: float) -> PreparedData:
        return self.with_robust_scaling(dict(self.scaling.log_scales) | {column: float(scale)})

    def with_hurdle(self, bounds: ResponseBounds) -> PreparedData:
        """Take the rows at the hurdle out of the Gaussian process."""
        status = self.status.copy()
        status[(status == RowStatus.FITTED) & (self.dataset.y == bounds.hurdle)] = RowStatus.BOUND
        return replace(self, status=status, bounds=bounds).with_robust_scaling({})

    def with_series_terms(self, terms: SeriesTerms) -> PreparedData:
        data = replace(self, model_spec=replace(self.model_spec, series_terms=terms))
        if terms.has_basis and not self.model_spec.extension:
            return data.with_extension(ModelExtension(), self.covariates.levels)
        return data

    def with_fixed_events(self) -> PreparedData:
        """Return the model given its reported shifts and runs, which has no indicators for them."""
        terms = self.model_spec.series_terms
        return self.with_series_terms(terms.with_fixed_events()) if terms else self

    def with_extension(self, extension: ModelExtension, fitted_levels: Array) -> PreparedData:
        """Rounding error becomes a known error, so that it passes through any transform."""
        rounding_sd = self._estimate_resolution() / self.scaling.y_scale
        model_spec = replace(
            self.model_spec,
            noise_floor=MIN_NOISE_FLOOR,
            extension=replace(extension, rounding_sd=rounding_sd),
        )
        levels = np.full(len(self.status), np.nan)
        levels[self.fitted_rows] = fitted_levels
        return replace(self, model_spec=model_spec, levels=levels)
