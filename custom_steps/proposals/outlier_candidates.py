"""Heuristic detection of outlier candidates in a series.

The candidates determine initial states and proposals. They do not affect the posterior.
"""

import numpy as np
import scipy  # SciPy imports `ndimage` on first use, so only a fit to a series loads it.

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.robust import MAD_TO_SD

_MEDIAN_FILTER_WIDTHS = (7, 25, 101)
_DEVIATION_THRESHOLD_SDS = 4
_TREND_FILTER_WIDTH = 31

_DISCONTINUITY_THRESHOLD_SDS = 3.5
_MAX_DISCONTINUITIES_PER_RUN = 30
# A run ends when the cumulative offset falls below this fraction of the first discontinuity.
_MAX_REMAINING_OFFSET_FRACTION = 0.25
_MAX_RUN_LENGTH = 200

# A window extends beyond its run by the minimum margin and a quarter of the run's length.
_MIN_WINDOW_MARGIN = 3
_WINDOW_MARGIN_DIVISOR = 4


def compute_robust_sd(deviations: Array) -> float:
    """Estimate a standard deviation from the median absolute deviation, or the mean if it is 0."""
    magnitudes = np.abs(deviations)
    return float(MAD_TO_SD * (np.median(magnitudes) or magnitudes.mean()))


def estimate_noise_sd(values: Array) -> float:
    """Estimate the noise standard deviation of `values`, which are sorted by the predictor."""
    return compute_robust_sd(_compute_detrended_differences(values)) / np.sqrt(2.0)


def detect_outlier_candidates(values: Array) -> list[Array]:
    """Return one boolean mask per heuristic, for `values` that are sorted by the predictor."""
    masks = [_detect_offset_runs(values)]
    for width in _MEDIAN_FILTER_WIDTHS:
        if 2 * width < len(values):
            deviations = values - scipy.ndimage.median_filter(values, width, mode="mirror")
            sd = max(compute_robust_sd(deviations), estimate_noise_sd(values))
            masks.append(abs(deviations) > _DEVIATION_THRESHOLD_SDS * sd)
    return masks


def build_run_windows(mask: Array) -> Array:
    """Return disjoint windows around the runs of two or more candidates in `mask`.

    The columns are the window's start, the run's start, the run's stop and the window's stop.
    """
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    lengths = edges[:, 1] - edges[:, 0]
    run_starts, run_stops = edges[(lengths > 1) & (lengths <= _MAX_RUN_LENGTH)].T
    run_count = len(run_starts)
    margins = _MIN_WINDOW_MARGIN + (run_stops - run_starts) // _WINDOW_MARGIN_DIVISOR
    midpoints = (run_stops[:-1] + run_starts[1:]) // 2
    window_starts = np.maximum(run_starts - margins, np.append(0, midpoints)[:run_count])
    window_stops = np.minimum(run_stops + margins, np.append(midpoints, len(mask))[:run_count])
    return np.column_stack((window_starts, run_starts, run_stops, window_stops))


def _compute_detrended_differences(values: Array) -> Array:
    """Return the first differences, minus their running median if the series is long enough."""
    differences = np.diff(values)
    if len(differences) <= 2 * _TREND_FILTER_WIDTH:
        return differences
    trend = scipy.ndimage.median_filter(differences, _TREND_FILTER_WIDTH, mode="mirror")
    return differences - trend


def _detect_offset_runs(values: Array) -> Array:
    """Mark the rows between a discontinuity and a later one that cancels it.

    Unlike a running median, this heuristic does not depend on the curvature of the series.
    """
    differences = _compute_detrended_differences(values)
    threshold = _DISCONTINUITY_THRESHOLD_SDS * compute_robust_sd(differences)
    discontinuities = np.flatnonzero(abs(differences) > threshold)
    indices = discontinuities.tolist()
    sizes = differences[discontinuities].tolist()
    mask = np.zeros(len(values), dtype=bool)
    first = 0
    while first < len(indices):
        offset = sizes[first]
        for last in range(first + 1, min(first + _MAX_DISCONTINUITIES_PER_RUN, len(indices))):
            offset += sizes[last]
            if indices[last] - indices[first] > _MAX_RUN_LENGTH:
                break
            if abs(offset) < max(threshold, _MAX_REMAINING_OFFSET_FRACTION * abs(sizes[first])):
                mask[indices[first] + 1 : indices[last] + 1] = True
                first = last
                break
        first += 1
    return mask
