import ctypes
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from gpoutlier.models.numerics import lapack, triangular

# This script binds the routines to another library, and then runs the comparisons in this file.
ILP64_SCRIPT = """
import ctypes, runpy, sys
from llvmlite import binding
from gpoutlier.models.numerics import lapack

library = ctypes.CDLL(sys.argv[1])
for name in ("dpotrf", "dsyrk", "dtrmm", "dtrsm"):
    address = ctypes.cast(library[f"scipy_{name}_64_"], ctypes.c_void_p).value
    binding.add_symbol(f"gpoutlier_{name}", address)
tests = runpy.run_path(sys.argv[2])
tests["test_routines_match_numpy"](509)
tests["test_cholesky_rejects_indefinite_matrix"](509)
"""


def find_ilp64_library():
    """Return the path of the ILP64 OpenBLAS that NumPy's wheels bundle, or None."""
    for library in threadpool_info():
        if hasattr(ctypes.CDLL(library["filepath"]), "scipy_dpotrf_64_"):
            return library["filepath"]
    return None


@pytest.mark.parametrize("size", [*range(1, 19), 37, 100, 509])
def test_routines_match_numpy(size):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(size, size))
    matrix = design @ design.T / size + np.eye(size)
    rows = rng.normal(size=(3, size))
    expected_factor = np.linalg.cholesky(matrix)

    factor = np.where(np.tri(size, k=-1), np.nan, matrix)
    assert lapack.factorize_cholesky(factor)
    np.testing.assert_allclose(np.triu(factor), expected_factor.T, atol=1e-12)

    solutions = rows[:2].copy()
    triangular.solve_forward(factor, solutions)
    for solution, row in zip(solutions, rows, strict=False):
        lapack.solve_backward(factor, solution)
        np.testing.assert_allclose(solution, np.linalg.solve(matrix, row), atol=1e-12)

    inverse = factor.copy()
    triangular.invert_factor(inverse)
    for triangle, is_inverted in [(factor, False), (inverse, True)]:
        whitened = rows.copy()
        lapack.whiten_rows(triangle, is_inverted, whitened)
        np.testing.assert_allclose(whitened.T, np.linalg.solve(expected_factor, rows.T), atol=1e-12)

    np.testing.assert_allclose(
        np.triu(lapack.compute_gram(rows)), np.triu(rows.T @ rows), atol=1e-12
    )

    weights = rng.random(len(rows))
    gradient = triangular.compute_matrix_gradient(inverse, rows, weights)
    expected = 0.5 * (rows.T * weights @ rows - np.linalg.inv(matrix))
    np.testing.assert_allclose(np.triu(gradient), np.triu(expected), atol=1e-12)


@pytest.mark.parametrize("size", [2, 21, 509])
def test_cholesky_rejects_indefinite_matrix(size):
    for row in (0, size // 2, size - 1):
        for pivot in (-1.0, 0.0):
            matrix = np.eye(size)
            matrix[row, row] = pivot
            assert not lapack.factorize_cholesky(matrix)


def test_routines_match_numpy_with_ilp64_library():
    library_path = find_ilp64_library()
    if library_path is None:
        pytest.skip("This NumPy does not bundle an ILP64 OpenBLAS.")
    subprocess.run([sys.executable, "-c", ILP64_SCRIPT, library_path, __file__], check=True)
