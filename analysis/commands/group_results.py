"""Collection of the groups' fits into one table of rows and one directory of saved fits."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gpoutlier.analysis.commands.group_tasks import build_fit_file_name
from gpoutlier.analysis.commands.option_conversion import CUTOFF_ATTRIBUTE, TableSplit
from gpoutlier.analysis.commands.output_directory import FITS_DIRECTORY_NAME, GROUP_COLUMN_ATTRIBUTE
from gpoutlier.analysis.parallel.result_cache import TaskOutcome
from gpoutlier.analysis.reporting.group_report import GroupResult
from gpoutlier.analysis.results.fit_result import Fit, load
from gpoutlier.analysis.results.series.event_table import append_label_columns
from gpoutlier.analysis.tables.csv_writer import join_results
from gpoutlier.models.array_types import Array

_RESULT_COLUMNS = ["fitted", "residual", "outlier_probability", "cleaned"]


def collect_group_results(
    split: TableSplit,
    group_column: str,
    group_rows: Mapping[str, Array],
    outcomes: Sequence[TaskOutcome],
    staging_directory: Path,
    cutoff: float | None,
) -> tuple[list[GroupResult], pd.DataFrame, pd.DataFrame]:
    """Save each group's fit, and return the groups' results, outliers.csv and events.csv.

    The fits are written to `staging_directory`, and only one is in memory at a time. Their
    reported paths are within `FITS_DIRECTORY_NAME`, where they will be moved. The `cutoff` is
    applied here, so that changing it does not refit any group.
    """
    frame = split.table.frame
    root = xr.Dataset(attrs={GROUP_COLUMN_ATTRIBUTE: group_column})
    if cutoff is not None:
        root.attrs[CUTOFF_ATTRIBUTE] = cutoff
    groups = []
    event_tables = []
    values = np.full((len(frame), len(_RESULT_COLUMNS)), np.nan)
    for (label, rows), outcome in zip(group_rows.items(), outcomes, strict=True):
        if outcome.error:
            groups.append(GroupResult(label, len(rows), error=outcome.error))
            continue
        path = staging_directory / build_fit_file_name(label)
        path.write_bytes(outcome.read())
        root.to_netcdf(path, mode="a", engine="h5netcdf")
        fit = load(path)
        event_tables.append(_build_group_events(fit, rows, group_column, label))
        results = _compute_row_results(fit, split, rows)
        values[rows] = results[_RESULT_COLUMNS]
        groups.append(
            GroupResult(
                label,
                row_count=len(rows),
                flagged_count=int((results["outlier_probability"] > fit.cutoff).sum()),
                is_converged=fit.converged,
                fit_path=f"{FITS_DIRECTORY_NAME}/{path.name}",
                convergence_message=fit.verdict,
                notes=tuple(split.select_new_notes(fit.notes)),
            )
        )
    outlier_table = join_results(frame, pd.DataFrame(values, columns=_RESULT_COLUMNS))
    outlier_table.insert(0, "row", np.arange(1, len(frame) + 1))
    return groups, outlier_table, pd.concat(event_tables, ignore_index=True)


def _build_group_events(fit: Fit, rows: Array, group_column: str, label: str) -> pd.DataFrame:
    """Return the events of `fit`, with the whole table's row numbers and the group's label."""
    events = fit.events
    for name in ("first_row", "last_row"):
        events[name] = rows[events[name] - 1] + 1
    return append_label_columns(events, {group_column: [label] * len(events)})


def _compute_row_results(fit: Fit, split: TableSplit, rows: Array) -> pd.DataFrame:
    """Return the results of a group's `rows`, predicting those after the ones given to `fit`."""
    training_results = fit.rows()[_RESULT_COLUMNS]
    held_out_rows = rows[len(training_results) :]
    if not len(held_out_rows):
        return training_results
    test_set = split.encode_held_out(
        fit.data.dataset.encoder, split.table.frame.iloc[held_out_rows]
    )
    predicted = fit.predict_encoded(test_set.X, test_set.y, y_error=test_set.y_error)
    is_replaced = np.isnan(test_set.y) | (predicted["outlier_probability"] > fit.cutoff)
    held_out_results = pd.DataFrame(
        {
            "fitted": predicted["mean"],
            "residual": test_set.y - predicted["mean"],
            "outlier_probability": predicted["outlier_probability"],
            "cleaned": np.where(is_replaced, predicted["mean"], test_set.y),
        }
    )
    return pd.concat([training_results, held_out_results], ignore_index=True)
