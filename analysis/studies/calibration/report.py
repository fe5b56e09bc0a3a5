"""The HTML report of a calibration study."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.studies.calibration.cases import CASES
from gpoutlier.analysis.studies.calibration.plots import plot_ranks, plot_rates
from gpoutlier.analysis.studies.calibration.replication import (
    CHAIN_COUNT,
    MAX_DRAWS,
    RANKED_DRAW_COUNT,
)
from gpoutlier.analysis.studies.calibration.statistical_tests import FAMILYWISE_ERROR_RATE
from gpoutlier.analysis.studies.calibration.summary import CalibrationResult


def build_report(result: CalibrationResult) -> HtmlReport:
    report = HtmlReport("Simulation-based calibration")
    report.add_conclusion(result.format_conclusion(), is_success=result.has_passed)
    report.add_table(result.summary)
    report.add_paragraph(
        "Each replication draws parameters, outliers and data from the model's prior, and fits "
        f"them with the default sampler: {CHAIN_COUNT} chains, until converged or {MAX_DRAWS:,} "
        f"draws each. A check fails at p ≤ {result.significance_level:.2g}, so a correct sampler "
        f"fails the whole study about {FAMILYWISE_ERROR_RATE:.0%} of the time at most. A pass "
        "rules out only errors large enough to detect with this many replications."
    )
    replications = result.build_replication_table()
    for case_name, records in result.completed_records.items():
        report.add_heading(f"{case_name}: {CASES[case_name].describe()}")
        if records:
            _add_case_figures(report, result, case_name)
        _add_unconverged_replications(report, replications[replications["case"] == case_name])
    report.add_heading("Every check")
    report.add_table(result.checks)
    return report


def _add_case_figures(report: HtmlReport, result: CalibrationResult, case_name: str) -> None:
    checks = result.checks[result.checks["case"] == case_name]
    report.add_figure(
        plot_ranks(result.collect_ranks(case_name), checks, result.significance_level),
        f"The true value's rank among {RANKED_DRAW_COUNT} thinned draws. Left: the histogram, with "
        "a 95% range for each bar. Right: the ranks' distribution function minus the uniform one; "
        "the check fails if it leaves the band anywhere.",
    )
    report.add_figure(
        plot_rates(checks),
        "Bars are 95% intervals, widened for correlation among the rows of one replication, so "
        "about one in twenty should miss. Each number is the row count of its bin.",
    )


def _add_unconverged_replications(report: HtmlReport, replications: pd.DataFrame) -> None:
    unconverged = replications[replications["status"] != "converged"]
    if unconverged.empty:
        return
    report.add_paragraph(
        f"{len(unconverged):,} of {len(replications):,} replications failed or did not converge:"
    )
    table = unconverged.replace("", np.nan).dropna(axis=1, how="all")
    hidden_columns = [name for name in table if name == "case" or name.startswith("rank_")]
    report.add_table(table.drop(columns=hidden_columns))
