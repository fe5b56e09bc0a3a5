"""Time `mcmc_routine` and SciPy's `dual_annealing` to within ε of a least-squares solution.

Every method starts at β = 0 on the same O(p²) energy. A first run finds the evaluation at which the
best β reaches ε. The same seed is then timed for exactly that many evaluations, so monitoring adds
no cost. An untimed pilot search selects SciPy's settings for each ε.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import dual_annealing
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.commands.parser import create_integer_parser
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.studies.annealing_schedules.experiment import (
    COLUMN_COUNT,
    SCHEDULES,
    Regression,
    compute_hitting_times,
    compute_proposal_scale,
    measure_step_cost,
    summarize_hitting_times,
)
from gpoutlier.analysis.studies.annealing_schedules.report import format_step_cost
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.custom_steps.monte_carlo.simulated_annealing import (
    Energy,
    LeastSquaresEnergy,
    mcmc_routine,
)
from gpoutlier.models.array_types import Array

# An optimizer maps a seed and an evaluation count to each record's evaluation number and β.
type Optimizer = Callable[[int, int], tuple[Array, Array]]
type ScipySettings = dict[str, float]

TOLERANCES = np.array([1e-1, 1e-2, 1e-4, 1e-6])
MAX_EVALUATIONS = 40_000
MAX_PILOT_EVALUATIONS = 20_000
SCIPY_SETTINGS_GRID = {
    "visit": (1.5, 2.0, 2.3, 2.62, 2.75),
    "initial_temp": (0.001, 0.01, 0.1, 1.0),
    "accept": (-5.0, -1000.0),
}
CANDIDATE_COUNT = 3
PILOT_SEEDS = (0,)
VALIDATION_SEEDS = (1, 2, 3)
FIRST_TIMED_SEED = 4


def run_mcmc_routine(
    energy: Energy, seed: int, evaluation_count: int, *, tunes_scale: bool
) -> tuple[Array, Array]:
    temperatures = SCHEDULES["T0*exp(-ck)"](np.arange(1, evaluation_count + 1))
    scale = None if tunes_scale else compute_proposal_scale(temperatures)
    chain = mcmc_routine(
        energy, np.zeros(COLUMN_COUNT), temperatures, evaluation_count, scale=scale, seed=seed
    )
    return chain.record_steps, chain.record_betas


def run_dual_annealing(
    energy: Energy, settings: ScipySettings, seed: int, evaluation_count: int
) -> tuple[Array, Array]:
    start = np.zeros(COLUMN_COUNT)
    call_count = 0
    record_steps = [0]
    record_betas = [start]

    def evaluate_energy(beta: Array) -> float:
        nonlocal call_count
        call_count += 1
        return energy(beta)

    def append_record(beta: Array, value: float, context: int) -> None:
        record_steps.append(call_count)
        record_betas.append(beta)

    dual_annealing(
        evaluate_energy,
        [(-5, 5)] * COLUMN_COUNT,
        x0=start,
        no_local_search=True,
        maxiter=evaluation_count,
        maxfun=evaluation_count,
        restart_temp_ratio=1e-300,  # The energy has one minimum, so a restart cannot help.
        callback=append_record,
        rng=seed,
        **settings,
    )
    return np.array(record_steps), np.array(record_betas)


def rank_settings(
    regression: Regression, grid: list[ScipySettings], seeds: tuple[int, ...], evaluation_count: int
) -> Array:
    """Return, for each ε, the indices of `grid` sorted by hitting time and then final distance."""
    hitting_times = np.zeros((len(TOLERANCES), len(grid)))
    final_distances = np.zeros(len(grid))
    for (index, settings), seed in itertools.product(enumerate(grid), seeds):
        steps, betas = run_dual_annealing(regression.energy, settings, seed, evaluation_count)
        distances = regression.compute_distances(betas)
        hitting_times[:, index] += compute_hitting_times(steps, distances, TOLERANCES)
        final_distances[index] += distances[-1]
    return np.array([np.lexsort((final_distances, row)) for row in hitting_times])


def tune_dual_annealing(regression: Regression) -> list[ScipySettings]:
    """Return the best settings for each ε. One seed is noisy, so more seeds rank the best few."""
    combinations = itertools.product(*SCIPY_SETTINGS_GRID.values())
    grid = [dict(zip(SCIPY_SETTINGS_GRID, values, strict=True)) for values in combinations]
    pilot_rankings = rank_settings(regression, grid, PILOT_SEEDS, MAX_PILOT_EVALUATIONS)
    candidates = [grid[index] for index in np.unique(pilot_rankings[:, :CANDIDATE_COUNT])]
    rankings = rank_settings(regression, candidates, VALIDATION_SEEDS, MAX_EVALUATIONS)
    return [candidates[ranking[0]] for ranking in rankings]


def measure_optimizer(
    regression: Regression, optimizer: Optimizer, tolerance: float, run_count: int
) -> dict[str, float]:
    hitting_times = []
    seconds = []
    for seed in range(FIRST_TIMED_SEED, FIRST_TIMED_SEED + run_count):
        steps, betas = optimizer(seed, MAX_EVALUATIONS)
        distances = regression.compute_distances(betas)
        (hitting_time,) = compute_hitting_times(steps, distances, np.array([tolerance]))
        hitting_times.append([hitting_time])
        start_time = time.perf_counter()
        optimizer(seed, int(min(hitting_time, MAX_EVALUATIONS)))
        seconds.append(time.perf_counter() - start_time)
    summary = summarize_hitting_times(np.array(hitting_times), MAX_EVALUATIONS)
    return {
        "mean_ms": 1e3 * float(np.mean(seconds)),
        "standard_error_ms": 1e3 * np.std(seconds, ddof=1) / np.sqrt(run_count),
        "mean_evaluations": summary["mean_steps"][0],
        "runs": run_count,
        "censored": summary["censored"][0],
    }


def build_optimizers(
    energy: LeastSquaresEnergy, settings: ScipySettings
) -> dict[tuple[str, str], Optimizer]:
    """Map each method's name and the description of its settings to the optimizer."""
    description = " ".join(f"{name}={value:g}" for name, value in settings.items())
    run_scheduled = partial(run_mcmc_routine, tunes_scale=False)
    run_tuned = partial(run_mcmc_routine, tunes_scale=True)
    return {
        ("mcmc_routine, compiled", "scale from T"): partial(run_scheduled, energy),
        ("mcmc_routine, compiled", "tuned scale"): partial(run_tuned, energy),
        # A bound method is not a LeastSquaresEnergy, so it selects the interpreted loop.
        ("mcmc_routine, interpreted", "tuned scale"): partial(run_tuned, energy.__call__),
        ("dual_annealing", description): partial(run_dual_annealing, energy, settings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument("--runs", type=create_integer_parser(2), default=5, help="default: 5")
    arguments = parser.parse_args()
    with stage_directory(arguments.out) as staging_directory, threadpool_limits(1):
        regression = Regression.simulate(np.random.default_rng(0))
        rows = []
        for tolerance, settings in zip(TOLERANCES, tune_dual_annealing(regression), strict=True):
            optimizers = build_optimizers(regression.energy, settings)
            for (name, description), optimizer in optimizers.items():
                labels = {"epsilon": tolerance, "method": name, "settings": description}
                metrics = measure_optimizer(regression, optimizer, tolerance, arguments.runs)
                rows.append(labels | metrics)
        table = pd.DataFrame(rows)
        table.to_csv(staging_directory / "annealing.csv", index=False)
        print(format_table(table))
        print(
            f"A censored run counts as {MAX_EVALUATIONS:,} evaluations, making its means lower "
            "bounds."
        )
        print(format_step_cost(*measure_step_cost(regression)))


if __name__ == "__main__":
    main()
