"""The figures of the calibration report."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.studies.calibration.replication import RANKED_DRAW_COUNT
from gpoutlier.analysis.studies.calibration.statistical_tests import RankUniformityTest
from gpoutlier.models.array_types import Array

_BIN_COUNT = 10
_INCHES_PER_CHECK = 0.16
_PASSED_COLOR = COLORS[0]
_FAILED_COLOR = COLORS[1]
_REFERENCE_COLOR = COLORS[-1]


def plot_ranks(ranks: dict[str, Array], checks: pd.DataFrame, significance_level: float) -> Figure:
    """Plot each quantity's rank histogram and the deviation of its ECDF from the uniform CDF."""
    panel_row_count = math.ceil(len(ranks) / 2)
    replication_count = len(next(iter(ranks.values())))
    test = RankUniformityTest(replication_count, RANKED_DRAW_COUNT)
    lower, upper = (
        counts / replication_count - test.uniform_cdf
        for counts in test.compute_band(significance_level)
    )
    rank_grid = test.uniform_cdf * (RANKED_DRAW_COUNT + 1)
    bin_edges = np.linspace(0, RANKED_DRAW_COUNT + 1, _BIN_COUNT + 1)
    bin_interval = stats.binom.interval(0.95, replication_count, 1 / _BIN_COUNT)
    checks = checks.set_index("quantity")
    figure = create_figure(height=1.75 * panel_row_count)
    panels = figure.subfigures(panel_row_count, 2, squeeze=False).flat
    for panel, (name, values) in zip(panels, ranks.items(), strict=False):
        color = _select_color(checks.loc[name, "passed"])
        panel.suptitle(f"{name}, p = {checks.loc[name, 'p_value']:.2g}", fontsize=10)
        histogram_axes, ecdf_axes = panel.subplots(1, 2)
        histogram_axes.hist(values, bin_edges, color=color, rwidth=0.9)
        histogram_axes.axhspan(*bin_interval, color=_REFERENCE_COLOR, alpha=0.3, lw=0)
        ecdf = test.compute_cumulative_counts(values) / replication_count
        ecdf_axes.fill_between(rank_grid, lower, upper, color=_REFERENCE_COLOR, alpha=0.3, lw=0)
        ecdf_axes.plot(rank_grid, ecdf - test.uniform_cdf, color=color)
        for axes in (histogram_axes, ecdf_axes):
            axes.tick_params(labelsize=8)
    return figure


def plot_rates(checks: pd.DataFrame) -> Figure:
    """Plot the reliability diagram and the interval coverage of one case."""
    coverage_checks = checks[checks["check"] == "coverage"]
    figure = create_figure(height=max(4.2, _INCHES_PER_CHECK * len(coverage_checks)))
    reliability_axes, coverage_axes = figure.subplots(1, 2)
    _draw_reliability(reliability_axes, checks[checks["check"] == "reliability"])
    _draw_coverage(coverage_axes, coverage_checks)
    return figure


def _draw_reliability(axes: Axes, checks: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], color=_REFERENCE_COLOR, lw=1)
    for check in checks.itertuples():
        color = _select_color(check.passed)
        axes.plot([check.expected] * 2, [check.lower, check.upper], color=color)
        axes.plot(check.expected, check.observed, "o", color=color, ms=4)
        axes.annotate(
            f"{check.trials:,}",
            (check.expected, check.upper),
            xytext=(0, 3),
            textcoords="offset points",
            fontsize=7,
            ha="center",
            rotation=90,
        )
    axes.set(xlabel="outlier probability", ylabel="observed fraction of outliers")
    axes.set(title="Reliability", xlim=(-0.04, 1.04), ylim=(-0.04, 1.12))


def _draw_coverage(axes: Axes, checks: pd.DataFrame) -> None:
    axes.axvline(0.0, color=_REFERENCE_COLOR, lw=1)
    for index, check in enumerate(checks.itertuples()):
        rates = np.array([check.lower, check.observed, check.upper])
        deviations = 100 * (rates - check.expected)
        color = _select_color(check.passed)
        axes.plot(deviations, [index] * len(rates), "o-", markevery=[1], color=color, ms=4)
    axes.set_yticks(range(len(checks)), checks["quantity"], fontsize=8)
    axes.invert_yaxis()
    axes.set(title="Interval coverage", xlabel="observed minus nominal, percentage points")


def _select_color(has_passed: bool) -> str:
    return _PASSED_COLOR if has_passed else _FAILED_COLOR
