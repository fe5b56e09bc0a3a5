"""An exponential function that LLVM can vectorize, unlike the C library's."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpoutlier.models.numerics.jit import ORDERED_FASTMATH, jit_row

_TAYLOR_COEFFICIENTS = tuple(1.0 / math.factorial(degree) for degree in range(13))
# log(2) is split in two so that the range reduction loses no precision.
_LOG2_HIGH = 0.693147180369123816490
_LOG2_LOW = 1.90821492927058770002e-10
# Adding this constant rounds to an integer and leaves it in the lowest bits of the mantissa.
_ROUNDING_OFFSET = 1.5 * 2.0**52
_EXPONENT_BIAS = 1023
_MANTISSA_BITS = 52
# Larger arguments return zero, because subnormal numbers slow a factorization down.
_MAX_ARGUMENT = 100.0


@intrinsic
def _compute_power_of_two(typing_context: Any, rounded: Any) -> Any:
    """Return 2**k, where `rounded` is k + `_ROUNDING_OFFSET`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int64 = ir.IntType(64)
        biased = builder.add(builder.bitcast(arguments[0], int64), int64(_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, int64(_MANTISSA_BITS)), ir.DoubleType())

    return types.float64(types.float64), generate_code


@jit_row(fastmath=ORDERED_FASTMATH)
def compute_negative_exp(x: float) -> float:
    """Return exp(-x) for x ≥ 0, accurate to rounding error."""
    rounded = _ROUNDING_OFFSET - x * (1.0 / math.log(2.0))
    exponent = rounded - _ROUNDING_OFFSET
    remainder = (-x - exponent * _LOG2_HIGH) - exponent * _LOG2_LOW
    # Estrin's scheme has shorter chains of dependent operations than Horner's.
    square = remainder * remainder
    total = _TAYLOR_COEFFICIENTS[12]
    for degree in range(8, -1, -4):
        low = _TAYLOR_COEFFICIENTS[degree] + _TAYLOR_COEFFICIENTS[degree + 1] * remainder
        high = _TAYLOR_COEFFICIENTS[degree + 2] + _TAYLOR_COEFFICIENTS[degree + 3] * remainder
        total = (low + square * high) + (square * square) * total
    return 0.0 if x > _MAX_ARGUMENT else total * _compute_power_of_two(rounded)
