"""Tests of the undocumented Numba behavior that the compiled code depends on.

test_jit.py covers the cache's file names and its error for an unwritable directory.
"""

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError
from numba.extending import overload

from gpoutlier.models.numerics.jit import jit, jit_row


def get_llvm_ir(dispatcher):
    (llvm_ir,) = dispatcher.inspect_llvm().values()
    return llvm_ir


def test_nrt_option_controls_allocation():
    def allocate_array(size):
        return np.zeros(size)[0]

    assert jit(allocate_array)(3) == 0.0
    with pytest.raises(NumbaError):
        jit_row(allocate_array)(3)


def test_overload_accepts_nrt_option():
    def compile_overload(has_nrt):
        def allocate_array(size):
            raise NotImplementedError

        @overload(allocate_array, jit_options={"forceinline": True, "_nrt": has_nrt})
        def resolve_implementation(size):
            return lambda size: np.zeros(size)[0]

        return numba.njit(lambda: allocate_array(3))

    assert compile_overload(has_nrt=True)() == 0.0
    with pytest.raises(NumbaError):
        compile_overload(has_nrt=False)()


def test_options_inline_callee_and_omit_cfunc_wrapper():
    options = jit_row(lambda x: x).targetoptions
    dispatcher = numba.jit(**options)(lambda x: x + 1.0)
    assert dispatcher(1.0) == 2.0
    assert "alwaysinline" in get_llvm_ir(dispatcher)
    assert "@cfunc." not in get_llvm_ir(dispatcher)


def test_fastmath_flags_preserve_nan_and_infinity():
    @jit_row
    def classify_quotient(numerator, denominator):
        quotient = numerator / denominator
        return np.isnan(quotient), np.isinf(quotient)

    assert classify_quotient(0.0, 0.0) == (True, False)
    assert classify_quotient(1.0, 0.0) == (False, True)
