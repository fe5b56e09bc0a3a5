"""The Cholesky factor U = Lᵀ, its inverse, and the gradient of a Gaussian log density.

At a few hundred rows LAPACK spends half of its time on copying and dispatch. These functions work
on one panel at a time, and keep a tile of four of its rows in registers. Tiles are aligned to the
last row, so the first one may start at a negative index. Only upper triangles are meaningful.
"""

import math

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import ORDERED_FASTMATH, jit, jit_row
from gpoutlier.models.numerics.panels import (
    add_lanes,
    allocate_panel,
    clear_panel,
    list_panel_columns,
    read_lanes,
    read_triangle_panel,
    write_lanes,
    write_panel,
)
from gpoutlier.models.numerics.simd import (
    LANE_COUNT,
    Lanes,
    broadcast,
    get_lane,
    load_lanes,
    store_lanes,
)

type Tile = tuple[Lanes, Lanes, Lanes, Lanes]
type TileRows = tuple[np.uint64, np.uint64, np.uint64, np.uint64]

_TILE_HEIGHT = 4


@jit_row
def _list_tile_rows(first_row: int) -> TileRows:
    """Replace negative indices with zero. Numba does not test unsigned ones for wraparound."""
    return (
        np.uint64(max(first_row, 0)),
        np.uint64(max(first_row + 1, 0)),
        np.uint64(max(first_row + 2, 0)),
        np.uint64(first_row + 3),
    )


@jit_row(fastmath=ORDERED_FASTMATH)
def _subtract_products(
    target: Array, rows: TileRows, left: Array, panel: Array, start: int, stop: int
) -> Tile:
    """Return these rows of target − left[:, start:stop] @ panel[start:stop]."""
    first = load_lanes(target, rows[0], 0)
    second = load_lanes(target, rows[1], 0)
    third = load_lanes(target, rows[2], 0)
    fourth = load_lanes(target, rows[3], 0)
    for index in range(start, stop):
        lanes = load_lanes(panel, index, 0)
        column = np.uint64(index)
        first = first - left[rows[0], column] * lanes
        second = second - left[rows[1], column] * lanes
        third = third - left[rows[2], column] * lanes
        fourth = fourth - left[rows[3], column] * lanes
    return first, second, third, fourth


@jit_row
def _store_tile(panel: Array, rows: TileRows, tile: Tile) -> None:
    """The order lets row zero overwrite the negative rows, which share its index."""
    store_lanes(panel, rows[0], 0, tile[0])
    store_lanes(panel, rows[1], 0, tile[1])
    store_lanes(panel, rows[2], 0, tile[2])
    store_lanes(panel, rows[3], 0, tile[3])


@jit_row(fastmath=ORDERED_FASTMATH)
def _divide_by_pivot(
    lanes: Lanes, row: int, column: int, matrix: Array, reciprocals: Array
) -> Lanes:
    """Write and return one row of the factor's panel. A row on the diagonal sets its reciprocal."""
    if row < 0:
        return broadcast(0.0)
    if row >= column:
        reciprocals[row] = 1.0 / math.sqrt(get_lane(lanes, row - column))
    lanes = reciprocals[row] * lanes
    write_lanes(matrix, row, column, lanes)
    return lanes


@jit(fastmath=ORDERED_FASTMATH)
def factorize_by_panels(matrix: Array) -> bool:
    """Overwrite `matrix` with U, and return whether it was numerically positive definite."""
    size = len(matrix)
    panel = allocate_panel(size)
    reciprocals = np.empty(size)
    transpose = matrix.T
    for column in list_panel_columns(size):
        read_triangle_panel(matrix, column, 1.0, panel)
        for row in range(-(-size % _TILE_HEIGHT), column + LANE_COUNT, _TILE_HEIGHT):
            rows = i, j, k, m = _list_tile_rows(row)
            a, b, c, d = _subtract_products(panel, rows, transpose, panel, 0, row)
            a = _divide_by_pivot(a, row, column, matrix, reciprocals)
            b = _divide_by_pivot(b - matrix[i, j] * a, row + 1, column, matrix, reciprocals)
            c = c - matrix[i, k] * a - matrix[j, k] * b
            c = _divide_by_pivot(c, row + 2, column, matrix, reciprocals)
            d = d - matrix[i, m] * a - matrix[j, m] * b - matrix[k, m] * c
            d = _divide_by_pivot(d, row + 3, column, matrix, reciprocals)
            _store_tile(panel, rows, (a, b, c, d))
    # A pivot that is not positive makes its own diagonal element NaN, and every later one.
    return size == 0 or matrix[-1, -1] > 0.0


