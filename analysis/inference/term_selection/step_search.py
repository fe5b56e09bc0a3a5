"""A series' steps: candidates from its differences, their Bayes factors, and their events."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import find_objects, label, maximum_filter, median_filter
from scipy.special import expit

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import MAX_BASIS_CELLS
from gpoutlier.models.numerics.robust import MAD_TO_SD
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN, StepEvent

_STEP_RATE_PRIOR = 199.0  # the rate of steps is Beta(1, this)
# The log prior odds against a step that continues another.
_ADJACENT_STEP_PENALTY = math.log(3.0)

_WINDOW = 7  # a median of this many rows ignores an excursion of up to three
_MIN_SIDE_ROWS = 4
MIN_SERIES_ROWS = 4 * _MIN_SIDE_ROWS
_SLOPE_WINDOW = 15
_DRIFT_WINDOW = 31
_CHANGE_TO_JUMP_SD = 0.7  # the ratio of their standard deviations under white noise, rounded up
_SCALE_WINDOW = 61
_MIN_JUMP_SDS = 3.0
_MIN_PERSISTENCE = 0.5  # of the difference between medians, as a fraction of the jump
_MAX_CANDIDATES = 128
_MIN_EXCURSION_ROWS = 6
_MIN_CANDIDATES = 8
_MAX_SCORE_PEAKS = 8
_MAX_CLUSTER_DISTANCE = 2  # steps this few rows apart describe a gradient
_GRADIENT_MARGIN = 3
_MIN_RELATIVE_JUMP = 0.15
_MIN_RELATIVE_STEP = 0.3
_SIZE_TOLERANCE = 0.5
_MIN_RECURRENCES = 3
_RECURRING_SIZE_TOLERANCE = 0.1
# A doubtful pair of steps must not flag every row between them, so longer runs need higher odds.
_MIN_RUN_ODDS_PER_ROW = 5.0
_MAX_RUN_FRACTION = 0.35
_MIN_CONTAMINATION_RATE = 0.1  # of the rows in runs too short to be steps
_MIN_CHANCE_RUN_COUNT = 1e-3  # the expected number of equally long runs of independent outliers


class Steps(NamedTuple):
    indices: Array  # of each step's first row in the sorted series, ascending
    sizes: Array
    log_odds: Array


def replace_chance_runs(values: Array, is_outlier: Array) -> Array:
    """Under heavy contamination, replace each run of outliers that chance explains.

    Its rows take the previous inlier's value, so a lasting jump remains a candidate. A row between
    the adjacent inliers' values is kept, since it may only be near a jump.
    """
    labels, _ = label(is_outlier)
    lengths = np.bincount(labels)[labels]
    rate = np.mean(is_outlier & (lengths < _MIN_SIDE_ROWS))
    if rate < _MIN_CONTAMINATION_RATE:
        return values
    is_chance = is_outlier & (len(values) * is_outlier.mean() ** lengths > _MIN_CHANCE_RUN_COUNT)
    sources = np.where(is_chance, np.argmin(is_chance), np.arange(len(values)))
    before = values[np.maximum.accumulate(sources)]
    after = values[np.minimum.accumulate(np.where(is_chance, len(values) - 1, sources)[::-1])[::-1]]
    return np.where((values - before) * (after - values) > 0, values, before)


def find_step_candidates(values: Array) -> Array:
    """Return the indices of the rows after large jumps that persist."""
    differences = np.diff(values)
    slopes = median_filter(differences, _SLOPE_WINDOW, mode="mirror")
    jumps = differences - slopes
    scales = MAD_TO_SD * median_filter(abs(jumps), _SCALE_WINDOW, mode="mirror")
    scales = np.maximum(scales, MAD_TO_SD * np.median(abs(jumps)) or abs(jumps).mean())
    indices = np.flatnonzero(abs(jumps) > _MIN_JUMP_SDS * scales) + 1
    indices = indices[(indices >= _MIN_SIDE_ROWS) & (indices <= len(values) - _MIN_SIDE_ROWS)]
    windows = sliding_window_view(np.pad(values, _WINDOW, mode="reflect"), _WINDOW)
    changes = np.median(windows[indices + _WINDOW], axis=1) - np.median(windows[indices], axis=1)
    # Noise inflates the first estimate of the drift, and frequent steps inflate the second.
    lagged = np.pad(values[_WINDOW:] - values[:-_WINDOW], _WINDOW // 2, mode="edge")
    drifts = _WINDOW * slopes, median_filter(lagged, _DRIFT_WINDOW, mode="mirror")
    changes -= np.where(abs(drifts[0]) < abs(drifts[1]), *drifts)[indices - 1]
    # In a long series, noise alone gives some jumps that seem to persist.
    is_clear = (
        abs(changes)
        > _CHANGE_TO_JUMP_SD * math.sqrt(2.0 * math.log(len(values))) * scales[indices - 1]
    )
    indices = indices[is_clear & (changes / jumps[indices - 1] > _MIN_PERSISTENCE)]
    # A small jump beside an abrupt step is not part of a gradient.
    nearby_sizes = maximum_filter(abs(jumps), 2 * _GRADIENT_MARGIN + 1)
    indices = indices[(abs(jumps) > _MIN_RELATIVE_JUMP * nearby_sizes)[indices - 1]]
    indices = np.union1d(indices, _find_recurring_jumps(jumps, indices))
    # Adjacent jumps are a steep gradient, which continues in smaller ones.
    clustered = indices[_is_clustered(indices)]
    offsets = np.arange(-_GRADIENT_MARGIN, _GRADIENT_MARGIN + 1)
    indices = np.union1d(indices, np.clip(clustered[:, None] + offsets, 1, len(values) - 1))
    count = count_candidates(len(values))
    return np.sort(indices[np.argsort(-abs(jumps[indices - 1]))[:count]])


def find_score_peaks(times: Array, weights: Array, test_count: int) -> tuple[Array, Array]:
    """Return the rows at which a fit's score for a step is significant, and those steps' sizes.

    `weights` is the product of the fit's precision and its residual. Unlike a single jump, the
    score uses every row that the curve's smoothness makes relevant. A change of slope also raises
    it, so it must exceed the score for that.
    """
    scores = compute_step_scores(weights)
    slope_scores = compute_step_scores(scores * np.diff(times, prepend=times[0]))
    scale, slope_scale = (MAD_TO_SD * np.median(abs(each)) for each in (scores, slope_scores))
    if not scale > 0 < slope_scale:
        return np.empty(0, dtype=int), np.empty(0)
    z_values = abs(scores) / scale
    rivals = np.maximum(z_values, abs(slope_scores) / slope_scale)
    is_peak = z_values == maximum_filter(rivals, 2 * _WINDOW + 1)
    indices = np.flatnonzero(is_peak & (z_values > math.sqrt(2.0 * math.log(test_count))))
    indices = indices[(indices >= _MIN_SIDE_ROWS) & (indices <= len(scores) - _MIN_SIDE_ROWS)]
    indices = np.sort(indices[np.argsort(-z_values[indices])[:_MAX_SCORE_PEAKS]])
    return indices, scores[indices] / scale**2


def find_opposite_steps(times: Array, weights: Array, time: float) -> list[float]:
    """Return the best time for a downward step on each side of `time`, within a run's length."""
    distinct_times, starts = np.unique(times, return_index=True)
    scores = compute_step_scores(weights)[starts]
    distances = starts - np.searchsorted(times, time)
    is_possible = (starts > 0) & (abs(distances) <= _MAX_RUN_FRACTION * len(times))
    sides = (is_possible & (sign * distances >= _MIN_SIDE_ROWS) for sign in (-1, 1))
    return [float(distinct_times[side][scores[side].argmin()]) for side in sides if side.any()]


