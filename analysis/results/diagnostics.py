"""Convergence diagnostics, computed as `az.summary` computes them."""

import math
from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array

MAX_R_HAT = 1.01
MIN_ESS = 400
_MIN_DRAWS = 8
_TAIL_PROBABILITY = (1.0 - 0.89) / 2.0  # each tail of ArviZ's default 89% interval


class ConvergenceWarning(UserWarning):
    """A result comes from chains that have not converged."""


class Diagnostics(NamedTuple):
    ess_bulk: float
    ess_tail: float
    r_hat: float

    @property
    def is_converged(self) -> bool:
        return self.r_hat <= MAX_R_HAT and min(self.ess_bulk, self.ess_tail) >= MIN_ESS


def compute_diagnostics(draws: Array) -> Diagnostics:
    """Diagnose one quantity, by chain and draw. A constant one gives NaN, not ArviZ's ESS = N."""
    if draws.shape[1] < _MIN_DRAWS or np.ptp(draws) == 0:
        return Diagnostics(math.nan, math.nan, math.nan)
    from arviz_stats.base import array_stats  # slow to import, and `predict` never needs it

    draws = draws.astype(float)
    axes = {"chain_axis": 0, "draw_axis": 1}
    # R-hat needs two chains, so a single chain is split in two.
    halves = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        return Diagnostics(
            float(array_stats.ess(draws, method="bulk", **axes)),
            float(array_stats.ess(draws, method="tail", prob=_TAIL_PROBABILITY, **axes)),
            float(array_stats.rhat(halves, method="rank", **axes)),
        )


def compute_worst_diagnostics(parameters: Array, outlier_counts: Array) -> Diagnostics:
    """Take the worst over the parameters (last axis) and, unless it is constant, the count."""
    quantities = list(np.moveaxis(parameters, -1, 0))
    if np.ptp(outlier_counts):
        quantities.append(outlier_counts)
    bulk, tail, r_hat = np.array([compute_diagnostics(draws) for draws in quantities]).T
    return Diagnostics(float(bulk.min()), float(tail.min()), float(r_hat.max()))


def format_diagnostics(diagnostics: Diagnostics) -> str:
    if math.isnan(diagnostics.ess_bulk):
        return "too few distinct draws to judge"
    ess = min(diagnostics.ess_bulk, diagnostics.ess_tail)
    return f"largest R-hat {diagnostics.r_hat:.3f}, smallest effective sample size {ess:,.0f}"
