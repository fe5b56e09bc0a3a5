"""Selecting the rows and the predictors to fit, and their units."""

from dataclasses import replace

import numpy as np

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.neighbors import NeighborIndex
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import (
    RowStatus,
    detect_fill_values,
    find_first_occurrences,
    find_supported_rows,
)
from gpoutlier.analysis.preprocessing.stuck_values import find_stuck_rows
from gpoutlier.analysis.preprocessing.transforms import create_identity_scaling, fit_robust_scaling
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.noise_models import GaussianNoise
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.specification import ModelSpec

MIN_ROWS = 4
# On more rows, categories beside one numeric predictor have no ρ, which keeps the O(n) solver.
_MAX_KERNEL_CATEGORY_ROWS = 400


def screen_dataset(dataset: Dataset, options: ModelOptions) -> PreparedData:
    """Select the rows to fit and, under preset `auto`, the predictors and the model's units."""
    is_auto = options.preset == "auto"
    if is_auto:
        dataset = _drop_constant_predictors(dataset)
    y = dataset.y
    status = np.full(len(y), RowStatus.FITTED, dtype=np.int8)
    status[np.isnan(y) | np.isnan(dataset.X).any(axis=1)] = RowStatus.MISSING
    if status.any() and not is_auto:
        raise InputError(
            "There is a missing or non-finite value (NaN) in "
            f"{format_row_ranges(np.flatnonzero(status))}. "
            "Preset neal takes the data as given; preset auto leaves such rows out."
        )
    dataset = _mark_fill_values(dataset, status, is_auto)
    rows = _require_enough_rows(status)
    if np.ptp(y[rows]) == 0:
        raise InputError(
            f"The response {dataset.target_name!r} is constant (always {y[rows[0]]:g}), so there "
            "is no curve to fit and no row stands out."
        )
    predictor_count = dataset.X.shape[1]
    categorical = dataset.categorical_columns
    is_long_series = (
        predictor_count - len(categorical) == 1 and len(rows) > _MAX_KERNEL_CATEGORY_ROWS
    )
    model_spec = ModelSpec(
        options,
        predictor_count,
        categorical_columns=categorical,
        has_kernel_categories=not (categorical and is_long_series),
    )
    original_rows = np.arange(len(y))
    if is_auto:
        if is_binary(y[rows]) and not isinstance(model_spec.noise_model, GaussianNoise):
            raise InputError(
                f"The response {dataset.target_name!r} is only ever 0 or 1, so no reading can be "
                "far from the others. Choose another response, or the noise model 'gaussian' to "
                "fit the proportion of ones without flagging rows."
            )
        _mark_duplicates(dataset, status, original_rows)
        stuck_rows = find_stuck_rows(dataset, np.flatnonzero(status == RowStatus.FITTED))
        status[stuck_rows] = RowStatus.STUCK
    scaling = create_identity_scaling(predictor_count)
    data = PreparedData(dataset, status, original_rows, scaling, model_spec)
    return data.with_robust_scaling({}) if is_auto else data


def is_binary(y: Array) -> bool:
    return bool(np.isin(y, (0.0, 1.0)).all())


def _drop_constant_predictors(dataset: Dataset) -> Dataset:
    """Keep the first predictor if all are constant: the fit is then of one level."""
    X = dataset.X
    if not len(X):
        return dataset
    is_constant = np.fmin.reduce(X, axis=0) == np.fmax.reduce(X, axis=0)
    is_constant[0] &= not is_constant.all()
    return dataset.drop_predictors(np.flatnonzero(is_constant)) if is_constant.any() else dataset


def _mark_fill_values(dataset: Dataset, status: Array, checks_support: bool) -> Dataset:
    """Update `status`, and return the dataset with its predictors' fill values blanked."""
    X = dataset.X
    rows = _require_enough_rows(status)
    is_fill_input = np.zeros(X.shape, dtype=bool)
    for column in set(range(X.shape[1])) - set(dataset.categorical_columns):
        is_fill_input[rows, column] = detect_fill_values(X[rows, column], is_predictor=True)
    y = dataset.y[rows]
    is_fill = detect_fill_values(y)
    if checks_support and is_fill.any():
        categorical = dataset.categorical_columns
        inputs = fit_robust_scaling(X[rows], y, categorical, {}).transform_inputs(X[rows])
        is_fill &= ~find_supported_rows(y, is_fill, NeighborIndex(inputs, categorical))
    status[rows[is_fill]] = RowStatus.FILL
    status[is_fill_input.any(axis=1)] = RowStatus.FILL
    if is_fill_input.any():  # such a row has no position on the curve
        return replace(dataset, X=np.where(is_fill_input, np.nan, X))
    return dataset


def _mark_duplicates(dataset: Dataset, status: Array, original_rows: Array) -> None:
    """Only rows that are equal in every column, fitted or not, can be duplicates."""
    rows = np.flatnonzero(status == RowStatus.FITTED)
    others = [each for each in (dataset.y_error, dataset.row_keys) if each is not None]
    columns = np.column_stack([dataset.X, *map(np.nan_to_num, others)])
    original_rows[rows] = rows[find_first_occurrences(columns[rows], dataset.y[rows])]
    status[original_rows != np.arange(len(status))] = RowStatus.REPEAT
    _require_enough_rows(status)


def _require_enough_rows(status: Array) -> Array:
    """Return the indices of the rows to fit."""
    rows = np.flatnonzero(status == RowStatus.FITTED)
    if len(rows) < MIN_ROWS:
        usable = f", of which {len(rows)} can be used" if len(rows) < len(status) else ""
        raise InputError(
            f"Too few rows: a fit needs {MIN_ROWS}, but there are {len(status)}{usable}."
        )
    return rows
