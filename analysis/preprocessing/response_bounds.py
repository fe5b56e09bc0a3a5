"""Responses that accumulate at their minimum or maximum: zero at night, saturation, dry days.

Where the curve itself rests at the bound, those rows are fitted like any others, and predictions
are clipped. Where readings at the bound alternate with others, no curve describes both. The bound
is then a hurdle: a point mass with its own probability, beside a curve for the other rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpoutlier.analysis.preprocessing.neighbors import NeighborIndex
from gpoutlier.models.array_types import Array

_MIN_ATOM_ROWS = 5
_MIN_ATOM_FRACTION = 0.05
# These are ratios of an atom's count to that of an adjacent value, which rounding cannot explain.
_MIN_EXTREME_RATIO = 2.0
_MIN_INTERIOR_RATIO = 8.0
_INTERMITTENCY_NEIGHBORS = 4
_MIN_INTERMITTENT_FRACTION = 0.1
_MAX_SCORED_ROWS = 2000
_NEIGHBOR_COUNTS = (0, 4, 8, 16, 32, 64, 128)
_PRIOR_ROW_COUNT = 2.0  # the weight of the overall rate beside the neighbors


@dataclass(frozen=True)
class ResponseBounds:
    """The values are in the user's units."""

    lower: float = -math.inf
    upper: float = math.inf
    hurdle: float | None = None  # equal to `lower` or `upper`
    neighbor_count: int = 0  # of the hurdle's probability; zero makes it constant

    def include(self, value: float, y: Array) -> ResponseBounds:
        """Add `value`, which is the minimum or the maximum of `y`."""
        return replace(self, lower=value) if value <= y.min() else replace(self, upper=value)


class HurdleProbability:
    """The Beta-Bernoulli posterior mean of being at the bound, given the nearest rows."""

    def __init__(self, index: NeighborIndex, is_at_bound: Array, neighbor_count: int) -> None:
        self._index = index
        self._is_at_bound = is_at_bound
        self._neighbor_count = neighbor_count

    def __call__(self, inputs: Array) -> Array:
        neighbors = np.empty((len(inputs), 0), dtype=int)
        if self._neighbor_count:
            neighbors = self._index.find_nearest(inputs, self._neighbor_count)
        return _estimate_rate(self._is_at_bound, neighbors)


def find_atoms(y: Array) -> list[float]:
    """Return the values that occur far more often than the next values on either side."""
    values, counts = np.unique(y, return_counts=True)
    adjacent = np.maximum(np.append(0, counts[:-1]), np.append(counts[1:], 0))
    min_count = max(_MIN_ATOM_ROWS, _MIN_ATOM_FRACTION * len(y))
    ratios = np.full(len(values), _MIN_INTERIOR_RATIO)
    ratios[[0, -1]] = _MIN_EXTREME_RATIO
    return values[counts >= np.maximum(min_count, ratios * adjacent)].tolist()


def is_intermittent(index: NeighborIndex, is_at_bound: Array) -> bool:
    """Return whether more of the other rows lie among rows at the bound than can be outliers."""
    rows = np.flatnonzero(~is_at_bound)
    neighbors = index.find_others(_thin_rows(rows), _INTERMITTENCY_NEIGHBORS)
    is_surrounded = is_at_bound[neighbors].mean(axis=1) > 0.5
    return bool(is_surrounded.mean() >= _MIN_INTERMITTENT_FRACTION)


def select_neighbor_count(index: NeighborIndex, is_at_bound: Array) -> int:
    """Return the count with the best leave-one-out log score."""
    rows = _thin_rows(np.arange(len(is_at_bound)))
    neighbors = index.find_others(rows, max(_NEIGHBOR_COUNTS))

    def compute_score(count: int) -> float:
        rate = _estimate_rate(is_at_bound, neighbors[:, :count])
        return float(np.log(np.where(is_at_bound[rows], rate, 1.0 - rate)).sum())

    return max((k for k in _NEIGHBOR_COUNTS if k <= neighbors.shape[1]), key=compute_score)


def _estimate_rate(is_at_bound: Array, neighbors: Array) -> Array:
    total = is_at_bound[neighbors].sum(axis=1) + _PRIOR_ROW_COUNT * is_at_bound.mean()
    return total / (neighbors.shape[1] + _PRIOR_ROW_COUNT)


def _thin_rows(rows: Array) -> Array:
    return rows[:: math.ceil(len(rows) / _MAX_SCORED_ROWS)]
