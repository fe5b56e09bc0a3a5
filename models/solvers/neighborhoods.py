"""A partition of the rows into compact leaves, and the rows nearest to each leaf."""

import math
from collections.abc import Iterator

import numpy as np
import scipy  # which imports scipy.spatial only when it is used

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.specification import KernelSpec

# A category is a point on a torus. The mean squared distance between two is 2, as in the kernel.
_CATEGORY_FREQUENCIES = np.array([1.0, 1.7, 2.4])
_CENTER_CANDIDATE_FACTOR = 3
_ROW_CANDIDATE_COUNT = 8
# A neighbor search may return a row that is up to this much farther, relatively, than the nearest.
_SEARCH_TOLERANCE = 1.0


def embed_inputs(kernel_spec: KernelSpec, inputs: Array, rho: Array | float) -> Array:
    """Return points whose Euclidean distances approximate those of the first kernel term."""
    term = kernel_spec.terms[0]
    values = inputs[:, term.columns]
    weights = np.broadcast_to(rho, len(term.columns))
    parts = [values[:, ~term.is_categorical] * weights[~term.is_categorical]]
    for index in np.flatnonzero(term.is_categorical):
        angles = values[:, index, None] * _CATEGORY_FREQUENCIES
        radius = weights[index] / math.sqrt(len(_CATEGORY_FREQUENCIES))
        parts += [radius * np.cos(angles), radius * np.sin(angles)]
    return np.hstack(parts)


def split_into_leaves(points: Array, rows: Array, leaf_size: int) -> Iterator[Array]:
    """Split `rows` into the minimum number of equal k-d tree leaves of at most `leaf_size`."""
    leaf_count = math.ceil(len(rows) / leaf_size)
    if leaf_count <= 1:
        yield rows
        return
    values = points[rows]
    rows = rows[np.argsort(values[:, values.var(axis=0).argmax()], kind="stable")]
    for part in np.split(rows, [len(rows) * (leaf_count // 2) // leaf_count]):
        yield from split_into_leaves(points, part, leaf_size)


def select_nearest(points: Array, candidates: Array, count: int) -> Array:
    """Return the indices of the `count` candidates that are nearest to any of `points`.

    Nearness is by rank, so a point in a sparse region gets as many neighbors as any other.
    """
    if len(candidates) <= count:
        return np.arange(len(candidates))
    nearest = np.argsort(scipy.spatial.distance.cdist(points, candidates), axis=1)[:, :count]
    best_ranks = np.full(len(candidates), count)
    np.minimum.at(best_ranks, nearest.ravel(), np.tile(np.arange(count), len(points)))
    return np.argsort(best_ranks, kind="stable")[:count]


class Neighborhoods:
    """A leaf's neighbors are found on first use, so a few predictions search only a few leaves."""

    def __init__(self, points: Array, leaf_size: int, neighbor_count: int) -> None:
        leaf_size = min(leaf_size, math.ceil(len(points) / 2))  # so that every leaf has neighbors
        self.leaves = list(split_into_leaves(points, np.arange(len(points)), leaf_size))
        self._points = points
        self._neighbor_count = neighbor_count
        self._tree = scipy.spatial.KDTree(points)
        self._neighbors: dict[int, Array] = {}
        self._leaf_indices = np.empty(len(points), dtype=int)
        for index, rows in enumerate(self.leaves):
            self._leaf_indices[rows] = index

    def find_neighbors(self, leaf_index: int) -> Array:
        """Return the nearest rows outside the leaf."""
        if leaf_index not in self._neighbors:
            rows = self.leaves[leaf_index]
            points = self._points[rows]
            count = len(rows) + _CENTER_CANDIDATE_FACTOR * self._neighbor_count
            candidates = np.union1d(
                self._query(np.median(points, axis=0), count),
                self._query(points, _ROW_CANDIDATE_COUNT),
            )
            candidates = candidates[self._leaf_indices[candidates] != leaf_index]
            nearest = select_nearest(points, self._points[candidates], self._neighbor_count)
            self._neighbors[leaf_index] = candidates[nearest].astype(np.int32)
        return self._neighbors[leaf_index]

    def group_by_leaf(self, points: Array) -> Iterator[tuple[int, Array]]:
        """Yield each leaf that has the nearest row to some of `points`, and their indices."""
        leaf_indices = self._leaf_indices[self._query(points, 1)]
        order = np.argsort(leaf_indices, kind="stable")
        distinct, starts = np.unique(leaf_indices[order], return_index=True)
        yield from zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)

    def _query(self, points: Array, count: int) -> Array:
        return self._tree.query(points, min(count, len(self._points)), eps=_SEARCH_TOLERANCE)[1]
