"""A seasonal series' curve, split into its seasons and the remainder."""

from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.reporting.effects.profiles import select_draw_count
from gpoutlier.analysis.results.event_detection import (
    SortedSeries,
    convert_from_model_scale,
    convert_to_model_scale,
)
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import SeriesTerms

_CYCLE_GRID_SIZE = 500


class SeasonCycle(NamedTuple):
    """What one season adds to the median level over its first period, in the user's units."""

    period: float
    x: Array
    effect: Array


class Components(NamedTuple):
    trend: Array  # the curve without its seasons and covariates, at each row of the sorted series
    seasons: list[SeasonCycle]


def compute_components(series: SortedSeries) -> Components | None:
    """Return the components' posterior means, or None if the fit has no season."""
    fit = series.fit
    terms = fit.data.model_spec.series_terms
    if terms is None or not terms.seasons:
        return None
    coefficients = _compute_mean_coefficients(fit, terms)

    def evaluate_component(name: str, X: Array) -> Array:
        basis = terms.build_basis(terms.select_columns(fit.data.scaling.transform_inputs(X)))
        return basis @ np.where(terms.component_names == name, coefficients, 0.0)

    def evaluate_season(index: int, x: Array) -> Array:
        X = np.tile(fit.data.dataset.X[series.rows[0]], (len(x), 1))
        X[:, series.column] = x
        return evaluate_component(f"season {index + 1}", X)

    trend = convert_to_model_scale(fit, series.fitted)
    if terms.covariates:
        effects = evaluate_component("covariates", fit.data.dataset.X[series.rows])
        trend = trend - (effects - effects.mean())
    for index in range(len(terms.seasons)):
        trend = trend - evaluate_season(index, series.x)
    level = np.nanmedian(trend, keepdims=True)
    cycles = []
    for index, season in enumerate(terms.seasons):
        period = season.period * fit.data.scaling.x_scale[series.column]
        x = series.x[0] + np.linspace(0.0, period, _CYCLE_GRID_SIZE)
        values = convert_from_model_scale(fit, level + evaluate_season(index, x))
        cycles.append(SeasonCycle(period, x, values - convert_from_model_scale(fit, level)))
    return Components(convert_from_model_scale(fit, trend), cycles)


def _compute_mean_coefficients(fit: Fit, terms: SeriesTerms) -> Array:
    """Average Λ·Bᵀ·C⁻¹·y over draws."""
    source = fit.preset_draws
    kernel_spec = fit.data.model_spec.kernel_spec
    basis = terms.build_basis(terms.select_columns(fit.data.inputs))
    coefficients = []
    for index in select_evenly_spaced(source.draw_count, select_draw_count(fit)):
        factor, inputs = source.factorize_draw(index)
        weights = factor.compute_weights()
        term_index = kernel_spec.terms.index(terms)
        parameters = kernel_spec.get_term_parameters(inputs.kernel_parameters, term_index)
        coefficients.append(terms.compute_variances(parameters) * (weights @ basis))
    return np.mean(coefficients, axis=0)
