"""Transforms between the user's units and the model's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.robust import MAD_TO_SD
from gpoutlier.models.parameters import ParameterSpec, Unit

_BULK_QUANTILES = (0.05, 0.95)
_MAX_DISCRETE_VALUES = 10


@dataclass(frozen=True)
class Scaling:
    """A fixed, invertible change of units.

    Only a fit saved in format 1 can have a finite `asinh_scale`, which makes the response linear
    near `asinh_location` and logarithmic further out.
    """

    x_center: Sequence[float]
    x_scale: Sequence[float]
    y_center: float = 0.0
    y_scale: float = 1.0
    asinh_location: float = 0.0
    asinh_scale: float = math.inf
    log_scales: tuple[tuple[int, float], ...] = ()  # each logarithmic predictor's index and scale

    @property
    def is_transformed(self) -> bool:
        return self.asinh_scale < math.inf

    def transform_inputs(self, X: Array) -> Array:
        return (_apply_logarithms(X, dict(self.log_scales)) - self.x_center) / self.x_scale

    def transform_response(self, y: Array) -> Array:
        transformed = _apply_asinh(y, self.asinh_location, self.asinh_scale)
        return (transformed - self.y_center) / self.y_scale

    def inverse_transform_response(self, response: Array) -> Array:
        transformed = self.y_center + self.y_scale * response
        if not self.is_transformed:
            return transformed
        return self.asinh_location + self.asinh_scale * np.sinh(transformed / self.asinh_scale)

    def compute_log_jacobian(self, y: Array) -> Array:
        """Return the term that converts a log density from the model's units to the user's."""
        return -np.log(self.y_scale * np.hypot(1.0, (y - self.asinh_location) / self.asinh_scale))

    def compute_unit_shift(self, spec: ParameterSpec) -> Array | float:
        """Return the term that converts a parameter from the model's units to the user's."""
        if spec.unit is Unit.RESPONSE:
            return np.log(self.y_scale)
        if spec.unit is Unit.INVERSE_PREDICTOR and spec.dims:
            return -np.log(self.x_scale)[list(spec.columns)]
        return 0.0


def create_identity_scaling(predictor_count: int) -> Scaling:
    return Scaling([0.0] * predictor_count, [1.0] * predictor_count)


def fit_robust_scaling(
    X: Array, y: Array, categorical_columns: tuple[int, ...], log_columns: dict[int, float]
) -> Scaling:
    """Use the median and sd of each numeric predictor, and the median and MAD of the response."""
    X = _apply_logarithms(X, log_columns)
    x_center = np.median(X, axis=0)
    max_distance = abs(X - x_center).max(axis=0)  # dividing by it keeps squares from overflowing
    varies = max_distance > 0
    x_scale = np.ones(X.shape[1])
    normalized = (X - x_center)[:, varies] / max_distance[varies]
    x_scale[varies] = max_distance[varies] * normalized.std(axis=0)
    # A few distant values must not compress all the others.
    bulk = np.diff(np.quantile(X, _BULK_QUANTILES, axis=0), axis=0)[0]
    is_continuous = np.array([len(np.unique(column)) > _MAX_DISCRETE_VALUES for column in X.T])
    x_scale = np.where(is_continuous & (bulk > 0), np.minimum(x_scale, bulk), x_scale)
    x_center[list(categorical_columns)] = 0.0
    x_scale[list(categorical_columns)] = 1.0

    y_center = float(np.median(y))
    distances = abs(y - y_center)
    # The MAD alone is zero when most responses are equal, and tiny when most are nearly equal.
    robust_sd = max(MAD_TO_SD * np.median(distances), np.quantile(distances, 0.9) / 4.0)
    y_scale = float(robust_sd or np.median(distances[distances > 0]))
    log_scales = tuple(sorted(log_columns.items()))
    return Scaling(x_center.tolist(), x_scale.tolist(), y_center, y_scale, log_scales=log_scales)


def _apply_logarithms(X: Array, log_columns: dict[int, float]) -> Array:
    """The asinh is a logarithm above its scale, but is also defined at zero and below."""
    X = X.copy() if log_columns else X
    for column, scale in log_columns.items():
        X[:, column] = np.arcsinh(X[:, column] / scale)
    return X


def _apply_asinh(y: Array, location: float, scale: float) -> Array:
    return scale * np.arcsinh((y - location) / scale) if scale < math.inf else y
