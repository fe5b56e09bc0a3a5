"""Selecting a series' steps, by a comparison of pilot fits."""

from dataclasses import replace

import numpy as np

from gpoutlier.analysis.inference.term_selection.category_curves import compute_category_strides
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.series_terms import (
    replace_terms,
    subtract_basis,
)
from gpoutlier.analysis.inference.term_selection.step_search import (
    MIN_SERIES_ROWS,
    Steps,
    compute_prior_penalty,
    count_candidates,
    eliminate_steps,
    find_score_peaks,
    find_smooth_excursions,
    find_step_candidates,
    replace_chance_runs,
)
from gpoutlier.analysis.preprocessing.prepared_data import ModeGuess, PreparedData
from gpoutlier.analysis.preprocessing.series_order import is_sequence, split_series
from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.series.state_space_basis import BasisFactor

_MIN_PEAK_DISTANCE = 7  # in rows, from a candidate that a jump gave
_NOISE_QUANTILES = (0.1, 0.9)
_MIN_NOISE_RATIO = 3.0  # between those quantiles
_MIN_SECOND_SEARCH_GAIN = 10.0  # in log evidence, because two searches find more by chance


def select_steps(plain: PilotFit, seasonal: PilotFit) -> PilotFit:
    """Steps are also tried without the seasons, since irregular switching can resemble one.

    That needs enough candidates for two steps in each cycle.
    """
    best = _add_steps(seasonal)
    if seasonal is plain or plain.data.model_spec.options.periods:
        return best
    terms = seasonal.data.get_series_terms()
    cycle_count = np.ptp(plain.data.inputs[:, terms.column]) / terms.seasons[0].period
    if 2 * cycle_count > count_candidates(len(plain.data.response)):
        return best
    stepped = _add_steps(plain)
    return stepped if stepped is not plain and _is_more_probable(stepped, best) else best


def select_weighted_steps(pilot: PilotFit) -> PilotFit:
    """Search again where the noise varies widely, since its large values hide jumps elsewhere."""
    terms = pilot.state.terms
    if pilot.data.model_spec.extension is None or not _allows_steps(pilot.data):
        return pilot
    sds = np.sqrt(terms.base_variance)
    low, high = np.quantile(sds * np.exp(-terms.log_jacobians), _NOISE_QUANTILES)
    if high < _MIN_NOISE_RATIO * low:
        return pilot
    values = subtract_basis(pilot)
    times = pilot.data.compute_step_positions()
    candidates = []
    for rows in _list_sequences(pilot.data):
        jumps = np.diff(values[rows], prepend=values[rows[0]])
        indices = find_step_candidates(np.cumsum(jumps / sds[rows]))
        indices = indices[times[rows[indices]] > times[rows[indices - 1]]]
        candidates.append((rows[indices], jumps[indices]))
    return _try_candidates(pilot, candidates, _MIN_SECOND_SEARCH_GAIN)


def _allows_steps(data: PreparedData) -> bool:
    spec = data.model_spec
    return spec.is_series and not (spec.categorical_columns and spec.has_kernel_categories)


def has_jumps(data: PreparedData) -> bool:
    """Return whether the response of any category has a jump that may be a step."""
    series = _list_sequences(data)
    return any(len(find_step_candidates(data.response[rows])) for rows in series)


def _list_sequences(data: PreparedData) -> list[Array]:
    """Return each category's indices among the fitted rows, in time order, if it is a sequence."""
    if not data.model_spec.is_series or compute_category_strides(data) is None:
        return []
    (column,) = data.model_spec.curve_columns
    return [
        np.searchsorted(data.fitted_rows, rows)
        for rows in split_series(data.dataset, column, data.fitted_rows)
        if len(rows) >= MIN_SERIES_ROWS and is_sequence(data.dataset, column, rows)
    ]


