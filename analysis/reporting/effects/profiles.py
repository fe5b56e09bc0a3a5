"""Each predictor's importance, and the curve and the noise along each predictor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.event_detection import rank_labels, select_top_indices
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.prediction.predictive_summary import (
    DrawPrediction,
    ResponseModel,
    select_evenly_spaced,
    summarize_predictions,
)
from gpoutlier.models.array_types import Array
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN

MAX_PROFILE_CATEGORIES = 24
_TABLE_GRID_SIZE = 40
_SERIES_GRID_SIZE = 200
_LEVEL_ROW_COUNT = 120
_IMPORTANCE_ROW_COUNT = 96
_IMPORTANCE_DRAW_DIVISOR = 4  # a mean needs fewer draws than an interval
_MIN_DRAWS = 8
_MAX_DRAWS = 64
_DRAW_BUDGET = 300_000  # for all factorizations, in the units of `Solver.cost`
_INTERVAL_SDS = float(ndtri(0.975))


class Estimate(NamedTuple):
    """Central values and their 95% intervals."""

    center: Array
    lower: Array
    upper: Array


class Profile(NamedTuple):
    """The curve and the noise's sd where one predictor is `x` and the others are typical.

    If `column` is `LEVEL_COLUMN`, the points are fitted rows and `x` is the curve there.
    """

    column: int
    x: Array
    curve: Estimate
    noise: Estimate


def select_draw_count(fit: Fit) -> int:
    """Return a number of posterior draws that falls as one factorization gets more expensive."""
    affordable_count = _DRAW_BUDGET / max(fit.preset_draws.factorization_cost, 1.0)
    return int(np.clip(affordable_count, _MIN_DRAWS, _MAX_DRAWS))


def build_grid(data: PreparedData, column: int, low: float, high: float, size: int) -> Array:
    """Return values of a numeric predictor that are evenly spaced on its fitted scale."""
    scale = dict(data.scaling.log_scales).get(column)
    if scale is None:
        return np.linspace(low, high, size)
    grid = scale * np.sinh(np.linspace(np.arcsinh(low / scale), np.arcsinh(high / scale), size))
    return np.clip(grid, low, high)


def compute_importances(fit: Fit) -> pd.Series:
    """Return each predictor's total effect, by its index and in descending order.

    It is the square root of Jansen's estimator: half the mean squared change in the prediction
    when a row takes that predictor from another row. It therefore includes interactions.
    """
    rng = np.random.default_rng(0)
    rows, other_rows = rng.choice(fit.data.fitted_rows, (2, _IMPORTANCE_ROW_COUNT))
    X = fit.data.dataset.X
    is_replaced = np.eye(X.shape[1] + 1, X.shape[1], -1, dtype=bool)[:, None]
    points = np.where(is_replaced, X[other_rows], X[rows]).reshape(-1, X.shape[1])
    draw_count = select_draw_count(fit) // _IMPORTANCE_DRAW_DIVISOR
    means = fit.predict_encoded(points, draws=draw_count)["mean"].reshape(-1, len(rows))
    importances = np.hypot.reduce(abs(means[1:] - means[0]), axis=1) / np.sqrt(2.0 * len(rows))
    return pd.Series(importances).sort_values(ascending=False, kind="stable")


def find_typical_row(data: PreparedData) -> Array:
    """Return each numeric predictor's median and each categorical predictor's mode."""
    X = data.dataset.X[data.fitted_rows]
    row = np.quantile(X, 0.5, axis=0, method="nearest")
    for column in data.dataset.categorical_columns:
        row[column] = np.bincount(X[:, column].astype(int)).argmax()
    return row


def find_noise_columns(data: PreparedData) -> list[int]:
    """Return the predictors that the noise depends on, after `LEVEL_COLUMN` if that is one."""
    extension = data.model_spec.extension
    columns = {block.column for block in extension.noise_blocks} if extension else set()
    return sorted(columns | {LEVEL_COLUMN} if data.is_transformed else columns)


def compute_profiles(fit: Fit, columns: Sequence[int]) -> dict[int, Profile]:
    """Compute the profiles together, because each draw costs a factorization."""
    if not columns:
        return {}
    typical_row = find_typical_row(fit.data)
    blocks = [_build_points(fit.data, column, typical_row) for column in columns]
    boundaries = np.cumsum([len(block) for block in blocks])[:-1]
    curves, noises = (
        np.split(np.array(estimate), boundaries, axis=1)
        for estimate in _estimate_curve_and_noise(fit, np.concatenate(blocks))
    )
    profiles = {}
    for column, points, curve, noise in zip(columns, blocks, curves, noises, strict=True):
        x = curve[0] if column == LEVEL_COLUMN else points[:, column]
        profiles[column] = Profile(column, x, Estimate(*curve), Estimate(*noise))
    return profiles


def _build_points(data: PreparedData, column: int, typical_row: Array) -> Array:
    X = data.dataset.X
    rows = data.fitted_rows
    if column == LEVEL_COLUMN:
        rows = rows[np.argsort(data.response, kind="stable")]
        return X[rows[select_evenly_spaced(len(rows), _LEVEL_ROW_COUNT)]]
    values = X[rows, column]
    if column in data.dataset.categorical_columns:
        codes, counts = np.unique(values, return_counts=True)
        codes = codes[select_top_indices(counts, MAX_PROFILE_CATEGORIES)]
        ranks = rank_labels(data.dataset.encoder.features[column].categories)
        grid = codes[np.argsort(ranks[codes.astype(int)])]
    else:
        size = _SERIES_GRID_SIZE if data.model_spec.curve_columns == (column,) else _TABLE_GRID_SIZE
        grid = build_grid(data, column, values.min(), values.max(), size)
    points = np.tile(typical_row, (len(grid), 1))
    points[:, column] = grid
    return points


def _estimate_curve_and_noise(fit: Fit, X: Array) -> tuple[Estimate, Estimate]:
    """Both exclude known errors, and readings at a hurdle."""
    source = fit.preset_draws.with_errors(np.zeros(len(X)))
    indices = select_evenly_spaced(source.draw_count, select_draw_count(fit))
    draws = list(map(source.bind_rows(X, np.arange(len(X))), indices))
    response_model = source.build_response_model(X)._replace(hurdle_probability=np.zeros(len(X)))
    log_sds = np.log([_compute_noise_sd(draw, response_model) for draw in draws])
    center = log_sds.mean(axis=0)
    half_width = _INTERVAL_SDS * log_sds.std(axis=0)
    noise = Estimate(*np.exp([center, center - half_width, center + half_width]))
    curve = summarize_predictions(map(_remove_noise, draws), response_model)
    return Estimate(curve["mean"], curve["lower"], curve["upper"]), noise


def _remove_noise(draw: DrawPrediction) -> DrawPrediction:
    # The quantiles of the mixture need a positive variance.
    return draw._replace(base_variance=np.full(1, np.finfo(float).eps ** 2), inlier_multiplier=0.0)


def _compute_noise_sd(draw: DrawPrediction, response_model: ResponseModel) -> Array:
    """Return half the distance, in the user's units, between one sd below the curve and above."""
    sd = np.sqrt(draw.base_variance + draw.inlier_multiplier * draw.variance_increment)
    ends = np.array([draw.mean - sd, draw.mean + sd])
    if response_model.transform:
        ends = response_model.transform.invert(ends, draw.power)
    lower, upper = response_model.scaling.inverse_transform_response(ends)
    return (upper - lower) / 2.0
