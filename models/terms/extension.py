"""The optional terms of preset `auto`, and the row-wise formulas that they add.

The formulas take NumPy or PyTensor as `math`, so the graph and a saved fit share them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.terms.noise_basis import CategoryBlock, NoiseBlock, evaluate_blocks
from gpoutlier.models.terms.power_transform import PowerTransform, ResponseParts, decompose_identity

MIN_NOISE_TO_SIGNAL = 3e-6  # below this ratio, rounding error would define the likelihood
OUTLIER_RATIO = 8.0  # the minimum σ₁/σ₀, so that the outliers do not merely model heavy tails
RARE_OUTLIER_RATIO = 4.0  # the minimum where the outliers are too rare to be heavy tails


class RowCovariates(NamedTuple):
    """Per-row values that the noise depends on, in the units of the scaled response."""

    levels: Array  # an estimate of the curve that does not use the row's own response
    errors: Array  # the known standard errors, or zeros


class RowDesign(NamedTuple):
    """The functions of the rows that no parameter changes. They are arrays or tensors."""

    noise_basis: Tensor
    offset_basis: Tensor
    known_variances: Tensor
    level_log_ratios: Tensor


@dataclass(frozen=True)
class ModelExtension:
    has_additive_terms: bool = False
    noise_blocks: tuple[NoiseBlock, ...] = ()
    offset_blocks: tuple[CategoryBlock, ...] = ()  # for categories that are not in the kernel
    transform: PowerTransform | None = None
    rounding_sd: float = 0.0

    def decompose_response(self, response: Array) -> ResponseParts:
        if self.transform is None:
            return decompose_identity(response)
        return self.transform.decompose(response)

    def build_offset_basis(self, inputs: Array) -> Array:
        return evaluate_blocks(self.offset_blocks, inputs, np.empty(0))

    def compute_unseen_offset_variance(self, inputs: Array) -> Array | float:
        """Return the prior variance of the offsets of categories that the fit has not seen."""
        return sum(block.scale**2 * (inputs[:, block.column] < 0) for block in self.offset_blocks)

    def build_design(self, inputs: Array, covariates: RowCovariates) -> RowDesign:
        level_parts = self.decompose_response(covariates.levels)
        known_variances = covariates.errors**2 + self.rounding_sd**2
        return RowDesign(
            evaluate_blocks(self.noise_blocks, inputs, covariates.levels),
            self.build_offset_basis(inputs),
            known_variances * np.exp(2.0 * level_parts.coefficients[1]),
            level_parts.log_ratio,
        )


def compute_row_variances(
    design: RowDesign,
    baseline_variance: Tensor,
    gamma: Tensor,
    noise_weights: Tensor,
    power: Tensor,
    math: Any = np,
) -> Tensor:
    """Return each row's ordinary noise variance on the transformed scale.

    Known errors pass through the transform's slope at the row's level. The slope at its own
    response would let an outlier widen its own error bar.
    """
    varying = baseline_variance * math.exp(2.0 * math.dot(design.noise_basis, noise_weights))
    known = design.known_variances * math.exp(2.0 * (power - 1.0) * design.level_log_ratios)
    return varying + known + (MIN_NOISE_TO_SIGNAL * gamma) ** 2