def compute_step_scores(weights: Array) -> Array:
    """Return the sum of `weights` from each row on."""
    return np.cumsum(weights[::-1])[::-1]


def find_smooth_excursions(errors: Array, is_outlier: Array) -> Array:
    """Return the rows of each run of outliers that rises and falls smoothly, as a peak does.

    Its second differences are smaller than its first, unlike those of an offset or of noise.
    """
    indices = [np.empty(0, dtype=int)]
    for (run,) in find_objects(label(is_outlier)[0]):
        differences = np.diff(
            errors[max(run.start - _GRADIENT_MARGIN, 0) : run.stop + _GRADIENT_MARGIN]
        )
        is_long = _MIN_EXCURSION_ROWS <= run.stop - run.start <= count_candidates(len(errors))
        if is_long and np.sum(np.diff(differences) ** 2) < np.sum(differences**2):
            indices.append(np.arange(max(run.start, 1), min(run.stop + 1, len(errors))))
    return np.concatenate(indices)[: count_candidates(len(errors))]


def count_candidates(row_count: int) -> int:
    return int(np.clip(MAX_BASIS_CELLS // row_count, _MIN_CANDIDATES, _MAX_CANDIDATES))


def _find_recurring_jumps(jumps: Array, indices: Array) -> Array:
    """Return the rows after jumps of a size that recurs at `indices`, persistent or not."""
    sizes = np.sort(abs(jumps[indices - 1]))
    lower = np.searchsorted(sizes, abs(jumps) * (1.0 - _RECURRING_SIZE_TOLERANCE))
    upper = np.searchsorted(sizes, abs(jumps) * (1.0 + _RECURRING_SIZE_TOLERANCE))
    return np.flatnonzero(upper - lower >= max(2 * _MIN_RECURRENCES, len(sizes) / 2)) + 1


def extend_gradients(steps: Steps, errors: Array, is_outlier: Array) -> Array:
    """Add a step on both sides of each outlier that is only the flank of a steep gradient.

    Such outliers adjoin the gradient, and their errors are smaller than its largest step.
    """
    is_gradient = _is_clustered(steps.indices)
    sizes = np.zeros(len(errors))
    sizes[steps.indices[is_gradient]] = abs(steps.sizes[is_gradient])
    regions, count = label(is_outlier | maximum_filter(sizes > 0, _GRADIENT_MARGIN))
    largest_sizes = np.zeros(count + 1)
    np.maximum.at(largest_sizes, regions, sizes)
    rows = np.flatnonzero(is_outlier & (abs(errors) < largest_sizes[regions]))
    return np.union1d(steps.indices, np.clip(np.append(rows, rows + 1), 1, len(errors) - 1))


def compute_step_penalty(step_count: int, row_count: int) -> float:
    """Return the log prior odds against the last of `step_count` steps.

    They are never below those of the prior mean rate, so real steps do not invite false ones.
    """
    return math.log(max((_STEP_RATE_PRIOR + row_count) / max(step_count, 1), _STEP_RATE_PRIOR))


def eliminate_steps(
    indices: Array, mean: Array, covariance: Array, prior_sd: float, row_count: int
) -> Steps:
    """Remove the least probable step, given the others, until all are more probable than not."""
    while True:
        variances = np.maximum(covariance.diagonal(), np.finfo(float).tiny ** 0.5)
        log_odds = 0.5 * (mean**2 / variances + np.log(variances / prior_sd**2))
        # Noise beside an abrupt step must not turn it into a gradient.
        is_near = abs(indices[:, None] - indices) <= _GRADIENT_MARGIN
        nearby_sizes = np.max(is_near * abs(mean), axis=1, initial=0.0)
        is_gradient = _is_clustered(indices) & (abs(mean) > _MIN_RELATIVE_STEP * nearby_sizes)
        penalty = compute_step_penalty(len(indices), row_count)
        log_odds -= np.where(is_gradient, _ADJACENT_STEP_PENALTY, penalty)
        if (log_odds > 0).all():
            return Steps(indices, mean, log_odds)
        weakest = np.argmin(log_odds)
        gain = covariance[weakest] / variances[weakest]
        is_kept = np.arange(len(indices)) != weakest
        mean = (mean - gain * mean[weakest])[is_kept]
        covariance = (covariance - np.outer(gain, covariance[weakest]))[is_kept][:, is_kept]
        indices = indices[is_kept]


def compute_prior_penalty(indices: Array, row_count: int) -> float:
    """Return the log prior odds against these steps."""
    is_adjacent = np.diff(indices, prepend=-np.inf) <= _MAX_CLUSTER_DISTANCE
    counts = range(1, np.count_nonzero(~is_adjacent) + 1)
    penalty = sum(compute_step_penalty(count, row_count) for count in counts)
    return float(penalty + _ADJACENT_STEP_PENALTY * is_adjacent.sum())


def classify_steps(steps: Steps, times: Array) -> list[StepEvent]:
    """Return the runs, which are excursions that do not recur, and the other separate steps."""
    indices = steps.indices
    probabilities = expit(steps.log_odds)
    is_separate = ~_is_clustered(indices)
    events = []
    position = 0
    while position < len(indices):
        start = float(times[indices[position]])
        last = _find_return(steps, position, len(times))
        if last is not None:
            end = float(times[indices[last] - 1])
            probability = float(probabilities[[position, last]].min())
            events.append(StepEvent(OUTLIER_RUN, start, end, probability))
            position = last
        elif is_separate[position]:
            events.append(StepEvent(LEVEL_SHIFT, start, start, float(probabilities[position])))
        position += 1
    return events


def _find_return(steps: Steps, first: int, row_count: int) -> int | None:
    """Return the step that ends a run from step `first`. Much smaller ones may lie between."""
    indices, sizes, log_odds = steps
    is_large = abs(sizes[first + 1 :]) >= _SIZE_TOLERANCE * abs(sizes[first])
    if not is_large.any() or _are_similar(sizes[first], sizes).sum() >= _MIN_RECURRENCES:
        return None
    last = first + 1 + int(is_large.argmax())
    length = indices[last] - indices[first]
    is_run = (
        _are_similar(sizes[first], -sizes[last])
        and log_odds[[first, last]].min() > math.log(_MIN_RUN_ODDS_PER_ROW * length)
        and _is_abrupt(steps, first)
        and _is_abrupt(steps, last)
        and length <= _MAX_RUN_FRACTION * row_count
    )
    return last if is_run else None


def _is_abrupt(steps: Steps, position: int) -> bool:
    """Return whether a step is far larger than any adjacent one, and so no part of a gradient."""
    is_adjacent = abs(steps.indices - steps.indices[position]) <= _MAX_CLUSTER_DISTANCE
    is_large = abs(steps.sizes) >= _MIN_RELATIVE_STEP * abs(steps.sizes[position])
    return np.count_nonzero(is_adjacent & is_large) == 1


def _is_clustered(indices: Array) -> Array:
    is_close = np.diff(indices, prepend=-np.inf, append=np.inf) <= _MAX_CLUSTER_DISTANCE
    return is_close[:-1] | is_close[1:]


def _are_similar(left: Array, right: Array) -> Array:
    return abs(left - right) <= _SIZE_TOLERANCE * np.maximum(abs(left), abs(right))
