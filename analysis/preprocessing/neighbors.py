"""Nearest neighbors among the rows, by their scaled predictors."""

import numpy as np
import scipy  # which imports scipy.spatial only when it is used

from gpoutlier.models.array_types import Array

_CATEGORY_SPACING = 1e3  # so that rows of the same category come first


class NeighborIndex:
    def __init__(self, inputs: Array, categorical_columns: tuple[int, ...]) -> None:
        self._weights = np.ones(inputs.shape[1])
        self._weights[list(categorical_columns)] = _CATEGORY_SPACING
        self._inputs = inputs
        self._tree = scipy.spatial.KDTree(inputs * self._weights)

    def find_nearest(self, inputs: Array, count: int) -> Array:
        """Return, for each row of `inputs`, the indices of the `count` nearest indexed rows."""
        return self._tree.query(inputs * self._weights, count)[1].reshape(len(inputs), count)

    def find_others(self, rows: Array, count: int) -> Array:
        """Return the nearest rows to each of `rows`, apart from itself."""
        count = min(count, len(self._inputs) - 1)
        nearest = self.find_nearest(self._inputs[rows], count + 1)
        self_last = np.argsort(nearest == rows[:, None], axis=1, kind="stable")
        return np.take_along_axis(nearest, self_last[:, :count], axis=1)
