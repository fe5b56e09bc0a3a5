"""The outlier model with no discrete variable, so that NUTS can sample all of it.

It keeps the function f and the outlier rate, and sums each indicator out. All its algebra is
PyTensor's and none is the solvers', which makes it an independent check on them.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.presets import add_parameters
from gpoutlier.models.specification import OUTLIER_RATE_PRIOR, ModelSpec
from gpoutlier.models.terms.extension import RowDesign

# This fraction of σ₀² is counted as part of f. It conditions the factors as jitter would, exactly.
NUGGET_FRACTION = 0.02
FACTORIZATIONS_PER_EVALUATION = 2


class Reference(NamedTuple):
    model: pm.Model  # the preset's parameters, then `outlier_rate` and `whitened`
    outlier_log_odds: Tensor  # of each row given f, in terms of the model's value variables


def build_reference(
    inputs: Array,
    response: Array,
    model_spec: ModelSpec,
    guess: Array,
    design: RowDesign | None = None,
) -> Reference:
    """Whiten f against its posterior under the noise variances σ₀² + guess·σ₁².

    Every non-negative `guess` gives the same posterior; an accurate one lets NUTS mix.
    """
    with pm.Model() as model:
        kernel, mean, sigma0, sigma1 = add_parameters(inputs, response, model_spec, design)
        X = model["X"]
        y = model["response"] - mean
        assert sigma1 is not None
        rate = pm.Beta("outlier_rate", *OUTLIER_RATE_PRIOR)
        whitened = pm.Normal("whitened", shape=model["response"].shape)
        inlier_variance = (1.0 - NUGGET_FRACTION) * sigma0**2
        variances = inlier_variance + pm.Data("guess", guess) * sigma1**2
        factor = pt.linalg.cholesky(kernel(X) + pt.diag(variances + NUGGET_FRACTION * sigma0**2))
        gain = pt.linalg.solve_triangular(factor, pt.diag(variances), lower=True)
        innovations = gain @ (y / variances)
        posterior_factor = pt.linalg.cholesky(pt.diag(variances) - gain.T @ gain)
        residual = innovations @ gain - posterior_factor @ whitened
        inlier = pt.log1p(-rate) + _build_normal_logp(residual, inlier_variance)
        outlier = pt.log(rate) + _build_normal_logp(residual, inlier_variance + sigma1**2)
        # By Bayes' rule under `variances`, f's prior times the Jacobian of the whitening is
        # N(whitened) · p(y) / p(y | f), so the nearly singular kernel is never inverted.
        marginal = _build_normal_logp(innovations, 1.0).sum() - pt.log(pt.diagonal(factor)).sum()
        correction = pt.logaddexp(inlier, outlier) - _build_normal_logp(residual, variances)
        pm.Potential("likelihood", marginal + correction.sum())
    return Reference(model, model.replace_rvs_by_values([outlier - inlier])[0])


def compute_matching_multipliers(probability: Array, variance_ratio: float) -> Array:
    """Return the guess that gives each row its expected precision. `variance_ratio` is σ₁²/σ₀²."""
    precision = 1.0 - probability + probability / (1.0 + variance_ratio)
    return np.maximum(1.0 / precision - 1.0, 0.0) / variance_ratio


def _build_normal_logp(value: Tensor, variance: Tensor) -> Tensor:
    return -0.5 * (pt.log(2.0 * np.pi * variance) + value**2 / variance)
