"""Detecting a sensor that repeats one value for longer than the series' own ties explain.

The series is run-length encoded: a stretch is a maximal sequence of equal readings, and most
stretches have length 1.
"""

import math
from functools import cached_property

import numpy as np

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.row_filtering import estimate_rounding_step
from gpoutlier.analysis.preprocessing.series_order import (
    find_time_column,
    is_nearly_monotonic,
    is_sequence,
    split_series,
)
from gpoutlier.models.array_types import Array

_MIN_STUCK_LENGTH = 5
_MIN_STRETCH_COUNT = 20  # fewer cannot estimate a tie rate
_MIN_DISTINCT_TIME_FRACTION = 0.9  # below this, equal readings are replicates
_SIGNIFICANCE = 1e-4  # the expected number of equally long chance stretches in the series
_WINDOW_SIZE = 10  # the stretches on each side that describe the local behavior
_ROUNDING_TIE_FACTOR = 0.6  # the tie rate if adjacent values typically differ by one rounding step
_MIN_STATE_STRETCHES = 3
_MIN_STATE_LENGTH_RATIO = 0.2  # of another stretch of the same value to the candidate
_MIN_STATE_FRACTION = 0.3
_BOUND_QUANTILE = 0.02  # outliers may lie beyond a bound
_MIN_JUMP_RATIO = 3.0
_JUMP_SCALE_QUANTILE = 0.8
_MIN_SLOPE_CONSISTENCY = 0.8  # the absolute mean sign of the differences on a smooth slope
_MIN_BACKLOG_FRACTION = 0.5


def find_stuck_rows(dataset: Dataset, rows: Array) -> Array:
    """Return those of `rows` that are stuck. Only a series in one numeric predictor has any."""
    stuck_rows = [rows[:0]]
    if (column := find_time_column(dataset)) is not None:
        for series in split_series(dataset, column, rows):
            distinct_count = np.count_nonzero(np.diff(dataset.X[series, column])) + 1
            has_replicates = distinct_count < _MIN_DISTINCT_TIME_FRACTION * len(series)
            if not has_replicates and is_sequence(dataset, column, series):
                stuck_rows.append(series[detect_stuck_values(dataset.y[series])])
    return np.concatenate(stuck_rows)


def detect_stuck_values(y: Array) -> Array:
    """Mark the stuck readings of `y`, which is in time order.

    The first reading of a stretch is real, unless the stretch jumps away from the series.
    """
    is_stuck = np.zeros(len(y), dtype=bool)
    stretches = _Stretches(y)
    for index in stretches.find_candidates():
        if stretches.is_stuck(index):
            start = stretches.starts[index]
            first = start if stretches.is_excursion(index) else start + 1
            is_stuck[first : start + stretches.lengths[index]] = True
    return is_stuck


