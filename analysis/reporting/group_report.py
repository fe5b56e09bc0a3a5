"""The results of a grouped fit, as a table, as console text and as an HTML report."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gpoutlier.analysis.reporting.fit_plots import plot_fit
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.results.fit_result import Fit, load

_MAX_NAMED_GROUPS = 10
_MAX_PLOTTED_GROUPS = 12
_MAX_LISTED_ROWS = 500


class GroupResult(NamedTuple):
    """The outcome of one group's fit. A failed group has an `error` and no results."""

    label: str
    row_count: int
    flagged_count: int | None = None
    is_converged: bool | None = None
    fit_path: str = ""  # The path is relative to the output directory.
    convergence_message: str = ""
    notes: tuple[str, ...] = ()
    error: str = ""

    @property
    def status(self) -> str:
        """The value of the `status` column in groups.csv."""
        if self.error:
            return "failed"
        return "ok" if self.is_converged else "not converged"


def build_group_table(groups: list[GroupResult]) -> pd.DataFrame:
    """Build the contents of groups.csv."""
    columns = {
        "group": [group.label for group in groups],
        "status": [group.status for group in groups],
        "rows": [group.row_count for group in groups],
        "flagged": pd.array([group.flagged_count for group in groups], dtype="Int64"),
        "converged": [group.is_converged for group in groups],
        "error": [group.error for group in groups],
        "fit": [group.fit_path for group in groups],
        "notes": [" ".join(group.notes) for group in groups],
    }
    return pd.DataFrame(columns)


def format_group_summary(groups: list[GroupResult], row_count: int) -> list[str]:
    """Return the overall result, followed by one message for each failure or warning."""
    failed = [group for group in groups if group.error]
    flagged_count = sum(group.flagged_count or 0 for group in groups)
    lines = [
        f"Fitted {len(groups) - len(failed):,} of {len(groups):,} group(s). "
        f"Flagged as outliers: {flagged_count:,} row(s)."
    ]
    for group in failed[:_MAX_NAMED_GROUPS]:
        lines.append(f"FAILED: group {group.label!r}. {group.error}")
    if len(failed) > _MAX_NAMED_GROUPS:
        lines.append(f"FAILED: {len(failed) - _MAX_NAMED_GROUPS:,} more, listed in groups.csv.")
    if unconverged := [repr(group.label) for group in groups if group.status == "not converged"]:
        labels = ", ".join(unconverged[:_MAX_NAMED_GROUPS])
        if len(unconverged) > _MAX_NAMED_GROUPS:
            labels += f" and {len(unconverged) - _MAX_NAMED_GROUPS:,} more"
        lines.append(f"NOT CONVERGED: {labels}. Treat their results as approximate, or draw more.")
    if unlabeled_count := row_count - sum(group.row_count for group in groups):
        lines.append(f"Not fitted, because the group label is missing: {unlabeled_count:,} row(s).")
    return lines


def write_group_report(
    title: str,
    column_descriptions: list[str],
    groups: list[GroupResult],
    rows: pd.DataFrame,
    fits_directory: Path,
    path: Path,
) -> None:
    """Write the report of `groups` to `path`. `rows` holds the contents of outliers.csv."""
    report = HtmlReport(title)
    overall_result, *failures = format_group_summary(groups, len(rows))
    report.add_conclusion(overall_result, is_success=all(group.status == "ok" for group in groups))
    for message in failures:
        report.add_conclusion(message, is_success=False)
    report.add_paragraph(" ".join(column_descriptions))
    report.add_heading("Groups")
    group_table = build_group_table(groups).drop(columns=["converged", "notes"])
    report.add_table(group_table.astype("str").fillna(""))
    if fitted := [group for group in groups if not group.error]:
        _add_flagged_rows(report, rows, _load_fit(fitted[0], fits_directory).cutoff)
        _add_fits(report, fitted, fits_directory)
    report.write(path)


def _load_fit(group: GroupResult, fits_directory: Path) -> Fit:
    return load(fits_directory / Path(group.fit_path).name)


def _add_flagged_rows(report: HtmlReport, rows: pd.DataFrame, cutoff: float) -> None:
    flagged = rows[rows["outlier_probability"] > cutoff]
    if flagged.empty:
        return
    report.add_heading("Flagged rows")
    if len(flagged) > _MAX_LISTED_ROWS:
        report.add_paragraph(f"The {_MAX_LISTED_ROWS} most probable; outliers.csv has every row.")
    report.add_table(flagged.nlargest(_MAX_LISTED_ROWS, "outlier_probability").sort_values("row"))


def _add_fits(report: HtmlReport, fitted: list[GroupResult], fits_directory: Path) -> None:
    fitted = sorted(fitted, key=lambda group: (group.is_converged, -(group.flagged_count or 0)))
    plotted = fitted[:_MAX_PLOTTED_GROUPS]
    report.add_heading("Fits")
    report.add_paragraph(
        f"{len(plotted)} of {len(fitted):,}: those not converged first, then those with the most "
        "outliers. Row numbers below count within the group."
    )
    for group in plotted:
        report.add_heading(f"Group {group.label}")
        report.add_conclusion(group.convergence_message, is_success=bool(group.is_converged))
        for note in group.notes:
            report.add_paragraph(note)
        figure = plot_fit(_load_fit(group, fits_directory))
        caption = f"Group {group.label}: {group.flagged_count} of {group.row_count:,} rows flagged."
        report.add_figure(figure, caption)
