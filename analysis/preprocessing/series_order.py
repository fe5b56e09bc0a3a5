"""The order of the rows along a single numeric predictor, within each category."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.models.array_types import Array

# A gap is a spacing greater than this multiple of the rolling median spacing.
_MIN_GAP_RATIO = 10.0
_SPACING_WINDOW_SIZE = 21
_MIN_MONOTONIC_FRACTION = 0.95


def find_time_column(dataset: Dataset) -> int | None:
    """Return the index of the only numeric predictor or else the only one of dates, if any."""
    columns = [index for index, kind in enumerate(dataset.kinds) if kind != "category"]
    if len(columns) > 1:
        columns = [index for index in columns if dataset.kinds[index] == "datetime"]
    return columns[0] if len(columns) == 1 else None


def split_series(dataset: Dataset, column: int, rows: Array) -> list[Array]:
    """Split `rows` by combination of categories, and sort each part by the predictor `column`."""
    codes = dataset.X[:, list(dataset.categorical_columns)][rows]
    order = np.lexsort((dataset.X[rows, column], *codes.T[::-1]))
    boundaries = np.flatnonzero(np.diff(codes[order], axis=0).any(axis=1)) + 1
    return np.split(rows[order], boundaries)


def is_sequence(dataset: Dataset, column: int, rows: Array) -> bool:
    """Return whether adjacency is meaningful: the predictor is a time, or `rows` came in order."""
    if dataset.kinds[column] != "number":
        return True
    return len(rows) > 1 and is_nearly_monotonic(dataset.X[np.sort(rows), column])


def is_nearly_monotonic(values: Array) -> bool:
    """Return whether nearly all differences of `values` have one sign or are zero."""
    differences = np.diff(values)
    fraction = max(np.mean(differences >= 0), np.mean(differences <= 0))
    return bool(fraction > _MIN_MONOTONIC_FRACTION)


def detect_gaps(x: Array) -> Array:
    """Return whether a gap follows each of the sorted predictor values `x`."""
    spacings = np.diff(x, append=x[-1])
    is_positive = spacings > 0
    # The median is local, so that a change of sampling rate is not reported as many gaps.
    window = pd.Series(spacings[is_positive]).rolling(
        _SPACING_WINDOW_SIZE, center=True, min_periods=1
    )
    precedes_gap = np.zeros(len(x), dtype=bool)
    precedes_gap[is_positive] = spacings[is_positive] > _MIN_GAP_RATIO * window.median().to_numpy()
    return precedes_gap
