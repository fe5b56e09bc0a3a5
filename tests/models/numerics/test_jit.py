import os
import subprocess
import sys

import numpy as np

from gpoutlier.models.numerics.jit import get_broadcast_value, to_float_array

CALLEE_SOURCE = """
from gpoutlier.models.numerics.jit import jit_row

@jit_row
def get_constant():
    return {constant}
"""
CALLER_SOURCE = """
from callee import get_constant
from gpoutlier.models.numerics.jit import jit

@jit
def double_constant():
    return 2 * get_constant()

print(double_constant(), double_constant.stats.cache_hits.total())
"""


def run_caller(directory, constant, **environment):
    """Run a script that prints a compiled function's result and its number of cache hits."""
    (directory / "callee.py").write_text(CALLEE_SOURCE.format(constant=constant))
    (directory / "caller.py").write_text(CALLER_SOURCE)
    return subprocess.run(
        [sys.executable, "-B", directory / "caller.py"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_cache_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    assert run_caller(tmp_path, constant=1).stdout.split() == ["2", "0"]
    assert run_caller(tmp_path, constant=1).stdout.split() == ["2", "1"]
    assert run_caller(tmp_path, constant=5).stdout.split() == ["10", "0"]


def test_functions_compile_without_a_writable_cache_directory(tmp_path):
    # A regular file prevents the creation of a directory even for root, unlike permissions.
    regular_file = tmp_path / "__pycache__"
    regular_file.touch()
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(regular_file))
    process = run_caller(tmp_path, constant=1, **variables)
    assert process.stdout.split() == ["2", "0"]
    assert process.stderr.count("Set NUMBA_CACHE_DIR") == 1


def test_to_float_array_returns_writable_contiguous_float64():
    array = to_float_array(np.broadcast_to(np.arange(3), (2, 3)).T)
    assert array.dtype == np.float64
    assert array.flags.c_contiguous
    assert array.flags.writeable


def test_get_broadcast_value_accepts_one_value_or_one_per_row():
    assert get_broadcast_value(np.array([7.0]), 2) == 7.0
    assert get_broadcast_value(np.array([7.0, 8.0, 9.0]), 2) == 9.0
