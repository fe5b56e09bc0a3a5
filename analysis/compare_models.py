"""`gpoutlier compare-models`: rank noise models and kernels by evidence and by leave-one-out."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    from gpoutlier.analysis.commands.comparisons import compare_models

    compare_models(arguments)


if __name__ == "__main__":
    run_as_script("compare-models", run_command)
