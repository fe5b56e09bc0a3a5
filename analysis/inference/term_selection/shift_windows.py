"""The alternative times of each selected shift and run, whose indicators are then sampled."""

from bisect import bisect_right
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.step_search import (
    compute_step_penalty,
    compute_step_scores,
    count_candidates,
)
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.kernels.stationary import CATEGORY_SPACING
from gpoutlier.models.solvers.series.state_space_basis import BasisFactor
from gpoutlier.models.terms.step_events import OUTLIER_RUN, ShiftWindow, StepEvent

_MAX_DISTANCE = 40  # in rows, from the selected time
_MAX_LOG_ODDS_GAP = 6.0
_MAX_WINDOW_SIZE = 24


def open_shift_windows(pilot: PilotFit) -> SeriesTerms | None:
    """Return the pilot's terms with a window in place of the steps of each shift and run."""
    terms = pilot.data.model_spec.series_terms
    if terms is None or not terms.events:
        return terms
    events = sorted(terms.events, key=lambda event: event.kind == OUTLIER_RUN)
    event_steps = [_list_step_indices(terms, event) for event in events]
    used_indices = {index for indices in event_steps for index in indices}
    row_count = len(pilot.errors)
    prior_log_odds = -compute_step_penalty(len(used_indices), row_count)
    max_size = np.clip(count_candidates(row_count) // len(used_indices), 1, _MAX_WINDOW_SIZE)
    positions = np.unique(pilot.data.compute_step_positions())
    windows = []
    for indices in event_steps:
        scans = [_scan_positions(pilot, terms, index) for index in indices]
        times = np.reshape(np.meshgrid(*(each for each, _ in scans)), (len(scans), -1))
        log_odds = np.sum(
            np.meshgrid(*(each + prior_log_odds for _, each in scans)), axis=0
        ).ravel()
        is_selected = (np.take(terms.step_times, indices) == times.T).all(axis=1)
        # A run ends one row before its second step.
        ends = positions[np.searchsorted(positions, times[-1]) - 1]
        priorities = np.where(is_selected, np.inf, log_odds)
        best = np.sort(np.argsort(-priorities)[:max_size])
        best = best[priorities[best] > log_odds.max() - _MAX_LOG_ODDS_GAP]
        probabilities = softmax(np.append(log_odds[best], 0.0))[:-1]
        fields = times[0, best], probabilities, ends[best] if len(indices) > 1 else EMPTY
        windows.append(ShiftWindow(*(tuple(each.tolist()) for each in fields)))
    return replace(
        terms,
        step_times=tuple(np.delete(terms.step_times, list(used_indices)).tolist()),
        shift_windows=tuple(windows),
        shift_log_odds=prior_log_odds,
    )


def _list_step_indices(terms: SeriesTerms, event: StepEvent) -> list[int]:
    """Return the index in `step_times` of the event's step, and that of a run's return."""
    first = terms.step_times.index(event.start)
    if event.kind != OUTLIER_RUN:
        return [first]
    return [first, bisect_right(terms.step_times, event.end)]


def _scan_positions(pilot: PilotFit, terms: SeriesTerms, step_index: int) -> tuple[Array, Array]:
    """Return the times nearest to one step, and its approximate log Bayes factor at each."""
    state = pilot.state
    factor, solver = state.factor, pilot.posterior.solver
    assert isinstance(factor, BasisFactor) and solver is not None
    times = pilot.data.compute_step_positions()
    time = terms.step_times[step_index]
    column = step_index - len(terms.step_times)
    variance = factor.coefficient_covariance[column, column]
    inflation = terms.step_sd**2 / variance
    rows = np.flatnonzero(abs(times - time) < CATEGORY_SPACING / 2.0)
    rows = rows[np.argsort(times[rows], kind="stable")]
    # By the Sherman-Morrison formula, this residual gives the weights of the fit without the step.
    residual = state.terms.residual.copy()
    residual[rows[times[rows] >= time]] += inflation * factor.coefficients[column]
    without_step = solver.factorize(state.terms.covariance, residual, factor.variances)
    distinct_times, starts = np.unique(times[rows], return_index=True)
    scores = compute_step_scores(without_step.compute_weights()[rows])[starts]

    neighbors = np.array([-np.inf, *terms.step_times, np.inf])[[step_index, step_index + 2]]
    lower, upper = (neighbors + time) / 2.0
    is_near = (lower < distinct_times) & (distinct_times < upper) & (starts > 0)
    is_near &= abs(starts - starts[np.searchsorted(distinct_times, time)]) <= _MAX_DISTANCE
    return distinct_times[is_near], 0.5 * (variance * scores[is_near] ** 2 - np.log(inflation))
