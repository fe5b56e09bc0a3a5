"""Run the cooling schedule comparison, and write and print its results."""

import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.studies.annealing_schedules.experiment import (
    Regression,
    measure_step_cost,
    run_experiment,
)
from gpoutlier.analysis.studies.annealing_schedules.report import (
    build_report,
    format_conclusion,
    format_step_cost,
)
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.models.errors import InputError

DEFAULT_RUN_COUNT = 20
DEFAULT_STEP_COUNT = 200_000
MAX_STEP_COUNT = 20_000_000  # A run allocates several arrays of this length.


def run_annealing_study(output_directory: Path, run_count: int, step_count: int, seed: int) -> None:
    """Write anneal.csv, runs.csv and report.html to `output_directory`, and print the summary."""
    if step_count > MAX_STEP_COUNT:
        raise InputError(
            f"--steps can be at most {MAX_STEP_COUNT:,}, because a run stores every energy."
        )
    with stage_directory(output_directory) as staging_directory, threadpool_limits(1):
        start_time = time.perf_counter()
        rng = np.random.default_rng(seed)
        regression = Regression.simulate(rng)
        result = run_experiment(regression, run_count, step_count, rng)
        elapsed_seconds = time.perf_counter() - start_time
        step_cost_text = format_step_cost(*measure_step_cost(regression))
        timing_text = f"The experiment took {elapsed_seconds:.1f} s. {step_cost_text}"
        result.summary.to_csv(staging_directory / "anneal.csv", index=False)
        result.runs.to_csv(staging_directory / "runs.csv", index=False)
        build_report(regression, result, timing_text).write(staging_directory / "report.html")
    print(format_table(result.summary))
    print(format_conclusion(result.summary, step_count))
    print(timing_text)
    print(f"Report: {output_directory / 'report.html'}")
