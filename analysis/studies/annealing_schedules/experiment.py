"""Measure the steps that each cooling schedule needs to reach a least-squares solution."""

import math
import timeit
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gpoutlier.custom_steps.monte_carlo.simulated_annealing import (
    AnnealingResult,
    LeastSquaresEnergy,
    mcmc_routine,
)
from gpoutlier.models.array_types import Array

ROW_COUNT = 2**15
COLUMN_COUNT = 30
NOISE_VARIANCE = 0.1
TOLERANCES = np.array([1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6])
INITIAL_TEMPERATURE = 10.0
COOLING_RATE = 0.002
SCHEDULES = {
    "T0/log(k+1)": lambda k: INITIAL_TEMPERATURE / np.log(k + 1),
    "T0/k": lambda k: INITIAL_TEMPERATURE / k,
    "T0*exp(-ck)": lambda k: INITIAL_TEMPERATURE * np.exp(-COOLING_RATE * k),
}
_OPTIMAL_RANDOM_WALK_SCALE = 2.38
_TIMED_STEP_COUNT = 20_000
_TIMED_PRODUCT_COUNT = 10
_TIMING_REPEAT_COUNT = 5


@dataclass(frozen=True, eq=False)
class Regression:
    """A least-squares regression. `solution` is used only to evaluate finished chains."""

    X: Array
    energy: LeastSquaresEnergy
    solution: Array

    @classmethod
    def simulate(cls, rng: np.random.Generator) -> Self:
        X = rng.standard_normal((ROW_COUNT, COLUMN_COUNT))
        coefficients = rng.standard_normal(COLUMN_COUNT)
        y = X @ coefficients + rng.normal(0, math.sqrt(NOISE_VARIANCE), ROW_COUNT)
        return cls(X, LeastSquaresEnergy(X, y), np.linalg.lstsq(X, y)[0])

    def compute_distances(self, betas: Array) -> Array:
        """Return the Euclidean distance of each row of `betas` from the solution."""
        return np.linalg.norm(betas - self.solution, axis=-1)


class ExperimentResult(NamedTuple):
    summary: pd.DataFrame  # There is one row per schedule and tolerance.
    runs: pd.DataFrame  # There is one row per schedule, run and tolerance.
    example_chains: dict[str, AnnealingResult]  # Each schedule maps to its last run.
    run_count: int
    step_count: int


def compute_proposal_scale(temperature: Array) -> Array:
    """Return the optimal random-walk scale for exp(-E/T), without using the solution."""
    variance = temperature * math.sqrt(ROW_COUNT * NOISE_VARIANCE) / ROW_COUNT
    return _OPTIMAL_RANDOM_WALK_SCALE * np.sqrt(variance / COLUMN_COUNT)


def compute_hitting_times(steps: Array, distances: Array, tolerances: Array) -> Array:
    """Return the first step with a distance below each tolerance, or infinity if there is none."""
    is_within_tolerance = distances[:, None] < tolerances
    return np.where(is_within_tolerance, steps[:, None], np.inf).min(axis=0, initial=np.inf)


def summarize_hitting_times(hitting_times: Array, step_count: int) -> dict[str, Array]:
    """Summarize each column of a (run, tolerance) array.

    A censored run counts as `step_count` steps, which makes the mean a lower bound.
    """
    run_count = len(hitting_times)
    clipped_times = np.minimum(hitting_times, step_count)
    censored_counts = np.isinf(hitting_times).sum(axis=0)
    return {
        "mean_steps": clipped_times.mean(axis=0),
        "standard_error": clipped_times.std(axis=0, ddof=1) / math.sqrt(run_count),
        "runs": np.full_like(censored_counts, run_count),
        "censored": censored_counts,
        "mean_is_lower_bound": censored_counts > 0,
    }


def run_experiment(
    regression: Regression, run_count: int, step_count: int, rng: np.random.Generator
) -> ExperimentResult:
    """Run `run_count` chains of `step_count` steps for each schedule."""
    summary_tables = []
    run_tables = []
    example_chains = {}
    start = np.zeros(COLUMN_COUNT)
    for name, schedule in SCHEDULES.items():
        temperatures = schedule(np.arange(1, step_count + 1))
        scales = compute_proposal_scale(temperatures)
        labels = {"schedule": name, "epsilon": TOLERANCES}
        hitting_times = np.empty((run_count, len(TOLERANCES)))
        for run_index, run_rng in enumerate(rng.spawn(run_count)):
            chain = mcmc_routine(
                regression.energy, start, temperatures, step_count, scale=scales, seed=run_rng
            )
            example_chains[name] = chain
            distances = regression.compute_distances(chain.record_betas)
            run_times = compute_hitting_times(chain.record_steps, distances, TOLERANCES)
            hitting_times[run_index] = run_times
            run_columns = {
                "run": run_index,
                "steps": np.minimum(run_times, step_count).astype(int),
                "censored": np.isinf(run_times),
            }
            run_tables.append(pd.DataFrame(labels | run_columns))
        summary_columns = summarize_hitting_times(hitting_times, step_count)
        summary_tables.append(pd.DataFrame(labels | summary_columns))
    return ExperimentResult(
        summary=pd.concat(summary_tables, ignore_index=True),
        runs=pd.concat(run_tables, ignore_index=True),
        example_chains=example_chains,
        run_count=run_count,
        step_count=step_count,
    )


def measure_step_cost(regression: Regression) -> tuple[float, float]:
    """Return the seconds for one compiled step, with its random draws, and for one product Xβ."""
    start = np.zeros(COLUMN_COUNT)
    temperatures = SCHEDULES["T0/k"](np.arange(1, _TIMED_STEP_COUNT + 1))
    scales = compute_proposal_scale(temperatures)

    def run_chain() -> None:
        mcmc_routine(
            regression.energy, start, temperatures, _TIMED_STEP_COUNT, scale=scales, seed=0
        )

    def compute_product() -> Array:
        return regression.X @ regression.solution

    chain_seconds = min(timeit.repeat(run_chain, number=1, repeat=_TIMING_REPEAT_COUNT))
    product_seconds = min(
        timeit.repeat(compute_product, number=_TIMED_PRODUCT_COUNT, repeat=_TIMING_REPEAT_COUNT)
    )
    return chain_seconds / _TIMED_STEP_COUNT, product_seconds / _TIMED_PRODUCT_COUNT
