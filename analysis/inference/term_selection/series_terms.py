"""Selecting a series' seasons, by a comparison of pilot fits."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpoutlier.analysis.inference.term_selection.clock_changes import find_local_clock
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.season_search import (
    Periodogram,
    parse_periods,
)
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.series_order import split_series
from gpoutlier.analysis.tables.cell_syntax import TIME_KINDS
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.basis import Season
from gpoutlier.models.solvers.series.state_space_basis import BasisFactor
from gpoutlier.models.terms.clock import LocalClock

_MIN_SEASON_GAIN = 3.0
_MIN_DISTINCT_TIMES = 12
_MIN_ROWS_PER_CYCLE = 2.5
_MIN_DRIFT_LENGTH_SCALES = 40.0  # in the span of the series
# In spans from the last reading. The knots are dense where they affect a forecast, and those after
# the last reading let its uncertainty grow.
_DRIFT_KNOTS = (-1.0, -0.75, -0.55, -0.4, -0.28, -0.18, -0.1, -0.04, 0.04, 0.25, 1.5)


def check_periods(data: PreparedData) -> None:
    """Refuse periods that the model cannot use."""
    options = data.model_spec.options
    if options.periods:
        if options.preset != "auto" or len(columns := data.model_spec.curve_columns) != 1:
            raise InputError(
                "periods needs preset 'auto' and exactly one numeric predictor, or one of dates "
                "beside up to six others."
            )
        if len(np.unique(data.inputs[:, columns[0]])) < _MIN_DISTINCT_TIMES:
            raise InputError(f"periods needs at least {_MIN_DISTINCT_TIMES} distinct times.")
        parse_periods(options.periods, data.dataset.kinds[columns[0]] in TIME_KINDS)


def select_seasons(pilot: PilotFit) -> PilotFit:
    """Periods that the user gave are always kept."""
    data = pilot.data
    if not data.model_spec.is_series or data.scaling.log_scales:
        return pilot
    (column,) = data.model_spec.curve_columns
    is_time = data.dataset.kinds[column] in TIME_KINDS
    scale = data.scaling.x_scale[column]
    given = data.model_spec.options.periods
    if len(np.unique(data.inputs[:, column])) < _MIN_DISTINCT_TIMES or given == ():
        return pilot
    clock = find_local_clock(data, column)
    clock_offsets = scale * (clock.convert_times(data.inputs[:, column]) - data.inputs[:, column])
    local_times = data.dataset.X[data.fitted_rows, column] + clock_offsets.round()
    times, groups = np.unique(local_times, return_inverse=True)
    sums = np.bincount(groups, _subtract_category_means(data, subtract_basis(pilot)))
    periodogram = Periodogram(times, sums / np.bincount(groups))

    def fit_seasons(previous: PilotFit, periods: list[float]) -> PilotFit:
        seasons = periodogram.build_seasons(periods, len(groups))
        scaled = tuple(Season(each.period / scale, each.harmonics) for each in seasons)
        terms = replace(data.get_series_terms(), seasons=scaled, clock=clock)
        candidate = replace(data.with_series_terms(terms), mode_guesses=())
        return previous.refit(candidate, is_exhaustive=previous is pilot)

    best = pilot
    if given:
        best = fit_seasons(pilot, parse_periods(given, is_time))
    else:
        for periods in periodogram.list_period_sets(is_time, _compute_min_period(data, column)):
            best = best.prefer_simpler(fit_seasons(best, periods), _MIN_SEASON_GAIN)
    if best is pilot:
        return pilot
    if clock_offsets.any():
        # The sun and some machines ignore daylight saving.
        best = best.prefer_simpler(replace_terms(best, clock=LocalClock()), _MIN_SEASON_GAIN)
    return _select_drift(best, column)


def prune_seasons(pilot: PilotFit) -> PilotFit:
    """Test the longest seasons again beside the steps, for which they may have stood in."""
    if pilot.data.model_spec.options.periods:
        return pilot
    while (terms := pilot.data.get_series_terms()).seasons:
        seasons = terms.seasons[:-1]
        knots = terms.drift_knots if seasons else ()
        simpler = replace_terms(pilot, seasons=seasons, drift_knots=knots)
        if simpler.prefer_simpler(pilot, _MIN_SEASON_GAIN) is pilot:
            break
        pilot = simpler
    return pilot


def _select_drift(pilot: PilotFit, column: int) -> PilotFit:
    """A Matérn term that fits short-range variation cannot also carry the level forward."""
    times = pilot.data.inputs[:, column]
    index = pilot.data.model_spec.kernel_columns.index(column)
    if np.exp(pilot.parameters["log_rho"][index]) * np.ptp(times) < _MIN_DRIFT_LENGTH_SCALES:
        return pilot
    knots = times.max() + np.ptp(times) * np.array(_DRIFT_KNOTS)
    drifting = replace_terms(pilot, drift_knots=tuple(knots.tolist()))
    return pilot.prefer_simpler(drifting, _MIN_SEASON_GAIN)


def subtract_basis(pilot: PilotFit) -> Array:
    """Return the response on the pilot's scale, without the basis terms that the pilot has."""
    data = pilot.data
    response, _ = data.model_spec.transform_response(data.response, pilot.parameters)
    if isinstance(factor := pilot.state.factor, BasisFactor):
        return response - factor.compute_basis_mean(data.inputs)
    return response


def replace_terms(pilot: PilotFit, **changes: Any) -> PilotFit:
    data = pilot.data.with_series_terms(replace(pilot.data.get_series_terms(), **changes))
    return pilot.refit(replace(data, mode_guesses=()))


def _compute_min_period(data: PreparedData, column: int) -> float:
    """Return the shortest period that the rows of one category resolve."""
    if not data.model_spec.categorical_columns:
        return 0.0
    parts = split_series(data.dataset, column, data.fitted_rows)
    spacings = np.concatenate([np.diff(np.unique(data.dataset.X[rows, column])) for rows in parts])
    return _MIN_ROWS_PER_CYCLE * float(np.median(spacings)) if len(spacings) else np.inf


def _subtract_category_means(data: PreparedData, response: Array) -> Array:
    """Categories that alternate from row to row would otherwise look like a season."""
    for column in data.model_spec.categorical_columns:
        _, codes = np.unique(data.inputs[:, column], return_inverse=True)
        response = response - (np.bincount(codes, response) / np.bincount(codes))[codes]
    return response
