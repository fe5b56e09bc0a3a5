"""`gpoutlier predict`: from one saved fit or a directory of groups, for a file or on a grid.

PyMC is never imported. Slow imports are local, so that an invalid table is reported before a
saved fit loads.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpoutlier.analysis.commands.file_prediction import (
    describe_flagged_rows,
    describe_scores,
    describe_warnings,
    predict_table,
)
from gpoutlier.analysis.commands.group_tasks import build_fit_file_name, group_rows_by_label
from gpoutlier.analysis.commands.option_conversion import (
    COLUMN_COUNT_ATTRIBUTE,
    CUTOFF_ATTRIBUTE,
    read_input_table,
)
from gpoutlier.analysis.commands.output_directory import (
    FITS_DIRECTORY_NAME,
    GROUP_COLUMN_ATTRIBUTE,
    GROUPS_FILE,
    is_result_file,
)
from gpoutlier.analysis.tables.atomic_output import protect_input, stage_file
from gpoutlier.analysis.tables.column_conversion import find_column
from gpoutlier.analysis.tables.csv_writer import join_results, write_csv
from gpoutlier.analysis.tables.reader import PARQUET_SUFFIXES
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError

if TYPE_CHECKING:
    from gpoutlier.analysis.results.fit_result import Fit

_NO_FIT_WARNING = "No prediction, for a group without a fit"


def run_prediction(arguments: argparse.Namespace) -> None:
    """Write the predictions that `arguments` request to --out, and print a summary."""
    _validate_arguments(arguments)
    table = None
    if arguments.new is not None:
        protect_input(arguments.new, [arguments.out])
        table = read_input_table(arguments.new, arguments)
    group_paths = _find_group_fits(arguments)
    with stage_file(arguments.out) as staging_path:
        if table is None:
            results = _predict_grids(group_paths, arguments)
        elif group_paths is None:
            results = _predict_rows(table, arguments)
        else:
            results = _predict_grouped_rows(table, group_paths, arguments)
        if arguments.out.suffix.lower() in PARQUET_SUFFIXES:
            results.to_parquet(staging_path, index=False)
        else:
            write_csv(results, staging_path)
    noun = "row" if len(results) == 1 else "rows"
    print(f"Wrote {len(results):,} {noun} to {arguments.out}.")


def _validate_arguments(arguments: argparse.Namespace) -> None:
    uses_grid = arguments.horizon is not None or arguments.fill_gaps
    if arguments.new is None and not uses_grid:
        raise InputError("There is nothing to predict. Give a table NEW, --horizon or --fill-gaps.")
    if arguments.new is not None and uses_grid:
        raise InputError("--horizon and --fill-gaps generate their own rows, so omit NEW.")
    if arguments.new is None and (arguments.sequential or arguments.error is not None):
        raise InputError("--sequential and --error apply to the rows of a table NEW.")


def _find_group_fits(arguments: argparse.Namespace) -> dict[str, Path] | None:
    """Map each fitted group's label to its file, or return None if DIR holds a single fit."""
    from gpoutlier.analysis.results.fit_result import TRACE_FILE

    groups_path = arguments.fit / GROUPS_FILE
    has_single_fit = (arguments.fit / TRACE_FILE).exists() and arguments.by is None
    if has_single_fit or not is_result_file(groups_path):
        if arguments.by is not None:
            raise InputError(f"--by needs the output of `fit --by`, but there is no {groups_path}.")
        return None
    protect_input(groups_path, [arguments.out])
    paths = {}
    groups = pd.read_csv(groups_path, dtype=str, keep_default_na=False)
    for label, path in zip(groups["group"], groups["fit"], strict=True):
        # The CSV writer prefixes an apostrophe to a label that resembles a formula.
        for candidate in (label, label.removeprefix("'")):
            if (name := build_fit_file_name(candidate)) == Path(path).name:
                paths[candidate] = arguments.fit / FITS_DIRECTORY_NAME / name
    if not paths:
        raise InputError(f"{groups_path} lists no saved fit.")
    return paths


