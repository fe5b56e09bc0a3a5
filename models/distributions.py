"""The two PyMC distributions that every model is built from."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import betaln, check_parameters
from pymc.distributions.distribution import Continuous, Discrete, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.model.core import modelcontext
from pymc.pytensorf import normalize_rng_param
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence
from pytensor.tensor.random.utils import normalize_size_param

from gpoutlier.models.array_types import Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.kernels.pymc_kernel import as_vector


def _append_row_axis(size: Tensor, row_count: Tensor) -> tuple[Tensor, ...]:
    return (row_count,) if rv_size_is_none(size) else (*size, row_count)


class IndicatorsRV(SymbolicRandomVariable):
    name = "outlier_indicators"
    extended_signature = "[rng],[size],(),(),()->[rng],(n)"
    _print_name = ("OutlierIndicators", r"\operatorname{OutlierIndicators}")

    @classmethod
    def rv_op(
        cls, n: Tensor, alpha: Tensor, beta: Tensor, *, size: Any = None, rng: Any = None
    ) -> Any:
        n, alpha, beta = (pt.as_tensor(value) for value in (n, alpha, beta))
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        next_rng, rate = pt.random.beta(alpha, beta, size=size, rng=rng, return_next_rng=True)
        next_rng, uniforms = pt.random.uniform(
            size=_append_row_axis(size, n), rng=next_rng, return_next_rng=True
        )
        indicators = (uniforms < rate[..., None]).astype("int64")
        inputs = [rng, size, n, alpha, beta]
        return cls(inputs=inputs, outputs=[next_rng, indicators])(*inputs)


class OutlierIndicators(Discrete):
    """Binary indicators that share a Beta(alpha, beta) outlier rate, which is integrated out.

    Parameters
    ----------
    name : str
        The name of the variable.
    n : int or tensor, optional
        The number of rows. It may be omitted if `dims` gives it.
    alpha, beta : float or tensor, default 1 and 19
        The parameters of the rate's prior.

    Raises
    ------
    InputError
        If the number of rows is not given, or a parameter is not one positive number.
    """

    rv_type = IndicatorsRV
    rv_op = IndicatorsRV.rv_op

    def __new__(cls, name: str, n: Tensor | None = None, *args: Any, **kwargs: Any) -> Any:
        if n is None:
            dims = kwargs.get("dims")
            if dims is None:
                raise InputError("OutlierIndicators needs the number of rows: give n or dims.")
            n = modelcontext(None).dim_lengths[dims if isinstance(dims, str) else dims[-1]]
        return super().__new__(cls, name, n, *args, **kwargs)

    @classmethod
    def dist(cls, n: Tensor, alpha: Tensor = 1.0, beta: Tensor = 19.0, **kwargs: Any) -> Any:
        for name, value in (("n", n), ("alpha", alpha), ("beta", beta)):
            if pt.as_tensor(value).ndim or (isinstance(value, int | float) and not value > 0):
                raise InputError(f"OutlierIndicators needs {name} to be one positive number.")
        rate_prior = (pt.as_tensor(value).astype("float64") for value in (alpha, beta))
        return super().dist([pt.as_tensor(n).astype("int64"), *rate_prior], **kwargs)

    def support_point(rv: Tensor, size: Tensor, n: Tensor, alpha: Tensor, beta: Tensor) -> Any:
        return pt.zeros(_append_row_axis(size, n), dtype="int64")

    def logp(value: Tensor, n: Tensor, alpha: Tensor, beta: Tensor) -> Any:
        count = value.sum(-1)
        density = betaln(alpha + count, beta + value.shape[-1] - count) - betaln(alpha, beta)
        density = pt.switch(pt.all((value >= 0) & (value <= 1), axis=-1), density, -np.inf)
        return check_parameters(density, alpha > 0, beta > 0, msg="alpha > 0, beta > 0")


class IndicatorGibbs(pm.BinaryGibbsMetropolis):
    """Evaluates the whole log density for each flip, so it is exact in any model.

    PyMC would assign `Metropolis`, which never changes the indicators. This step is registered
    beside the distribution so that even a model that is only unpickled is sampled correctly.
    """

    name = "outlier_gibbs"

    @staticmethod
    def competence(var: Tensor, has_grad: bool) -> Competence:
        is_indicators = isinstance(var.owner.op, IndicatorsRV)
        return Competence.PREFERRED if is_indicators else Competence.INCOMPATIBLE


STEP_METHODS.append(IndicatorGibbs)


class ProcessRV(SymbolicRandomVariable):
    """Its parameters are the mean, covariance, base variance, multipliers and increment."""

    name = "outlier_gp"
    extended_signature = "[rng],[size],(m),(n,n),(b),(l),(e)->[rng],(n)"
    _print_name = ("OutlierGP", r"\operatorname{OutlierGP}")

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        rng = normalize_rng_param(rng)
        size = normalize_size_param(size)
        inner = [value.type() for value in parameters]
        mean, covariance, base_variance, multipliers, increment = inner
        next_rng, normals = pt.random.normal(
            size=(2, *_append_row_axis(size, covariance.shape[0])), rng=rng, return_next_rng=True
        )
        values, vectors = pt.linalg.eigh(covariance)  # it is often singular, so not Cholesky
        function = (normals[0] * pt.sqrt(pt.maximum(values, 0.0))) @ vectors.T
        response = mean + function + pt.sqrt(base_variance + multipliers * increment) * normals[1]
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, response])(rng, size, *parameters)


class ProcessDefinition(NamedTuple):
    """The arguments that prediction at new inputs needs, stored on the variable's tag."""

    X: Tensor
    cov_func: Any
    mean: Any
    has_scales: bool


