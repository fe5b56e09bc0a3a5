"""The regular grid on which a series was sampled: a fixed step, or a number of calendar months."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpoutlier.analysis.preprocessing.feature_encoding import decode_column
from gpoutlier.models.array_types import Array

SECONDS_PER_DAY = 86_400.0
SECONDS_PER_MONTH = 365.2425 * SECONDS_PER_DAY / 12
GRID_TOLERANCE = 0.25  # the distance, in steps, within which a reading belongs to a grid point

_SHORT_SPACING_QUANTILE = 0.1
_MIN_REGULAR_FRACTION = 0.9
_EXACT_TOLERANCE = 1e-9
_ANCHOR_READING_COUNT = 101
_MAX_MONTH_OFFSET_SPREAD = 2 * SECONDS_PER_DAY  # the 30th of each month becomes 28 February
_DAYS_PER_YEAR = 365


class Grid(Protocol):
    """A map between predictor values, in the user's units, and positions that count steps."""

    @property
    def step(self) -> float:
        """The mean distance between adjacent grid points."""

    def compute_values(self, indices: Array) -> Array: ...

    def compute_positions(self, values: Array) -> Array: ...


@dataclass(frozen=True)
class UniformGrid:
    origin: float
    step: float

    def compute_values(self, indices: Array) -> Array:
        return self.origin + self.step * indices

    def compute_positions(self, values: Array) -> Array:
        return (values - self.origin) / self.step


@dataclass(frozen=True)
class MonthlyGrid:
    origin_month: int  # counted from January 1970
    month_count: int  # in one step
    offset: float  # seconds from the start of a month; negative for month ends

    @property
    def step(self) -> float:
        return self.month_count * SECONDS_PER_MONTH

    def compute_values(self, indices: Array) -> Array:
        months = self.origin_month + self.month_count * indices
        # An offset beyond the end of a short month selects its last day.
        last_day = _compute_month_starts(months + 1) - SECONDS_PER_DAY
        values = _compute_month_starts(months) + self.offset
        return np.minimum(values, last_day + self.offset % SECONDS_PER_DAY)

    def compute_positions(self, values: Array) -> Array:
        indices = np.round((values - self.compute_values(np.array(0))) / self.step).astype(int)
        return indices + (values - self.compute_values(indices)) / self.step


def infer_grid(series_times: list[Array], kind: str) -> Grid | None:
    """Return the grid that the sorted times of all series share, or None if no time differs."""
    spacings = np.concatenate([np.diff(times) for times in series_times])
    times = np.unique(np.concatenate(series_times))
    spacings = spacings[spacings > 0] if spacings.any() else np.diff(times)
    if not len(spacings):
        return None
    if kind == "datetime" and (grid := _infer_monthly_grid(times, spacings)):
        return grid
    step = _estimate_step(spacings)
    # The latest readings set the phase, so that a forecast continues them despite jitter.
    distances = times[-_ANCHOR_READING_COUNT:] - times[-1]
    offsets = distances - step * np.round(distances / step)
    is_aligned = np.mean(abs(offsets) < GRID_TOLERANCE * step) >= _MIN_REGULAR_FRACTION
    is_clock_change = kind == "datetime" and step >= SECONDS_PER_DAY and offsets[-2] == 0
    shift = np.median(offsets) if is_aligned and not is_clock_change else 0.0
    return UniformGrid(float(times[-1] + shift), step)


def _estimate_step(spacings: Array) -> float:
    """Return the common divisor of nearly all `spacings`, or their median if there is none."""
    short_spacing = np.quantile(spacings, _SHORT_SPACING_QUANTILE, method="lower")
    single_steps = spacings[abs(spacings / short_spacing - 1.0) < 2 * GRID_TOLERANCE]
    step = np.quantile(single_steps, 0.5, method="lower")
    multiples = np.round(spacings / step)
    is_on_grid = abs(spacings / step - multiples) < GRID_TOLERANCE
    if is_on_grid.mean() < _MIN_REGULAR_FRACTION:
        return float(np.median(spacings))
    is_exact = abs(single_steps / step - 1.0) < _EXACT_TOLERANCE
    if step.is_integer() and is_exact.mean() > 0.5:
        return float(step)
    # Jitter and the rounding of printed values cancel in a sum of consecutive spacings.
    step = single_steps.mean()
    multiples = np.round(spacings / step)
    return float(spacings[is_on_grid].sum() / multiples[is_on_grid].sum())


def _infer_monthly_grid(times: Array, spacings: Array) -> MonthlyGrid | None:
    is_fixed_step = np.ptp(spacings) == 0 and spacings[0] < _DAYS_PER_YEAR * SECONDS_PER_DAY
    if spacings.min() < (1.0 - GRID_TOLERANCE) * SECONDS_PER_MONTH or is_fixed_step:
        return None
    # Dates are measured from the start of their month, and month ends from that of the next.
    candidates = [_find_months(times), _find_months(times + SECONDS_PER_MONTH / 2)]
    months = min(candidates, key=lambda each: _compute_spread(times - _compute_month_starts(each)))
    offsets = times - _compute_month_starts(months)
    month_count = int(np.gcd.reduce(np.diff(months)))
    if np.ptp(offsets) > _MAX_MONTH_OFFSET_SPREAD or not month_count:
        return None
    offset = float(np.quantile(offsets, 0.5, method="higher"))
    return MonthlyGrid(int(months[-1]), month_count, offset)


def _compute_spread(values: Array) -> float:
    return float(np.mean(abs(values - np.median(values))))


def _find_months(times: Array) -> Array:
    return decode_column(times, "datetime").astype("datetime64[M]").astype(np.int64)


def _compute_month_starts(months: Array) -> Array:
    starts = np.asarray(months).astype("datetime64[M]").astype("datetime64[s]")
    return starts.astype(np.int64).astype(float)
