"""`gpoutlier calibrate`: simulation-based calibration of the default sampler."""

import argparse
import sys

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    """Write the results, then exit with status 1 unless calibration passed."""
    from gpoutlier.analysis.commands.output_directory import REPORT_FILE, claim_output_directory
    from gpoutlier.analysis.studies.calibration.cases import CASES
    from gpoutlier.analysis.studies.calibration.study import run_calibration_study

    file_names = ["summary.csv", "checks.csv", "replications.csv", REPORT_FILE]
    with claim_output_directory(arguments.out, file_names):
        result = run_calibration_study(
            arguments.out,
            case_names=arguments.cases or CASES,
            replication_count=arguments.replications,
            seed=arguments.seed,
            cores=arguments.cores,
            scheduler=arguments.scheduler,
        )
    if not result.has_passed:
        sys.exit(1)


if __name__ == "__main__":
    run_as_script("calibrate", run_command)
