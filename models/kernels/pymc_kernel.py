"""The built-in kernels as PyMC covariance functions that the solvers recognize."""

from collections.abc import Sequence
from itertools import islice

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph

from gpoutlier.models.array_types import Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.additive import ADDITIVE_RATE, MAX_ADDITIVE_INPUT, AdditiveTerm
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.kernels.correlation import CORRELATION_ORDERS, SQUARED_EXPONENTIAL
from gpoutlier.models.kernels.linear import MAX_LINEAR_INPUT, LinearTerm
from gpoutlier.models.kernels.specification import KernelSpec, KernelTerm
from gpoutlier.models.kernels.stationary import CATEGORY_SQUARED_DISTANCE, StationaryTerm

_MIN_SQUARED_DISTANCE = 1e-200  # keeps the gradient of the square root finite


def as_vector(value: Tensor) -> Tensor:
    """Convert to a float vector. A scalar becomes a vector of length 1, which broadcasts."""
    return pt.atleast_1d(pt.as_tensor(value).astype("float64"))


class KernelMatrix(OpFromGraph):
    """Maps (X, constant, *parameters) to a covariance. The solvers skip its inner graph."""

    kernel_spec: KernelSpec


class KernelSum(pm.gp.cov.Covariance):
    """The covariance of a `KernelSpec`, given one tensor for each of its parameter specs.

    Any other tensors must be empty. They come last, or just before those of `SeriesTerms`.
    """

    def __init__(
        self,
        input_dim: int,
        kernel_spec: KernelSpec,
        constant: Tensor,
        parameters: Sequence[Tensor],
        active_dims: Sequence[int] | None = None,
    ) -> None:
        super().__init__(input_dim, active_dims)
        self.kernel_spec = kernel_spec
        self.parameters = [as_vector(value) for value in (constant, *parameters)]

    def select_active_columns(self, X: Tensor) -> Tensor:
        """Return the columns of `X` that `active_dims` names."""
        column_count = X.shape[1]
        if isinstance(X, pt.TensorVariable):
            is_data = isinstance(X, SharedVariable)
            column_count = (X.get_value(borrow=True) if is_data else X.type).shape[1]
        if column_count not in (None, self.input_dim):
            raise InputError(
                f"Kernel has input_dim {self.input_dim}, but X has {column_count} columns."
            )
        uses_all = list(self.active_dims) == list(range(self.input_dim))
        return X if uses_all and column_count else X[:, self.active_dims]

    def diag(self, X: Tensor) -> Tensor:
        """Return the prior variance at each row of `X`."""
        X = self._convert_inputs(X)
        return self._build_graph(X, X, *self.parameters)

    def full(self, X: Tensor, Xs: Tensor | None = None) -> Tensor:
        """Return the covariances between the rows of `X` and those of `Xs`, by default `X`."""
        X = self._convert_inputs(X)
        if Xs is not None:
            Xs = self._convert_inputs(Xs)
            return self._build_graph(X[:, None], Xs[None], *self.parameters)
        inner_X, *inner_parameters = inputs = [each.type() for each in (X, *self.parameters)]
        graph = self._build_graph(inner_X[:, None], inner_X[None], *inner_parameters)
        operation = KernelMatrix(inputs, [graph], inline=True, on_unused_input="ignore")
        operation.kernel_spec = self.kernel_spec
        return operation(X, *self.parameters)

    def _convert_inputs(self, X: Tensor) -> Tensor:
        return self.select_active_columns(pt.as_tensor(X)).astype("float64")

    def _build_graph(
        self, left: Tensor, right: Tensor, constant: Tensor, *parameters: Tensor
    ) -> Tensor:
        """`left` and `right` broadcast against each other, with the predictors last."""
        total = constant[0]
        remaining = iter(parameters)
        for term in self.kernel_spec.terms:
            uses_all = term.columns == tuple(range(self.n_dims))
            points = [each if uses_all else term.select_columns(each) for each in (left, right)]
            count = None if isinstance(term, SeriesTerms) else len(term.parameter_specs)
            term_parameters = list(islice(remaining, count))
            total = total + _build_term_graph(term, points, term_parameters)
        return total


def _build_term_graph(term: KernelTerm, points: list[Tensor], parameters: list[Tensor]) -> Tensor:
    left, right = points
    match term:
        case StationaryTerm():
            gamma, rho = parameters
            # PyMC expands this square, which loses digits between close points.
            squares = (left - right) ** 2
            if term.categorical_columns:
                differences = CATEGORY_SQUARED_DISTANCE * pt.neq(left, right)
                squares = pt.where(term.is_categorical, differences, squares)
            if rho.type.shape == (1,):
                squared_distance = squares.sum(-1) * rho[0] ** 2
            else:
                squared_distance = (squares * rho**2).sum(-1)
            return gamma[0] ** 2 * _build_correlation(term.correlation, squared_distance)
        case LinearTerm():
            numbers = [pt.clip(each, -MAX_LINEAR_INPUT, MAX_LINEAR_INPUT) for each in points]
            products = pt.where(term.is_categorical, pt.eq(left, right), numbers[0] * numbers[1])
            return parameters[0][0] ** 2 * products.mean(-1)
        case AdditiveTerm():
            numbers = [pt.clip(each, -MAX_ADDITIVE_INPUT, MAX_ADDITIVE_INPUT) for each in points]
            squares = (ADDITIVE_RATE * (numbers[0] - numbers[1])) ** 2 / 5.0
            return (parameters[0] ** 2 * _build_correlation("matern52", squares)).sum(-1)
        case SeriesTerms():
            bases = [term.build_basis(each, pt) for each in points]
            variances = term.compute_variances(pt.concatenate(parameters), pt)
            return (bases[0] * variances * bases[1]).sum(-1)
    raise NotImplementedError(f"There is no graph for {type(term).__name__}.")


def _build_correlation(name: str, squared_distance: Tensor) -> Tensor:
    order = CORRELATION_ORDERS[name]
    if order == SQUARED_EXPONENTIAL:
        return pt.exp(-squared_distance)
    u = pt.sqrt((2 * order - 1) * squared_distance + _MIN_SQUARED_DISTANCE)
    polynomials = {1: 1.0, 2: 1.0 + u, 3: 1.0 + u + u**2 / 3.0}
    return polynomials[order] * pt.exp(-u)
