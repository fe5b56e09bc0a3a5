"""Check every sampler's posterior means and standard deviations against reference posteriors."""

import argparse
import json
import logging
import math
import sys
from collections.abc import Iterator
from copy import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gpoutlier.analysis.commands.option_conversion import extract_sampling_options
from gpoutlier.analysis.commands.parser import create_integer_parser, parse_name_list
from gpoutlier.analysis.commands.runner import run_reporting_errors
from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.studies.sampler_comparison.metrics import MAX_Z_SCORE, compute_moments
from gpoutlier.analysis.studies.sampler_comparison.study import select_samplers
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.models.options import ModelOptions

# The command runner prints only the loggers under "gpoutlier".
logger = logging.getLogger("gpoutlier.benchmarks.exactness")

DATA_FILES = {
    "five_predictors": "reference/five_predictors.txt",
    "odata_1997": "public/odata_1997.txt",
}
ROW_COUNT = 100
REFERENCE_ERROR = 0.02  # The error of the reference values, in posterior standard deviations.


def compare_moments(fit: Fit, reference: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield one table row for the mean and one for the sd of each quantity."""
    for quantity, draws in fit.get_scalar_draws().items():
        moments = compute_moments(draws)
        for moment in ("mean", "sd"):
            mcse = moments[f"{moment}_mcse"]
            expected = reference[moment][quantity]
            tolerance = MAX_Z_SCORE * mcse + REFERENCE_ERROR * reference["sd"][quantity]
            scaled_error = abs(moments[moment] - expected) / tolerance
            yield {
                "quantity": quantity,
                "moment": moment,
                "found": moments[moment],
                "known": expected,
                "mcse": mcse,
                "share_of_tolerance": math.inf if math.isnan(scaled_error) else scaled_error,
                "draws": draws.size,
                "converged": fit.converged,
            }


def run_command(arguments: argparse.Namespace) -> None:
    samplers = select_samplers(arguments.samplers)
    options = extract_sampling_options(arguments)
    references = json.loads((arguments.data / "reference/posteriors.json").read_text())
    frames = {
        name: read_table(arguments.data / path).frame.iloc[:ROW_COUNT]
        for name, path in DATA_FILES.items()
    }
    rows = []
    with stage_directory(arguments.out) as staging_directory:
        for name, frame in frames.items():
            dataset = build_dataset(frame.iloc[:, :-1], frame.iloc[:, -1])
            data = prepare_data(dataset, ModelOptions(preset="neal"))
            for sampler in samplers:
                logger.info("\n%s: %s", name, sampler)
                fit = fit_prepared_data(data, replace(options, sampler=sampler))
                labels = {"data": name, "sampler": sampler}
                rows += [labels | row for row in compare_moments(fit, references[name])]
        results = pd.DataFrame(rows)
        results["passed"] = results["converged"] & (results["share_of_tolerance"] <= 1.0)
        write_csv(results, staging_directory / "exactness.csv")
    worst_rows = results.groupby(["data", "sampler"], sort=False)["share_of_tolerance"].idxmax()
    print("Each run's mean or sd with the largest error relative to its tolerance:")
    print(format_table(results.loc[worst_rows]))
    if not results["passed"].all():
        sys.exit("A sampler did not converge, or differs from a reference posterior.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    data_help = f"directory with {' and '.join(DATA_FILES.values())}"
    parser.add_argument("data", type=Path, help=data_help)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    parser.add_argument("--samplers", type=parse_name_list, metavar="A,B", help="default: all")
    parser.add_argument("--seed", type=create_integer_parser(0), default=0, help="default: 0")
    parser.add_argument("--cores", type=create_integer_parser(1), help="processes to use")
    parser.set_defaults(command="exactness")
    sys.exit(run_reporting_errors(run_command, parser.parse_args(), owns_process=True))


if __name__ == "__main__":
    main()
