"""The kernel term γ²·correlation(ρ·distance).

Its parameters are γ, then ρ: one value for all columns, or one for each. Two different categories
are at squared distance 2, as their indicator vectors would be.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.kernels.correlation import (
    CORRELATION_ORDERS,
    convert_to_correlations,
    weight_correlations,
)
from gpoutlier.models.kernels.specification import KernelTerm, TermInputs
from gpoutlier.models.numerics.jit import get_broadcast_value, jit, jit_row
from gpoutlier.models.numerics.panels import (
    add_lanes,
    allocate_panel,
    clear_panel,
    list_panel_columns,
    read_lanes,
    read_triangle_panel,
    sum_lanes,
    write_panel,
)
from gpoutlier.models.numerics.simd import LANE_COUNT, Lanes, broadcast, compute_minimum, load_lanes
from gpoutlier.models.parameters import PREDICTOR_DIM, ParameterSpec, Unit

# Each pair is a column of codes and a distance by which a code moves the one numeric column.
type CategoryStrides = tuple[tuple[int, float], ...]

CATEGORY_SPACING = 1e4  # the smallest stride, in the scaled predictor: far beyond any length scale
CATEGORY_SQUARED_DISTANCE = 2.0
LOG_GAMMA = ParameterSpec("log_gamma", "amplitude of the curve, γ", Unit.RESPONSE)


@dataclass(frozen=True)
class StationaryTerm(KernelTerm):
    correlation: str  # an entry of `KERNELS`
    columns: tuple[int, ...]
    is_isotropic: bool = False
    categorical_columns: tuple[int, ...] = ()
    category_strides: CategoryStrides = ()  # these give each category an independent curve

    @property
    def order(self) -> int:
        return CORRELATION_ORDERS[self.correlation]

    @property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        log_rho = ParameterSpec("log_rho", "length scale, 1/ρ", Unit.INVERSE_PREDICTOR)
        if not self.is_isotropic:
            log_rho = replace(log_rho, dims=(PREDICTOR_DIM,), columns=self.columns)
        return LOG_GAMMA, log_rho

    @property
    def parameter_count(self) -> int:
        return 2 if self.is_isotropic else 1 + len(self.columns)

    @cached_property
    def _max_squares(self) -> Array:
        """For each column, the cap on a squared difference."""
        return np.where(self.is_categorical, CATEGORY_SQUARED_DISTANCE, np.inf)

    def select_columns(self, inputs: Tensor) -> Tensor:
        selected = super().select_columns(inputs)
        for column, stride in self.category_strides:
            selected = selected + stride * inputs[..., column, None]
        return selected

    def select_inputs(self, inputs: Array) -> TermInputs:
        selected = super().select_inputs(inputs)
        selected.values[self.is_categorical] *= 2.0  # so that any two codes reach the cap
        return selected

    def write_triangle(
        self, inputs: TermInputs, parameters: Array, matrix: Array, accumulate: bool
    ) -> None:
        values = inputs.values
        _write_covariances(
            self.order, values, values, self._max_squares, parameters, matrix, True, accumulate
        )

    def compute_cross(self, left: TermInputs, right: TermInputs, parameters: Array) -> Array:
        matrix = np.empty((left.values.shape[1], right.values.shape[1]))
        _write_covariances(
            self.order,
            left.values,
            right.values,
            self._max_squares,
            parameters,
            matrix,
            False,
            False,
        )
        return matrix

    def compute_diagonal(self, inputs: TermInputs, parameters: Array) -> float:
        return parameters[0] ** 2

    def compute_gradient(
        self, inputs: TermInputs, parameters: Array, matrix_gradient: Array
    ) -> Array:
        return _compute_gradient(
            self.order, inputs.values, self._max_squares, parameters, matrix_gradient
        )


@jit_row
def _compute_squares(values: Lanes, origin: float, max_square: float) -> Lanes:
    differences = values - origin
    return compute_minimum(differences * differences, max_square)


@jit_row
def _write_squared_distances(
    left: Array, right: Array, max_squares: Array, rho: Array, column: int, panel: Array
) -> None:
    """Fill `panel` with the squared scaled distances from `left` to one panel of `right`."""
    clear_panel(panel, len(panel))
    for predictor in range(len(left)):
        values = read_lanes(right, predictor, column)
        weight = get_broadcast_value(rho, predictor) ** 2
        max_square = max_squares[predictor]
        for row in range(len(panel)):
            squares = _compute_squares(values, left[predictor, row], max_square)
            add_lanes(panel, row, weight * squares)


@jit
def _write_covariances(
    order: int,
    left: Array,
    right: Array,
    max_squares: Array,
    parameters: Array,
    matrix: Array,
    is_triangle: bool,
    accumulate: bool,
) -> None:
    panel = allocate_panel(len(matrix))
    flat = panel.reshape(-1)
    for column in list_panel_columns(matrix.shape[1]):
        height = column + LANE_COUNT if is_triangle else len(matrix)
        _write_squared_distances(left, right, max_squares, parameters[1:], column, panel[:height])
        convert_to_correlations(order, flat[: height * LANE_COUNT])
        write_panel(panel, height, parameters[0] ** 2, matrix, column, accumulate)


@jit
def _compute_gradient(
    order: int, inputs: Array, max_squares: Array, parameters: Array, matrix_gradient: Array
) -> Array:
    gamma = parameters[0]
    rho = parameters[1:]
    panel = allocate_panel(len(matrix_gradient))
    weight_panel = allocate_panel(len(matrix_gradient))
    cells = panel.reshape(-1)
    weights = weight_panel.reshape(-1)
    gradient = np.zeros(len(parameters))
    for column in list_panel_columns(len(matrix_gradient)):
        height = column + LANE_COUNT
        cell_count = height * LANE_COUNT
        read_triangle_panel(matrix_gradient, column, 0.5, weight_panel)
        _write_squared_distances(inputs, inputs, max_squares, rho, column, panel[:height])
        weight_correlations(order, cells[:cell_count], weights)
        weighted_sum = 0.0
        for index in range(cell_count):
            weighted_sum += cells[index]
        gradient[0] += 4.0 * gamma * weighted_sum
        for predictor in range(len(inputs)):
            values = read_lanes(inputs, predictor, column)
            max_square = max_squares[predictor]
            totals = broadcast(0.0)
            for row in range(height):
                squares = _compute_squares(values, inputs[predictor, row], max_square)
                totals = totals + load_lanes(weight_panel, row, 0) * squares
            rho_index = predictor if len(rho) > 1 else 0
            gradient[1 + rho_index] += 4.0 * gamma**2 * rho[rho_index] * sum_lanes(totals)
    return gradient
