"""Run a calibration study, and write and print its results."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path

from gpoutlier.analysis.parallel.result_cache import CACHE_DIRECTORY_NAME, discard_unused_results
from gpoutlier.analysis.parallel.task_runner import run_tasks
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.studies.calibration.cases import CASES
from gpoutlier.analysis.studies.calibration.replication import (
    ReplicationTask,
    run_replication,
)
from gpoutlier.analysis.studies.calibration.report import build_report
from gpoutlier.analysis.studies.calibration.statistical_tests import ReplicationRecord
from gpoutlier.analysis.studies.calibration.summary import CalibrationResult
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.validation import require_choice

logger = logging.getLogger(__name__)


def run_calibration_study(
    output_directory: Path,
    case_names: Iterable[str],
    replication_count: int | None,
    seed: int,
    cores: int | None = None,
    scheduler: str | None = None,
) -> CalibrationResult:
    """Run `replication_count` replications of each case, reusing those cached by an earlier run.

    If `replication_count` is None, each case has its own default.
    """
    records: dict[str, list[ReplicationRecord]] = {
        require_choice("case", name, tuple(CASES)): [] for name in case_names
    }
    tasks = [
        ReplicationTask(case_name, seed, number)
        for case_name in records
        for number in range(
            1, (replication_count or CASES[case_name].default_replication_count) + 1
        )
    ]
    cache_directory = output_directory / CACHE_DIRECTORY_NAME
    with stage_directory(output_directory) as staging_directory:
        logger.info("Running %s replications of: %s.", f"{len(tasks):,}", ", ".join(records))
        outcomes = run_tasks(run_replication, tasks, cache_directory, cores, scheduler)
        for task, outcome in zip(tasks, outcomes, strict=True):
            record = {"error": outcome.error} if outcome.error else json.loads(outcome.read())
            records[task.case_name].append(record)
        result = CalibrationResult(records)
        write_csv(result.summary, staging_directory / "summary.csv")
        write_csv(result.checks, staging_directory / "checks.csv")
        write_csv(result.build_replication_table(), staging_directory / "replications.csv")
        build_report(result).write(staging_directory / "report.html")
    discard_unused_results(cache_directory, outcomes)
    print(format_table(result.summary), result.format_conclusion(), sep="\n\n")
    print(f"The report is {output_directory / 'report.html'}.")
    return result
