"""`gpoutlier simulate`: write a synthetic table with outliers."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    from gpoutlier.analysis.studies.synthetic_data import write_simulated_table

    write_simulated_table(arguments.out, arguments.rows, arguments.predictors, arguments.seed)
    print(
        f"Wrote {arguments.rows:,} rows to {arguments.out}, with the response in the last column."
    )


if __name__ == "__main__":
    run_as_script("simulate", run_command)
