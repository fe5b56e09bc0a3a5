"""The display tables of the sampler comparison, for the terminal and the HTML report."""

import math

import pandas as pd

from gpoutlier.analysis.studies.sampler_comparison.metrics import SamplerComparison

_OPERATION_HEADINGS = {
    "factorisations_per_iteration": "factorisations",
    "changes_proposed_per_iteration": "changes proposed",
    "indicator_acceptance": "indicator acceptance",
    "parameter_acceptance": "parameter acceptance",
    "divergences": "divergences in all",
}
_TIME_HEADINGS = {
    "chains": "chains",
    "tune": "warm-up iterations",
    "draws": "draws a chain",
    "setup_seconds": "compile and start (s)",
    "warmup_seconds": "warm-up (s)",
    "chain_seconds": "draws, all chains (s)",
}
_AGREEMENT_HEADINGS = {
    "agreement": "verdict",
    "largest_z": "largest distance, in standard errors",
    "largest_probability_gap": "largest gap in an outlier probability",
}
_PREDICTION_HEADINGS = {
    "test_mse": "mean squared error",
    "test_median_error": "median absolute error",
    "test_log_density": "mean log predictive density",
}


def build_ranking_table(comparison: SamplerComparison) -> pd.DataFrame:
    """Tabulate each sampler's efficiency for its slowest quantity."""
    rows = []
    for name, row in comparison.overview.iterrows():
        trial = comparison.trials[name]
        rows.append(
            {
                "rank": str(row["rank"]) if row["converged"] else "NOT CONVERGED",
                "sampler": name,
                "slowest": trial.slowest_quantity.name,
                "ms/iteration": f"{1e3 * row['seconds_per_iteration']:.3g}",
                **_format_efficiency(trial.slowest_quantity),
                "R-hat": f"{trial.quantities['r_hat'].max():.3f}",
                "against NUTS": row["agreement"],
            }
        )
    return pd.DataFrame(rows)


def build_time_table(comparison: SamplerComparison) -> pd.DataFrame:
    return _select_columns(comparison, _TIME_HEADINGS).round(1)


def build_operation_table(comparison: SamplerComparison) -> pd.DataFrame:
    return _select_columns(comparison, _OPERATION_HEADINGS).round(3)


def build_agreement_table(comparison: SamplerComparison) -> pd.DataFrame:
    return _select_columns(comparison, _AGREEMENT_HEADINGS).round(3)


def build_prediction_table(comparison: SamplerComparison) -> pd.DataFrame:
    return _select_columns(comparison, _PREDICTION_HEADINGS)


def build_quantity_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Format the rows of `SamplerComparison.table` that describe one quantity."""
    return pd.DataFrame(
        {
            "sampler": row["sampler"] + ("" if row["converged"] else " (not converged)"),
            "mean": _format_estimate(row["mean"], row["mean_mcse"]),
            "sd": round(row["sd"], 3),
            "bulk ESS": round(row["ess_bulk"], 0),
            "tail ESS": round(row["ess_tail"], 0),
            "R-hat": f"{row['r_hat']:.3f}",
            **_format_efficiency(row),
        }
        for _, row in rows.iterrows()
    )


def _select_columns(comparison: SamplerComparison, headings: dict[str, str]) -> pd.DataFrame:
    return comparison.overview[list(headings)].rename(columns=headings).reset_index()


def _format_efficiency(row: pd.Series) -> dict[str, str]:
    return {
        "τ": _format_estimate(row["tau"], row["tau_se"]),
        "ms × τ": _format_estimate(
            1e3 * row["seconds_times_tau"], 1e3 * row["seconds_times_tau_se"]
        ),
        "ESS/s": _format_estimate(row["ess_per_second"], row["ess_per_second_se"]),
    }


def _format_estimate(value: float, error: float) -> str:
    """Format `value ± error`, rounded to two significant digits of `error`."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return "–" if math.isnan(value) else f"{value:.3g}"
    decimals = max(0, 1 - math.floor(math.log10(error)))
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"
