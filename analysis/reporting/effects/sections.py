"""The sections of a fit's report on each predictor's effect and on the noise."""

from collections.abc import Sequence

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.reporting.effects.plots import plot_effects, plot_noise
from gpoutlier.analysis.reporting.effects.profiles import (
    MAX_PROFILE_CATEGORIES,
    Profile,
    compute_profiles,
    find_noise_columns,
    find_typical_row,
)
from gpoutlier.analysis.reporting.formatting import format_cell
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.models.noise_models import StudentTNoise
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN

_MAX_LISTED_PREDICTORS = 12


def add_effects_and_noise(
    report: HtmlReport, fit: Fit, effect_columns: Sequence[int], max_panels: int
) -> None:
    """Plot the first `max_panels` of `effect_columns`, and the noise wherever it varies."""
    data = fit.data
    plotted_columns = effect_columns[:max_panels]
    noise_columns = find_noise_columns(data)[:max_panels]
    profiles = compute_profiles(fit, sorted({*plotted_columns, *noise_columns}))
    if plotted_columns:
        report.add_heading("Each predictor's effect")
        caption = _describe_effects(data, plotted_columns)
        if len(plotted_columns) < len(effect_columns):
            caption += f" These are {max_panels} of {len(effect_columns):,} predictors."
        report.add_figure(plot_effects(fit, [profiles[i] for i in plotted_columns]), caption)
    if noise_columns:
        report.add_heading("How the noise varies")
        noise_profiles = [profiles[column] for column in noise_columns]
        report.add_figure(plot_noise(fit, noise_profiles), _describe_noise(data, noise_profiles))


def _describe_effects(data: PreparedData, columns: Sequence[int]) -> str:
    caption = "The curve as one predictor changes, with the 95% interval of the curve itself."
    if len(columns) > 1:
        caption += " An important predictor with a flat panel acts through an interaction."
    if data.bounds.hurdle is not None:
        caption += f" Readings of exactly {data.bounds.hurdle:g} are excluded."
    if set(columns) & set(data.model_spec.numeric_columns):
        caption += " Ticks on an axis mark the data."
    if any(len(each.categories) > MAX_PROFILE_CATEGORIES for each in data.dataset.encoder.features):
        caption += f" Only the {MAX_PROFILE_CATEGORIES} most frequent categories are shown."
    return caption + _describe_typical_row(data)


def _describe_noise(data: PreparedData, profiles: list[Profile]) -> str:
    is_student = isinstance(data.model_spec.noise_model, StudentTNoise)
    caption = (
        f"The {'scale' if is_student else 'standard deviation'} of an ordinary reading about the "
        "curve, in the response's units, with its 95% interval."
    )
    if data.has_known_errors:
        caption += " It excludes the known errors."
    if profiles[0].column == LEVEL_COLUMN:
        caption += " Against the fitted value, each point is a row."
    if profiles[-1].column != LEVEL_COLUMN:
        caption += _describe_typical_row(data)
    return caption


def _describe_typical_row(data: PreparedData) -> str:
    row = find_typical_row(data)
    if len(row) == 1:
        return ""
    text = " The other predictors are at their median or most frequent value"
    if len(row) > _MAX_LISTED_PREDICTORS:
        return f"{text}."
    cells = data.dataset.encoder.inverse_transform(row[None]).iloc[0]
    values = (f"{cell:.6g}" if isinstance(cell, float) else format_cell(cell) for cell in cells)
    pairs = zip(cells.index, values, strict=True)
    return f"{text}: {'; '.join(f'{name} = {value}' for name, value in pairs)}."
