"""Compare the ESS per second of `gpoutlier.steps()` and of NUTS with `BinaryGibbsMetropolis`.

Both sample the model of examples/periodic_trend.py on one core. The metric is the lowest bulk ESS
of any parameter or the outlier count, divided by the CPU seconds of warm-up and sampling.
Compilation is excluded from both.
"""

import argparse
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from threadpoolctl import threadpool_limits

import gpoutlier
from gpoutlier.analysis.commands.parser import create_integer_parser
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.results.diagnostics import compute_worst_diagnostics
from gpoutlier.analysis.tables.atomic_output import stage_directory

EXAMPLE_PATH = Path(__file__).parents[1] / "examples" / "periodic_trend.py"
CHAIN_COUNT = 2
CUSTOM_DRAW_MULTIPLIER = 6


def build_baseline_steps() -> list[Any]:
    """Return the indicator step. PyMC adds NUTS for the other variables, with its defaults."""
    return [pm.BinaryGibbsMetropolis([pm.modelcontext(None)["o"]])]


def measure_sampler(build_steps: Callable[[], Any], tune: int, draws: int) -> dict[str, float]:
    options = {"cores": 1, "random_seed": 1, "compute_convergence_checks": False, "quiet": True}
    pm.sample(2, tune=tune // 8, chains=1, step=build_steps(), **options)  # This compiles.
    timestamps = []
    idata = pm.sample(
        draws,
        tune=tune,
        chains=CHAIN_COUNT,
        step=build_steps(),
        callback=lambda trace, draw: timestamps.append(time.process_time()),
        **options,
    )
    posterior = idata["posterior"]
    names = [name for name in posterior.data_vars if name != "o"]
    parameters = np.stack([posterior[name].values for name in names], axis=-1)
    diagnostics = compute_worst_diagnostics(parameters, posterior["o"].values.sum(axis=-1))
    total_seconds = timestamps[-1] - timestamps[0]
    sampling_seconds = np.ptp(np.reshape(timestamps, (CHAIN_COUNT, -1))[:, tune:], axis=1).sum()
    return {
        "tune": tune,
        "draws": draws,
        "seconds": total_seconds,
        "lowest_ess": diagnostics.ess_bulk,
        "largest_r_hat": diagnostics.r_hat,
        "ess_per_second": diagnostics.ess_bulk / total_seconds,
        "ess_per_second_after_warm_up": diagnostics.ess_bulk / sampling_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument("--rows", type=create_integer_parser(20), default=200, help="default: 200")
    parser.add_argument(
        "--draws",
        type=create_integer_parser(20),
        default=125,
        help="for each of NUTS's two chains, after as many in warm-up (default: 125); the custom "
        f"steps take {CUSTOM_DRAW_MULTIPLIER} times as many",
    )
    arguments = parser.parse_args()
    example = runpy.run_path(str(EXAMPLE_PATH))
    years, readings, _ = example["simulate_series"](arguments.rows)
    model = example["build_model"](years, readings)
    baseline_draws = arguments.draws
    custom_draws = CUSTOM_DRAW_MULTIPLIER * baseline_draws
    with stage_directory(arguments.out) as staging_directory, threadpool_limits(1), model:
        custom = measure_sampler(gpoutlier.steps, custom_draws, custom_draws)
        baseline = measure_sampler(build_baseline_steps, baseline_draws, baseline_draws)
        rows = {"gpoutlier.steps()": custom, "NUTS + BinaryGibbsMetropolis": baseline}
        table = pd.DataFrame.from_dict(rows, orient="index").reset_index(names="sampler")
        table.to_csv(staging_directory / "own_model.csv", index=False)
    speedup = custom["ess_per_second"] / baseline["ess_per_second"]
    print(format_table(table))
    print(f"gpoutlier.steps() gives {speedup:.1f} times the effective draws per second.")


if __name__ == "__main__":
    main()
