"""Predictions on a series' regular grid: after its last reading, and within its range."""

import math
from collections.abc import Callable
from datetime import timedelta
from numbers import Real

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.series_order import find_time_column, split_series
from gpoutlier.analysis.results.series.lengths import describe_length, parse_length
from gpoutlier.analysis.results.series.regular_grid import GRID_TOLERANCE, Grid, infer_grid
from gpoutlier.analysis.tables.csv_writer import join_results
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError

type Horizon = str | float | timedelta | np.timedelta64
type Predictor = Callable[[Array], dict[str, Array]]  # from encoded rows to prediction columns

_MAX_GRID_ROWS = 10_000_000
_HORIZON_TOLERANCE = 0.1  # in steps; months and years vary in length


class GriddedSeries:
    """The rows of each category in time order, and the grid that they share."""

    def __init__(self, dataset: Dataset, operation: str) -> None:
        self._dataset = dataset
        self._column = column = _require_time_column(dataset, operation)
        self._times = dataset.X[:, column]
        rows = np.flatnonzero(~np.isnan(dataset.X).any(axis=1))
        self._series = split_series(dataset, column, rows)
        self._last_time = self._times[rows[~np.isnan(dataset.y[rows])]].max()
        grid = infer_grid([self._times[each] for each in self._series], dataset.kinds[column])
        if grid is None:
            name = dataset.predictor_names[column]
            raise InputError(f"{operation} needs a predictor that varies, but {name} is constant.")
        self._grid: Grid = grid

    def forecast(self, horizon: Horizon, predict: Predictor) -> pd.DataFrame:
        """Predict each category at the grid points within `horizon` of the last reading."""
        step_count = self._count_steps(horizon)
        _check_grid_size(step_count * len(self._series))
        last_index = round(float(self._grid.compute_positions(self._last_time)))
        times = self._grid.compute_values(last_index + np.arange(1, step_count + 1))
        X = np.concatenate([self._build_inputs(rows, times) for rows in self._series])
        return self._build_frame(X, predict(X))

    def fill_gaps(self, cleaned: Array, predict: Predictor) -> pd.DataFrame:
        """Predict each category on the grid. `cleaned` has a value for each row given."""
        positions = [self._grid.compute_positions(self._times[rows]) for rows in self._series]
        _check_grid_size(sum(np.ptp(each) + 1 for each in positions))
        parts = list(map(self._match_grid_points, self._series, positions, strict=True))
        X, rows = map(np.concatenate, zip(*parts, strict=True))
        predicted = predict(X)
        has_reading = rows >= 0
        observed = np.where(has_reading, self._dataset.y[rows], np.nan)
        cleaned = np.where(has_reading, cleaned[rows], predicted["mean"])
        return self._build_frame(X, {"observed": observed, "cleaned": cleaned, **predicted})

    def _match_grid_points(self, rows: Array, positions: Array) -> tuple[Array, Array]:
        """Return one series' grid as inputs, and the row of each point's nearest reading, or -1."""
        indices = np.round(positions).astype(int)
        distances = abs(positions - indices)
        times = self._grid.compute_values(np.arange(indices[0], indices[-1] + 1))
        candidates = np.flatnonzero((distances < GRID_TOLERANCE) & ~np.isnan(self._dataset.y[rows]))
        candidates = candidates[np.argsort(distances[candidates], kind="stable")]
        points, nearest = np.unique(indices[candidates] - indices[0], return_index=True)
        matched_rows = np.full(len(times), -1)
        matched_rows[points] = rows[candidates[nearest]]
        return self._build_inputs(rows, times), matched_rows

    def _build_inputs(self, rows: Array, times: Array) -> Array:
        X = np.tile(self._dataset.X[rows[0]], (len(times), 1))
        X[:, self._column] = times
        return X

    def _build_frame(self, X: Array, columns: dict[str, Array]) -> pd.DataFrame:
        return join_results(self._dataset.encoder.inverse_transform(X), pd.DataFrame(columns))

    def _count_steps(self, horizon: Horizon) -> int:
        is_time = self._dataset.kinds[self._column] != "number"
        length, has_unit = _parse_horizon(horizon)
        if has_unit and not is_time:
            name = self._dataset.predictor_names[self._column]
            raise InputError(
                f"horizon is the duration {horizon!r}, but {name} is a number. Give a number in "
                f"the units of {name}."
            )
        steps = length if is_time and not has_unit else length / self._grid.step
        if steps + _HORIZON_TOLERANCE < 1:
            step = describe_length(self._grid.step, is_time)
            raise InputError(f"horizon {horizon!r} is shorter than the series' step of {step}.")
        return math.floor(steps + _HORIZON_TOLERANCE)


def _require_time_column(dataset: Dataset, operation: str) -> int:
    """Return the index of the only numeric predictor, without which `operation` is undefined."""
    column = find_time_column(dataset)
    if column is None or len(dataset.kinds) > 1 + len(dataset.categorical_columns):
        raise InputError(
            f"{operation} needs exactly one numeric or time predictor, but the fit's predictors "
            f"are {', '.join(dataset.predictor_names)}. Predict at rows that you supply instead."
        )
    return column


def _parse_horizon(horizon: Horizon) -> tuple[float, bool]:
    """Return the length, and whether it is a duration in seconds."""
    length = math.nan
    has_unit = True
    if isinstance(horizon, timedelta | np.timedelta64):
        length = pd.Timedelta(horizon).total_seconds()
    elif isinstance(horizon, str):
        length, has_unit = parse_length(horizon)
    elif isinstance(horizon, Real) and not isinstance(horizon, bool):
        length, has_unit = float(horizon), False
    if not 0 < length < math.inf:
        raise InputError(
            f"horizon must be a positive number or a duration such as '7d' (units: s, min, h, "
            f"d, w, mo, y), not {horizon!r}."
        )
    return length, has_unit


def _check_grid_size(row_count: float) -> None:
    if row_count > _MAX_GRID_ROWS:
        raise InputError(
            f"The regular grid would have {row_count:,.0f} rows, above the limit of "
            f"{_MAX_GRID_ROWS:,}. Predict at rows that you supply instead."
        )
