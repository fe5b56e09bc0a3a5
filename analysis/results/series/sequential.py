"""Scoring each new reading given the fit and the new readings before it, without refitting."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.prediction.predictive_summary import DrawPrediction, ResponseModel
from gpoutlier.analysis.results.prediction.predictor import compute_predictions
from gpoutlier.analysis.results.prediction.preset_draws import PresetDraws
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.solvers.selection import uses_state_space
from gpoutlier.models.solvers.series.online_filter import NoiseMixture, OnlineFilter, Readings
from gpoutlier.models.specification import CONSTANT_VARIANCE
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN

_OPERATION = "Sequential scoring"
# Each draw has its own filter, whose cost for a row is the square of the basis' width.
_MIN_DRAWS = 4
_MAX_DRAWS = 16
_MAX_ROW_COST = 50_000
_CHUNK_ROWS = 8192
_LEVEL_WINDOW_SIZE = 3


def score_sequentially(
    data: PreparedData, draws: PresetDraws, X: Array, y: Array | None, max_draws: int
) -> dict[str, Array]:
    """Return the prediction columns, taking the rows in time order.

    A row before the last fitted reading is scored given the fit alone, and updates nothing.
    """
    if y is None:
        raise InputError(f"{_OPERATION} needs the new readings, y.")
    _require_state_space(data)
    (column,) = data.model_spec.curve_columns
    is_later = ~find_earlier_rows(data, X) & np.isfinite(X).all(axis=1)
    columns = compute_predictions(draws, np.where(is_later[:, None], np.nan, X), y, max_draws)
    rows = np.flatnonzero(is_later)
    rows = rows[np.argsort(X[rows, column], kind="stable")]
    source = _SequentialDraws(data, draws, rows, X, y)
    draw_count = min(max_draws, source.select_draw_count())
    for name, values in compute_predictions(source, X[rows], y[rows], draw_count).items():
        columns[name][rows] = values
    return columns


def find_earlier_rows(data: PreparedData, X: Array) -> Array:
    """Mark the rows of `X` whose time is before the last fitted reading's."""
    (column,) = data.model_spec.curve_columns
    return X[:, column] < data.dataset.X[data.fitted_rows, column].max()


def _require_state_space(data: PreparedData) -> None:
    model_spec = data.model_spec
    if not model_spec.is_series:
        raise InputError(
            f"{_OPERATION} needs exactly one numeric predictor, or a series with covariates, but "
            f"this fit is of a table in {', '.join(data.dataset.predictor_names)}."
        )
    if model_spec.has_category_curves:
        raise InputError(
            f"{_OPERATION} needs a single curve, but this fit has one for each category. Fit "
            "each category separately, as --by does."
        )
    if not uses_state_space(model_spec.kernel_spec):
        name = model_spec.options.kernel_name
        raise InputError(f"{_OPERATION} needs a Matérn kernel, but the fit's is {name}.")


