"""The kernel term s²·(xᵀx′ + the number of equal categories)/d. Its one parameter is s."""

from dataclasses import dataclass

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.specification import KernelTerm, TermInputs
from gpoutlier.models.numerics.jit import jit
from gpoutlier.models.numerics.lapack import compute_dot
from gpoutlier.models.parameters import ParameterSpec, Unit

MAX_LINEAR_INPUT = 10.0  # inputs are clipped here, which bounds a remote row's leverage
LOG_LINEAR = ParameterSpec("log_linear", "size of the linear effects", Unit.RESPONSE)


@dataclass(frozen=True)
class LinearTerm(KernelTerm):
    columns: tuple[int, ...]
    categorical_columns: tuple[int, ...] = ()

    @property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        return (LOG_LINEAR,)

    @property
    def parameter_count(self) -> int:
        return 1

    def write_triangle(
        self, inputs: TermInputs, parameters: Array, matrix: Array, accumulate: bool
    ) -> None:
        _unpack_triangle(self._get_packed_products(inputs), parameters[0] ** 2, matrix, accumulate)

    def compute_cross(self, left: TermInputs, right: TermInputs, parameters: Array) -> Array:
        products = self._select_numbers(left).T @ self._select_numbers(right)
        for index in np.flatnonzero(self.is_categorical):
            products += left.values[index][:, None] == right.values[index]
        return products * (parameters[0] ** 2 / len(self.columns))

    def compute_diagonal(self, inputs: TermInputs, parameters: Array) -> Array:
        products = (self._select_numbers(inputs) ** 2).sum(axis=0) + len(self.categorical_columns)
        return products * (parameters[0] ** 2 / len(self.columns))

    def compute_gradient(
        self, inputs: TermInputs, parameters: Array, matrix_gradient: Array
    ) -> Array:
        products = self._get_packed_products(inputs)
        return 2.0 * parameters * _compute_inner_product(products, matrix_gradient)

    def _select_numbers(self, inputs: TermInputs) -> Array:
        return np.clip(inputs.values[~self.is_categorical], -MAX_LINEAR_INPUT, MAX_LINEAR_INPUT)

    def _get_packed_products(self, inputs: TermInputs) -> Array:
        if inputs.cache is None:
            products = self.compute_cross(inputs, inputs, np.ones(1))
            inputs.cache = products[np.triu_indices(len(products))]
        return inputs.cache


@jit(allocates=False)
def _unpack_triangle(packed: Array, scale: float, matrix: Array, accumulate: bool) -> None:
    """Write scale · packed to the upper triangle of `matrix`, or add it if `accumulate`."""
    n = len(matrix)
    offset = 0
    for row in range(n):
        target = matrix[row, row:]
        source = packed[offset:]
        if accumulate:
            for index in range(n - row):
                target[index] += scale * source[index]
        else:
            for index in range(n - row):
                target[index] = scale * source[index]
        offset += n - row


@jit(allocates=False)
def _compute_inner_product(packed: Array, matrix: Array) -> float:
    """Return Σᵢⱼ AᵢⱼBᵢⱼ for two symmetric matrices: one packed, and one as its upper triangle."""
    total = 0.0
    offset = 0
    for row in range(len(matrix)):
        weights = matrix[row, row:]
        total += 2.0 * compute_dot(weights, packed[offset:]) - weights[0] * packed[offset]
        offset += len(weights)
    return total
