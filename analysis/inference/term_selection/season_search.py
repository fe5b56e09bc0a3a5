"""The periods that a series may have: those given, or the significant lines of its periodogram."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.ndimage import maximum_filter1d, median_filter

from gpoutlier.analysis.results.series.lengths import parse_length
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.basis import MAX_BASIS_CELLS, Season

MAX_SEASONS = 3
_CALENDAR_PERIODS = ("1d", "1w", "1y")
_MIN_GRID_SIZE = 24
_MAX_GRID_POINTS_PER_ROW = 4
_CLIP_QUANTILES = (0.02, 0.98)
_OVERSAMPLING = 8
_BACKGROUND_BINS = 25
_FALSE_ALARM_RATE = 0.002
_MIN_CYCLES = 4.0
_MIN_CALENDAR_CYCLES = 1.9
_CALENDAR_HARMONICS = 3
_MAX_LINES = 64
_MAX_HARMONIC_OF_LINE = 8
_MAX_HARMONICS = 24
_MAX_DRIFT = 0.03  # in cycles
_MIN_BASIS_COLUMNS = 16
_CHEAP_BASIS_CELLS = 50_000
_SHARED_TOLERANCE = 1e-6


def parse_periods(periods: Sequence[str | float], is_time: bool) -> list[float]:
    """Return the periods in the predictor's units, which for a time are seconds."""
    if len(periods) > MAX_SEASONS:
        raise InputError(f"periods has {len(periods)} values, but the limit is {MAX_SEASONS}.")
    lengths = []
    for period in periods:
        length, is_duration = parse_length(str(period))
        if not 0.0 < length < math.inf or is_duration != is_time:
            expected = "a duration such as '1d' or '12h'" if is_time else "a positive number"
            raise InputError(f"This predictor needs each period as {expected}, not {period!r}.")
        lengths.append(length)
    return lengths


