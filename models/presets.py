"""The built-in models, made of the same parts as a user-defined model."""

import math
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.distributions import OutlierGP, OutlierIndicators
from gpoutlier.models.graph.model_inspection import set_recorded_variables
from gpoutlier.models.kernels.additive import LOG_ADDITIVE
from gpoutlier.models.kernels.basis import LOG_DRIFT, LOG_SEASON, LOG_SEASON_DECAY, SeriesTerms
from gpoutlier.models.kernels.linear import LOG_LINEAR
from gpoutlier.models.kernels.pymc_kernel import KernelSum
from gpoutlier.models.noise_models import OutlierMixtureNoise, StudentTNoise
from gpoutlier.models.specification import (
    CONSTANT_VARIANCE,
    NOISE_WEIGHTS,
    OFFSET_WEIGHTS,
    OUTLIER_RATE_PRIOR,
    POWER,
    ModelSpec,
)
from gpoutlier.models.terms.extension import (
    MIN_NOISE_TO_SIGNAL,
    ModelExtension,
    RowDesign,
    compute_row_variances,
)
from gpoutlier.models.terms.power_transform import POWER_PRIOR, ResponseParts, apply_power
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN

# The free variables by role, under either preset.
SCALE_VARIABLES = ("log_rho",)
INLIER_NOISE_VARIABLES = ("log_sigma0", "log_free_noise")
OUTLIER_NOISE_VARIABLES = ("log_sigma1", "log_outlier_excess")

_OPTIONAL_KERNEL_VARIABLES = (
    LOG_LINEAR.name,
    LOG_ADDITIVE,
    LOG_SEASON,
    LOG_SEASON_DECAY,
    LOG_DRIFT.name,
)
_OTHER_OPTIONAL_VARIABLES = (NOISE_WEIGHTS, OFFSET_WEIGHTS, POWER.name, LEVEL_SHIFT, OUTLIER_RUN)
_BULK_QUANTILES = (0.05, 0.95)


class PresetParameters(NamedTuple):
    kernel: KernelSum
    mean: Tensor
    sigma0: Tensor
    sigma1: Tensor | None


def build_preset_model(
    inputs: Array, response: Array, model_spec: ModelSpec, design: RowDesign | None = None
) -> pm.Model:
    """The data are `pm.Data`, so one compiled graph serves every data set."""
    with pm.Model() as model:
        kernel, mean, sigma0, sigma1 = add_parameters(inputs, response, model_spec, design)
        y = model["response"]
        noise = {"sigma0": sigma0}
        match model_spec.noise_model:
            case OutlierMixtureNoise():
                indicators = OutlierIndicators("o", y.shape[0], *OUTLIER_RATE_PRIOR)
                pm.Deterministic("n_outliers", indicators.sum())
                noise |= {"sigma1": sigma1, "outliers": indicators}
            case StudentTNoise():
                half_nu = pm.Data("nu", model_spec.options.nu) / 2
                noise["scales"] = pm.InverseGamma("noise_scale", half_nu, half_nu, shape=y.shape)
        process = OutlierGP("y", model["X"], kernel, mean, observed=y, **noise)
    names = [
        *_list_kernel_variables(model_spec),
        *(spec.name for spec in model_spec.noise_model.parameter_specs),
    ]
    if model_spec.extension:
        names += _OTHER_OPTIONAL_VARIABLES
    row_names = ("transformed_response", "log_jacobians") if model_spec.extension else ()
    set_recorded_variables(process, names, row_names)
    return model


