"""Deciding in warm-up whether one state's leverage gives accurate gradients at other states.

It does not if the process is so smooth that it competes with the basis. An inaccurate gradient
lowers HMC's acceptance rate at any step size.
"""

from collections import deque

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.base import Leverage
from gpoutlier.models.state import State

_MAX_ERROR = 0.25  # the root mean square norm of the error in the whitened gradient
_MIN_ERROR_COUNT = 3
_MAX_ERROR_COUNT = 8


class LeverageMonitor:
    def __init__(self) -> None:
        self._leverage: Leverage | None = None
        self._squared_errors: deque[float] = deque(maxlen=_MAX_ERROR_COUNT)

    def select_leverage(self, state: State, covariance_factor: Array) -> Leverage | None:
        """Test the previous call's leverage at `state`, and return that of `state` if it passes."""
        if self._leverage:
            error = state.compute_gradient(leverage=self._leverage) - state.compute_gradient()
            self._squared_errors.append(float(np.sum((error @ covariance_factor) ** 2)))
        self._leverage = state.factor.measure_leverage()
        errors = self._squared_errors
        is_accurate = len(errors) >= _MIN_ERROR_COUNT and np.mean(errors) < _MAX_ERROR**2
        return self._leverage if is_accurate else None
