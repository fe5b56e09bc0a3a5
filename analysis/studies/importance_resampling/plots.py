"""The figures of the importance resampling study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.studies.importance_resampling.experiment import (
    MAX_RELIABLE_PARETO_K,
    PROPOSALS,
    TARGET,
    resample_proposal,
)

_X_LIMITS = (-5, 5)


def plot_histograms(sizes: Sequence[int], rng: np.random.Generator) -> Figure:
    """Plot a histogram of resampled draws for each proposal and sample size."""
    figure = create_figure(height=5.0)
    grid = np.linspace(*_X_LIMITS, 400)
    panels = figure.subplots(len(PROPOSALS), len(sizes), sharex=True, sharey="row", squeeze=False)
    for row, (name, proposal) in zip(panels, PROPOSALS.items(), strict=True):
        for axes, size in zip(row, sizes, strict=True):
            samples = resample_proposal(name, size, "systematic", rng).samples
            axes.hist(
                samples, 40, range=_X_LIMITS, density=True, color=COLORS[5], label="resampled"
            )
            axes.plot(grid, TARGET.pdf(grid), color="black", label="target")
            axes.plot(grid, proposal.pdf(grid), "--", color=COLORS[1], label="proposal")
            axes.set_title(f"N = {size:,}", fontsize=10)
        row[0].set_ylabel(f"density, {name} proposal")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def plot_convergence(convergence: pd.DataFrame) -> Figure:
    """Plot the Kolmogorov-Smirnov distance and Pareto k against the sample size."""
    figure = create_figure()
    distance_axes, pareto_axes = figure.subplots(1, 2)
    groups = convergence.groupby(["proposal", "method"], sort=False)
    for color, (names, rows) in zip(COLORS, groups, strict=False):
        errors = 2 * rows.standard_error
        label = ", ".join(names)
        distance_axes.errorbar(rows.N, rows.ks_distance, errors, fmt="o-", color=color, label=label)
        pareto_axes.plot(rows.N, rows.pareto_k, "o-", color=color)
    sizes = convergence.N.unique()
    distance_axes.plot(sizes, 1 / np.sqrt(sizes), ":", color="black", label="1/√N")
    distance_axes.set(xscale="log", yscale="log", xlabel="N", ylabel="Kolmogorov–Smirnov distance")
    distance_axes.legend()
    pareto_axes.axhline(MAX_RELIABLE_PARETO_K, ls=":", color="black", label="unreliable above")
    pareto_axes.set(xscale="log", xlabel="N", ylabel="Pareto k")
    pareto_axes.legend()
    return figure