def add_parameters(
    inputs: Array, response: Array, model_spec: ModelSpec, design: RowDesign | None
) -> PresetParameters:
    """Add a preset's data and continuous variables to the model in context."""
    model = pm.modelcontext(None)
    pm.Data("X", inputs)
    pm.Data("response", response)
    mean = 0.0
    if model_spec.options.preset == "neal":
        sigma0, sigma1 = _add_neal_parameters(model_spec)
    else:
        inlier_variance, excess_variance = _add_auto_parameters(inputs, model_spec)
        if model_spec.extension:
            assert design is not None
            mean, inlier_variance = _add_extension(
                response, model_spec, model_spec.extension, design, inlier_variance
            )
        sigma0 = pt.sqrt(inlier_variance)
        sigma1 = None
        if excess_variance is not None:
            sigma1 = pt.sqrt(model["min_variance_ratio"] * inlier_variance + excess_variance)
    parameters = [pt.exp(model[name]) for name in _list_kernel_variables(model_spec)]
    if model_spec.extension:
        parameters += _add_event_indicators(model_spec)
    kernel = KernelSum(inputs.shape[1], model_spec.kernel_spec, CONSTANT_VARIANCE, parameters)
    return PresetParameters(kernel, mean, sigma0, sigma1)


def _list_kernel_variables(model_spec: ModelSpec) -> tuple[str, ...]:
    return "log_gamma", "log_rho", *(_OPTIONAL_KERNEL_VARIABLES if model_spec.extension else ())


def _add_neal_parameters(model_spec: ModelSpec) -> tuple[Tensor, Tensor | None]:
    """Return σ₀ and σ₁."""
    pm.Normal("log_gamma", 0, 3)
    pm.Normal("log_rho", 0, 3)
    sigma0 = pt.exp(pm.Normal("log_sigma0", -1, 3))
    if not isinstance(model_spec.noise_model, OutlierMixtureNoise):
        return sigma0, None
    return sigma0, pt.exp(pm.Normal("log_sigma1", 1, 3))


def _add_auto_parameters(inputs: Array, model_spec: ModelSpec) -> tuple[Tensor, Tensor | None]:
    """Return σ₀², and the part of σ₁² that is not a multiple of it."""
    log_gamma_prior = pm.Data("log_gamma_prior", np.array(_get_log_gamma_prior(model_spec)))
    gamma = pt.exp(pm.Normal("log_gamma", log_gamma_prior[0], log_gamma_prior[1]))
    log_rho_prior = pm.Data("log_rho_prior", _compute_log_rho_prior(inputs, model_spec))
    pm.Normal("log_rho", log_rho_prior[0], log_rho_prior[1], shape=log_rho_prior.shape[1])
    floor = pm.Data("noise_floor", model_spec.noise_floor)
    # This prior's tail falls as a power of σ₀. Precise data overrule it, but a flexible function
    # that could only absorb the noise does not drift towards zero.
    free_variance = pt.exp(2 * pm.Logistic("log_free_noise", -1.2, 0.6))
    inlier_variance = floor**2 + (MIN_NOISE_TO_SIGNAL * gamma) ** 2 + free_variance
    pm.Deterministic("log_sigma0", pt.log(inlier_variance) / 2)
    if not isinstance(model_spec.noise_model, OutlierMixtureNoise):
        return inlier_variance, None
    excess_variance = pt.exp(2 * pm.Normal("log_outlier_excess", 0.5, 1.5))
    min_ratio = pm.Data("min_variance_ratio", model_spec.min_outlier_ratio**2)
    outlier_variance = min_ratio * inlier_variance + excess_variance
    pm.Deterministic("log_sigma1", pt.log(outlier_variance) / 2)
    return inlier_variance, excess_variance


