"""The seasons and the level shifts that a fit selected, in the user's units and rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.series.lengths import describe_length
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.terms.step_events import LEVEL_SHIFT

type Period = pd.Timedelta | float

_PERIOD_DIGITS = 12  # removes the rounding error of scaling the predictor


def compute_periods(data: PreparedData) -> list[Period]:
    lengths, is_time = _compute_period_lengths(data)
    return [pd.Timedelta(seconds=each) if is_time else each for each in lengths]


def locate_shifts(data: PreparedData) -> tuple[Array, Array]:
    """Return the first shifted row of each level shift, and the shift's probability."""
    terms = data.model_spec.series_terms
    shifts = [event for event in terms.events if event.kind == LEVEL_SHIFT] if terms else []
    rows = find_first_rows(data, [each.start for each in shifts])
    return rows, np.array([each.probability for each in shifts])


def find_first_rows(data: PreparedData, times: Sequence[float]) -> Array:
    """Return the fitted row that is nearest to each of the step positions `times`."""
    inputs = data.compute_step_positions() if times else EMPTY
    return data.fitted_rows[np.array([np.argmin(abs(inputs - time)) for time in times], dtype=int)]


def describe_series_terms(data: PreparedData) -> Iterator[str]:
    if (terms := data.model_spec.series_terms) and terms.covariates:
        time_name, *names = (
            data.dataset.predictor_names[column]
            for column in (terms.column, *terms.covariate_columns)
        )
        yield f"The model is a series in {time_name}, plus a smooth effect of {', '.join(names)}."
    lengths, is_time = _compute_period_lengths(data)
    if lengths:
        periods = " and ".join(describe_length(each, is_time) for each in lengths)
        subject = "a season of period" if len(lengths) == 1 else "seasons of periods"
        yield f"The model has a linear trend, and {subject} {periods}."
    if len(rows := np.sort(locate_shifts(data)[0])):
        yield f"The level shifts at {format_row_ranges(rows)}. A shift is fitted, and not flagged."


def _compute_period_lengths(data: PreparedData) -> tuple[list[float], bool]:
    """Return the periods in the predictor's units, and whether those are seconds."""
    if not (terms := data.model_spec.series_terms):
        return [], False
    scale = data.scaling.x_scale[terms.column]
    lengths = [float(f"{each.period * scale:.{_PERIOD_DIGITS}g}") for each in terms.seasons]
    return sorted(lengths), data.dataset.kinds[terms.column] != "number"
