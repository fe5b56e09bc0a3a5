"""`gpoutlier resample`: show when sampling importance resampling converges and when it fails."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    from gpoutlier.analysis.commands.output_directory import REPORT_FILE, claim_output_directory
    from gpoutlier.analysis.studies.importance_resampling.study import run_resampling_study

    with claim_output_directory(arguments.out, ["convergence.csv", "identity.csv", REPORT_FILE]):
        run_resampling_study(arguments.out, arguments.seed)


if __name__ == "__main__":
    run_as_script("resample", run_command)
