"""`gpoutlier predict`: predict the rows of a new table from a saved fit."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    """Write the predictions for the table NEW, --horizon or --fill-gaps to --out."""
    from gpoutlier.analysis.commands.prediction_run import run_prediction

    run_prediction(arguments)


if __name__ == "__main__":
    run_as_script("predict", run_command)
