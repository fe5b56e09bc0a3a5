"""Compiled sweeps over the rows, written once for the cursors of all solvers.

Each sweep updates its latent vector in place, under the likelihood raised to `beta`. It returns
the change in log likelihood, the number of proposals and the number of accepted proposals.
"""

import math

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.custom_steps.transitions.indicator_prior import compute_flip_log_odds
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import get_broadcast_value, jit, jit_row
from gpoutlier.models.solvers.cursor import (
    Cursor,
    advance_cursor,
    compute_cavity,
    compute_log_likelihood_ratio,
)

type SweepResult = tuple[float, int, int]

# A block proposal is the whole candidate run, no outlier, or independent random indicators.
_WHOLE_RUN_PROBABILITY = 0.45
_NO_OUTLIER_PROBABILITY = 0.45
_RANDOM_BLOCK_PROBABILITY = 0.1
_RANDOM_OUTLIER_RATE = 0.3

# A window is four cursor steps, at these indices.
_WINDOW_START, _RUN_START, _RUN_STOP, _WINDOW_STOP = range(4)


@jit_row
def _compute_guided_probability(
    indicator: int, residual: float, cutoff: float, confidence: float
) -> float:
    """Return the probability that the residual-guided proposal is `indicator`."""
    is_favored = (abs(residual) > cutoff) == (indicator == 1)
    return confidence if is_favored else 1.0 - confidence


@jit(allocates=False)
def sweep_indicators(
    cursor: Cursor,
    indicators: Array,
    base_variance: Array,
    variance_increment: Array,
    prior: Array,
    beta: float,
    uniforms: Array,
    threshold: float,
    confidence: float,
) -> SweepResult:
    """Propose a flip of each indicator in turn.

    Row 0 of `uniforms` decides acceptance. If there is a row 1, it draws the residual-guided
    proposal, which `threshold` and `confidence` define.
    """
    is_guided = len(uniforms) > 1
    outlier_count = indicators.sum()
    total_delta = 0.0
    proposal_count = 0
    accepted_count = 0
    for step in range(len(indicators)):
        row = cursor.order[step]
        indicator = indicators[row]
        inlier_variance = get_broadcast_value(base_variance, row)
        increment = get_broadcast_value(variance_increment, row)
        old_variance = inlier_variance + indicator * increment
        new_variance = inlier_variance + (1 - indicator) * increment
        cavity = compute_cavity(cursor, step, old_variance)
        cutoff = 0.0
        forward_probability = 1.0
        if is_guided:
            cutoff = threshold * math.sqrt(inlier_variance)
            forward_probability = _compute_guided_probability(
                1 - indicator, old_variance * cavity.weight, cutoff, confidence
            )
        final_variance = old_variance
        if not is_guided or uniforms[1, step] < forward_probability:
            proposal_count += 1
            delta, new_weight = compute_log_likelihood_ratio(
                cursor, step, cavity, old_variance, new_variance
            )
            log_ratio = beta * delta
            log_ratio += compute_flip_log_odds(prior, outlier_count, len(indicators), indicator)
            if is_guided:
                backward_probability = _compute_guided_probability(
                    indicator, new_variance * new_weight, cutoff, confidence
                )
                log_ratio += math.log(backward_probability / forward_probability)
            if abs(delta) < math.inf and accept_proposal(log_ratio, uniforms[0, step]):
                indicators[row] = 1 - indicator
                final_variance = new_variance
                outlier_count += 1 - 2 * indicator
                total_delta += delta
                accepted_count += 1
        advance_cursor(cursor, step, cavity, old_variance, final_variance)
    return total_delta, proposal_count, accepted_count


@jit(allocates=False)
def sweep_scales(
    cursor: Cursor,
    log_scales: Array,
    base_variance: Array,
    variance_increment: Array,
    prior: Array,
    beta: float,
    uniforms: Array,
    proposals: Array,
) -> SweepResult:
    """Update each Student-t log scale once for each row of `proposals`.

    Row 0 of `proposals` holds draws from the inverse-gamma prior, whose density cancels in the
    acceptance ratio. The other rows hold random-walk increments.
    """
    prior_shape = prior[0]
    prior_scale = prior[1]
    total_delta = 0.0
    accepted_count = 0
    for step in range(len(log_scales)):
        row = cursor.order[step]
        log_scale = log_scales[row]
        offset = get_broadcast_value(base_variance, row)
        increment = get_broadcast_value(variance_increment, row)
        scale = math.exp(log_scale)
        old_variance = offset + scale * increment
        variance = old_variance
        cavity = compute_cavity(cursor, step, old_variance)
        for attempt in range(len(proposals)):
            is_random_walk = attempt > 0
            new_log_scale = proposals[attempt, step] + (log_scale if is_random_walk else 0.0)
            new_scale = math.exp(new_log_scale)
            new_variance = offset + new_scale * increment
            delta = compute_log_likelihood_ratio(cursor, step, cavity, variance, new_variance)[0]
            log_ratio = beta * delta
            if is_random_walk:
                shape_term = prior_shape * (log_scale - new_log_scale)
                log_ratio += shape_term + prior_scale * (1.0 / scale - 1.0 / new_scale)
            if abs(delta) < math.inf and accept_proposal(log_ratio, uniforms[attempt, step]):
                log_scale = new_log_scale
                scale = new_scale
                variance = new_variance
                total_delta += delta
                accepted_count += 1
        log_scales[row] = log_scale
        advance_cursor(cursor, step, cavity, old_variance, variance)
    return total_delta, proposals.size, accepted_count


