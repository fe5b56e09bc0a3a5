"""Basis functions for the logarithm of the noise's standard deviation.

Each block depends on one variable: a predictor, or the level of the curve. Its columns are centered
and multiplied by `scale`, so its weights have standard normal priors and zero is constant noise.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.terms.clock import LocalClock

LEVEL_COLUMN = -1  # stands for the level of the curve in place of a predictor's index
_KNOT_COUNT = 49


@dataclass(frozen=True)
class CosineBlock:
    """The functions √2·cos(πku)/k, for k from 1 to `size`, of the variable's rank u in [0, 1]."""

    column: int
    scale: float
    size: int
    knots: tuple[float, ...]
    ranks: tuple[float, ...]  # at the knots

    def evaluate(self, values: Tensor, math_module: Any = np) -> Tensor:
        """`math_module` is NumPy or PyTensor."""
        orders = np.arange(1, self.size + 1)
        ranks = math_module.interp(values, np.array(self.knots), np.array(self.ranks))
        return math_module.cos(np.pi * ranks[:, None] * orders) * (
            self.scale * math.sqrt(2.0) / orders
        )


@dataclass(frozen=True)
class CategoryBlock:
    """One indicator for each category, minus its frequency. An unseen category has only zeros."""

    column: int
    scale: float
    frequencies: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.frequencies)

    def evaluate(self, values: Array) -> Array:
        indicators = values[:, None] == np.arange(self.size)
        is_seen = indicators.any(axis=1, keepdims=True)
        return self.scale * is_seen * (indicators - np.array(self.frequencies))


@dataclass(frozen=True)
class PhaseBlock:
    """The sine and the cosine of each harmonic k of a season, over k."""

    column: int
    scale: float
    size: int  # twice the number of harmonics
    period: float
    clock: LocalClock

    def evaluate(self, values: Array) -> Array:
        orders = np.arange(1, self.size // 2 + 1)
        angles = (2.0 * np.pi / self.period) * self.clock.convert_times(values)[:, None] * orders
        return np.hstack((np.sin(angles) / orders, np.cos(angles) / orders)) * self.scale


type NoiseBlock = CosineBlock | CategoryBlock | PhaseBlock


def fit_cosine_block(
    column: int, values: Array, size: int, scale: float, uncertainty: Array | None = None
) -> CosineBlock:
    """Tabulate the ranks of `values`, each smoothed over its `uncertainty` if that is given.

    A row's leave-one-out level falls slightly as its own response rises. On a flat curve, exact
    ranks would therefore reveal the response; smoothed ranks do not.
    """
    order = np.argsort(values, kind="stable")
    rows = order[np.linspace(0, len(order) - 1, _KNOT_COUNT).round().astype(int)]
    knots = np.unique(values[rows])
    differences = knots[:, None] - values[rows]
    if uncertainty is None:
        steps = np.heaviside(differences, 0.5)
    else:
        steps = ndtr(differences / np.maximum(uncertainty[rows], np.finfo(float).tiny ** 0.5))
    size = max(min(size, len(knots) - 1), 1)
    return CosineBlock(column, scale, size, tuple(knots.tolist()), tuple(steps.mean(1).tolist()))


def fit_category_block(column: int, codes: Array, count: int, scale: float) -> CategoryBlock:
    frequencies = np.bincount(codes.astype(int), minlength=count) / len(codes)
    return CategoryBlock(column, scale, tuple(frequencies.tolist()))


def evaluate_blocks(blocks: tuple[NoiseBlock, ...], inputs: Array, levels: Array) -> Array:
    """Return the basis, with one row for each row of `inputs`."""
    columns = [
        block.evaluate(levels if block.column == LEVEL_COLUMN else inputs[:, block.column])
        for block in blocks
    ]
    return np.hstack([np.empty((len(inputs), 0)), *columns])
