"""The kernels for a user's own PyMC model, and their sum on the compiled solvers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from gpoutlier.models.array_types import EMPTY, Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.basis import Season, SeriesTerms
from gpoutlier.models.kernels.pymc_kernel import KernelSum, as_vector
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.options import parse_kernel_name
from gpoutlier.models.validation import require_count

logger = logging.getLogger(__name__)


class Kernel(KernelSum):
    """The covariance function constant + γ²·correlation(ρ·distance).

    Given as the `cov_func` of an `OutlierGP`, alone or plus a `SeriesKernel`, it takes the compiled
    solvers, which are O(n) for a Matérn kernel on one predictor.

    Parameters
    ----------
    input_dim : int
        The number of columns of X.
    name : str
        "matern12", "matern32", "matern52" or "squared-exponential".
    gamma : float or tensor
        The amplitude γ.
    rho : float, array or tensor
        The inverse length scale ρ: one value, or one for each active column.
    constant : float or tensor, default 0
        The variance of the constant term.
    active_dims : sequence of int, optional
        The columns of X to use. The default is all.
    categorical_dims : sequence of int, optional
        Those of the active columns of X that hold integer codes. Any two different codes are at
        squared distance 2.

    Raises
    ------
    InputError
        If `name` is unknown, a parameter has the wrong shape, or a categorical column is inactive.
    """

    def __init__(
        self,
        input_dim: int,
        name: str,
        gamma: Tensor,
        rho: Tensor,
        constant: Tensor = 0.0,
        active_dims: Sequence[int] | None = None,
        categorical_dims: Sequence[int] = (),
    ) -> None:
        columns = list(range(input_dim) if active_dims is None else active_dims)
        if not set(categorical_dims) <= set(columns):
            raise InputError(
                f"categorical_dims is {list(categorical_dims)}, but only {columns} are active."
            )
        rho_shape = as_vector(rho).type.shape
        term = StationaryTerm(
            parse_kernel_name(name),
            tuple(range(len(columns))),
            is_isotropic=rho_shape == (1,),
            categorical_columns=tuple(map(columns.index, categorical_dims)),
        )
        super().__init__(input_dim, KernelSpec((term,)), constant, (gamma, rho), active_dims)
        if any(as_vector(value).type.shape != (1,) for value in (constant, gamma)):
            raise InputError("Kernel needs gamma and constant to be one number each.")
        if rho_shape not in ((None,), (1,), (len(columns),)):
            raise InputError(
                f"rho has shape {rho_shape}, but needs one value, or one for each of the kernel's "
                f"{len(columns)} predictor(s)."
            )

    def __add__(self, other: Any) -> Any:
        if isinstance(other, Kernel):
            logger.warning(
                "A sum of two Kernels takes O(n³) time. On one predictor, a Kernel plus a "
                "SeriesKernel takes O(n)."
            )
        if not isinstance(other, SeriesKernel):
            return super().__add__(other)
        (term,), (series_terms,) = self.kernel_spec.terms, other.kernel_spec.terms
        columns, (time_column,) = list(self.active_dims), other.active_dims
        if other.input_dim != self.input_dim or time_column not in columns:
            return super().__add__(other)
        assert isinstance(series_terms, SeriesTerms)
        series_terms = replace(series_terms, column=columns.index(time_column))
        constant, gamma, rho = self.parameters
        # The solver splits the parameters by their counts, so ρ must have the expected length.
        rho = pt.broadcast_to(rho, (term.parameter_count - 1,))
        parameters = gamma, rho, *other.parameters[1:]
        kernel_spec = KernelSpec((term, series_terms))
        return KernelSum(self.input_dim, kernel_spec, constant, parameters, columns)


class SeriesKernel(KernelSum):
    """The covariance of seasons, a linear trend and level shifts, to add to a `Kernel`.

    Parameters
    ----------
    input_dim : int
        The number of columns of X.
    periods : sequence of float, optional
        The seasons' periods, in the units of X.
    amplitude, decay : float, array or tensor, default 1
        One positive value, or one for each period. The sine and the cosine of harmonic k have the
        prior standard deviation amplitude / k**decay.
    harmonics : int, default 6
        The number of harmonics of each period.
    trend_sd : float, default 0
        The prior standard deviation of the slope of a line through zero. It needs a period.
    shift_times : sequence of float, optional
        The inputs from which the level may differ.
    shift_sd : float, default 1
        The prior standard deviation of each shift.
    active_dim : int, default 0
        The column of X that holds the time.

    Raises
    ------
    InputError
        If there is neither a period nor a shift, or an argument is out of range.
    """

    def __init__(
        self,
        input_dim: int,
        periods: Sequence[float] = (),
        amplitude: Tensor = 1.0,
        decay: Tensor = 1.0,
        *,
        harmonics: int = 6,
        trend_sd: float = 0.0,
        shift_times: Sequence[float] = (),
        shift_sd: float = 1.0,
        active_dim: int = 0,
    ) -> None:
        require_count("harmonics", harmonics)
        if not (len(periods) or (len(shift_times) and not trend_sd)):
            raise InputError("SeriesKernel needs periods, or shift_times and no trend_sd.")
        if not all(0 < period < np.inf for period in periods):
            raise InputError(f"periods must be positive and finite, not {list(periods)}.")
        parameters = [as_vector(value) for value in (amplitude, decay)]
        if any(each.type.shape not in ((None,), (1,), (len(periods),)) for each in parameters):
            raise InputError("amplitude and decay need one value, or one for each period.")
        parameters = [
            pt.broadcast_to(each, (len(periods),)) if len(periods) else EMPTY for each in parameters
        ]
        numbers = tuple(range(1, harmonics + 1))
        terms = SeriesTerms(
            0,
            tuple(Season(float(period), numbers) for period in periods),
            tuple(map(float, shift_times)),
            float(shift_sd),
            trend_sd=float(trend_sd),
        )
        super().__init__(input_dim, KernelSpec((terms,)), 0.0, parameters, [active_dim])

    def __add__(self, other: Any) -> Any:
        return other + self if isinstance(other, Kernel) else super().__add__(other)
