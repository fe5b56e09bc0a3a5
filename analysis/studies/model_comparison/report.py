"""The HTML report of the model comparison."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from gpoutlier.analysis.model_selection.comparison import ModelComparison
from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.models.options import NOISES

# Each axis label maps to the columns that hold the value and its standard error.
_PANEL_COLUMNS = {
    "Log evidence, minus the best": ("evidence_difference", "evidence_se"),
    "Leave-one-out log density, minus the best": ("loo_difference", "loo_difference_se"),
}


def build_report(
    comparison: ModelComparison,
    source_name: str,
    column_descriptions: Sequence[str],
    row_count: int,
) -> HtmlReport:
    report = HtmlReport(f"Which model do these data need? {source_name}")
    report.add_conclusion(comparison.conclusion)
    for note in (*column_descriptions, *comparison.notes):
        report.add_paragraph(note)
    report.add_figure(
        _plot_score_differences(comparison.table),
        "Each model against the best, with two standard errors: Monte Carlo error for the "
        "evidence, and sampling error over rows for leave-one-out. Further right is better.",
    )
    report.add_table(comparison.table.drop(columns=["noise", "kernel"]))
    report.add_paragraph(
        f"Every model is scored on the same {row_count:,} rows, in the units of the response. "
        "Evidence is the probability density of the data under a model, priors included. elpd_loo "
        "sums each row's log density given the other rows; rows whose Pareto-k was high were "
        "refitted. loo_weight is the stacking weight."
    )
    return report


def _plot_score_differences(table: pd.DataFrame) -> Figure:
    figure = create_figure(height=1.3 + 0.3 * len(table))
    panels = figure.subplots(1, len(_PANEL_COLUMNS), sharey=True)
    for axes, (label, columns) in zip(panels, _PANEL_COLUMNS.items(), strict=True):
        value_column, error_column = columns
        for noise, rows in table.groupby("noise"):
            color = COLORS[NOISES.index(noise)]
            errors = 2 * rows[error_column]
            axes.errorbar(rows[value_column], rows.index, xerr=errors, fmt="o", color=color)
        axes.axvline(0.0, color=COLORS[-1], linewidth=0.8)
        axes.grid(axis="y", alpha=0.25)
        axes.set(xlabel=label, yticks=table.index, ylim=(len(table) - 0.5, -0.5))
        axes.set_yticklabels(table["model"])
    return figure
