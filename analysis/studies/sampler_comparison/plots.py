"""The figures of the sampler comparison."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.figures import COLORS, create_figure, escape_label
from gpoutlier.analysis.results.diagnostics import MIN_ESS
from gpoutlier.analysis.studies.sampler_comparison.metrics import (
    SamplerComparison,
    SamplerTrial,
    compute_autocorrelation,
)
from gpoutlier.custom_steps.sampler_names import COMPARED_SAMPLERS

_SAMPLER_COLORS = dict(zip(COMPARED_SAMPLERS, COLORS, strict=False))
_MAX_QUANTITY_COUNT = 8
_MAX_PANEL_COLUMNS = 3
_MAX_TRACE_POINTS = 600
_LAGS_PER_TAU = 2.5
_MIN_LAG_COUNT = 10
_MAX_LAG_COUNT = 300
_HISTOGRAM_QUANTILES = (0.001, 0.999)
_HISTOGRAM_BIN_COUNT = 24


def plot_ess_curves(comparison: SamplerComparison) -> Figure:
    """Plot each sampler's lowest bulk ESS against its cumulative sampling time."""
    figure = create_figure(height=4.6)
    axes = figure.subplots()
    axes.axhline(MIN_ESS, color=COLORS[-1], linewidth=1, linestyle=":")
    for trial in comparison.trials.values():
        axes.plot(*trial.compute_ess_curve(), marker=".", **_build_line_style(trial))
    if comparison.table["ess_bulk"].notna().any():
        axes.set(xscale="log", yscale="log")
    axes.set(xlabel="seconds after warm-up, summed over chains", ylabel="lowest bulk ESS")
    _add_legend(figure)
    return figure


def plot_traces(comparison: SamplerComparison) -> Figure:
    names = _select_quantities(comparison)
    trials = comparison.trials.values()
    figure = create_figure(11.0, 1.35 * len(trials) + 0.6)
    panels = figure.subplots(len(trials), len(names), sharey="col", squeeze=False)
    for row, trial in zip(panels, trials, strict=True):
        draw_count = trial.seconds.shape[1]
        indices = np.arange(0, draw_count, math.ceil(draw_count / _MAX_TRACE_POINTS))
        row[0].set_ylabel(trial.sampler, fontsize=8)
        for axes, name in zip(row, names, strict=True):
            axes.set_prop_cycle(color=COLORS)
            axes.plot(indices, trial.draws[name][:, indices].T, linewidth=0.4, alpha=0.7)
            axes.tick_params(labelsize=7)
    for axes, name in zip(panels[0], names, strict=True):
        axes.set_title(escape_label(name), fontsize=10)
    return figure


def plot_autocorrelations(comparison: SamplerComparison) -> Figure:
    names = _select_quantities(comparison)
    figure, panels = _create_panels(names)
    for axes, name in zip(panels, names, strict=True):
        max_tau = comparison.table.loc[comparison.table["quantity"] == name, "tau"].fillna(0).max()
        lag_count = int(np.clip(_LAGS_PER_TAU * max_tau, _MIN_LAG_COUNT, _MAX_LAG_COUNT))
        for trial in comparison.trials.values():
            autocorrelation = compute_autocorrelation(trial.draws[name])
            axes.plot(autocorrelation[: lag_count + 1], **_build_line_style(trial))
        axes.axhline(0.0, color=COLORS[-1], linewidth=0.6)
        axes.set_xlabel("lag, in iterations")
    _add_legend(figure)
    return figure


def plot_posteriors(comparison: SamplerComparison) -> Figure:
    names = _select_quantities(comparison)
    trials = comparison.trials.values()
    figure, panels = _create_panels(names)
    for axes, name in zip(panels, names, strict=True):
        pooled_draws = np.concatenate([trial.draws[name].ravel() for trial in trials])
        lower, upper = np.quantile(pooled_draws, _HISTOGRAM_QUANTILES)
        if name == "n_outliers":
            edges = np.arange(np.floor(lower) - 0.5, upper + 2.0)
        else:
            edges = np.histogram_bin_edges([lower, upper], _HISTOGRAM_BIN_COUNT)
        centers = (edges[1:] + edges[:-1]) / 2
        for trial in trials:
            draws = trial.draws[name]
            density = np.histogram(draws, edges)[0] / draws.size / np.diff(edges)
            axes.plot(centers, density, linewidth=1.2, **_build_line_style(trial))
        axes.set_yticks([])
    _add_legend(figure)
    return figure


def plot_outlier_probabilities(comparison: SamplerComparison) -> Figure:
    """Compare outlier probabilities with the reference's, or else the top-ranked sampler's."""
    baseline = comparison.reference or comparison.trials[comparison.overview.index[0]]
    baseline_probabilities = baseline.fit.outlier_probability
    row_numbers = np.arange(1, len(baseline_probabilities) + 1)
    figure = create_figure(height=4.4)
    scatter_axes, difference_axes = figure.subplots(1, 2)
    scatter_axes.plot([0, 1], [0, 1], color=COLORS[-1], linewidth=0.8)
    for trial in comparison.trials.values():
        style = _build_line_style(trial) | {"linestyle": "", "marker": "."}
        probabilities = trial.fit.outlier_probability
        scatter_axes.plot(baseline_probabilities, probabilities, **style)
        difference_axes.plot(row_numbers, probabilities - baseline_probabilities, **style)
    scatter_axes.set(
        xlabel=f"outlier probability under {baseline.sampler}", ylabel="under each sampler"
    )
    difference_axes.set(xlabel="row", ylabel=f"difference from {baseline.sampler}")
    _add_legend(figure)
    return figure


def _build_line_style(trial: SamplerTrial) -> dict[str, Any]:
    is_converged = trial.fit.converged
    return {
        "color": _SAMPLER_COLORS[trial.sampler],
        "linestyle": "-" if is_converged else "--",
        "label": trial.sampler if is_converged else f"{trial.sampler} (not converged)",
    }


def _select_quantities(comparison: SamplerComparison) -> list[str]:
    """Return the names of at most `_MAX_QUANTITY_COUNT` quantities, those with the lowest ESS."""
    min_ess = comparison.table.groupby("quantity", sort=False)["ess_bulk"].min()
    return list(min_ess.index[min_ess.fillna(0.0).rank(method="first") <= _MAX_QUANTITY_COUNT])


def _create_panels(titles: list[str]) -> tuple[Figure, list[Axes]]:
    column_count = min(len(titles), _MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(titles) / column_count)
    figure = create_figure(height=2.6 * row_count + 0.6)
    panels = []
    for number, title in enumerate(titles, 1):
        axes = figure.add_subplot(row_count, column_count, number)
        axes.set_title(escape_label(title), fontsize=10)
        panels.append(axes)
    return figure, panels


def _add_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False, fontsize=9)
