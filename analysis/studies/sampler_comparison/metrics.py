"""Each sampler's efficiency and its agreement with the reference, with standard errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.results.diagnostics import compute_diagnostics
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.metrics import compute_prediction_metrics
from gpoutlier.models.array_types import Array

REFERENCE_SAMPLER = "nuts"
MAX_Z_SCORE = 4.0  # The unit is the combined Monte Carlo standard error.
_TIMING_BATCH_COUNT = 8
_ESS_CURVE_POINT_COUNT = 12
_ESS_CURVE_MIN_DRAWS = 50
_TEST_METRIC_NAMES = ("test_mse", "test_median_error", "test_log_density")


def compute_autocorrelation(draws: Array) -> Array:
    """Return the autocorrelation at each lag of a (chain, draw) array, averaged over chains.

    The draws are centered on the pooled mean, so chains with different means stay correlated.
    """
    draw_count = draws.shape[1]
    if np.ptp(draws) == 0:
        return np.full(draw_count, np.nan)
    power = abs(np.fft.rfft(draws - draws.mean(), 2 * draw_count)) ** 2
    autocovariance = np.fft.irfft(power)[:, :draw_count].mean(axis=0)
    return autocovariance / autocovariance[0]


def compute_tau_relative_error(draws: Array) -> float:
    """Apply Madras and Sokal's formula to the lags that Geyer's initial positive sequence sums."""
    even_length = draws.shape[1] // 2 * 2
    pair_sums = compute_autocorrelation(draws)[:even_length].reshape(-1, 2).sum(axis=1)
    window = 2 * np.append(pair_sums <= 0, True).argmax()
    return math.sqrt(2.0 * (2 * window + 1) / draws.size)


def compute_moments(draws: Array) -> dict[str, float]:
    """Return the mean and the standard deviation, and the Monte Carlo standard error of each."""
    moments = {"mean": float(draws.mean()), "sd": float(draws.std())}
    has_ess = not math.isnan(compute_diagnostics(draws).ess_bulk)
    for name in ("mean", "sd"):
        mcse = math.nan
        if has_ess:
            mcse = array_stats.mcse(draws.astype(float), method=name, chain_axis=0, draw_axis=1)
        moments[f"{name}_mcse"] = float(mcse)
    return moments


@dataclass(eq=False)
class SamplerTrial:
    """The fit that one sampler produced, with its efficiency statistics."""

    sampler: str
    fit: Fit

    @cached_property
    def draws(self) -> dict[str, Array]:
        return self.fit.get_scalar_draws()

    @cached_property
    def seconds(self) -> Array:
        """The duration of each (chain, draw), which does not depend on the number of cores."""
        return self.fit.idata["sample_stats"]["seconds"].values

    @cached_property
    def quantities(self) -> pd.DataFrame:
        """A table with one row for each parameter and one for the outlier count."""
        seconds_per_iteration = self.seconds.mean()
        timing_relative_error = self._compute_timing_relative_error()
        rows = {}
        for name, draws in self.draws.items():
            diagnostics = compute_diagnostics(draws)
            tau = draws.size / diagnostics.ess_bulk
            tau_relative_error = compute_tau_relative_error(draws)
            cost = seconds_per_iteration * tau
            cost_relative_error = math.hypot(tau_relative_error, timing_relative_error)
            rows[name] = {
                **compute_moments(draws),
                **diagnostics._asdict(),
                "tau": tau,
                "tau_se": tau * tau_relative_error,
                "ess_per_second": 1.0 / cost,
                "ess_per_second_se": cost_relative_error / cost,
                "seconds_times_tau": cost,
                "seconds_times_tau_se": cost * cost_relative_error,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @property
    def slowest_quantity(self) -> pd.Series:
        """The row of `quantities` with the lowest ESS per second."""
        return self.quantities.sort_values("ess_per_second").iloc[0]

    def summarize_cost(self) -> dict[str, float]:
        """Return the run's size and times, and the operation counts of a mean iteration."""
        stats = self.fit.idata["sample_stats"]
        attributes = self.fit.idata.attrs

        def sum_statistic(name: str) -> float:
            return float(stats[name].sum()) if name in stats else math.nan

        iteration_count = self.seconds.size
        proposal_count = sum_statistic("row_proposals")
        indicator_acceptance = math.nan
        if proposal_count > 0:
            accepted_count = float((stats["row_acceptance"] * stats["row_proposals"]).sum())
            indicator_acceptance = accepted_count / proposal_count
        factorization_count = np.nansum(
            [sum_statistic("row_factorisations"), sum_statistic("parameter_factorisations")]
        )
        return {
            "chains": self.seconds.shape[0],
            "draws": self.seconds.shape[1],
            "tune": attributes["tune"],
            "setup_seconds": attributes["setup_seconds"],
            "warmup_seconds": attributes["warmup_seconds"],
            "chain_seconds": self.seconds.sum(),
            "seconds_per_iteration": self.seconds.mean(),
            "factorisations_per_iteration": factorization_count / iteration_count,
            "changes_proposed_per_iteration": proposal_count / iteration_count,
            "indicator_acceptance": indicator_acceptance,
            "parameter_acceptance": sum_statistic("parameter_acceptance") / iteration_count,
            "divergences": sum_statistic("diverging"),
        }

    def compute_test_metrics(self, test_set: Dataset | None) -> dict[str, float]:
        """Score the predictions on `test_set`. The values are NaN if no row can be scored."""
        if test_set is not None:
            predicted = self.fit.predict_encoded(test_set.X, test_set.y, y_error=test_set.y_error)
            metrics = compute_prediction_metrics(self.fit, test_set.y, predicted).get("all")
            if metrics is not None:
                values = (metrics.mse, metrics.median_error, metrics.log_density)
                return dict(zip(_TEST_METRIC_NAMES, values, strict=True))
        return dict.fromkeys(_TEST_METRIC_NAMES, math.nan)

    def compute_ess_curve(self) -> tuple[Array, Array]:
        """Return cumulative sampling times, and the lowest bulk ESS of the draws up to each."""
        draw_count = self.seconds.shape[1]
        min_length = min(_ESS_CURVE_MIN_DRAWS, draw_count)
        grid = np.geomspace(min_length, draw_count, _ESS_CURVE_POINT_COUNT)
        lengths = np.unique(grid.round().astype(int))
        ess = [
            [compute_diagnostics(draws[:, :length]).ess_bulk for draws in self.draws.values()]
            for length in lengths
        ]
        return self.seconds.sum(axis=0).cumsum()[lengths - 1], np.fmin.reduce(ess, axis=1)

    def _compute_timing_relative_error(self) -> float:
        """Estimate the relative standard error of the mean iteration time by batch means."""
        if not self.seconds.sum() > 0:
            return math.nan
        batch_count = min(_TIMING_BATCH_COUNT, self.seconds.size)
        batch_means = [batch.mean() for batch in np.array_split(self.seconds.ravel(), batch_count)]
        return np.std(batch_means, ddof=1) / math.sqrt(batch_count) / self.seconds.mean()


