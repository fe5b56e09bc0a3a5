"""Run the study of proposal efficiency, and write and print its results."""

import json
import logging
from pathlib import Path

import pandas as pd

from gpoutlier.analysis.parallel.result_cache import CACHE_DIRECTORY_NAME, discard_unused_results
from gpoutlier.analysis.parallel.task_runner import run_tasks
from gpoutlier.analysis.studies.proposal_efficiency.experiment import (
    DEFAULT_DESIGN,
    StudyDesign,
    measure_sampler,
)
from gpoutlier.analysis.studies.proposal_efficiency.report import build_report, format_conclusions
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.errors import InputError

logger = logging.getLogger(__name__)

TABLE_FILE = "study.csv"
DEFAULT_REPLICATION_COUNT = 6


def run_efficiency_study(
    output_directory: Path,
    replication_count: int | None,
    seed: int,
    cores: int | None = None,
    scheduler: str | None = None,
    design: StudyDesign = DEFAULT_DESIGN,
) -> pd.DataFrame:
    """Return the contents of study.csv, reusing the runs that an earlier call cached."""
    points = list(design.list_tasks(seed, replication_count or DEFAULT_REPLICATION_COUNT))
    # The longest tasks start first, so that no worker is idle at the end.
    tasks = sorted({task for *_, task in points}, key=lambda task: task.setting, reverse=True)
    cache_directory = output_directory / CACHE_DIRECTORY_NAME
    with stage_directory(output_directory) as staging_directory:
        logger.info("Measuring %s runs.", f"{len(tasks):,}")
        outcomes = run_tasks(measure_sampler, tasks, cache_directory, cores, scheduler)
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise InputError(
                f"{len(errors):,} of {len(tasks):,} runs failed, the first with: {errors[0]} Run "
                "the same command again to retry only those."
            )
        outcomes_by_task = dict(zip(tasks, outcomes, strict=True))
        runs = pd.DataFrame(
            {"factor": factor, "value": value, "replication": task.replication, **record}
            for factor, value, task in points
            for record in json.loads(outcomes_by_task[task].read())
        )
        write_csv(runs, staging_directory / TABLE_FILE)
        build_report(runs, design, seed).write(staging_directory / "report.html")
    discard_unused_results(cache_directory, outcomes)
    print(*format_conclusions(runs), sep="\n\n")
    print(f"\nWrote report.html and {TABLE_FILE} to {output_directory}.")
    return runs
