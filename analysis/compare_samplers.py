"""`gpoutlier compare-samplers`: rank the samplers by their efficiency on one data set."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    from gpoutlier.analysis.commands.comparisons import compare_samplers

    compare_samplers(arguments)


if __name__ == "__main__":
    run_as_script("compare-samplers", run_command)