@jit_row(fastmath=ORDERED_FASTMATH)
def solve_forward(factor: Array, vectors: Array) -> None:
    """Multiply both rows of `vectors` by L⁻¹ in place."""
    for column in list_panel_columns(len(factor)):
        first = read_lanes(vectors, 0, column)
        second = read_lanes(vectors, 1, column)
        for row in range(column):
            lanes = load_lanes(factor, row, column)
            first = first - vectors[0, row] * lanes
            second = second - vectors[1, row] * lanes
        for row in range(max(column, 0), column + LANE_COUNT):
            reciprocal = 1.0 / factor[row, row]
            vectors[0, row] = reciprocal * get_lane(first, row - column)
            vectors[1, row] = reciprocal * get_lane(second, row - column)
            lanes = read_lanes(factor, row, column)  # only the lanes after `row` matter
            first = first - vectors[0, row] * lanes
            second = second - vectors[1, row] * lanes


@jit(fastmath=ORDERED_FASTMATH)
def invert_factor(factor: Array) -> None:
    """Overwrite U with U⁻¹, which has zeros below the diagonal within each panel's height."""
    size = len(factor)
    panel = allocate_panel(size)
    reciprocals = np.empty(size)
    for row in range(size):
        reciprocals[row] = 1.0 / factor[row, row]
    for stop in range(size, 0, -LANE_COUNT):
        column = stop - LANE_COUNT
        clear_panel(panel, stop)
        for row in range(max(column, 0), stop):
            panel[row, row - column] = 1.0
        for row in range(stop - _TILE_HEIGHT, -_TILE_HEIGHT, -_TILE_HEIGHT):
            rows = i, j, k, m = _list_tile_rows(row)
            a, b, c, d = _subtract_products(panel, rows, factor, panel, row + _TILE_HEIGHT, stop)
            d = reciprocals[m] * d
            c = reciprocals[k] * (c - factor[k, m] * d)
            b = reciprocals[j] * (b - factor[j, m] * d - factor[j, k] * c)
            a = reciprocals[i] * (a - factor[i, m] * d - factor[i, k] * c - factor[i, j] * b)
            _store_tile(panel, rows, (a, b, c, d))
        write_panel(panel, stop, 1.0, factor, column, False)


@jit
def compute_matrix_gradient(inverse_factor: Array, vectors: Array, weights: Array) -> Array:
    """Return ½(Σᵢ weightsᵢ·vectorsᵢ·vectorsᵢᵀ − U⁻¹U⁻ᵀ), given the result of `invert_factor`."""
    size = len(inverse_factor)
    matrix = np.empty((size, size))
    target = allocate_panel(size)
    panel = allocate_panel(size)
    for column in list_panel_columns(size):
        start = max(column, 0)
        stop = column + LANE_COUNT
        clear_panel(target, stop)
        for index in range(len(vectors)):
            lanes = weights[index] * read_lanes(vectors, index, column)
            for row in range(stop):
                add_lanes(target, row, vectors[index, row] * lanes)
        for lane in range(LANE_COUNT):
            source = inverse_factor[max(column + lane, 0), start:]
            for index in range(len(source)):
                panel[np.uint64(start + index), lane] = source[index]
        for row in range(stop - _TILE_HEIGHT, -_TILE_HEIGHT, -_TILE_HEIGHT):
            rows = _list_tile_rows(row)
            tile = _subtract_products(target, rows, inverse_factor, panel, start, size)
            _store_tile(target, rows, tile)
        write_panel(target, stop, 0.5, matrix, column, False)
    return matrix