class _Stretches:
    """The run-length encoding of a series, with the tests that one stretch must pass."""

    def __init__(self, y: Array) -> None:
        self._y = y
        self.starts = np.flatnonzero(np.append(True, y[1:] != y[:-1]))
        self.lengths = np.diff(self.starts, append=len(y))
        self._values = y[self.starts]
        self._log_threshold = math.log(_SIGNIFICANCE / len(self.starts))

    def find_candidates(self) -> Array:
        """Return the stretches that are too long for the tie rate of the whole series."""
        if len(self.starts) < _MIN_STRETCH_COUNT:
            return self.starts[:0]
        # Counting stretches, not readings, keeps one stuck stretch from masking another.
        tie_rate = (np.count_nonzero(self.lengths > 1) + 1) / (len(self.starts) + 1)
        is_improbable = (self.lengths - 1) * math.log(tie_rate) < self._log_threshold
        return np.flatnonzero(is_improbable & (self.lengths >= _MIN_STUCK_LENGTH))

    def is_stuck(self, index: int) -> bool:
        if self._is_state(index) or self._is_explained_by_local_ties(index):
            return False
        if self._is_cumulative:
            return self.is_excursion(index) or self._ends_with_backlog(index)
        if self._has_jump(index, -1) or self._has_jump(index, 1):
            return True
        is_plateau = self._is_smooth_slope(index, -1) and self._is_smooth_slope(index, 1)
        return not (is_plateau or self._is_at_bound(index))

    def is_excursion(self, index: int) -> bool:
        """Return whether the series jumps to the stretch, and jumps back unless it ends there."""
        if not self._has_jump(index, -1):
            return False
        if index == len(self.starts) - 1:
            return True
        before, value, after = self._values[index - 1 : index + 2]
        return self._has_jump(index, 1) and bool((before > value) == (after > value))

    @cached_property
    def _is_cumulative(self) -> bool:
        return is_nearly_monotonic(self._values)

    @cached_property
    def _bounds(self) -> Array:
        lower = np.quantile(self._values, _BOUND_QUANTILE, method="lower")
        return np.array([lower, np.quantile(self._values, 1.0 - _BOUND_QUANTILE, method="higher")])

    @cached_property
    def _rounding_step(self) -> float:
        return estimate_rounding_step(self._y)

    @cached_property
    def _repeated_stretches(self) -> tuple[Array, Array]:
        """The values and the lengths of the stretches of several readings, sorted by value."""
        indices = np.flatnonzero(self.lengths > 1)
        indices = indices[np.argsort(self._values[indices])]
        return self._values[indices], self.lengths[indices]

    def _is_at_bound(self, index: int) -> bool:
        return not self._bounds[0] < self._values[index] < self._bounds[1]

    def _is_state(self, index: int) -> bool:
        """Return whether the value recurs, fills much of the series, or is an initial bound."""
        values, lengths = self._repeated_stretches
        value = self._values[index]
        lengths = lengths[values.searchsorted(value) : values.searchsorted(value, "right")]
        min_length = max(_MIN_STATE_LENGTH_RATIO * self.lengths[index], _MIN_STUCK_LENGTH - 1)
        count = np.count_nonzero(lengths >= min_length)
        if count >= _MIN_STATE_STRETCHES:
            return True
        if lengths.sum() > _MIN_STATE_FRACTION * len(self._y):
            return bool(count > 1 or index == 0) or self._is_at_bound(index)
        return index == 0 and self._is_at_bound(index)

    def _is_explained_by_local_ties(self, index: int) -> bool:
        """Rounding makes ties far more frequent where the curve is flat or the noise is low."""
        tie_rate = 0.0
        for direction in (-1, 1):
            neighbors = self._get_neighbors(index, direction)
            if len(neighbors) > 1:
                # The longest neighbor may be stuck too.
                lengths = np.sort(self.lengths[neighbors])[:-1]
                scatter = np.median(abs(np.diff(self._values[neighbors])))
                rounding_rate = _ROUNDING_TIE_FACTOR * self._rounding_step / scatter
                tie_rate = max(tie_rate, 1.0 - 1.0 / lengths.mean(), rounding_rate)
        repeat_count = self.lengths[index] - 1
        return bool(tie_rate > 0 and repeat_count * math.log(tie_rate) >= self._log_threshold)

    def _get_neighbors(self, index: int, direction: int) -> Array:
        """Return the nearest stretches before (`direction` -1) or after (1), nearest first."""
        neighbors = index + direction * np.arange(1, _WINDOW_SIZE + 1)
        return neighbors[(neighbors >= 0) & (neighbors < len(self.starts))]

    def _get_differences(self, index: int, direction: int) -> Array:
        return np.diff(self._values[self._get_neighbors(index, direction)])

    def _has_jump(self, index: int, direction: int) -> bool:
        """Return whether the change at one end is far greater than the changes beyond that end."""
        if not 0 <= index + direction < len(self.starts):
            return False
        changes = abs(self._get_differences(index, direction))
        if not len(changes):
            changes = abs(self._get_differences(index, -direction))
        # The nearest change is the relevant scale on the steepening flank of a clipped peak.
        scale = max(changes[0], np.quantile(changes, _JUMP_SCALE_QUANTILE))
        change = abs(self._values[index + direction] - self._values[index])
        return bool(change > _MIN_JUMP_RATIO * scale)

    def _is_smooth_slope(self, index: int, direction: int) -> bool:
        signs = np.sign(self._get_differences(index, direction))
        return bool(abs(signs.sum()) >= _MIN_SLOPE_CONSISTENCY * len(signs))

    def _ends_with_backlog(self, index: int) -> bool:
        """A frozen meter then reports all that it missed, whereas an idle one only resumes."""
        if not self._has_jump(index, 1):
            return False
        increments = np.append(self._get_differences(index, 1), -self._get_differences(index, -1))
        backlog = self.lengths[index] * increments.mean()
        change = self._values[index + 1] - self._values[index]
        return bool(change * np.sign(backlog) > _MIN_BACKLOG_FRACTION * abs(backlog))
