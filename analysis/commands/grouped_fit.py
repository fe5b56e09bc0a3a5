"""`gpoutlier fit --by COLUMN`: one fit for each group of rows, and one set of result files.

Slow imports are local, so that an invalid input is reported before PyMC or Matplotlib loads.
"""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path

from gpoutlier.analysis.commands.group_tasks import (
    GroupTask,
    derive_group_options,
    fit_group,
    group_rows_by_label,
    remove_stale_fits,
)
from gpoutlier.analysis.commands.option_conversion import (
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
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.column_conversion import find_column
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError

logger = logging.getLogger(__name__)

_RESULT_FILES = (OUTLIERS_FILE, EVENTS_FILE, GROUPS_FILE, REPORT_FILE)


def run_grouped_fit(arguments: argparse.Namespace) -> None:
    """Fit each group of the table DATA, write the results to --out, and print a summary."""
    table = read_input_table(arguments.data, arguments)
    group_column = find_column(table, arguments.by)
    # --train counts rows within each group, so `_build_tasks` applies it.
    split = split_table(table, arguments, train=None, exclude=[group_column])
    group_rows = group_rows_by_label(table.frame[group_column])
    if not group_rows:
        raise InputError(f"Column {group_column!r} is empty, so there are no groups to fit.")
    with claim_output_directory(arguments.out, _RESULT_FILES, arguments.data):
        _fit_groups(split, group_column, group_rows, arguments)
    print(f"Wrote {', '.join(_RESULT_FILES)} and {FITS_DIRECTORY_NAME}/ in {arguments.out}.")


def _fit_groups(
    split: TableSplit,
    group_column: str,
    group_rows: Mapping[str, Array],
    arguments: argparse.Namespace,
) -> None:
    tasks = _build_tasks(split, group_rows, arguments)

    from gpoutlier.analysis.commands.group_results import collect_group_results
    from gpoutlier.analysis.parallel.task_runner import run_tasks
    from gpoutlier.analysis.reporting.group_report import (
        build_group_table,
        format_group_summary,
        write_group_report,
    )
    from gpoutlier.analysis.results.fit_result import TRACE_FILE

    cache_directory = arguments.out / CACHE_DIRECTORY_NAME
    fits_directory = arguments.out / FITS_DIRECTORY_NAME
    descriptions = split.describe_columns()
    with (
        stage_directory(arguments.out) as staging_directory,
        stage_directory(fits_directory) as staged_fits,
    ):
        logger.info("%s\nFitting %s group(s).", "\n".join(descriptions), f"{len(tasks):,}")
        outcomes = run_tasks(
            fit_group, tasks, cache_directory, arguments.cores, arguments.scheduler
        )
        if all(outcome.error for outcome in outcomes):
            raise InputError(
                f"None of the {len(tasks):,} group(s) in column {group_column!r} could be fitted. "
                f"The first, {next(iter(group_rows))!r}: {outcomes[0].error}"
            )
        groups, outlier_table, event_table = collect_group_results(
            split, group_column, group_rows, outcomes, staged_fits, arguments.cutoff
        )
        outliers_path, events_path, groups_path, report_path = (
            staging_directory / name for name in _RESULT_FILES
        )
        write_csv(outlier_table, outliers_path)
        write_csv(event_table, events_path)
        write_csv(build_group_table(groups), groups_path)
        title = f"Outliers in {split.source_name}, by {group_column}"
        write_group_report(title, descriptions, groups, outlier_table, staged_fits, report_path)
    remove_stale_fits(fits_directory, {Path(group.fit_path).name for group in groups})
    remove_stale_result(arguments.out / TRACE_FILE, arguments.data)
    discard_unused_results(cache_directory, outcomes)
    print(*format_group_summary(groups, len(outlier_table)), sep="\n")


def _build_tasks(
    split: TableSplit, group_rows: Mapping[str, Array], arguments: argparse.Namespace
) -> list[GroupTask]:
    model_options = extract_model_options(arguments)
    sampling_options = extract_sampling_options(arguments)
    frame = split.table.frame
    return [
        GroupTask(
            dataset=split.build_dataset(frame.iloc[rows[: arguments.train]]),
            model_options=model_options,
            sampling_options=derive_group_options(sampling_options, label),
            table_column_count=frame.shape[1],
        )
        for label, rows in group_rows.items()
    ]
