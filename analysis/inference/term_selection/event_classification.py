"""Turning a series' selected steps into level shifts and offset runs."""

from itertools import pairwise

import numpy as np

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.series_terms import prune_seasons, replace_terms
from gpoutlier.analysis.inference.term_selection.step_search import (
    Steps,
    classify_steps,
    extend_gradients,
    find_opposite_steps,
)
from gpoutlier.analysis.inference.term_selection.step_selection import prune_steps
from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.stationary import CATEGORY_SPACING
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN, StepEvent

_MAX_PAIRED_SHIFTS = 4


def resolve_steps(pilot: PilotFit) -> PilotFit:
    """Test the steps under the final noise model, and classify them as shifts and runs."""
    if not (terms := pilot.data.model_spec.series_terms) or not terms.step_times:
        return pilot
    pilot, steps = prune_steps(pilot)
    times = np.sort(pilot.data.compute_step_positions())
    events = _classify_categories(steps, times)
    if return_times := _find_return_times(pilot, steps, events):
        step_times = np.union1d(times[steps.indices], return_times)
        trial, trial_steps = prune_steps(
            replace_terms(pilot, step_times=tuple(step_times.tolist()))
        )
        trial_events = _classify_categories(trial_steps, times)
        if _count_runs(trial_events) > _count_runs(events):
            pilot, steps, events = trial, trial_steps, trial_events
    order = np.argsort(pilot.data.compute_step_positions(), kind="stable")
    indices = extend_gradients(steps, pilot.errors[order], ~pilot.is_inlier[order])
    step_times = np.unique(times[indices])
    for event in events:  # A step within a run is part of the fault.
        step_times = step_times[(step_times <= event.start) | (step_times > event.end)]
    return prune_seasons(replace_terms(pilot, step_times=tuple(step_times.tolist()), events=events))


def _classify_categories(steps: Steps, times: Array) -> tuple[StepEvent, ...]:
    events: tuple[StepEvent, ...] = ()
    starts = np.flatnonzero(np.diff(times, prepend=-np.inf, append=np.inf) > CATEGORY_SPACING / 2)
    for start, stop in pairwise(starts):
        is_inside = (start <= steps.indices) & (steps.indices < stop)
        indices, sizes, log_odds = (each[is_inside] for each in steps)
        events += tuple(classify_steps(Steps(indices - start, sizes, log_odds), times[start:stop]))
    return events


def _count_runs(events: tuple[StepEvent, ...]) -> int:
    return sum(event.kind == OUTLIER_RUN for event in events)


def _find_return_times(pilot: PilotFit, steps: Steps, events: tuple[StepEvent, ...]) -> list[float]:
    """A shift may be one edge of a run, whose other edge was no candidate."""
    shift_times = [event.start for event in events if event.kind == LEVEL_SHIFT]
    if len(shift_times) > _MAX_PAIRED_SHIFTS:
        return []
    positions = pilot.data.compute_step_positions()
    order = np.argsort(positions, kind="stable")
    times, weights = positions[order], pilot.state.factor.compute_weights()[order]
    return_times = []
    for time, size in zip(times[steps.indices], steps.sizes, strict=True):
        if time in shift_times:
            rows = abs(times - time) < CATEGORY_SPACING / 2.0
            return_times += find_opposite_steps(times[rows], np.sign(size) * weights[rows], time)
    return return_times