def _find_candidates(
    pilot: PilotFit, rows: Array, values: Array, weights: Array
) -> tuple[Array, Array]:
    """Return the first rows and the sizes of the possible steps of one category's `rows`."""
    times = pilot.data.inputs[rows, pilot.data.model_spec.curve_columns[0]]
    is_outlier = ~pilot.is_inlier[rows]
    jumps = np.union1d(
        find_step_candidates(replace_chance_runs(values[rows], is_outlier)),
        find_smooth_excursions(pilot.errors[rows], is_outlier),
    )
    peaks, peak_sizes = find_score_peaks(times, weights[rows], len(values))
    is_new = (abs(peaks[:, None] - jumps) > _MIN_PEAK_DISTANCE).all(axis=1)
    indices = np.append(jumps, peaks[is_new])
    sizes = np.append(np.diff(values[rows])[jumps - 1], peak_sizes[is_new])
    is_possible = times[indices] > times[indices - 1]
    return rows[indices[is_possible]], sizes[is_possible]


def _add_steps(pilot: PilotFit) -> PilotFit:
    """Add a step at each jump that the data support."""
    data = pilot.data
    if not _allows_steps(data):
        return pilot
    values = subtract_basis(pilot)
    weights = pilot.state.factor.compute_weights()
    candidates = [_find_candidates(pilot, rows, values, weights) for rows in _list_sequences(data)]
    return _try_candidates(pilot, candidates)


def _try_candidates(
    pilot: PilotFit, candidates: list[tuple[Array, Array]], min_gain: float = 0.0
) -> PilotFit:
    """`candidates` has the first rows and the sizes of each category's possible steps."""
    data = pilot.data
    if not any(len(rows) for rows, _ in candidates):
        return pilot
    rows, sizes = map(np.concatenate, zip(*candidates, strict=True))
    largest = np.argsort(-abs(sizes))[: 2 * count_candidates(len(data.response))]
    terms = replace(data.get_series_terms(), category_strides=compute_category_strides(data) or ())
    positions = terms.compute_positions(terms.select_columns(data.inputs[rows[largest]]))
    sizes = np.append(sizes[largest], [terms.step_sd] * len(terms.step_times))
    terms = replace(
        terms,
        step_times=tuple(np.union1d(positions, terms.step_times).tolist()),
        step_sd=float(np.sqrt(np.mean(sizes**2))),
    )
    # One search starts where the rows that a step may explain are not yet outliers.
    guesses = pilot.mode_guesses
    guesses += (ModeGuess(guesses[0].values, np.zeros(len(data.status), dtype=bool)),)
    candidate = replace(data.with_series_terms(terms), mode_guesses=guesses)
    return prefer_fewer_steps(
        pilot, pilot.refit(candidate, is_exhaustive=not terms.seasons), min_gain
    )


def prefer_fewer_steps(smooth: PilotFit, stepped: PilotFit, min_gain: float = 0.0) -> PilotFit:
    """Return `stepped` only if its evidence outweighs the prior odds against its steps."""
    stepped, steps = prune_steps(stepped)
    return (
        stepped if len(steps.indices) and _is_more_probable(stepped, smooth, min_gain) else smooth
    )


def _is_more_probable(pilot: PilotFit, other: PilotFit, min_gain: float = 0.0) -> bool:
    penalties = [
        compute_prior_penalty(_find_step_indices(each.data), len(each.errors))
        for each in (pilot, other)
    ]
    return pilot.compute_log_evidence_gain(other) > penalties[0] - penalties[1] + min_gain


def _find_step_indices(data: PreparedData) -> Array:
    terms = data.model_spec.series_terms
    return np.searchsorted(
        np.sort(data.compute_step_positions()), terms.step_times if terms else ()
    )


def prune_steps(pilot: PilotFit) -> tuple[PilotFit, Steps]:
    times = np.sort(pilot.data.compute_step_positions())
    while True:
        terms = pilot.data.model_spec.series_terms
        factor = pilot.state.factor
        assert terms is not None and isinstance(factor, BasisFactor)
        last = slice(-len(terms.step_times), None)
        posterior = factor.coefficients[last], factor.coefficient_covariance[last, last]
        steps = eliminate_steps(
            _find_step_indices(pilot.data), *posterior, terms.step_sd, len(times)
        )
        if len(steps.indices) in (0, len(terms.step_times)):
            return pilot, steps
        pilot = replace_terms(pilot, step_times=tuple(times[steps.indices].tolist()))
