"""`gpoutlier fit`: fit a table, and write its outliers, the saved fit and a report."""

import argparse

from gpoutlier.analysis.commands.runner import run_as_script


def run_command(arguments: argparse.Namespace) -> None:
    """Fit the whole table, or each group of rows if --by is given."""
    from gpoutlier.analysis.commands.grouped_fit import run_grouped_fit
    from gpoutlier.analysis.commands.option_conversion import report_unused_residual_options
    from gpoutlier.analysis.commands.single_fit import run_single_fit

    report_unused_residual_options(arguments, [arguments.sampler])
    if arguments.by is None:
        run_single_fit(arguments)
    else:
        run_grouped_fit(arguments)


if __name__ == "__main__":
    run_as_script("fit", run_command)