def _add_extension(
    response: Array,
    model_spec: ModelSpec,
    extension: ModelExtension,
    design: RowDesign,
    baseline_variance: Tensor,
) -> tuple[Tensor, Tensor]:
    """Return the mean and each row's ordinary noise variance.

    An absent term is a variable of length zero, so every combination shares one compiled graph.
    """
    model = pm.modelcontext(None)
    sizes = {spec.name: spec.size for spec in model_spec.parameter_specs}

    def add_normal(name: str, mean: float, sd: float) -> Tensor:
        size = pm.Data(f"{name}_size", np.array([sizes.get(name, 0)]))[0]
        return pm.Normal(name, mean, sd, shape=size)

    add_normal(LOG_LINEAR.name, -0.5, 1.0)
    add_normal(LOG_ADDITIVE, -1.5, 1.2)
    add_normal(LOG_SEASON, -0.7, 1.2)
    add_normal(LOG_SEASON_DECAY, 0.2, 0.6)
    add_normal(LOG_DRIFT.name, -2.0, 1.2)
    noise_weights = add_normal(NOISE_WEIGHTS, 0.0, 1.0)
    offset_weights = add_normal(OFFSET_WEIGHTS, 0.0, 1.0)
    power = 1.0 + (add_normal(POWER.name, *POWER_PRIOR) - 1.0).sum()

    design = RowDesign(*map(pm.Data, design._fields, design, strict=True))
    parts = extension.decompose_response(response)
    parts = ResponseParts(*map(pm.Data, parts._fields, parts, strict=True))
    transformed, log_jacobians = apply_power(parts, power, pt)
    pm.Deterministic("transformed_response", transformed)
    pm.Potential("log_jacobians", log_jacobians)
    # PyMC cannot observe a function of a parameter, so the transform enters through the mean.
    mean = model["response"] - transformed + pt.dot(design.offset_basis, offset_weights)
    gamma = pt.exp(model["log_gamma"])
    return mean, compute_row_variances(design, baseline_variance, gamma, noise_weights, power, pt)


def _add_event_indicators(model_spec: ModelSpec) -> list[Tensor]:
    """Return the indicators of shifts and of runs, which may be empty. `steps` reads their windows.

    A run has the prior odds of two steps.
    """
    terms = model_spec.series_terms or SeriesTerms(0)
    priors = {
        LEVEL_SHIFT: np.full(len(terms.shift_times), terms.shift_log_odds),
        OUTLIER_RUN: np.full(len(terms.run_spans), 2.0 * terms.shift_log_odds),
    }
    variables = []
    for name, values in priors.items():
        log_odds = pm.Data(f"{name}_log_odds", values)
        variables.append(pm.Bernoulli(name, logit_p=log_odds, shape=log_odds.shape))
        variables[-1].tag.shift_windows = terms.shift_windows
    return variables


def compute_log_rho_range(inputs: Array) -> tuple[float, float]:
    """Return log ρ for a length scale that spans the inputs, and for one equal to their spacing."""
    row_count, predictor_count = inputs.shape
    span = float(np.linalg.norm(np.ptp(inputs, axis=0)))
    if span == 0.0:
        return -1.0, 1.0
    if predictor_count > 1:
        bulk = np.linalg.norm(np.diff(np.quantile(inputs, _BULK_QUANTILES, axis=0), axis=0))
        span = min(span, 2.0 * float(bulk)) or span
        spacing = 0.5 * span / row_count ** (1.0 / predictor_count)
        return -math.log(2.0 * span), -math.log(spacing)
    return -math.log(span), -math.log(np.median(np.diff(np.unique(inputs))))


def _get_log_gamma_prior(model_spec: ModelSpec) -> tuple[float, float]:
    """Beside additive terms, a free γ would let the two kinds of term trade places slowly."""
    return (0.3, 0.4) if model_spec.has_additive_terms else (0.5, 1.5)


def _compute_log_rho_prior(inputs: Array, model_spec: ModelSpec) -> Array:
    """Return the prior means and standard deviations, with one column for each ρ."""
    columns = model_spec.kernel_columns
    prior = np.tile([[-1.4 - 0.5 * math.log(len(columns))], [1.5]], len(columns))
    if model_spec.has_additive_terms:
        prior[1] = 1.2
    if len(numeric := model_spec.curve_columns) == 1:
        lower, upper = compute_log_rho_range(inputs[:, numeric])
        mean = (2.0 * lower + upper) / 3.0
        prior[:, columns.index(numeric[0])] = mean, max((upper - lower) / 3.0, 1.0)
    return prior