class Periodogram:
    """Each frequency's power relative to its neighbors', after interpolation to a regular grid."""

    def __init__(self, times: Array, values: Array) -> None:
        """`times` are distinct and ascending."""
        self.span = float(np.ptp(times))
        max_size = _MAX_GRID_POINTS_PER_ROW * len(times)
        size = min(round(self.span / np.median(np.diff(times))), max_size) + 1
        grid, self.step = np.linspace(times[0], times[-1], size, retstep=True)
        values = np.interp(grid, times, values)
        # Differences remove the trend, and clipping them removes most of the outliers' power.
        differences = np.diff(values)
        differences = np.clip(differences, *np.quantile(differences, _CLIP_QUANTILES))
        tapered = (differences - differences.mean()) * np.hamming(len(differences))
        length = next_fast_len(_OVERSAMPLING * size, real=True)
        self._power = power = abs(rfft(tapered, length)) ** 2
        self.frequencies = np.arange(len(power)) / (length * self.step)
        background = median_filter(power[::_OVERSAMPLING], _BACKGROUND_BINS, mode="mirror")
        background = np.interp(self.frequencies, self.frequencies[::_OVERSAMPLING], background)
        self.ratios = power / np.maximum(background, np.finfo(float).tiny ** 0.5) * math.log(2.0)
        self.size = size
        self._is_regular = np.isclose(np.diff(times), self.step).mean() > 0.5

    def list_period_sets(self, is_time: bool, min_period: float = 0.0) -> list[list[float]]:
        """Return the sets of periods that are worth a pilot fit, the simplest first."""
        periods = [period for period in self._find_periods(is_time) if period >= min_period]
        day, week, _ = parse_periods(_CALENDAR_PERIODS, True)
        # In a few weeks of data, the lines of a weekly pattern are too close to stand out.
        if is_time and periods == [day] and self.span >= _MIN_CALENDAR_CYCLES * week:
            return [periods, [day, week]]
        return [periods] if periods else []

    def _find_periods(self, is_time: bool) -> list[float]:
        """Return the calendar's significant periods, then those of any lines that remain."""
        if self.size < _MIN_GRID_SIZE:
            return []
        periods: list[float] = []
        for period in parse_periods(_CALENDAR_PERIODS, True) if is_time else ():
            if self._has_calendar_season(period):
                periods.append(period)
        lines = self._find_lines()
        while len(periods) < MAX_SEASONS:
            remaining = [f for f in lines if not any(self._is_harmonic(f, p) for p in periods)]
            if not remaining:
                break
            strongest = remaining[0]
            divisors = (f for f in remaining if f * _MAX_HARMONIC_OF_LINE >= strongest)
            lowest = min(f for f in divisors if self._is_harmonic(strongest, 1.0 / f))
            periods.append(self._round_period(round(strongest / lowest) / strongest))
            lines.remove(strongest)
        return sorted(periods)

    def _has_calendar_season(self, period: float) -> bool:
        if self.span < _MIN_CALENDAR_CYCLES * period or period < 2.0 * self.step:
            return False
        return bool(self._are_significant(np.arange(1, _CALENDAR_HARMONICS + 1) / period).any())

    def _find_lines(self) -> list[float]:
        """Return the frequencies of the significant peaks, the strongest first."""
        ratios = self.ratios
        # The background is itself an estimate, which doubles the logarithm of the threshold.
        is_line = ratios > 2.0 * math.log(self.size / _FALSE_ALARM_RATE)
        is_line &= self.frequencies * self.span >= _MIN_CYCLES
        is_line &= self._power == maximum_filter1d(self._power, 5 * _OVERSAMPLING)
        indices = np.flatnonzero(is_line)
        indices = indices[np.argsort(-ratios[indices])[:_MAX_LINES]]
        return [self._refine_frequency(index) for index in indices.tolist()]

    def _refine_frequency(self, index: int) -> float:
        """Fit a parabola to the peak."""
        if index + 1 == len(self.ratios):
            return float(self.frequencies[index])
        before, peak, after = np.log(self._power[index - 1 : index + 2])
        return float(
            (index + (before - after) / (2 * (before - 2 * peak + after))) * self.frequencies[1]
        )

    def _is_harmonic(self, frequency: float, period: float) -> bool:
        number = round(frequency * period)
        return number > 0 and abs(frequency - number / period) * self.span < 1.0

    def _round_period(self, period: float) -> float:
        """Prefer a whole number of steps if that drifts by little over the series."""
        rounded = round(period / self.step) * self.step
        drift = abs(1 / rounded - 1 / period) * self.span
        return float(rounded if self._is_regular and drift < _MAX_DRIFT else period)

    def build_seasons(self, periods: Sequence[float], row_count: int) -> tuple[Season, ...]:
        """Give each period its harmonics, except those that a shorter period has."""
        column_count = max(MAX_BASIS_CELLS // row_count, _MIN_BASIS_COLUMNS)
        max_count = min(column_count // (2 * len(periods)), _MAX_HARMONICS)
        seasons: list[Season] = []
        for period in sorted(set(periods)):
            numbers = np.arange(1, int(np.clip(round(period / self.step) // 2, 1, max_count)) + 1)
            known = np.array([k / each.period for each in seasons for k in each.harmonics])
            is_shared = np.isclose(numbers[:, None] / period, known, _SHARED_TOLERANCE, 0.0)
            numbers = numbers[~is_shared.any(axis=1)]
            # A long series pays only for harmonics up to twice its highest significant one.
            highest = numbers[self._are_significant(numbers / period)].max(initial=1)
            count = max(2 * highest, _CHEAP_BASIS_CELLS // (2 * row_count))
            seasons.append(Season(period, tuple(numbers[numbers <= count].tolist())))
        return tuple(seasons)

    def _are_significant(self, frequencies: Array) -> Array:
        ratios = np.interp(frequencies, self.frequencies, self.ratios, right=0.0)
        return ratios > math.log(max(len(frequencies), 1) / _FALSE_ALARM_RATE)