@jit_row
def _compute_block_log_probability(indicators: Array, order: Array, window: Array) -> float:
    """Return the log probability that a block proposal equals `indicators` inside `window`."""
    outlier_count = 0
    run_outlier_count = 0
    for step in range(window[_WINDOW_START], window[_WINDOW_STOP]):
        outlier_count += indicators[order[step]]
        if window[_RUN_START] <= step < window[_RUN_STOP]:
            run_outlier_count += indicators[order[step]]
    inlier_count = window[_WINDOW_STOP] - window[_WINDOW_START] - outlier_count
    log_random = outlier_count * math.log(_RANDOM_OUTLIER_RATE)
    log_random += math.log(_RANDOM_BLOCK_PROBABILITY)
    log_random += inlier_count * math.log1p(-_RANDOM_OUTLIER_RATE)
    if outlier_count == 0:
        return math.log(_NO_OUTLIER_PROBABILITY + math.exp(log_random))
    if outlier_count == run_outlier_count == window[_RUN_STOP] - window[_RUN_START]:
        return math.log(_WHOLE_RUN_PROBABILITY + math.exp(log_random))
    return log_random


@jit(allocates=False)
def _advance_through_block(
    cursor: Cursor,
    start: int,
    stop: int,
    indicators: Array,
    proposed: Array,
    base_variance: Array,
    variance_increment: Array,
) -> float:
    """Advance from step `start` to `stop`, changing each row from `indicators` to `proposed`.

    The result is the change in log likelihood, which the chain rule gives as a sum over rows.
    """
    total_delta = 0.0
    for step in range(start, stop):
        row = cursor.order[step]
        inlier_variance = get_broadcast_value(base_variance, row)
        increment = get_broadcast_value(variance_increment, row)
        old_variance = inlier_variance + indicators[row] * increment
        new_variance = inlier_variance + proposed[row] * increment
        cavity = compute_cavity(cursor, step, old_variance)
        if new_variance != old_variance:
            total_delta += compute_log_likelihood_ratio(
                cursor, step, cavity, old_variance, new_variance
            )[0]
        advance_cursor(cursor, step, cavity, old_variance, new_variance)
    return total_delta


@jit
def sweep_runs(
    cursor: Cursor,
    indicators: Array,
    base_variance: Array,
    variance_increment: Array,
    prior: Array,
    beta: float,
    uniforms: Array,
    windows: Array,
) -> SweepResult:
    """Propose all the indicators of each window at once, because adjacent outliers mask each other.

    Each row of `windows` holds the window's start, its candidate run's start and stop, and the
    window's stop. Row 0 of `uniforms` draws random indicators. In row 1, a window's first element
    selects the type of proposal and its second element decides acceptance.
    """
    proposed = indicators.copy()
    order = cursor.order
    outlier_count = indicators.sum()
    total_delta = 0.0
    accepted_count = 0
    next_step = 0
    for window in windows:
        start = window[_WINDOW_START]
        stop = window[_WINDOW_STOP]
        _advance_through_block(
            cursor, next_step, start, indicators, indicators, base_variance, variance_increment
        )
        selector = uniforms[1, start]
        proposed_count = outlier_count
        log_ratio = 0.0
        for step in range(start, stop):
            row = order[step]
            if selector > 1 - _RANDOM_BLOCK_PROBABILITY:
                is_outlier = uniforms[0, step] < _RANDOM_OUTLIER_RATE
            else:
                is_in_run = window[_RUN_START] <= step < window[_RUN_STOP]
                is_outlier = selector < _WHOLE_RUN_PROBABILITY and is_in_run
            proposed[row] = 1 if is_outlier else 0
            if proposed[row] != indicators[row]:
                log_ratio += compute_flip_log_odds(
                    prior, proposed_count, len(indicators), indicators[row]
                )
                proposed_count += proposed[row] - indicators[row]
        log_backward = _compute_block_log_probability(indicators, order, window)
        log_ratio += log_backward - _compute_block_log_probability(proposed, order, window)
        saved_state = cursor.state.copy()
        delta = _advance_through_block(
            cursor, start, stop, indicators, proposed, base_variance, variance_increment
        )
        log_ratio = beta * delta + log_ratio
        if abs(delta) < math.inf and accept_proposal(log_ratio, uniforms[1, start + 1]):
            for step in range(start, stop):
                indicators[order[step]] = proposed[order[step]]
            outlier_count = proposed_count
            total_delta += delta
            accepted_count += 1
            next_step = stop
        else:
            for index in range(len(saved_state)):
                cursor.state[index] = saved_state[index]
            next_step = start
    return total_delta, len(windows), accepted_count
