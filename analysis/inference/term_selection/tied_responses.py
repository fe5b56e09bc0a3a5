"""Responses that are exactly equal, which a continuous noise model cannot describe.

Ties make zero noise infinitely likely, with every other row an outlier. A pilot fit to the rows
without ties therefore sets a floor under the noise, or shows that the tied value is a hurdle.
"""

import math
from dataclasses import replace

import numpy as np

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.response_bounds import (
    find_atoms,
    is_intermittent,
    select_neighbor_count,
)
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus, find_first_occurrences
from gpoutlier.models.array_types import Array

_MIN_UNTIED_ROWS = 12
_MIN_UNTIED_FRACTION = 0.06  # fewer rows than this beside a constant are its outliers
_MAX_HURDLE_DISTANCE = 3.0  # from the curve to the bound, in standard deviations of a reading
_FLOOR_QUANTILE = 0.25
_FLOOR_FRACTION = 0.5
_MIN_INLIER_FRACTION = 0.5
_MAX_STATE_COUNT = 3  # with more distinct values, the rounding step sets the floor
_MIN_STATE_FRACTION = 0.15


def resolve_ties(data: PreparedData, cores: int) -> PreparedData:
    """Return `data` with a hurdle or a noise floor if its ties need one."""
    rows = data.fitted_rows
    y = data.dataset.y[rows]
    if step := _find_state_spacing(y):
        return replace(data, min_noise_sd=step / math.sqrt(12.0)).with_robust_scaling({})
    atoms = find_atoms(y)
    is_tied = np.isin(y, atoms)
    if data.dataset.row_keys is not None or data.dataset.y_error is not None:
        is_tied |= find_first_occurrences(data.dataset.X[rows], y) != np.arange(len(y))
    min_rows = max(_MIN_UNTIED_ROWS, _MIN_UNTIED_FRACTION * len(y))
    if not is_tied.any() or np.sum(~is_tied) < min_rows or np.ptp(y[~is_tied]) == 0:
        return data
    status = data.status.copy()
    status[rows[is_tied]] = RowStatus.MISSING
    pilot = PilotFit(replace(data, status=status).with_robust_scaling({}), cores=cores)
    for value in atoms if data.bounds.hurdle is None else ():
        if value in (y.min(), y.max()) and _is_within_scatter(pilot, value):
            index = data.build_neighbor_index(rows)
            if is_intermittent(index, y == value):
                count = select_neighbor_count(index, y == value)
                bounds = replace(data.bounds.include(value, y), hurdle=value, neighbor_count=count)
                return resolve_ties(data.with_hurdle(bounds), cores)
    floor = _FLOOR_FRACTION * np.quantile(pilot.inlier_sds, _FLOOR_QUANTILE)
    data = replace(data, min_noise_sd=float(floor) * pilot.data.scaling.y_scale)
    return data.with_robust_scaling({})


def find_reached_bounds(pilot: PilotFit) -> list[float]:
    """Return the repeated extreme values that the curve reaches, which excludes dropouts."""
    y = pilot.data.dataset.y[pilot.data.fitted_rows]
    extremes = [value for value in find_atoms(y) if value in (y.min(), y.max())]
    return [each for each in extremes if pilot.is_inlier[y == each].mean() > _MIN_INLIER_FRACTION]


def _find_state_spacing(y: Array) -> float:
    """Return the smallest gap between the common values of a code such as 1 or 2, or zero."""
    values, counts = np.unique(y, return_counts=True)
    gaps = np.diff(values[counts >= _MIN_STATE_FRACTION * len(y)])
    return float(gaps.min()) if len(gaps) and len(values) <= _MAX_STATE_COUNT else 0.0


def _is_within_scatter(pilot: PilotFit, value: float) -> bool:
    levels, _ = pilot.compute_levels()
    distances: Array = abs(levels - pilot.data.scaling.transform_response(np.array(value)))
    scatter = np.maximum(pilot.inlier_sds, np.quantile(abs(pilot.errors), 0.75))
    return bool(np.median(distances / scatter) < _MAX_HURDLE_DISTANCE)