def compute_z_scores(trial: SamplerTrial, reference: SamplerTrial | None) -> pd.DataFrame:
    """Return each mean's and sd's difference from the reference, in combined standard errors."""
    z_scores = pd.DataFrame(math.nan, trial.quantities.index, ["mean_z", "sd_z"])
    if reference is None or reference is trial:
        return z_scores
    for name in ("mean", "sd"):
        # A constant quantity has no Monte Carlo standard error.
        trial_mcse = trial.quantities[f"{name}_mcse"].fillna(0.0)
        reference_mcse = reference.quantities[f"{name}_mcse"].fillna(0.0)
        difference = trial.quantities[name] - reference.quantities[name]
        z_scores[f"{name}_z"] = difference / np.hypot(trial_mcse, reference_mcse)
    return z_scores


def classify_agreement(trial: SamplerTrial, reference: SamplerTrial | None) -> str:
    """Return the value of the `agreement` column for `trial`."""
    if reference is trial:
        return "reference"
    if reference is None or not (reference.fit.converged and trial.fit.converged):
        return "not judged"
    max_z_score = compute_z_scores(trial, reference).abs().max(axis=None)
    return "agrees" if max_z_score <= MAX_Z_SCORE else "DISAGREES"


class SamplerComparison:
    """The result tables of a comparison.

    `overview` has one row per sampler, in rank order. `table` has one per sampler and quantity.
    """

    def __init__(self, trials: list[SamplerTrial], test_set: Dataset | None) -> None:
        self.trials = {trial.sampler: trial for trial in trials}
        self.reference = self.trials.get(REFERENCE_SAMPLER)
        self.has_test_set = test_set is not None
        self.overview = self._build_overview(test_set)
        self.table = self._build_table()

    def _build_overview(self, test_set: Dataset | None) -> pd.DataFrame:
        rows = {name: self._summarize_trial(trial, test_set) for name, trial in self.trials.items()}
        overview = pd.DataFrame.from_dict(rows, orient="index").rename_axis("sampler")
        efficiencies = overview["lowest_ess_per_second"].where(overview["converged"])
        overview.insert(0, "rank", efficiencies.rank(ascending=False, method="min").astype("Int64"))
        return overview.sort_values("rank", kind="stable")

    def _build_table(self) -> pd.DataFrame:
        tables = {}
        for name in self.overview.index:
            trial = self.trials[name]
            tables[name] = trial.quantities.join(compute_z_scores(trial, self.reference))
        table = pd.concat(tables, names=["sampler", "quantity"]).reset_index()
        return table.join(self.overview, on="sampler")

    def _summarize_trial(self, trial: SamplerTrial, test_set: Dataset | None) -> dict[str, object]:
        max_probability_difference = math.nan
        if self.reference is not None and self.reference is not trial:
            differences = trial.fit.outlier_probability - self.reference.fit.outlier_probability
            max_probability_difference = np.nanmax(abs(differences))
        return {
            "converged": trial.fit.converged,
            "agreement": classify_agreement(trial, self.reference),
            "largest_z": compute_z_scores(trial, self.reference).abs().max(axis=None),
            "largest_probability_gap": max_probability_difference,
            "lowest_ess_per_second": trial.slowest_quantity["ess_per_second"],
            **trial.summarize_cost(),
            **trial.compute_test_metrics(test_set),
        }