def _load_fit(path: Path, arguments: argparse.Namespace, label: str | None = None) -> Fit:
    """Load a fit that --out does not overwrite, and warn if it has not converged."""
    from gpoutlier.analysis.results.fit_result import TRACE_FILE, load

    trace_path = path / TRACE_FILE if path.is_dir() else path
    protect_input(trace_path, [arguments.out])
    fit = load(trace_path)
    if arguments.cutoff is not None:
        fit.idata.attrs[CUTOFF_ATTRIBUTE] = arguments.cutoff
    if not fit.converged:
        print(fit.verdict if label is None else f"Group {label!r}: {fit.verdict}", file=sys.stderr)
    return fit


def _find_group_column(group_paths: Mapping[str, Path], arguments: argparse.Namespace) -> str:
    from gpoutlier.analysis.results.fit_result import load

    name = arguments.by or load(next(iter(group_paths.values()))).idata.attrs.get(
        GROUP_COLUMN_ATTRIBUTE
    )
    if name is None:
        raise InputError(f"{arguments.fit} does not record its group column. Add --by COLUMN.")
    return str(name)


def _predict_grids(
    group_paths: Mapping[str, Path] | None, arguments: argparse.Namespace
) -> pd.DataFrame:
    if group_paths is None:
        return _predict_grid(_load_fit(arguments.fit, arguments), arguments)
    group_column = _find_group_column(group_paths, arguments)
    frames = []
    for label, path in group_paths.items():
        frame = _predict_grid(_load_fit(path, arguments, label), arguments)
        frames.append(join_results(pd.DataFrame({group_column: label}, index=frame.index), frame))
    return pd.concat(frames, ignore_index=True)


def _predict_grid(fit: Fit, arguments: argparse.Namespace) -> pd.DataFrame:
    from gpoutlier.analysis.results.series.grid_prediction import GriddedSeries

    series = GriddedSeries(fit.data.dataset, "--fill-gaps" if arguments.fill_gaps else "--horizon")
    if not arguments.fill_gaps:
        return series.forecast(arguments.horizon, fit.predict_encoded)
    return series.fill_gaps(fit.rows()["cleaned"].to_numpy(), fit.predict_encoded)


def _predict_rows(table: SourceTable, arguments: argparse.Namespace) -> pd.DataFrame:
    fit = _load_fit(arguments.fit, arguments)
    prediction = predict_table(fit, table, arguments)
    lines = [*prediction.notes, *describe_warnings(prediction.warnings)]
    print(*lines, *describe_scores(fit, prediction), sep="\n")
    return join_results(prediction.frame, pd.DataFrame(prediction.columns, copy=False))


def _predict_grouped_rows(
    table: SourceTable, group_paths: Mapping[str, Path], arguments: argparse.Namespace
) -> pd.DataFrame:
    """Predict each row of `table` from its group's fit, with one fit in memory at a time."""
    group_column = find_column(table, _find_group_column(group_paths, arguments))
    row_count = len(table.frame)
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(row_count, np.nan))
    warning_masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(row_count, dtype=bool))
    warning_masks[_NO_FIT_WARNING][:] = True
    is_flagged = np.zeros(row_count, dtype=bool)
    can_flag = False
    notes: dict[str, None] = {}
    for label, rows in group_rows_by_label(table.frame[group_column]).items():
        if label not in group_paths:
            continue
        fit = _load_fit(group_paths[label], arguments, label)
        frame = table.frame.iloc[rows]
        if table.is_headerless and frame.shape[1] != fit.idata.attrs.get(COLUMN_COUNT_ATTRIBUTE):
            frame = frame.drop(columns=group_column)
        prediction = predict_table(fit, replace(table, frame=frame), arguments)
        notes |= dict.fromkeys(prediction.notes)
        warning_masks[_NO_FIT_WARNING][rows] = False
        for name, values in prediction.columns.items():
            columns[name][rows] = values
        for message, mask in prediction.warnings.items():
            warning_masks[message][rows] = mask
        if prediction.is_flagged is not None:
            can_flag = True
            is_flagged[rows] = prediction.is_flagged
    if not columns:
        raise table.create_error(
            f"no value of column {group_column!r} is a fitted group, such as "
            f"{next(iter(group_paths))!r}."
        )
    print(*notes, *describe_warnings(warning_masks), sep="\n")
    if can_flag:
        print(describe_flagged_rows(is_flagged))
    return join_results(table.frame, pd.DataFrame(columns, copy=False))
