"""The HTML report of the importance resampling study."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.studies.importance_resampling.experiment import (
    MAX_RELIABLE_PARETO_K,
    ResamplingConfig,
)
from gpoutlier.analysis.studies.importance_resampling.plots import plot_convergence, plot_histograms


def build_report(
    convergence: pd.DataFrame,
    identity: pd.DataFrame,
    config: ResamplingConfig,
    rng: np.random.Generator,
) -> HtmlReport:
    """Build the report from both result tables. `rng` draws the samples for the histograms."""
    report = HtmlReport("Sampling importance resampling")
    for row in convergence.query("method == 'systematic' and N == N.max()").itertuples():
        report.add_conclusion(
            f"From {row.N:,} draws of the {row.proposal} proposal, the resampled distribution "
            f"function is at most {row.ks_distance:.2g} from the target's. The weights have an "
            f"effective sample size of {row.ess:,.0f} and a Pareto k of {row.pareto_k:.2f}.",
            is_success=row.pareto_k < MAX_RELIABLE_PARETO_K,
        )
    report.add_heading("Convergence, and a proposal too narrow")
    report.add_figure(
        plot_histograms(config.convergence_sizes, rng),
        "Resampling only copies existing draws, and the narrow proposal has none in the tails of "
        "the target.",
    )
    report.add_figure(
        plot_convergence(convergence),
        f"Over {config.convergence_repeat_count} repeats: the mean distance with two standard "
        "errors, and the median k.",
    )
    report.add_table(convergence)
    report.add_heading("Resampling keeps the weighted mean")
    max_z_score = (identity.difference / identity.standard_error).abs().max()
    report.add_paragraph(
        "E[(1/N) Σ h(Xᵢ)] = E[Σ ωᵢ h(Yᵢ)] at every N. With h(x) = x² and "
        f"{config.identity_repeat_count:,} repeats, the two sides differ by at most "
        f"{max_z_score:.1f} standard errors. They converge to the target's mean only as N grows, "
        "because normalising the weights biases both."
    )
    report.add_table(identity)
    return report