class _SequentialDraws:
    """A `DrawSource` whose chunks must be predicted once each, in time order."""

    chunk_rows = _CHUNK_ROWS
    factorization_cost = 0.0
    is_thread_safe = False

    def __init__(
        self, data: PreparedData, draws: PresetDraws, rows: Array, X: Array, y: Array
    ) -> None:
        self.draw_count = draws.draw_count
        self._data = data
        self._draws = draws
        self._given_rows = rows
        (self._column,) = data.model_spec.curve_columns
        terms = data.model_spec.series_terms
        self._terms = terms if terms and terms.has_basis else None
        self._filters: dict[int, OnlineFilter] = {}
        # A reading at the hurdle says nothing about the curve.
        with np.errstate(over="ignore"):
            readings = np.where(y[rows] == data.bounds.hurdle, np.nan, y[rows])
            self._response = data.scaling.transform_response(readings)
        self._initial_levels = self._estimate_levels()

    def select_draw_count(self) -> int:
        width = self._build_basis(self._data.inputs[:1]).shape[1]
        pass_count = 1 if self._initial_levels is None else 2
        return int(np.clip(_MAX_ROW_COST // (pass_count * width**2), _MIN_DRAWS, _MAX_DRAWS))

    def build_response_model(self, X: Array) -> ResponseModel:
        return self._draws.build_response_model(X)

    def bind_rows(self, X: Array, rows: Array) -> Callable[[int], DrawPrediction]:
        inputs = self._data.scaling.transform_inputs(X[rows])
        errors = self._draws.get_scaled_errors(self._given_rows[rows])
        basis = self._build_basis(inputs)
        if self._terms:
            basis[:, 1:] *= self._terms.is_curve_column
        return partial(self._predict_draw, rows, inputs, errors, basis)

    def _estimate_levels(self) -> Array | None:
        """Return the median of the preceding readings, if the noise depends on the level."""
        data = self._data
        extension = data.model_spec.extension
        if not extension or not (
            extension.transform or any(b.column == LEVEL_COLUMN for b in extension.noise_blocks)
        ):
            return None
        last_reading = data.response[np.argmax(data.inputs[:, self._column])]
        preceding = pd.Series(np.append(last_reading, self._response)[:-1]).ffill()
        return preceding.rolling(_LEVEL_WINDOW_SIZE, min_periods=1).median().to_numpy()

    def _predict_draw(
        self, rows: Array, inputs: Array, errors: Array, basis: Array, index: int
    ) -> DrawPrediction:
        draws = self._draws
        model_spec = self._data.model_spec
        if index not in self._filters:
            self._filters[index] = self._start_filter(index)
        parameters = draws.get_parameters(index)
        response, _ = model_spec.transform_response(self._response[rows], parameters)
        complete = partial(draws.complete_prediction, inputs, errors, index)
        zeros = np.zeros(len(rows))
        offsets = complete(zeros, zeros).mean
        basis = basis * self._compute_prior_sds(index)

        def run_filter(online_filter: OnlineFilter, means: Array) -> tuple[Array, Array]:
            noise = complete(means, zeros)
            variances = noise.base_variance + noise.function_variance
            return online_filter.advance(
                Readings(inputs[:, self._column], response - offsets, basis, variances),
                NoiseMixture(noise.mixture, noise.variance_increment, draws.outlier_inflation),
            )

        means = zeros
        if self._initial_levels is not None:
            # The noise at the predicted level is needed before the prediction, so a trial pass
            # supplies that level. Both passes use only earlier readings.
            levels, _ = model_spec.transform_response(self._initial_levels[rows], parameters)
            means, _ = run_filter(self._filters[index].copy(), levels - offsets)
        return complete(*run_filter(self._filters[index], means))

    def _start_filter(self, index: int) -> OnlineFilter:
        data = self._data
        kernel_spec = data.model_spec.kernel_spec
        term = kernel_spec.terms[0]
        assert isinstance(term, StationaryTerm)
        solver_inputs = self._draws.compute_solver_inputs(index)
        prior_sds = self._compute_prior_sds(index)
        order = np.argsort(data.inputs[:, self._column], kind="stable")
        chunks = (
            Readings(
                data.inputs[rows, self._column],
                solver_inputs.residual[rows],
                self._build_basis(data.inputs[rows]) * prior_sds,
                solver_inputs.variances[rows],
            )
            for rows in np.split(order, range(_CHUNK_ROWS, len(order), _CHUNK_ROWS))
        )
        parameters = kernel_spec.get_term_parameters(solver_inputs.kernel_parameters, 0)
        return OnlineFilter(term.order, parameters, chunks)

    def _build_basis(self, inputs: Array) -> Array:
        """The first column is the intercept's."""
        terms = self._terms
        columns = [terms.build_basis(terms.select_columns(inputs))] if terms else []
        return np.column_stack([np.ones(len(inputs)), *columns])

    def _compute_prior_sds(self, index: int) -> Array:
        variances = np.array([CONSTANT_VARIANCE])
        if self._terms:
            kernel_spec = self._data.model_spec.kernel_spec
            packed = kernel_spec.pack_parameters(
                CONSTANT_VARIANCE, self._draws.get_parameters(index)
            )
            parameters = kernel_spec.get_term_parameters(packed, 1)
            variances = np.append(variances, self._terms.compute_variances(parameters))
        return np.sqrt(variances)
