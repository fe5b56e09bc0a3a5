"""`gpoutlier anneal`: compare cooling schedules on a least-squares problem."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    from gpoutlier.analysis.commands.output_directory import REPORT_FILE, claim_output_directory
    from gpoutlier.analysis.studies.annealing_schedules.study import (
        DEFAULT_RUN_COUNT,
        DEFAULT_STEP_COUNT,
        run_annealing_study,
    )

    with claim_output_directory(arguments.out, ["anneal.csv", "runs.csv", REPORT_FILE]):
        run_annealing_study(
            arguments.out,
            run_count=arguments.runs or DEFAULT_RUN_COUNT,
            step_count=arguments.steps or DEFAULT_STEP_COUNT,
            seed=arguments.seed,
        )


if __name__ == "__main__":
    run_as_script("anneal", run_command)
