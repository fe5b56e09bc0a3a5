"""The HTML report of the sampler comparison."""

from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.results.diagnostics import MAX_R_HAT, MIN_ESS
from gpoutlier.analysis.studies.sampler_comparison import plots, tables
from gpoutlier.analysis.studies.sampler_comparison.conclusions import Conclusion
from gpoutlier.analysis.studies.sampler_comparison.metrics import MAX_Z_SCORE, SamplerComparison


def build_report(
    comparison: SamplerComparison, description: list[str], conclusions: list[Conclusion]
) -> HtmlReport:
    report = HtmlReport("Samplers for Gaussian-process regression with outliers")
    report.add_paragraph(" ".join(description))
    report.add_heading("Conclusion")
    for conclusion in conclusions:
        report.add_conclusion(conclusion.text, is_success=conclusion.is_success)
    _add_efficiency_section(report, comparison)
    _add_agreement_section(report, comparison)
    _add_prediction_section(report, comparison)
    _add_mixing_section(report, comparison)
    return report


def _add_efficiency_section(report: HtmlReport, comparison: SamplerComparison) -> None:
    report.add_heading("Efficiency")
    report.add_paragraph(
        "Each sampler is ranked by its slowest quantity. τ is the autocorrelation time, draws ÷ "
        "bulk ESS. Time per iteration × τ is the cost of one effective draw, and ESS/s is its "
        "reciprocal; ± is one standard error. Times are measured in each chain after warm-up, and "
        f"summed. To be ranked, every quantity needs R-hat of at most {MAX_R_HAT}, and bulk and "
        f"tail ESS of at least {MIN_ESS}."
    )
    report.add_table(tables.build_ranking_table(comparison))
    report.add_figure(
        plots.plot_ess_curves(comparison),
        f"Effective sample size against recorded wall-clock time. Dotted: {MIN_ESS}.",
    )
    report.add_paragraph(
        "The operations in an average iteration. Acceptance is among proposals of a change."
    )
    report.add_table(tables.build_operation_table(comparison))
    report.add_paragraph(
        "Compilation and warm-up are elapsed times, excluded from the efficiencies. The first "
        "sampler to run compiles the code that the others reuse."
    )
    report.add_table(tables.build_time_table(comparison))


def _add_agreement_section(report: HtmlReport, comparison: SamplerComparison) -> None:
    report.add_heading("Agreement with the NUTS reference")
    report.add_paragraph(
        "The reference samples the function and marginalises the indicators, so it does not use "
        "the other samplers' linear algebra. A sampler agrees if each posterior mean and sd lies "
        f"within {MAX_Z_SCORE:g} combined Monte Carlo standard errors of the reference's."
    )
    report.add_table(tables.build_agreement_table(comparison))
    report.add_figure(plots.plot_posteriors(comparison), "Each sampler's posterior densities.")
    report.add_figure(
        plots.plot_outlier_probabilities(comparison), "Each row's outlier probability."
    )


def _add_prediction_section(report: HtmlReport, comparison: SamplerComparison) -> None:
    report.add_heading("Prediction")
    if not comparison.has_test_set:
        report.add_paragraph(
            "There is no test set. Give --train N to score predictions on the later rows."
        )
        return
    report.add_paragraph(
        "The test set is the rows after the training rows. Any outliers among them dominate the "
        "mean squared error, but not the median; the predictive density models them."
    )
    report.add_table(tables.build_prediction_table(comparison))


def _add_mixing_section(report: HtmlReport, comparison: SamplerComparison) -> None:
    report.add_heading("Mixing")
    for quantity, rows in comparison.table.groupby("quantity", sort=False):
        report.add_table(tables.build_quantity_table(rows).rename(columns={"sampler": quantity}))
    report.add_figure(
        plots.plot_autocorrelations(comparison),
        "Autocorrelation, over all chains. A sampler that refactors makes the same decisions as "
        "its O(1) counterpart at a different cost, so their curves coincide.",
    )
    report.add_figure(plots.plot_traces(comparison), "Thinned traces, a colour for each chain.")
