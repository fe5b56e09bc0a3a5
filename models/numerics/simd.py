"""A vector of eight doubles as a Numba type, for short loops that LLVM vectorizes poorly.

LLVM maps it to whichever vector instructions the processor has. It supports `+`, `-` and `*`,
and a float operand is broadcast. No access is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import models
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

LANE_COUNT = 8

type Lanes = Any

_IR_VECTOR = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_DOUBLE_BYTES = 8


class _LanesType(types.Type):
    pass


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


_LANES = _LanesType("Lanes")


def _generate_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix_type = signature.args[0]
    if matrix_type.layout != "C":
        raise TypeError(f"Lanes need a C-ordered matrix, not {matrix_type}.")
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, arguments[1:3])
    return builder.bitcast(pointer, _IR_VECTOR.as_pointer())


def _generate_vector(builder: Any, value: Any) -> Any:
    if value.type == _IR_VECTOR:
        return value
    vector = builder.insert_element(_IR_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANE_COUNT)(None))


def _define_operation(operation: Callable[..., Any], generate: Callable[..., Any]) -> None:
    @type_callable(operation)
    def create_typer(context: Any) -> Any:
        return lambda left, right: _LANES if _LANES in (left, right) else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return generate(builder, *(_generate_vector(builder, each) for each in arguments))

    for left, right in ((_LANES, _LANES), (types.float64, _LANES), (_LANES, types.float64)):
        lower_builtin(operation, left, right)(generate_code)


_define_operation(operator.add, ir.IRBuilder.fadd)
_define_operation(operator.sub, ir.IRBuilder.fsub)
_define_operation(operator.mul, ir.IRBuilder.fmul)


@intrinsic
def compute_minimum(typing_context: Any, left: Any, right: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = (_generate_vector(builder, each) for each in arguments)
        return builder.select(builder.fcmp_ordered("<", first, second), first, second)

    return _LANES(left, right), generate_code


@intrinsic
def broadcast(typing_context: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _generate_vector(builder, arguments[0])

    return _LANES(types.float64), generate_code


@intrinsic
def get_lane(typing_context: Any, lanes: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(_LANES, types.intp), generate_code


@intrinsic
def replace_lane(typing_context: Any, lanes: Any, index: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return _LANES(_LANES, types.intp, types.float64), generate_code


@intrinsic
def load_lanes(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return matrix[row, column : column + LANE_COUNT]. The matrix is C-ordered."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _generate_pointer(context, builder, signature, arguments)
        return builder.load(pointer, align=_DOUBLE_BYTES)

    return _LANES(matrix, types.intp, types.intp), generate_code


@intrinsic
def store_lanes(typing_context: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write to the elements that `load_lanes` reads."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _generate_pointer(context, builder, signature, arguments)
        builder.store(arguments[3], pointer, align=_DOUBLE_BYTES)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, _LANES), generate_code
