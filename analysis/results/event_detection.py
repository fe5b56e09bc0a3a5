"""A fit's flagged rows, and its rows, gaps and events sorted along one numeric predictor."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.preprocessing.series_order import detect_gaps, is_sequence
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.models.array_types import Array
from gpoutlier.models.specification import POWER
from gpoutlier.models.terms.step_events import LEVEL_SHIFT

BLANK_LABEL = "(blank)"
STUCK = "stuck"
_MAX_CATEGORIES = 60
_MAX_DIGITS = 20


class Events(NamedTuple):
    """Runs of adjacent flagged rows, with inclusive indices into the sorted series."""

    first: Array
    last: Array
    # The root sum of squares ranks a long run above a single outlier of the same magnitude.
    strength: Array
    table: pd.DataFrame  # their rows of `Fit.events`


def find_flagged_rows(fit: Fit) -> Array:
    """Return the indices of the rows whose outlier probability exceeds `fit.cutoff`."""
    return np.flatnonzero(fit.outlier_probability > fit.cutoff)


def compute_outlier_strengths(fit: Fit, rows: Array) -> Array:
    """Return the absolute residuals of `rows` in the model's units, and zero for a fill value."""
    data = fit.data
    fitted = fit.idata["table"]["fitted"].values[rows]
    observed = np.where(data.status[rows] == RowStatus.FILL, fitted, data.dataset.y[rows])
    return abs(convert_to_model_scale(fit, observed) - convert_to_model_scale(fit, fitted))


def convert_to_model_scale(fit: Fit, y: Array) -> Array:
    """Scale and transform responses, with the posterior mean of any power."""
    scaled = fit.data.scaling.transform_response(y)
    return fit.data.model_spec.transform_response(scaled, _compute_mean_power(fit))[0]


def convert_from_model_scale(fit: Fit, values: Array) -> Array:
    """Invert `convert_to_model_scale`."""
    scaled = fit.data.model_spec.invert_response(values, _compute_mean_power(fit))
    return fit.data.scaling.inverse_transform_response(scaled)


def _compute_mean_power(fit: Fit) -> dict[str, Array]:
    posterior = fit.idata["posterior"]
    return {POWER.name: posterior[POWER.name].values.mean()} if POWER.name in posterior else {}


def select_top_indices(values: Array, max_count: int) -> Array:
    """Return the indices of the `max_count` largest values, in ascending order of index."""
    return np.sort(np.argsort(-values, kind="stable")[:max_count])


def rank_labels(labels: Sequence[str]) -> Array:
    """Return each label's rank in natural sort order, in which "batch 9" precedes "batch 10"."""
    keys = [re.sub(r"\d+", lambda match: match[0].zfill(_MAX_DIGITS), label) for label in labels]
    return np.argsort(np.argsort(keys, kind="stable"))


class SortedSeries:
    """The complete rows of a series, sorted by its time or its one numeric predictor.

    `row_numbers` holds the displayed number of each row given to the fit, by default 1, 2, 3, ...
    `categories` numbers the combinations of the categorical predictors' values, and is all zero if
    there are no such predictors.
    """

    def __init__(self, fit: Fit, row_numbers: Array | None = None) -> None:
        dataset = fit.data.dataset
        (self.column,) = fit.data.model_spec.curve_columns
        complete_rows = np.flatnonzero(fit.data.status != RowStatus.MISSING)
        complete_rows = complete_rows[~np.isnan(dataset.X[complete_rows]).any(axis=1)]
        unsorted_x = dataset.X[complete_rows, self.column]
        categories = np.zeros(len(complete_rows), dtype=int)
        for column in dataset.categorical_columns:
            ranks = rank_labels(dataset.encoder.features[column].categories)
            combined = categories * len(ranks) + ranks[dataset.X[complete_rows, column].astype(int)]
            _, categories = np.unique(combined, return_inverse=True)
        order = np.argsort(unsorted_x, kind="stable")
        self.fit = fit
        self.rows = complete_rows[order]
        self.categories = categories[order]
        self.category_count = int(categories.max()) + 1
        self.has_categories = self.category_count > 1
        self.row_numbers = self.rows + 1 if row_numbers is None else row_numbers[self.rows]
        self.x = dataset.X[self.rows, self.column]
        self.y = dataset.y[self.rows]
        self.y_error = None if dataset.y_error is None else dataset.y_error[self.rows]
        self.kind = dataset.kinds[self.column]
        self.fitted = fit.idata["table"]["fitted"].values[self.rows]
        self.probability = fit.outlier_probability[self.rows]
        self.is_flagged = self.probability > fit.cutoff
        self.is_fill = fit.data.status[self.rows] == RowStatus.FILL
        # Gaps and adjacency are meaningful for a sequence, but not for unordered rows.
        self.is_sequential = is_sequence(dataset, self.column, complete_rows)

    def get_category_name(self, category: int) -> str:
        """Return the values of the categorical predictors in the combination `category`."""
        dataset = self.fit.data.dataset
        codes = dataset.X[self.rows[np.argmax(self.categories == category)]]
        return ", ".join(
            dataset.encoder.features[column].categories[int(codes[column])] or BLANK_LABEL
            for column in dataset.categorical_columns
        )

    @cached_property
    def precedes_gap(self) -> Array:
        """Whether a gap follows each row."""
        if not self.is_sequential or self.fit.data.scaling.log_scales:
            return np.zeros(len(self.x), dtype=bool)
        return detect_gaps(self.x)

    @cached_property
    def event_table(self) -> pd.DataFrame:
        """`Fit.events`, with the indices of each event's ends in the columns "first" and "last"."""
        indices = np.full(len(self.fit.data.status), -1)
        indices[self.rows] = np.arange(len(self.rows))
        events = self.fit.events[["kind", "first_row", "last_row", "size", "probability"]]
        first, last = (
            indices[events[name].to_numpy(int) - 1] for name in ("first_row", "last_row")
        )
        return events.assign(first=first, last=last)[first >= 0]

    @property
    def shifts(self) -> pd.DataFrame:
        """The level shifts in `event_table`."""
        return self.event_table[self.event_table["kind"] == LEVEL_SHIFT]

    @cached_property
    def events(self) -> Events:
        """The runs of flagged rows, single rows included."""
        table = self.event_table[self.event_table["kind"] != LEVEL_SHIFT]
        first = table["first"].to_numpy()
        # In this order, an event's rows are contiguous even if categories are interleaved.
        order = np.argsort(self.categories, kind="stable")
        starts = np.argsort(order)[first]
        row_strengths = np.where(
            self.is_flagged, compute_outlier_strengths(self.fit, self.rows), 0.0
        )
        strengths = np.empty(len(table))
        strengths[np.argsort(starts)] = np.hypot.reduceat(row_strengths[order], np.sort(starts))
        return Events(first, table["last"].to_numpy(), strengths, table)

    def list_event_indices(self, first: int, last: int) -> Array:
        """Return the indices from `first` to `last` inclusive that have the category of `first`."""
        return first + np.flatnonzero(self.categories[first : last + 1] == self.categories[first])

    @property
    def has_runs(self) -> bool:
        """Whether any event has more than one row."""
        return bool((self.events.last > self.events.first).any())


def build_sorted_series(fit: Fit, row_numbers: Array | None = None) -> SortedSeries | None:
    """Return the sorted series, or None unless `fit` is of a series with few curves."""
    if not fit.data.model_spec.is_series:
        return None
    series = SortedSeries(fit, row_numbers)
    return series if series.category_count <= _MAX_CATEGORIES else None
