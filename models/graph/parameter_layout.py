"""Several PyMC value variables as one flat vector."""

from collections.abc import Mapping, Sequence

import numpy as np
import pytensor

from gpoutlier.models.array_types import EMPTY, Array, Point, Tensor


class ParameterLayout:
    def __init__(self, variables: Sequence[Tensor], point: Point) -> None:
        self.variables = list(variables)
        self.size = 0
        self._segments: list[tuple[str, slice, tuple[int, ...]]] = []
        for variable in variables:
            value = point[variable.name]
            segment = slice(self.size, self.size + value.size)
            self._segments.append((variable.name, segment, value.shape))
            self.size += value.size
        # A vector's length is data, so that another length needs no compilation.
        self.lengths = {
            variable: pytensor.shared(np.array([point[variable.name].size]), f"len({variable})")
            for variable in variables
            if variable.type.shape == (None,)
        }

    def get_indices(self, *names: str) -> list[int]:
        """Return the indices of those of the named variables that the vector holds."""
        segments = (segment for name, segment, _ in self._segments if name in names)
        return [index for segment in segments for index in range(segment.start, segment.stop)]

    def flatten(self, point: Mapping[str, Array]) -> Array:
        return np.concatenate([EMPTY, *(np.ravel(point[name]) for name, _, _ in self._segments)])

    def unflatten(self, flat: Array) -> Point:
        return {name: flat[segment].reshape(shape) for name, segment, shape in self._segments}

    def build_substitutes(self, flat: Tensor) -> dict[Tensor, Tensor]:
        """Map each variable to its segment of the symbolic vector `flat`."""
        substitutes = {}
        start = 0
        for variable, (_, segment, shape) in zip(self.variables, self._segments, strict=True):
            size = segment.stop - segment.start
            if variable in self.lengths:
                size = self.lengths[variable][0]
                value = flat[start : start + size]
            else:
                value = flat[start : start + size].reshape(shape)
            substitutes[variable] = variable.type.filter_variable(value.astype(variable.dtype))
            start = start + size
        return substitutes
