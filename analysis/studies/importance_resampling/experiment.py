"""Measure the convergence of importance resampling, and check that it keeps the weighted mean."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from gpoutlier.custom_steps.monte_carlo.importance_resampling import (
    RESAMPLING_METHODS,
    ResamplingResult,
    importance_resample,
    normalize_weights,
    resample_indices,
)
from gpoutlier.models.array_types import Array

TARGET = stats.Mixture(
    [stats.Normal(mu=-2.0, sigma=0.7), stats.Normal(mu=1.5, sigma=1.0)], weights=[0.3, 0.7]
)
PROPOSALS = {"wide": stats.Normal(mu=0.0, sigma=3.0), "narrow": stats.Normal(mu=0.0, sigma=0.4)}
MAX_RELIABLE_PARETO_K = 0.7
_CONVERGENCE_CASES = (("wide", "multinomial"), ("wide", "systematic"), ("narrow", "systematic"))


@dataclass(frozen=True)
class ResamplingConfig:
    """The sample sizes N and the repeat counts of the two experiments."""

    convergence_sizes: tuple[int, ...] = (100, 1_000, 10_000, 100_000)
    convergence_repeat_count: int = 10
    identity_sizes: tuple[int, ...] = (3, 10, 100)
    identity_repeat_count: int = 4_000


def resample_proposal(
    proposal_name: str, size: int, method: str, rng: np.random.Generator
) -> ResamplingResult:
    """Draw `size` samples from the named proposal, and resample them to follow the target."""
    proposal = PROPOSALS[proposal_name]
    samples = proposal.sample(size, rng=rng)
    return importance_resample(samples, TARGET.logpdf, proposal.logpdf, method=method, seed=rng)


def measure_convergence(config: ResamplingConfig, rng: np.random.Generator) -> pd.DataFrame:
    """Tabulate the Kolmogorov-Smirnov distance from the target and the diagnostics for each N."""
    rows = []
    for proposal_name, method in _CONVERGENCE_CASES:
        for size in config.convergence_sizes:
            results = [
                resample_proposal(proposal_name, size, method, rng)
                for _ in range(config.convergence_repeat_count)
            ]
            distances = np.array([_compute_ks_distance(result.samples) for result in results])
            rows.append(
                {
                    "proposal": proposal_name,
                    "method": method,
                    "N": size,
                    "ks_distance": distances.mean(),
                    "standard_error": _compute_standard_error(distances),
                    "ess": np.median([result.ess for result in results]),
                    "pareto_k": np.median([result.pareto_k for result in results]),
                }
            )
    return pd.DataFrame(rows)


def measure_identity(config: ResamplingConfig, rng: np.random.Generator) -> pd.DataFrame:
    """Estimate both sides of E[(1/N) Σh(Xᵢ)] = E[Σωᵢh(Yᵢ)] for h(x) = x²."""
    rows = []
    proposal = PROPOSALS["wide"]
    for size in config.identity_sizes:
        samples = proposal.sample((config.identity_repeat_count, size), rng=rng)
        squares = samples**2
        log_weights = TARGET.logpdf(samples) - proposal.logpdf(samples)
        weights = np.array([normalize_weights(row) for row in log_weights])
        weighted_means = (weights * squares).sum(axis=1)
        for method in RESAMPLING_METHODS:
            indices = np.array([resample_indices(row, size, rng, method) for row in log_weights])
            resampled_means = np.take_along_axis(squares, indices, axis=1).mean(axis=1)
            differences = resampled_means - weighted_means
            rows.append(
                {
                    "method": method,
                    "N": size,
                    "resampled_mean": resampled_means.mean(),
                    "weighted_mean": weighted_means.mean(),
                    "difference": differences.mean(),
                    "standard_error": _compute_standard_error(differences),
                    "target_mean": float(TARGET.moment(2)),
                }
            )
    return pd.DataFrame(rows)


def _compute_ks_distance(samples: Array) -> float:
    return float(stats.ks_1samp(samples, TARGET.cdf, method="asymp").statistic)


def _compute_standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / math.sqrt(len(values)))
