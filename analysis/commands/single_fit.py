"""`gpoutlier fit` without --by: one fit of the whole table.

Slow imports are local, so that an invalid input is reported before PyMC or Matplotlib loads.
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gpoutlier.analysis.commands.group_tasks import remove_stale_fits
from gpoutlier.analysis.commands.option_conversion import (
    COLUMN_COUNT_ATTRIBUTE,
    CUTOFF_ATTRIBUTE,
    TableSplit,
    extract_model_options,
    extract_sampling_options,
    read_input_table,
    split_table,
)
from gpoutlier.analysis.commands.output_directory import (
    EVENTS_FILE,
    FITS_DIRECTORY_NAME,
    GROUPS_FILE,
    OUTLIERS_FILE,
    REPORT_FILE,
    claim_output_directory,
    remove_stale_result,
)
from gpoutlier.analysis.parallel.result_cache import CACHE_DIRECTORY_NAME, discard_unused_results
from gpoutlier.analysis.tables.atomic_output import remove_empty_directory, stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import ModelOptions

if TYPE_CHECKING:
    from gpoutlier.analysis.results.fit_result import Fit

logger = logging.getLogger(__name__)

_RESULT_FILES = (OUTLIERS_FILE, EVENTS_FILE, "trace.nc", REPORT_FILE)


def run_single_fit(arguments: argparse.Namespace) -> None:
    """Fit the table DATA, write the results to --out, and print a summary."""
    if arguments.scheduler is not None:
        raise InputError("--scheduler distributes groups over a cluster, so it needs --by COLUMN.")
    model_options = extract_model_options(arguments)
    table = read_input_table(arguments.data, arguments)
    split = split_table(table, arguments, arguments.train)
    with claim_output_directory(arguments.out, _RESULT_FILES, arguments.data):
        print(*split.describe_columns(), sep="\n", flush=True)
        with stage_directory(arguments.out) as staging_directory:
            fit = _fit_training_rows(split, model_options, arguments)
            logger.info("Writing the results.")
            metrics_table = None if split.held_out.empty else _score_held_out_rows(fit, split)
            _write_results(fit, split, metrics_table, staging_directory)
        _remove_group_results(arguments.out, arguments.data)

    from gpoutlier.analysis.commands.console_summary import format_fit_summary

    print(format_fit_summary(fit, split, metrics_table))
    print(f"Wrote {', '.join(str(arguments.out / name) for name in _RESULT_FILES)}.")
    if fit.idata.attrs["interrupted"]:
        # The exit status must report the interrupt, so that a calling script also stops.
        raise KeyboardInterrupt


def _fit_training_rows(
    split: TableSplit, model_options: ModelOptions, arguments: argparse.Namespace
) -> Fit:
    sampling_options = extract_sampling_options(arguments)

    from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data

    data = prepare_data(split.build_dataset(), model_options, sampling_options.cores)
    fit = fit_prepared_data(data, sampling_options)
    fit.idata.attrs[COLUMN_COUNT_ATTRIBUTE] = split.table.frame.shape[1]
    if arguments.cutoff is not None:
        fit.idata.attrs[CUTOFF_ATTRIBUTE] = arguments.cutoff
    return fit


def _remove_group_results(directory: Path, input_path: Path) -> None:
    """Delete what an earlier run with --by wrote, which no longer matches the other files."""
    if remove_stale_result(directory / GROUPS_FILE, input_path):
        remove_stale_fits(directory / FITS_DIRECTORY_NAME, current_names=())
        discard_unused_results(directory / CACHE_DIRECTORY_NAME, outcomes=())
        remove_empty_directory(directory / FITS_DIRECTORY_NAME)
        remove_empty_directory(directory / CACHE_DIRECTORY_NAME)


def _score_held_out_rows(fit: Fit, split: TableSplit) -> pd.DataFrame:
    from gpoutlier.analysis.results.metrics import build_metrics_table, compute_prediction_metrics

    test_set = split.encode_held_out(fit.data.dataset.encoder, split.held_out)
    predicted = fit.predict_encoded(test_set.X, test_set.y, y_error=test_set.y_error)
    return build_metrics_table(compute_prediction_metrics(fit, test_set.y, predicted))


def _write_results(
    fit: Fit, split: TableSplit, metrics_table: pd.DataFrame | None, directory: Path
) -> None:
    from gpoutlier.analysis.reporting.fit_report import write_fit_report
    from gpoutlier.analysis.reporting.fit_tables import build_outlier_table

    outliers_path, events_path, trace_path, report_path = (
        directory / name for name in _RESULT_FILES
    )
    write_csv(build_outlier_table(split.training, fit), outliers_path)
    write_csv(fit.events, events_path)
    fit.save(trace_path)
    title = f"Outliers in {split.source_name}"
    write_fit_report(fit, report_path, title, split.training, metrics_table, split.table.notes)
