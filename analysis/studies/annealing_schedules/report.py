"""The conclusions and the HTML report of the cooling schedule comparison."""

import pandas as pd

from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.studies.annealing_schedules.experiment import (
    COLUMN_COUNT,
    COOLING_RATE,
    INITIAL_TEMPERATURE,
    NOISE_VARIANCE,
    ROW_COUNT,
    ExperimentResult,
    Regression,
)
from gpoutlier.analysis.studies.annealing_schedules.plots import (
    plot_example_chains,
    plot_hitting_times,
)


def format_step_cost(step_seconds: float, product_seconds: float) -> str:
    return (
        f"A step takes {step_seconds * 1e6:.2f} µs and forming Xβ takes "
        f"{product_seconds * 1e6:.0f} µs, each on one thread: "
        f"{product_seconds / step_seconds:.0f} times as long."
    )


def format_conclusion(summary: pd.DataFrame, step_count: int) -> str:
    """State the smallest tolerance that every run of each schedule reached."""
    clauses = []
    for name, rows in summary.groupby("schedule", sort=False):
        reached = rows.epsilon[rows.censored == 0]
        clauses.append(f"{reached.min():g} for {name}" if len(reached) else f"none for {name}")
    return f"The smallest ε that every run reached in {step_count:,} steps: {', '.join(clauses)}."


def build_report(regression: Regression, result: ExperimentResult, timing_text: str) -> HtmlReport:
    report = HtmlReport("Annealing a least-squares problem")
    report.add_conclusion(
        format_conclusion(result.summary, result.step_count),
        is_success=bool((result.summary.censored == 0).any()),
    )
    report.add_paragraph(
        f"The energy is ‖Xβ − y‖₂ with n = {ROW_COUNT:,} and p = {COLUMN_COUNT}. X and the true β "
        f"are standard normal, and the noise has variance {NOISE_VARIANCE}. Each schedule has "
        f"{result.run_count} runs from β = 0, with T0 = {INITIAL_TEMPERATURE:g}, "
        f"c = {COOLING_RATE} and a proposal scale proportional to √T. A run reaches ε when its "
        "lowest-energy β is within ε of the least-squares solution, which the chain does not use. "
        f"{timing_text}"
    )
    report.add_heading("Steps to reach ε")
    report.add_figure(
        plot_hitting_times(result.summary, result.step_count),
        "Error bars are ± two standard errors. A run that never reaches ε is censored: it counts "
        "as the step limit, so the true mean lies above a triangle.",
    )
    report.add_table(result.summary)
    report.add_heading("Why the schedules differ")
    report.add_figure(
        plot_example_chains(regression, result.example_chains),
        "One run of each schedule. At temperature T the equilibrium distance from the solution is "
        "about √(pTE₀/n), where E₀ is the minimum energy, so the cooling rate limits convergence.",
    )
    return report