class OutlierGP(Continuous):
    """A Gaussian process observed with noise, with the function integrated out.

    Parameters
    ----------
    name : str
        The name of the variable.
    X : array or tensor
        The inputs, with one row for each observation. A vector is one predictor.
    cov_func : pm.gp.cov.Covariance
        The kernel. A `gpoutlier.Kernel` alone takes the compiled solvers.
    mean : float, array, tensor or pm.gp.mean.Mean, default 0
        The prior mean.
    sigma0 : float, array or tensor
        The standard deviation of ordinary noise: one value, or one for each row.
    sigma1, outliers : tensor, optional
        Where `outliers` is 1, the noise variance is sigma0² + sigma1².
    scales : tensor, optional
        Multipliers of sigma0², in place of `sigma1` and `outliers`. Inverse-gamma scales make the
        noise Student-t.

    Raises
    ------
    InputError
        If the noise arguments conflict, a shape does not match `X`, or a value is not finite.
    """

    rv_type = ProcessRV
    rv_op = ProcessRV.rv_op

    def __new__(cls, name: str, X: Tensor, cov_func: Any, mean: Any = 0.0, **kwargs: Any) -> Any:
        X = _as_input_matrix(X)
        _validate_observed(kwargs.get("observed"), X)
        variable = super().__new__(cls, name, X, cov_func, mean, **kwargs)
        has_scales = kwargs.get("scales") is not None
        variable.tag.definition = ProcessDefinition(X, cov_func, mean, has_scales)
        return variable

    @classmethod
    def dist(
        cls,
        X: Tensor,
        cov_func: Any,
        mean: Any = 0.0,
        *,
        sigma0: Tensor,
        sigma1: Tensor | None = None,
        outliers: Tensor | None = None,
        scales: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        if (sigma1 is None) != (outliers is None) or (scales is not None and sigma1 is not None):
            raise InputError("OutlierGP takes sigma1 and outliers together, or scales, or neither.")
        X = _as_input_matrix(X)
        inlier_variance = as_vector(sigma0) ** 2
        zero = as_vector(0.0)
        if outliers is not None:
            noise = [inlier_variance, pt.as_tensor(outliers), as_vector(sigma1) ** 2]
        elif scales is not None:
            noise = [zero, pt.as_tensor(scales), inlier_variance]
        else:
            noise = [inlier_variance, zero, zero]
        mean = as_vector(mean(X) if callable(mean) else mean)
        names = ("mean", "sigma0", "outliers" if scales is None else "scales", "sigma1")
        row_count = X.type.shape[0]
        for name, vector in zip(names, (mean, *noise), strict=True):
            shape = vector.type.shape
            if len(shape) != 1 or (row_count is not None and shape[0] not in (None, 1, row_count)):
                raise InputError(
                    f"{name} has shape {shape}, but needs one value for each row of X."
                )
        covariance = pt.as_tensor(cov_func(unwrap_constant(X)))
        return super().dist([mean, covariance, *noise], **kwargs)

    def support_point(
        rv: Tensor, size: Tensor, mean: Tensor, covariance: Tensor, *noise: Any
    ) -> Any:
        return pt.zeros(_append_row_axis(size, covariance.shape[0])) + mean

    def logp(
        value: Tensor,
        mean: Tensor,
        covariance: Tensor,
        base_variance: Tensor,
        multipliers: Tensor,
        increment: Tensor,
    ) -> Any:
        zeros = pt.zeros_like(covariance[0])
        total = covariance + pt.diag(zeros + base_variance + multipliers * increment)
        return pm.logp(pm.MvNormal.dist(mu=zeros + mean, cov=total), value)


def unwrap_constant(X: Tensor) -> Tensor:
    """Return constant inputs as an array, since `pm.gp.cov.Kron` accepts no tensor."""
    return X.data if isinstance(X, pt.TensorConstant) else X


def _as_input_matrix(X: Tensor) -> Tensor:
    """Convert to a matrix with one row for each observation. A vector is one predictor."""
    if not isinstance(X, pt.TensorVariable):
        X = np.asarray(X, dtype=float)
        if not np.isfinite(X).all():
            raise InputError("X holds a value that is not finite.")
        X = X[:, None] if X.ndim == 1 else X
    X = pt.as_tensor(X)
    if X.ndim not in (1, 2):
        raise InputError(f"X has {X.ndim} dimensions, but needs one row for each observation.")
    return X[:, None] if X.ndim == 1 else X


def _validate_observed(observed: Any, X: Tensor) -> None:
    if observed is None or isinstance(observed, pt.TensorVariable):
        return
    values = np.asarray(observed, dtype=float)
    if values.ndim != 1 or X.type.shape[0] not in (None, len(values)):
        raise InputError(f"observed has shape {values.shape}, but X has {X.type.shape[0]} rows.")
    if not np.isfinite(values).all():
        raise InputError("observed holds a value that is not finite. Leave such rows out.")
