"""The conclusions, figures and HTML report of the study."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.studies.proposal_efficiency.experiment import (
    CHAIN_COUNT,
    REFACTOR_SUFFIX,
    StudyDesign,
)
from gpoutlier.analysis.studies.proposal_efficiency.summary import (
    COST_SUFFIXES,
    compare_proposals,
    fit_cost_growth,
    summarize_efficiency,
)

_FACTOR_LABELS = {
    "row_count": "rows",
    "outlier_rate": "outlier rate",
    "threshold": "threshold",
    "confidence": "confidence",
}
_WINNER_PHRASES = {
    "residual": "The residual proposal wins",
    "flip": "Flipping wins",
    "neither": "Neither clearly wins",
}
_SAMPLER_COLORS = {"fast": COLORS[2], "metropolis": COLORS[0], "residual": COLORS[1]}
_LINE_COLORS = _SAMPLER_COLORS | dict(zip(COST_SUFFIXES, (COLORS[6], COLORS[3]), strict=True))
_MIN_RELIABLE_ESS = 50


def format_conclusions(runs: pd.DataFrame) -> list[str]:
    """State where each proposal wins under each cost, and how `fast` compares with both."""
    conclusions = []
    for cost, ratios in compare_proposals(runs).groupby("cost", sort=False):
        clauses = [
            f"{phrase} at {_format_settings(settings)}."
            for winner, phrase in _WINNER_PHRASES.items()
            if len(settings := ratios[ratios["winner"] == winner])
        ]
        conclusions.append(f"Suppose that a proposed change costs {cost}. {' '.join(clauses)}")
    means = summarize_efficiency(runs).pivot_table("estimate", ["factor", "value"], "sampler")
    gains = means["fast"] / means.drop(columns="fast").max(axis=1)
    conclusions.append(
        f"The fast sampler is {gains.min():.3g} to {gains.max():.3g} times as efficient as the "
        "best of the other four."
    )
    return conclusions


def build_report(runs: pd.DataFrame, design: StudyDesign, seed: int) -> HtmlReport:
    report = HtmlReport("Flip and residual proposals: where each is more efficient")
    for conclusion in format_conclusions(runs):
        report.add_conclusion(conclusion)
    _add_method(report, runs, design, seed)
    ratios = compare_proposals(runs)
    report.add_heading("The residual proposal against flipping")
    report.add_figure(
        _plot_factors(ratios, "cost", "residual ÷ flip", reference=1.0),
        "Relative efficiency, by the cost of one proposed change, with 95% intervals. The residual "
        "proposal wins where an interval lies above 1, and flipping where it lies below.",
    )
    report.add_table(ratios, "Show these ratios.")
    efficiencies = summarize_efficiency(runs)
    report.add_heading("Efficiency")
    report.add_figure(
        _plot_factors(efficiencies, "sampler", "ESS per second"),
        "The geometric mean for each sampler's slowest quantity, with 95% intervals.",
    )
    report.add_table(efficiencies, "Show these efficiencies.")
    if "row_count" in design.factor_values:
        report.add_heading("Growth of cost with the rows")
        report.add_paragraph(
            "The exponent b in seconds = a × rowsᵇ, with its 95% interval. A factorisation has "
            "b = 3 only on many rows: on few, O(n²) work and fixed overhead dominate."
        )
        report.add_table(fit_cost_growth(runs).sort_values("seconds per", kind="stable").round(2))
    return report


def _add_method(report: HtmlReport, runs: pd.DataFrame, design: StudyDesign, seed: int) -> None:
    base = ", ".join(f"{_FACTOR_LABELS[name]} {x:g}" for name, x in design.base._asdict().items())
    report.add_paragraph(
        f"One factor varies at a time from: {base}. Each point averages "
        f"{runs['replication'].nunique()} simulated data sets with five predictors, under preset "
        f"neal and seed {seed}. Flipping (metropolis) and the residual proposal run {CHAIN_COUNT} "
        f"chains of {design.draw_count:,} draws. A sampler that refactors is the same Markov chain "
        "as its O(1) form, so it takes that form's autocorrelation time and is only timed."
    )
    if unreliable_fraction := (runs["ess_bulk"] < _MIN_RELIABLE_ESS).mean():
        report.add_paragraph(
            f"{unreliable_fraction:.0%} of the runs have an ESS under {_MIN_RELIABLE_ESS}, so "
            "their efficiency is approximate. They are included, because omitting them would "
            "favour the slower sampler."
        )


def _format_settings(ratios: pd.DataFrame) -> str:
    return "; ".join(
        f"{_FACTOR_LABELS[factor]} {', '.join(f'{value:g}' for value in rows['value'])}"
        for factor, rows in ratios.groupby("factor", sort=False)
    )


def _plot_factors(
    table: pd.DataFrame, line_column: str, label: str, reference: float | None = None
) -> Figure:
    """Plot one panel for each factor, with one line for each value of `line_column`."""
    factors = table.groupby("factor", sort=False)
    column_count = min(len(factors), 2)
    row_count = math.ceil(len(factors) / column_count)
    figure = create_figure(height=3.0 * row_count + 0.4)
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False)
    for axes, (factor, rows) in zip(panels.flat, factors, strict=False):
        for name, line in rows.groupby(line_column, sort=False):
            _draw_estimates(axes, line, name)
        axes.set(xlabel=_FACTOR_LABELS[factor], yscale="log")
        if factor == "row_count":
            axes.set_xscale("log")
        values = rows["value"].unique()
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
        if reference is not None:
            axes.axhline(reference, color=COLORS[-1], lw=1)
    for axes in panels[:, 0]:
        axes.set_ylabel(label)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return figure


def _draw_estimates(axes: Axes, line: pd.DataFrame, name: str) -> None:
    color = _LINE_COLORS[name.removesuffix(REFACTOR_SUFFIX)]
    style = "o--" if name.endswith(REFACTOR_SUFFIX) else "o-"
    axes.plot(line["value"], line["estimate"], style, color=color, ms=4, label=name)
    axes.fill_between(line["value"], line["lower"], line["upper"], color=color, alpha=0.15, lw=0)
