"""Access to a C-ordered matrix by panels: groups of `LANE_COUNT` adjacent columns.

Panels are aligned to the last column, so the first one may start at a negative `column`. In an
upper triangle, that panel is also the shortest.
"""

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.numerics.simd import (
    LANE_COUNT,
    Lanes,
    broadcast,
    get_lane,
    load_lanes,
    replace_lane,
    store_lanes,
)


@jit
def allocate_panel(row_count: int) -> Array:
    return np.empty((row_count, LANE_COUNT))


@jit_row
def list_panel_columns(column_count: int) -> range:
    return range(-(-column_count % LANE_COUNT), column_count, LANE_COUNT)


@jit_row
def read_lanes(matrix: Array, row: int, column: int) -> Lanes:
    """Return one row of a panel, with zeros in negative columns."""
    if column >= 0:
        return load_lanes(matrix, row, column)
    lanes = broadcast(0.0)
    for index in range(column + LANE_COUNT):
        lanes = replace_lane(lanes, index - column, matrix[row, index])
    return lanes


@jit_row
def write_lanes(matrix: Array, row: int, column: int, lanes: Lanes) -> None:
    if column >= 0:
        store_lanes(matrix, row, column, lanes)
    else:
        for index in range(column + LANE_COUNT):
            matrix[row, index] = get_lane(lanes, index - column)


@jit_row
def sum_lanes(lanes: Lanes) -> float:
    total = 0.0
    for index in range(LANE_COUNT):
        total += get_lane(lanes, index)
    return total


@jit_row
def clear_panel(panel: Array, row_count: int) -> None:
    for row in range(row_count):
        store_lanes(panel, row, 0, broadcast(0.0))


@jit_row
def add_lanes(panel: Array, row: int, lanes: Lanes) -> None:
    store_lanes(panel, row, 0, load_lanes(panel, row, 0) + lanes)


@jit_row
def read_triangle_panel(matrix: Array, column: int, diagonal_weight: float, panel: Array) -> None:
    """Copy a panel of the upper triangle, with zeros below the diagonal."""
    for row in range(column):
        store_lanes(panel, row, 0, load_lanes(matrix, row, column))
    for row in range(max(column, 0), column + LANE_COUNT):
        store_lanes(panel, row, 0, broadcast(0.0))
        panel[row, row - column] = diagonal_weight * matrix[row, row]
        for index in range(row + 1, column + LANE_COUNT):
            panel[row, index - column] = matrix[row, index]


@jit_row
def write_panel(
    panel: Array, row_count: int, scale: float, matrix: Array, column: int, accumulate: bool
) -> None:
    """Write scale · panel to `matrix`, or add it if `accumulate`."""
    for row in range(row_count):
        lanes = scale * load_lanes(panel, row, 0)
        if accumulate:
            lanes = lanes + read_lanes(matrix, row, column)
        write_lanes(matrix, row, column, lanes)
