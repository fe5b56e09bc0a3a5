"""A built-in kernel as a constant plus a flat sum of terms.

Its parameters travel as one vector: the constant's variance, then each term's parameters in turn.
Only `KernelSpec` decodes that vector.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.numerics.jit import to_float_array
from gpoutlier.models.parameters import ParameterSpec


@dataclass
class TermInputs:
    """The columns that one term uses, in the layout of the compiled code."""

    values: Array  # one row for each column
    cache: Array | None = None  # for the term's intermediate results that depend on no parameter


class KernelTerm(ABC):
    """One summand. Its parameters are the exponentials of `parameter_specs`, or indicators."""

    columns: tuple[int, ...]
    categorical_columns: tuple[int, ...] = ()  # those of `columns` that hold integer codes

    @cached_property
    def is_categorical(self) -> Array:
        return np.isin(self.columns, self.categorical_columns)

    @property
    @abstractmethod
    def parameter_specs(self) -> tuple[ParameterSpec, ...]: ...

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    def select_columns(self, inputs: Tensor) -> Tensor:
        """`inputs` is an array or a tensor, with the predictors last."""
        return inputs[..., list(self.columns)]

    def select_inputs(self, inputs: Array) -> TermInputs:
        return TermInputs(to_float_array(self.select_columns(inputs).T))

    @abstractmethod
    def write_triangle(
        self, inputs: TermInputs, parameters: Array, matrix: Array, accumulate: bool
    ) -> None:
        """Write the covariance to the upper triangle of `matrix`, or add it if `accumulate`."""

    @abstractmethod
    def compute_cross(self, left: TermInputs, right: TermInputs, parameters: Array) -> Array:
        """Return the covariances, with one row for each point of `left`."""

    @abstractmethod
    def compute_diagonal(self, inputs: TermInputs, parameters: Array) -> Array | float:
        """Return each point's prior variance, or one value if all are equal."""

    @abstractmethod
    def compute_gradient(
        self, inputs: TermInputs, parameters: Array, matrix_gradient: Array
    ) -> Array:
        """Apply the chain rule to the upper triangle of a gradient in the covariance matrix."""


type KernelInputs = Sequence[TermInputs]


@dataclass(frozen=True)
class KernelSpec:
    """The matrices and variances exclude the constant, which the solvers integrate analytically."""

    terms: tuple[KernelTerm, ...]

    @property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        return tuple(spec for term in self.terms for spec in term.parameter_specs)

    @cached_property
    def _term_slices(self) -> tuple[tuple[KernelTerm, slice], ...]:
        # The last slice is open, since a symbolic ρ may have no static length.
        starts = accumulate((term.parameter_count for term in self.terms[:-1]), initial=1)
        slices = [slice(*bounds) for bounds in pairwise([*starts, None])]
        return tuple(zip(self.terms, slices, strict=True))

    def pack_parameters(self, constant: float, parameters: Mapping[str, Array]) -> Array:
        values = (
            parameters[spec.name] if spec.is_indicator else np.exp(parameters[spec.name])
            for spec in self.parameter_specs
        )
        return np.hstack([constant, *values])

    def get_constant(self, parameters: Array) -> float:
        return parameters[0]

    def get_term_parameters(self, parameters: Array, term_index: int) -> Array:
        return parameters[self._term_slices[term_index][1]]

    def select_inputs(self, inputs: Array) -> KernelInputs:
        return [term.select_inputs(inputs) for term in self.terms]

    def compute_triangle(self, inputs: KernelInputs, parameters: Array) -> Array:
        """Return a new covariance matrix in which only the upper triangle is set."""
        row_count = inputs[0].values.shape[1]
        matrix = np.empty((row_count, row_count))
        for index, (term, term_slice) in enumerate(self._term_slices):
            term.write_triangle(inputs[index], parameters[term_slice], matrix, index > 0)
        return matrix

    def compute_cross(self, left: KernelInputs, right: KernelInputs, parameters: Array) -> Array:
        total, *others = (
            term.compute_cross(left[index], right[index], parameters[term_slice])
            for index, (term, term_slice) in enumerate(self._term_slices)
        )
        for matrix in others:
            total += matrix
        return total

    def compute_diagonal(self, inputs: KernelInputs, parameters: Array) -> Array | float:
        total: Array | float = 0.0
        for index, (term, term_slice) in enumerate(self._term_slices):
            total = total + term.compute_diagonal(inputs[index], parameters[term_slice])
        return total

    def compute_gradient(
        self,
        inputs: KernelInputs,
        parameters: Array,
        matrix_gradient: Array,
        constant_gradient: float,
    ) -> Array:
        gradient = np.empty(len(parameters))
        gradient[0] = constant_gradient
        for index, (term, term_slice) in enumerate(self._term_slices):
            gradient[term_slice] = term.compute_gradient(
                inputs[index], parameters[term_slice], matrix_gradient
            )
        return gradient
