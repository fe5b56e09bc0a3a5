"""Local time, which runs ahead of the predictor by an offset that changes with daylight saving."""

from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import Tensor


class LocalClock(NamedTuple):
    """The changes of the offset, in the units of the scaled input. A constant offset is omitted."""

    change_times: tuple[float, ...] = ()
    change_sizes: tuple[float, ...] = ()

    def convert_times(self, times: Tensor) -> Tensor:
        """`times` is an array or a tensor."""
        offsets = 0.0
        for time, size in zip(self.change_times, self.change_sizes, strict=True):
            offsets = offsets + np.float64(size) * (times >= np.float64(time))
        return times + offsets
