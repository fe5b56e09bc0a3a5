"""The kernel term Σⱼ aⱼ²·k(xⱼ − x′ⱼ): a smooth function of each numeric predictor alone.

k is a Matérn 5/2 correlation whose length scale is fixed and long. The amplitude aⱼ then acts as a
smoothing spline's penalty does, and the exponentials factor into one table for each predictor.
"""

from dataclasses import dataclass

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.specification import KernelTerm, TermInputs
from gpoutlier.models.numerics.jit import jit, jit_row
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
from gpoutlier.models.parameters import ParameterSpec, Unit

type PanelPoints = tuple[Lanes, Lanes, Lanes]  # a table's three rows at one panel

ADDITIVE_RATE = 1.2  # √5·ρ, for standardized inputs
MAX_ADDITIVE_INPUT = 40.0  # inputs are clipped here, so that the tables are finite
LOG_ADDITIVE = "log_additive"

_VALUE = 0
_GROWTH = 1
_DECAY = 2


@dataclass(frozen=True)
class AdditiveTerm(KernelTerm):
    columns: tuple[int, ...]

    @property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        label = "size of the additive effect"
        dims = ("additive_predictor",)
        return (ParameterSpec(LOG_ADDITIVE, label, Unit.RESPONSE, dims, self.columns),)

    @property
    def parameter_count(self) -> int:
        return len(self.columns)

    def write_triangle(
        self, inputs: TermInputs, parameters: Array, matrix: Array, accumulate: bool
    ) -> None:
        tables = _get_tables(inputs)
        _write_covariances(tables, tables, parameters, matrix, True, accumulate)

    def compute_cross(self, left: TermInputs, right: TermInputs, parameters: Array) -> Array:
        matrix = np.empty((left.values.shape[1], right.values.shape[1]))
        _write_covariances(_get_tables(left), _get_tables(right), parameters, matrix, False, False)
        return matrix

    def compute_diagonal(self, inputs: TermInputs, parameters: Array) -> float:
        return float(parameters @ parameters)

    def compute_gradient(
        self, inputs: TermInputs, parameters: Array, matrix_gradient: Array
    ) -> Array:
        return _compute_gradient(_get_tables(inputs), parameters, matrix_gradient)


def _get_tables(inputs: TermInputs) -> Array:
    """Return u, exp(u) and exp(−u) by predictor and point."""
    if inputs.cache is None:
        u = ADDITIVE_RATE * np.clip(inputs.values, -MAX_ADDITIVE_INPUT, MAX_ADDITIVE_INPUT)
        inputs.cache = np.stack([u, np.exp(u), np.exp(-u)], axis=1)
    return inputs.cache


@jit_row
def _read_points(table: Array, column: int) -> PanelPoints:
    return (
        read_lanes(table, _VALUE, column),
        read_lanes(table, _GROWTH, column),
        read_lanes(table, _DECAY, column),
    )


@jit_row
def _correlate(table: Array, row: int, points: PanelPoints) -> Lanes:
    u = table[_VALUE, row]
    negative_distance = compute_minimum(points[_VALUE] - u, u - points[_VALUE])
    exponential = compute_minimum(
        points[_GROWTH] * table[_DECAY, row], points[_DECAY] * table[_GROWTH, row]
    )
    return (1.0 + negative_distance * (negative_distance * (1.0 / 3.0) - 1.0)) * exponential


@jit
def _write_covariances(
    left: Array, right: Array, amplitudes: Array, matrix: Array, is_triangle: bool, accumulate: bool
) -> None:
    panel = allocate_panel(len(matrix))
    for column in list_panel_columns(matrix.shape[1]):
        height = column + LANE_COUNT if is_triangle else len(matrix)
        clear_panel(panel, height)
        for predictor in range(len(amplitudes)):
            table = left[predictor]
            points = _read_points(right[predictor], column)
            variance = amplitudes[predictor] ** 2
            for row in range(height):
                add_lanes(panel, row, variance * _correlate(table, row, points))
        write_panel(panel, height, 1.0, matrix, column, accumulate)


@jit
def _compute_gradient(tables: Array, amplitudes: Array, matrix_gradient: Array) -> Array:
    weights = allocate_panel(len(matrix_gradient))
    gradient = np.zeros(len(amplitudes))
    for column in list_panel_columns(len(matrix_gradient)):
        read_triangle_panel(matrix_gradient, column, 0.5, weights)
        for predictor in range(len(amplitudes)):
            table = tables[predictor]
            points = _read_points(table, column)
            totals = broadcast(0.0)
            for row in range(column + LANE_COUNT):
                totals = totals + load_lanes(weights, row, 0) * _correlate(table, row, points)
            gradient[predictor] += 4.0 * amplitudes[predictor] * sum_lanes(totals)
    return gradient
