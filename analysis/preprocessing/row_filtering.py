"""Detecting the rows that no model should see: fill values and accidental duplicates."""

import math
import re
from enum import IntEnum

import numpy as np
from scipy.special import pdtrc

from gpoutlier.analysis.preprocessing.neighbors import NeighborIndex
from gpoutlier.models.array_types import Array

# A fill value's minimum distance from the median, as a multiple of every other value's.
_FILL_GAP = 25.0
_NINES_GAP = 3.0
_SPARSE_GAP = 1000.0
_PREDICTOR_GAP_FACTOR = 1e4
_MAX_SPARSE_VALUES = 5
_MAX_DISTINCT_FILL_VALUES = 4
_NINES = re.compile(r"-?9{3,}(\.9*|\.0)?|-99(\.9+|\.0)")
_SUPPORT_NEIGHBORS = 2
_MIN_STATE_FRACTION = 0.15
_MIN_SENTINEL = 1e9
_GRID_TOLERANCE = 0.02
_MIN_GRID_FRACTION = 0.9
_MIN_DESIGN_REPLICATES = 3
_MAX_COARSE_STEPS = 2.5
_TIE_PROBABILITY_FACTOR = 0.7
_DUPLICATE_SIGNIFICANCE = 0.01


class RowStatus(IntEnum):
    FITTED = 0
    MISSING = 1
    FILL = 2
    REPEAT = 3
    BOUND = 4
    STUCK = 5


def detect_fill_values(values: Array, is_predictor: bool = False) -> Array:
    """Mark the few values that lie beyond a wide empty gap, as −9999 or 1e20 do.

    The gap must be wider if the remaining values have a long tail, which spares exponential
    growth, and much wider in a predictor, where one distant value is often real.
    """
    distinct = np.unique(values)
    count = len(distinct)
    center = distinct[(count - 1) // 2] if count > _MAX_DISTINCT_FILL_VALUES else np.median(values)
    ranked = distinct[np.argsort(abs(distinct - center), kind="stable")]
    distances = abs(ranked - center)
    max_fill_count = max(_MAX_DISTINCT_FILL_VALUES, count // 100)
    for kept in range(max(count - max_fill_count, 2), count):
        extent = distances[kept - 1]
        min_gap = _SPARSE_GAP
        if kept > _MAX_SPARSE_VALUES:
            min_gap = _FILL_GAP * max(1.0, extent / distances[kept // 2] / 4.0)
        if kept > 2 and _is_spelled_in_nines(ranked[kept]):
            # A price or a dose of 999 is common, but a predictor of −999 is not.
            min_gap = _FILL_GAP if is_predictor and ranked[kept] > 0 else _NINES_GAP
        elif is_predictor:
            min_gap *= _PREDICTOR_GAP_FACTOR
        if distances[kept] / min_gap > extent:
            return np.isin(values, ranked[kept:])
    return np.zeros(len(values), dtype=bool)


def find_supported_rows(y: Array, is_distant: Array, index: NeighborIndex) -> Array:
    """Mark those distant responses that may be real, so that the model judges them.

    A value is supported if the nearest rows are distant too but differ from it, as replicates do,
    or if it is a state that much of the data is in. Nines and astronomical values never are.
    """
    rows = np.flatnonzero(is_distant)
    neighbors = index.find_others(rows, _SUPPORT_NEIGHBORS)
    is_similar = abs(y[neighbors] - y[rows, None]) < 0.5 * abs(y[rows, None] - np.median(y))
    is_similar &= is_distant[neighbors]
    values, value_indices, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    is_replicated = (is_similar & (y[neighbors] != y[rows, None])).any(axis=1)
    is_common = counts >= _MIN_STATE_FRACTION * len(y)
    is_clustered = np.bincount(value_indices, is_similar.mean(axis=1)) / counts > 0.5
    is_state = is_common & (is_clustered | (counts > len(y) / 2))
    is_sentinel = [abs(value) >= _MIN_SENTINEL or _is_spelled_in_nines(value) for value in values]
    is_supported = np.zeros(len(y), dtype=bool)
    is_supported[rows] = is_replicated | (is_state & ~np.array(is_sentinel))[value_indices]
    return is_supported


def _is_spelled_in_nines(value: float) -> bool:
    return _NINES.fullmatch(repr(float(value))) is not None


def estimate_rounding_step(y: Array) -> float:
    """Return the step of the grid that the responses were rounded to, or zero."""
    distinct = np.unique(y)
    if len(distinct) == len(y) or len(distinct) < 4:
        return 0.0
    gaps = np.diff(distinct)
    multiples = gaps / gaps.min()
    is_on_grid = abs(multiples - np.round(multiples)) < _GRID_TOLERANCE
    unit_gap_count = (multiples < 1.0 + _GRID_TOLERANCE).sum()
    is_rounded = is_on_grid.mean() > _MIN_GRID_FRACTION and unit_gap_count > 1
    return float(gaps.min()) if is_rounded else 0.0


def find_first_occurrences(X: Array, y: Array) -> Array:
    """Return each row's own index, or that of the earlier row that it duplicates by accident.

    Exact duplicates make zero noise look likely. They are kept in a replicated design,
    or when the response is rounded coarsely enough to explain that many ties.
    """
    order = np.lexsort((y, *X.T[::-1]))
    has_same_inputs = np.append(False, (np.diff(X[order], axis=0) == 0).all(axis=1))
    is_duplicate = has_same_inputs & np.append(False, np.diff(y[order]) == 0)
    indices = np.arange(len(y))
    first_occurrences = indices.copy()
    has_differing_replicates = (has_same_inputs & ~is_duplicate).any()
    is_replicated_design = len(y) >= _MIN_DESIGN_REPLICATES * np.sum(~has_same_inputs)
    if not is_duplicate.any() or (is_replicated_design and has_differing_replicates):
        return first_occurrences
    earlier_replicates = indices - np.maximum.accumulate(np.where(has_same_inputs, 0, indices))
    differences = abs(np.diff(y[np.lexsort(X.T[::-1])]))
    replicate_differences = differences[has_same_inputs[1:] & (differences > 0)]
    scatter = np.median(replicate_differences if len(replicate_differences) > 2 else differences)
    step = estimate_rounding_step(y)
    if scatter <= _MAX_COARSE_STEPS * step:
        return first_occurrences
    tie_probability = _TIE_PROBABILITY_FACTOR * step / max(scatter, step) if step else 0.0
    expected_ties = np.sum(1.0 - (1.0 - tie_probability) ** earlier_replicates)
    if pdtrc(is_duplicate.sum() - 1, expected_ties) < _DUPLICATE_SIGNIFICANCE:
        first_occurrences[order] = order[np.maximum.accumulate(np.where(is_duplicate, 0, indices))]
    return first_occurrences


def estimate_noise_floor(y: Array) -> float:
    """Return the standard deviation of the rounding error, a lower bound on the noise."""
    return estimate_rounding_step(y) / math.sqrt(12.0)
