"""The summary that `gpoutlier fit` prints."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.commands.option_conversion import TableSplit
from gpoutlier.analysis.reporting.fit_tables import build_flagged_table, format_outlier_count
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.reporting.series_view import format_event_rows
from gpoutlier.analysis.results.event_detection import (
    SortedSeries,
    build_sorted_series,
    find_flagged_rows,
    select_top_indices,
)
from gpoutlier.analysis.results.fit_result import Fit

_MAX_PRINTED_ROWS = 30
_MAX_PRINTED_RUNS = 8
_MAX_PRINTED_COLUMNS = 10
_MAX_CELL_WIDTH = 30


def format_fit_summary(fit: Fit, split: TableSplit, metrics_table: pd.DataFrame | None) -> str:
    """Return the flagged rows, the held-out scores, the notes and the convergence message."""
    paragraphs = [format_outlier_count(fit)]
    if flagged_count := len(find_flagged_rows(fit)):
        paragraphs.append(_format_flagged_rows(fit, split, flagged_count))
    series = build_sorted_series(fit)
    if series is not None and series.has_runs:
        paragraphs.append(_format_runs(series))
    if metrics_table is not None:
        paragraphs.append(_format_held_out_scores(metrics_table))
    paragraphs.append("\n".join([*split.select_new_notes(fit.notes), fit.verdict]))
    return "\n" + "\n\n".join(paragraphs)


def _format_flagged_rows(fit: Fit, split: TableSplit, flagged_count: int) -> str:
    frame = split.training
    if frame.shape[1] > _MAX_PRINTED_COLUMNS:
        frame = frame[[split.roles.target]]
    text = format_table(build_flagged_table(fit, _MAX_PRINTED_ROWS, frame).map(_sanitize_cell))
    if flagged_count <= _MAX_PRINTED_ROWS:
        return text
    return f"The {_MAX_PRINTED_ROWS} furthest from the curve; outliers.csv has every row:\n{text}"


def _format_runs(series: SortedSeries) -> str:
    """List the strongest events that have more than one row."""
    events = series.events
    runs = np.flatnonzero(events.last > events.first)
    printed_runs = runs[select_top_indices(events.strength[runs], _MAX_PRINTED_RUNS)]
    items = [format_event_rows(series, events.first[run], events.last[run]) for run in printed_runs]
    if omitted_count := len(runs) - len(printed_runs):
        items.append(f"and {omitted_count:,} weaker")
    return f"Runs of adjacent outliers: {'; '.join(items)}."


def _format_held_out_scores(metrics_table: pd.DataFrame) -> str:
    if metrics_table.empty:
        return "Held-out rows:\nNone has the values needed for a score."
    return f"Held-out rows:\n{format_table(metrics_table)}"


def _sanitize_cell(cell: object) -> object:
    """Truncate text and replace its control characters, so that each row prints on one line."""
    if not isinstance(cell, str):
        return cell
    return "".join(char if char.isprintable() else " " for char in cell[:_MAX_CELL_WIDTH])
