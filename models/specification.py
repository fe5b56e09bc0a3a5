"""A built-in model, described without PyMC so that a saved fit loads quickly."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.kernels.additive import AdditiveTerm
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.kernels.linear import LinearTerm
from gpoutlier.models.kernels.specification import KernelSpec, KernelTerm
from gpoutlier.models.kernels.stationary import LOG_GAMMA, CategoryStrides, StationaryTerm
from gpoutlier.models.noise_models import (
    LOG_SIGMA0,
    LOG_SIGMA1,
    OUTLIER_RATE_PRIOR,
    NoiseModel,
    get_noise_model,
)
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.parameters import ParameterSpec, Unit
from gpoutlier.models.terms.extension import (
    OUTLIER_RATIO,
    ModelExtension,
    RowDesign,
    compute_row_variances,
)
from gpoutlier.models.terms.noise_basis import NoiseBlock

__all__ = ["CONSTANT_VARIANCE", "OUTLIER_RATE_PRIOR", "ModelSpec", "SolverInputs"]

CONSTANT_VARIANCE = 100.0
POWER = ParameterSpec("power", "power of the response transform, λ", Unit.NONE)
NOISE_WEIGHTS = "noise_weight"
OFFSET_WEIGHTS = "offset_weight"

type Parameters = Mapping[str, Array]  # one recorded draw by name, in the model's units


class SolverInputs(NamedTuple):
    kernel_parameters: Array
    residual: Array
    variances: Array
    base_variance: Array
    variance_increment: Array


@dataclass(frozen=True)
class ModelSpec:
    options: ModelOptions
    predictor_count: int
    noise_floor: float = 0.0  # the minimum σ₀ under `auto`, in the model's units
    categorical_columns: tuple[int, ...] = ()
    has_kernel_categories: bool = True  # if not, they have no ρ, which keeps the O(n) solver
    extension: ModelExtension | None = None
    series_terms: SeriesTerms | None = None  # if these have a basis, there is an extension too
    category_strides: CategoryStrides = ()  # see `StationaryTerm`
    min_outlier_ratio: float = OUTLIER_RATIO  # of σ₁ to σ₀, under `auto`

    @cached_property
    def noise_model(self) -> NoiseModel:
        return get_noise_model(self.options.noise)

    @property
    def latent_prior(self) -> tuple[float, float]:
        return self.noise_model.get_latent_prior(self.options.nu)

    @property
    def numeric_columns(self) -> tuple[int, ...]:
        columns = range(self.predictor_count)
        return tuple(column for column in columns if column not in self.categorical_columns)

    @property
    def curve_columns(self) -> tuple[int, ...]:
        """The numeric columns of the stationary term, which exclude a series' covariates."""
        return tuple(each for each in self.numeric_columns if each not in self.covariate_columns)

    @property
    def covariate_columns(self) -> tuple[int, ...]:
        return self.series_terms.covariate_columns if self.series_terms else ()

    @property
    def is_series(self) -> bool:
        return len(self.curve_columns) == 1

    @property
    def has_additive_terms(self) -> bool:
        return bool(self.extension and self.extension.has_additive_terms)

    @property
    def has_category_curves(self) -> bool:
        has_scales = self.has_kernel_categories and self.categorical_columns
        return bool(has_scales or self.category_strides)

    @property
    def kernel_columns(self) -> tuple[int, ...]:
        if self.has_kernel_categories:
            return tuple(range(self.predictor_count))
        return self.curve_columns

    @cached_property
    def kernel_spec(self) -> KernelSpec:
        columns = self.kernel_columns
        categorical = self.categorical_columns if self.has_kernel_categories else ()
        terms: list[KernelTerm] = [
            StationaryTerm(
                self.options.kernel_name,
                columns,
                is_isotropic=self.options.preset == "neal",
                categorical_columns=categorical,
                category_strides=self.category_strides,
            )
        ]
        if self.has_additive_terms:
            terms.append(LinearTerm(columns, categorical_columns=categorical))
            terms.append(AdditiveTerm(self.numeric_columns))
        if self.series_terms and self.series_terms.has_basis:
            terms.append(self.series_terms)
        return KernelSpec(tuple(terms))

    @cached_property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """The continuous parameters."""
        specs = [spec for spec in self.kernel_spec.parameter_specs if not spec.is_indicator]
        specs += self.noise_model.parameter_specs
        if extension := self.extension:
            if blocks := extension.noise_blocks:
                label = "weight of a term of the log noise"
                specs.append(_build_weight_spec(NOISE_WEIGHTS, label, "noise_term", blocks))
            if blocks := extension.offset_blocks:
                label = "standardized offset of a category"
                specs.append(_build_weight_spec(OFFSET_WEIGHTS, label, "offset_term", blocks))
            if extension.transform:
                specs.append(POWER)
        return tuple(specs)

    @cached_property
    def recorded_specs(self) -> tuple[ParameterSpec, ...]:
        """The continuous parameters, and then the indicators of any shifts and runs."""
        indicators = (spec for spec in self.kernel_spec.parameter_specs if spec.is_indicator)
        return *self.parameter_specs, *indicators

    def select_continuous(self, flat: Array) -> Array:
        """Remove the indicators from the last axis of recorded parameters."""
        return flat[..., : sum(spec.size for spec in self.parameter_specs)]

    def split_parameters(self, flat: Array) -> dict[str, Array]:
        """Name the segments of the last axis of recorded parameters."""
        ends = np.cumsum([spec.size for spec in self.recorded_specs])
        assert ends[-1] == flat.shape[-1], "The recorded variables do not match their specs."
        names = (spec.name for spec in self.recorded_specs)
        return dict(zip(names, np.split(flat, ends[:-1], axis=-1), strict=True))

    def transform_response(self, response: Array, parameters: Parameters) -> tuple[Array, Array]:
        """Return the response on the scale of the Gaussian process, and the log Jacobian."""
        if self.extension and self.extension.transform:
            return self.extension.transform.apply(response, get_power(parameters))
        return response, np.zeros(1)

    def invert_response(self, transformed: Array, parameters: Parameters) -> Array:
        if self.extension and self.extension.transform:
            return self.extension.transform.invert(transformed, parameters[POWER.name])
        return transformed

    def compute_noise(
        self, parameters: Parameters, design: RowDesign | None
    ) -> tuple[Array, Array]:
        """Return the base variance and the variance increment. An extension needs `design`."""
        inlier = np.exp(np.ravel(parameters[LOG_SIGMA0.name])) ** 2
        outlier = np.exp(np.ravel(parameters.get(LOG_SIGMA1.name, -np.inf))) ** 2
        if design is not None:
            baseline = inlier
            gamma = np.exp(np.ravel(parameters[LOG_GAMMA.name]))
            weights = parameters.get(NOISE_WEIGHTS, EMPTY)
            inlier = compute_row_variances(design, baseline, gamma, weights, get_power(parameters))
            if LOG_SIGMA1.name in parameters:
                excess = np.maximum(outlier - self.min_outlier_ratio**2 * baseline, 0.0)
                outlier = self.min_outlier_ratio**2 * inlier + excess
        return self.noise_model.split_variance(inlier, outlier)

    def compute_solver_inputs(
        self,
        parameters: Parameters,
        latent: Array,
        response: Array,
        design: RowDesign | None = None,
    ) -> SolverInputs:
        """Evaluate, from one recorded draw, what the model's graph passes to the solver."""
        base_variance, increment = self.compute_noise(parameters, design)
        residual, _ = self.transform_response(response, parameters)
        if design is not None:
            residual = residual - design.offset_basis @ parameters.get(OFFSET_WEIGHTS, EMPTY)
        multipliers = self.noise_model.compute_multipliers(latent)
        return SolverInputs(
            self.kernel_spec.pack_parameters(CONSTANT_VARIANCE, parameters),
            residual,
            np.zeros(len(response)) + base_variance + multipliers * increment,
            base_variance,
            increment,
        )


def get_power(parameters: Parameters) -> float:
    return float(np.ravel(parameters.get(POWER.name, 1.0))[0])


def _build_weight_spec(
    name: str, label: str, dim: str, blocks: tuple[NoiseBlock, ...]
) -> ParameterSpec:
    columns = tuple(block.column for block in blocks for _ in range(block.size))
    return ParameterSpec(name, label, Unit.NONE, (dim,), columns)
