"""The figures of the cooling schedule comparison."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gpoutlier.analysis.reporting.figures import COLORS, create_figure
from gpoutlier.analysis.studies.annealing_schedules.experiment import (
    COLUMN_COUNT,
    ROW_COUNT,
    SCHEDULES,
    TOLERANCES,
    Regression,
)
from gpoutlier.custom_steps.monte_carlo.simulated_annealing import AnnealingResult


def plot_hitting_times(summary: pd.DataFrame, step_count: int) -> Figure:
    """Plot each schedule's mean hitting time against the tolerance."""
    figure = create_figure(height=4.8)
    axes = figure.subplots()
    for index, (name, rows) in enumerate(summary.groupby("schedule", sort=False)):
        color = COLORS[index]
        censored = rows[rows.censored > 0]
        uncensored = rows[rows.censored == 0]
        errors = 2 * rows.standard_error
        axes.plot(rows.epsilon, rows.mean_steps, ":", color=color)
        axes.errorbar(rows.epsilon, rows.mean_steps, errors, fmt="none", capsize=4, color=color)
        axes.plot(uncensored.epsilon, uncensored.mean_steps, "o-", ms=4, color=color, label=name)
        # Decreasing marker sizes keep every schedule visible where all are at the step limit.
        marker_size = 13 - 4 * index
        axes.plot(censored.epsilon, censored.mean_steps, "^", ms=marker_size, mfc="none", c=color)
    axes.plot([], [], "^", mfc="none", color="black", label="lower bound: has censored runs")
    axes.axhline(step_count, color=COLORS[-1], linewidth=0.8, zorder=0, label="step limit")
    axes.set(xscale="log", yscale="log", xlabel="tolerance ε", ylabel="mean steps to reach ε")
    axes.invert_xaxis()
    figure.legend(loc="outside right upper")
    return figure


def plot_example_chains(regression: Regression, chains: dict[str, AnnealingResult]) -> Figure:
    """Plot each chain's distance from the solution and the equilibrium distance at T(k)."""
    figure = create_figure()
    axes = figure.subplots()
    variance_per_temperature = COLUMN_COUNT * regression.energy(regression.solution) / ROW_COUNT
    for color, (name, chain) in zip(COLORS, chains.items(), strict=False):
        step_count = len(chain.energies) - 1
        steps = np.append(np.maximum(chain.record_steps, 1), step_count)
        distances = regression.compute_distances(np.vstack([chain.record_betas, chain.best_beta]))
        axes.step(steps, distances, where="post", color=color, label=name)
        grid = np.geomspace(1, step_count, 300)
        equilibrium_distances = np.sqrt(variance_per_temperature * SCHEDULES[name](grid))
        axes.plot(grid, equilibrium_distances, "--", color=color)
    axes.plot([], [], "--", color="black", label="equilibrium at T(k)")
    axes.set(xscale="log", yscale="log", ylim=(TOLERANCES.min() / 10, 20))
    axes.set(xlabel="step k", ylabel="distance of the best β from the solution")
    figure.legend(loc="outside right upper")
    return figure
