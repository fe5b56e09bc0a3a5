"""SciPy's LAPACK, callable from compiled code that can be cached on disk.

Matrices are C-ordered and only their upper triangle is used, which LAPACK sees as the lower
triangle of a Fortran-ordered matrix: row j holds column j of the Cholesky factor L.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit, jit_row
from gpoutlier.models.numerics.triangular import factorize_by_panels

_LOWER = np.uint8(ord("L"))
_LEFT = np.uint8(ord("L"))
_NO_TRANSPOSE = np.uint8(ord("N"))
_NON_UNIT_DIAGONAL = np.uint8(ord("N"))
_MAX_PANEL_FACTORIZATION_ROWS = 500  # beyond this, the strided reads miss the cache


def _bind_routine(library: str, name: str, argument_count: int) -> Any:
    # The routine is called by symbol, because an address would be invalid in cached code.
    symbol = f"gpoutlier_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * argument_count))


_potrf = _bind_routine("lapack", "dpotrf", 5)
_syrk = _bind_routine("blas", "dsyrk", 10)
_trmm = _bind_routine("blas", "dtrmm", 11)
_trsm = _bind_routine("blas", "dtrsm", 11)


def _generate_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)


@intrinsic
def _create_pointer(typing_context: Any, value: Any) -> Any:
    """Return a pointer to a stack copy of `value`, because Fortran takes arguments by reference."""
    return types.voidptr(value), _generate_pointer


@intrinsic
def _create_integer_pointer(typing_context: Any, value: Any) -> Any:
    """Return a pointer to a non-negative integer that both LP64 and ILP64 LAPACK can read.

    Every platform that Numba supports is little-endian, so a 32-bit LAPACK accesses the low half of
    the 64-bit value. The cached code is therefore independent of SciPy's integer width.
    """
    return types.voidptr(types.int64), _generate_pointer


@intrinsic
def _load_integer(typing_context: Any, pointer: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.bitcast(arguments[0], ir.IntType(64).as_pointer()))

    return types.int64(pointer), generate_code


@jit(allocates=False)
def factorize_cholesky(matrix: Array) -> bool:
    """Overwrite `matrix` with L, and return whether it was numerically positive definite."""
    if len(matrix) <= _MAX_PANEL_FACTORIZATION_ROWS:
        return factorize_by_panels(matrix)
    size = _create_integer_pointer(len(matrix))
    status = _create_integer_pointer(0)
    _potrf(_create_pointer(_LOWER), size, matrix.ctypes, size, status)
    return _load_integer(status) == 0


@jit
def compute_gram(matrix: Array) -> Array:
    """Return a new matrix whose upper triangle is that of matrixᵀ·matrix."""
    row_count, width = matrix.shape
    gram = np.empty((width, width))
    size = _create_integer_pointer(width)
    _syrk(
        _create_pointer(_LOWER),
        _create_pointer(_NO_TRANSPOSE),
        size,
        _create_integer_pointer(row_count),
        _create_pointer(1.0),
        matrix.ctypes,
        size,
        _create_pointer(0.0),
        gram.ctypes,
        size,
    )
    return gram


@jit_row
def compute_dot(left: Array, right: Array) -> float:
    """Return the dot product of two vectors."""
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@jit_row
def add_multiple(target: Array, multiple: float, source: Array) -> None:
    """Add `multiple` times `source` to `target` in place."""
    for index in range(len(target)):
        target[index] += multiple * source[index]


@jit(allocates=False)
def solve_backward(factor: Array, vector: Array) -> None:
    """Overwrite `vector` with L⁻ᵀ vector."""
    for j in range(len(vector) - 1, -1, -1):
        vector[j] = (vector[j] - compute_dot(factor[j, j + 1 :], vector[j + 1 :])) / factor[j, j]


@jit(allocates=False)
def whiten_rows(factor: Array, is_inverted: bool, rows: Array) -> None:
    """Overwrite each row with L⁻¹ row, where `factor` is L⁻¹ if `is_inverted` and L otherwise.

    SciPy's Python wrappers of these routines would hold the GIL.
    """
    size = _create_integer_pointer(len(factor))
    count = _create_integer_pointer(len(rows))
    side = _create_pointer(_LEFT)
    uplo = _create_pointer(_LOWER)
    trans = _create_pointer(_NO_TRANSPOSE)
    diag = _create_pointer(_NON_UNIT_DIAGONAL)
    alpha = _create_pointer(1.0)
    if is_inverted:
        _trmm(side, uplo, trans, diag, size, count, alpha, factor.ctypes, size, rows.ctypes, size)
    else:
        _trsm(side, uplo, trans, diag, size, count, alpha, factor.ctypes, size, rows.ctypes, size)
