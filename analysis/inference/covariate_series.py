"""A dated table as a series with covariates, and the choice between that and a model of a table."""

import math
from dataclasses import replace

import numpy as np

from gpoutlier.analysis.inference.large_tables.approximate_fit import compute_approximate_densities
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.series_order import find_time_column
from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import Covariate, SeriesTerms
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.solvers.selection import uses_state_space

_MAX_COVARIATES = 6
_MAX_COVARIATE_VALUES = 600_000  # rows × covariates, which bounds the size of the basis
_MIN_DISTINCT_TIMES = 50
_RANGE_MARGIN = 0.25  # a cosine has no slope at the ends of its range
_STANDARD_ERROR_MARGIN = 2.0
_MAX_ROW_GAIN = 3.0  # in log density, so that no few outliers decide


def build_covariate_series(data: PreparedData) -> PreparedData | None:
    """Return `data` with a curve in time and a smooth effect of each other number, if possible."""
    model_spec = data.model_spec
    time_column = find_time_column(data.dataset)
    columns = [each for each in model_spec.numeric_columns if each != time_column]
    if time_column is None or not 0 < len(columns) <= _MAX_COVARIATES:
        return None
    is_short = len(np.unique(data.inputs[:, time_column])) < _MIN_DISTINCT_TIMES
    is_too_long = len(data.inputs) * len(columns) > _MAX_COVARIATE_VALUES
    values = data.inputs[:, columns]
    margins = _RANGE_MARGIN * np.maximum(np.ptp(values, axis=0), 1.0)
    bounds = (values.min(axis=0) - margins).tolist(), (values.max(axis=0) + margins).tolist()
    terms = SeriesTerms(
        time_column, covariates=tuple(map(Covariate, columns, *bounds, strict=True))
    )
    series = replace(data, model_spec=replace(model_spec, has_kernel_categories=False))
    series = series.with_series_terms(terms)
    is_suitable = not (is_short or is_too_long) and uses_state_space(series.model_spec.kernel_spec)
    return series if is_suitable or model_spec.options.periods else None


def select_table_or_series(table: PreparedData, series: PreparedData, cores: int) -> PreparedData:
    """Compare by leave-one-out density. Without a clear difference, prefer an exact table model."""
    gains = _compute_row_densities(series, cores) - _compute_row_densities(table, cores)
    gains = np.clip(gains[np.isfinite(gains)], -_MAX_ROW_GAIN, _MAX_ROW_GAIN)
    margin = _STANDARD_ERROR_MARGIN * gains.std() * math.sqrt(len(gains))
    return series if gains.sum() > (margin if table.blocks is None else -margin) else table


def _compute_row_densities(data: PreparedData, cores: int) -> Array:
    """Return each given row's leave-one-out log density at the mode, or NaN if it is not fitted."""
    default = ModelOptions()
    data = data.with_model(default.kernel, default.noise)
    densities = np.full(len(data.status), np.nan)
    densities[data.fitted_rows] = data.log_jacobians
    if data.blocks is None:
        densities[data.fitted_rows] += PilotFit(data, cores=cores).log_densities
    else:
        densities[data.fitted_rows] += compute_approximate_densities(data, cores)
    return densities
