"""The one location that selects a solver for a built-in kernel."""

from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.kernels.correlation import SQUARED_EXPONENTIAL
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.solvers.base import Solver
from gpoutlier.models.solvers.block_diagonal import BlockDiagonalSolver
from gpoutlier.models.solvers.dense import KernelSolver
from gpoutlier.models.solvers.series.state_space import StateSpaceSolver
from gpoutlier.models.solvers.series.state_space_basis import BasisSolver

_DENSE_BYTES_PER_CELL = 8 * 8  # a chain holds up to eight matrices of doubles at once
_STATE_SPACE_BYTES_PER_ROW = 700
_BASIS_BYTES_PER_CELL = 8 * 5


def uses_state_space(kernel_spec: KernelSpec) -> bool:
    """Return whether the O(n) solver applies: one Matérn term on one predictor, and a basis."""
    match kernel_spec.terms:
        case [StationaryTerm(columns=[_], categorical_columns=[], order=order), *others]:
            is_basis = all(isinstance(term, SeriesTerms) for term in others)
            return is_basis and order != SQUARED_EXPONENTIAL
    return False


def select_solver(
    kernel_spec: KernelSpec, inputs: Array, dense: bool = False, blocks: Array | None = None
) -> Solver:
    """Return the fastest exact solver. `dense` excludes the state-space solver.

    `blocks` has a label for each row, and makes rows with different labels independent.
    """
    if blocks is not None:
        return BlockDiagonalSolver(kernel_spec, inputs, blocks)
    if uses_state_space(kernel_spec) and not dense:
        solver = BasisSolver if len(kernel_spec.terms) > 1 else StateSpaceSolver
        return solver(kernel_spec, inputs)
    return KernelSolver(kernel_spec, inputs)


def estimate_solver_memory(kernel_spec: KernelSpec, row_count: int, dense: bool = False) -> int:
    """Return the bytes that one chain needs with the solver that `select_solver` returns."""
    if uses_state_space(kernel_spec) and not dense:
        width = sum(len(t.component_names) for t in kernel_spec.terms if isinstance(t, SeriesTerms))
        return (_STATE_SPACE_BYTES_PER_ROW + _BASIS_BYTES_PER_CELL * width) * row_count
    return _DENSE_BYTES_PER_CELL * row_count**2
