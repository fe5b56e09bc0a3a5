"""The events of a fit: spikes, runs of outliers, stuck stretches and level shifts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.preprocessing.series_order import (
    detect_gaps,
    find_time_column,
    is_sequence,
    split_series,
)
from gpoutlier.analysis.results.series.grid_prediction import Predictor
from gpoutlier.analysis.results.series.selected_terms import locate_shifts
from gpoutlier.analysis.tables.csv_writer import join_results
from gpoutlier.models.array_types import Array
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN

_SHIFT_OFFSET = 1e-3  # the fraction of the row spacing over which a shift's size is measured


class EventArrays(NamedTuple):
    """One element for each event. Rows are zero-based, and `first_row` is the earliest in time."""

    kind: Array
    first_row: Array
    last_row: Array
    size: Array
    probability: Array


def find_outlier_events(
    data: PreparedData, probabilities: Array, residuals: Array, cutoff: float
) -> EventArrays:
    """Group adjacent flagged rows. A stuck stretch does not merge with the outliers beside it."""
    rows, adjoins_next = _order_rows(data)
    is_flagged = probabilities[rows] > cutoff
    is_stuck = data.status[data.original_rows[rows]] == RowStatus.STUCK
    continues = is_flagged[:-1] & is_flagged[1:] & (is_stuck[:-1] == is_stuck[1:])
    continues &= adjoins_next[:-1] | (is_stuck[:-1] & (np.diff(data.dataset.y[rows]) == 0))
    first = np.flatnonzero(is_flagged & ~np.append(False, continues))
    last = np.flatnonzero(is_flagged & ~np.append(continues, False))
    kinds = np.select([is_stuck[first], last > first], ["stuck", OUTLIER_RUN], "spike")

    def compute_means(values: Array) -> Array:
        sums = np.add.reduceat(np.where(is_flagged, values[rows], 0.0), first)
        return sums / (last - first + 1)

    return EventArrays(
        kinds, rows[first], rows[last], compute_means(residuals), compute_means(probabilities)
    )


def find_shift_events(data: PreparedData, predict: Predictor) -> EventArrays:
    """Measure each shift as the jump in the predicted mean, which has the response's units."""
    rows, probabilities = locate_shifts(data)
    sizes = np.empty(0)
    if len(rows):
        (column,) = data.model_spec.curve_columns
        times = np.unique(data.dataset.X[data.fitted_rows, column])
        after = data.dataset.X[rows]
        before = after.copy()
        spacings = after[:, column] - times[np.searchsorted(times, after[:, column]) - 1]
        before[:, column] -= _SHIFT_OFFSET * spacings
        means = predict(np.vstack((after, before)))["mean"]
        sizes = means[: len(rows)] - means[len(rows) :]
    return EventArrays(np.full(len(rows), LEVEL_SHIFT), rows, rows, sizes, probabilities)


def build_event_table(data: PreparedData, *parts: EventArrays) -> pd.DataFrame:
    """Return the events of `parts` as `Fit.events` has them."""
    events = EventArrays(*map(np.concatenate, zip(*parts, strict=True)))
    dataset = data.dataset
    start = end = np.full(len(events.kind), np.nan)
    labels = {}
    if (column := find_time_column(dataset)) is not None:
        features = dataset.encoder.features
        start = features[column].decode(dataset.X[events.first_row, column])
        end = features[column].decode(dataset.X[events.last_row, column])
        for index in dataset.categorical_columns:
            codes = dataset.X[events.first_row, index]
            labels[features[index].name] = features[index].decode(codes)
    columns = {
        "kind": pd.array(events.kind, dtype="str"),
        "first_row": events.first_row + 1,
        "last_row": events.last_row + 1,
        "start": start,
        "end": end,
        "size": events.size,
        "probability": events.probability,
    }
    table = append_label_columns(pd.DataFrame(columns), labels)
    return table.sort_values(["start", "first_row"], ignore_index=True)


def append_label_columns(events: pd.DataFrame, labels: Mapping[str, Any]) -> pd.DataFrame:
    """Append the columns `labels`, which are renamed if `events` already has their names."""
    table = join_results(pd.DataFrame(labels, index=events.index), events)
    return table[[*events.columns, *table.columns[: len(labels)]]]


def _order_rows(data: PreparedData) -> tuple[Array, Array]:
    """Return the rows with a response by category and time, and whether each adjoins the next."""
    dataset = data.dataset
    rows = np.flatnonzero(data.status != RowStatus.MISSING)
    if (column := find_time_column(dataset)) is None:
        return rows, np.zeros(len(rows), dtype=bool)
    has_inputs = ~np.isnan(dataset.X[rows]).any(axis=1)
    all_series = split_series(dataset, column, rows[has_inputs])
    adjacency = []
    for series in all_series:
        adjoins_next = np.full(len(series), is_sequence(dataset, column, series))
        if not data.scaling.log_scales:
            adjoins_next &= ~detect_gaps(dataset.X[series, column])
        adjoins_next[-1] = False
        adjacency.append(adjoins_next)
    adjacency.append(np.zeros(np.count_nonzero(~has_inputs), dtype=bool))
    return np.concatenate([*all_series, rows[~has_inputs]]), np.concatenate(adjacency)
