"""Posterior prediction, a chunk of rows at a time, for presets and user-defined models alike."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.parallel.resources import count_available_cores
from gpoutlier.analysis.results.prediction.predictive_summary import (
    MOMENT_COLUMNS,
    SCORE_COLUMNS,
    DrawPrediction,
    ResponseModel,
    select_evenly_spaced,
    summarize_predictions,
)
from gpoutlier.models.array_types import Array

_MAX_THREADS = 4
_MIN_THREADED_COST = 200.0  # of a factorization, above which one chunk's draws run in threads


class DrawSource(Protocol):
    """Posterior draws, each of which can predict at new rows."""

    draw_count: int
    chunk_rows: int
    factorization_cost: float
    is_thread_safe: bool

    def build_response_model(self, X: Array) -> ResponseModel: ...

    def bind_rows(self, X: Array, rows: Array) -> Callable[[int], DrawPrediction]:
        """Return the function from a draw's index to its prediction at `X[rows]`."""


def compute_predictions(
    source: DrawSource, X: Array, y: Array | None, max_draws: int
) -> dict[str, Array]:
    """Return the prediction columns. They are NaN in a row with a missing predictor."""
    names = MOMENT_COLUMNS if y is None else MOMENT_COLUMNS + SCORE_COLUMNS
    columns = {name: np.full(len(X), np.nan) for name in names}
    complete = np.flatnonzero(np.isfinite(X).all(axis=1))
    if X.shape[1] == 1:  # the state-space solver is fastest on sorted inputs
        complete = complete[np.argsort(X[complete, 0], kind="stable")]
    size = source.chunk_rows
    chunks = [complete[start : start + size] for start in range(0, len(complete), size)]
    draw_indices = select_evenly_spaced(source.draw_count, max_draws)

    def predict_chunk(rows: Array, map_draws: Callable[..., Any] = map) -> None:
        draws = map_draws(source.bind_rows(X, rows), draw_indices)
        response_model = source.build_response_model(X[rows])
        summary = summarize_predictions(draws, response_model, None if y is None else y[rows])
        for name, values in summary.items():
            columns[name][rows] = values

    thread_count = min(count_available_cores(), _MAX_THREADS)
    with threadpool_limits(1), ThreadPoolExecutor(thread_count) as pool:
        map_tasks: Callable[..., Any] = pool.map if source.is_thread_safe else map
        if len(chunks) == 1 and source.factorization_cost > _MIN_THREADED_COST:
            predict_chunk(chunks[0], map_tasks)
        else:
            list(map_tasks(predict_chunk, chunks))
    return columns


def build_prediction_frame(X: Any, columns: dict[str, Array]) -> pd.DataFrame:
    """Return the columns as a table, with the index of `X` if that is a pandas object."""
    is_pandas = isinstance(X, pd.DataFrame | pd.Series)
    return pd.DataFrame(columns, index=X.index if is_pandas else None, copy=False)
