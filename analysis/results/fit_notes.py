"""Sentences on what a fit did to the data, and on the terms that it selected."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.results.series.selected_terms import describe_series_terms
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN, NoiseBlock, PhaseBlock

_MAX_CHAIN_DISAGREEMENT = 0.5
_STATUS_NOTES = {
    RowStatus.MISSING: "Left out for a missing value",
    RowStatus.FILL: "Set aside as a fill value, and reported as an outlier",
    RowStatus.REPEAT: "Counted once, as an exact repeat of an earlier row",
    RowStatus.STUCK: "Set aside as stuck at one value, and reported as outliers",
}


def build_data_notes(data: PreparedData) -> list[str]:
    return [
        *_describe_rows(data),
        *_describe_bounds(data),
        *_describe_terms(data),
        *describe_series_terms(data),
    ]


def _describe_rows(data: PreparedData) -> Iterator[str]:
    for status, note in _STATUS_NOTES.items():
        if len(rows := np.flatnonzero(data.status == status)):
            yield f"{note}: {format_row_ranges(rows)}."
    if data.model_spec.options.preset == "neal":
        table = np.column_stack((data.inputs, data.response))
        if duplicate_count := len(table) - len(np.unique(table, axis=0)):
            yield (
                f"{duplicate_count:,} row(s) exactly repeat another. Preset neal keeps them, "
                "which can drive its noise level to zero; preset auto guards against that."
            )


def _describe_bounds(data: PreparedData) -> Iterator[str]:
    for name, bound in (("lower", data.bounds.lower), ("upper", data.bounds.upper)):
        if bound == data.bounds.hurdle:
            yield (
                f"{np.sum(data.status == RowStatus.BOUND):,} readings of exactly {bound:g} are "
                "interspersed with the others. They have a probability of their own and are not "
                "outliers; the curve is fitted to the other readings."
            )
        elif math.isfinite(bound):
            yield f"Readings accumulate at {bound:g}, so that is the {name} limit of predictions."


def _describe_terms(data: PreparedData) -> Iterator[str]:
    names = data.dataset.predictor_names
    scaling = data.scaling
    if logged := [names[column] for column, _ in scaling.log_scales]:
        yield f"Fitted on a logarithmic scale: {', '.join(logged)}."
    if scaling.is_transformed:
        yield (
            "The response's scatter grows with its size, so it is modelled on an asinh scale: "
            f"linear within {scaling.asinh_scale:.3g} of {scaling.asinh_location:.4g}, and "
            "logarithmic further out."
        )
    extension = data.model_spec.extension
    if not data.model_spec.has_category_curves:
        with_offsets = [block.column for block in extension.offset_blocks] if extension else []
        for column in data.model_spec.categorical_columns:
            effect = (
                "shifts one shared curve" if column in with_offsets else "does not shift the curve"
            )
            yield f"In this fit {names[column]} {effect}."
    if extension and extension.transform:
        yield (
            "The response is fitted on a power scale, whose power is a parameter: 1 is linear, 0.5 "
            "a square root and 0 a logarithm. Results are in the original units."
        )
    if extension and extension.noise_blocks:
        variables = [_describe_noise_variable(block, names) for block in extension.noise_blocks]
        yield f"The noise may vary with {', '.join(variables)}."


def describe_uncertain_rows(table: xr.DataTree) -> Iterator[str]:
    if "is_isolated" in table and len(rows := np.flatnonzero(table["is_isolated"].values)):
        yield (
            "Impossible to check, being far from all other rows and supported at most by each "
            f"other: {format_row_ranges(rows)}."
        )
    if len(rows := np.flatnonzero(table["chain_disagreement"].values > _MAX_CHAIN_DISAGREEMENT)):
        yield f"The chains disagree about {format_row_ranges(rows)}: take those as undecided."


def _describe_noise_variable(block: NoiseBlock, names: list[str]) -> str:
    if isinstance(block, PhaseBlock):
        return "the phase of the season"
    return "the level of the curve" if block.column == LEVEL_COLUMN else names[block.column]
