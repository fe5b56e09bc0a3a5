"""The largest extension that a data set could need, and a quick test of whether it needs any."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtri

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.array_types import Array
from gpoutlier.models.terms.extension import ModelExtension
from gpoutlier.models.terms.noise_basis import (
    LEVEL_COLUMN,
    CategoryBlock,
    NoiseBlock,
    PhaseBlock,
    evaluate_blocks,
    fit_category_block,
    fit_cosine_block,
)
from gpoutlier.models.terms.power_transform import PowerTransform

_MAX_NOISE_CATEGORIES = 24
_MAX_OFFSET_CATEGORIES = 100
_LEVEL_BLOCK_SIZE = 4
_SERIES_BLOCK_SIZE = 6
_TABLE_BLOCK_SIZE = 2
_PHASE_HARMONICS = 4
_MAIN_BLOCK_SCALE = 0.5
_TABLE_BLOCK_SCALE = 0.25
_OFFSET_SCALE = 1.0
_MIN_LEVEL_SPREAD = 1.5  # in multiples of a level's uncertainty

_SIGNIFICANCE = 0.01
_MIN_TAIL_RATIO = 3.0
_MIN_ORIGIN_QUANTILE = 0.05
_MAX_ORIGIN_DISTANCE = 3.0  # in distances from the minimum to the median
_UPPER_MARGIN = 2.0
_MIN_TRANSFORMED_SD = 0.5


def build_candidate(pilot: PilotFit, allows_transform: bool) -> PreparedData:
    """Return the pilot's data under every optional term, with the pilot's levels."""
    data = pilot.data
    model_spec = data.model_spec
    levels, level_sds = pilot.compute_levels()
    noise_blocks: list[NoiseBlock] = []
    # On a flat curve, the leave-one-out levels differ only through the rows' own responses.
    if levels.std() > _MIN_LEVEL_SPREAD * np.median(level_sds):
        noise_blocks.append(
            fit_cosine_block(LEVEL_COLUMN, levels, _LEVEL_BLOCK_SIZE, _MAIN_BLOCK_SCALE, level_sds)
        )
    for column in model_spec.numeric_columns:
        is_series = model_spec.curve_columns == (column,)
        size = _SERIES_BLOCK_SIZE if is_series else _TABLE_BLOCK_SIZE
        scale = _MAIN_BLOCK_SCALE if is_series else _TABLE_BLOCK_SCALE
        noise_blocks.append(fit_cosine_block(column, data.inputs[:, column], size, scale))
    # Beside the other blocks, the phase could absorb a short series' outliers, so it comes second.
    if pilot.extension.noise_blocks and (phase_block := _find_phase_block(pilot)):
        noise_blocks.append(phase_block)
    noise_blocks += _fit_category_blocks(data, _MAIN_BLOCK_SCALE, _MAX_NOISE_CATEGORIES)
    extension = ModelExtension(
        has_additive_terms=len(model_spec.kernel_columns) > 1,
        noise_blocks=tuple(noise_blocks),
        offset_blocks=() if model_spec.has_kernel_categories else fit_offset_blocks(data),
        transform=_fit_transform(pilot) if allows_transform else None,
    )
    return replace(data.with_extension(extension, levels), mode_guesses=())


def may_need_extension(pilot: PilotFit, candidate: PreparedData) -> bool:
    """Return False only for one predictor whose plain fit leaves no structure in its errors."""
    extension = candidate.model_spec.extension
    assert extension is not None
    if candidate.model_spec.predictor_count > 1 or candidate.has_known_errors:
        return True
    if _find_phase_block(pilot):
        return True
    standardized = pilot.errors / pilot.inlier_sds
    if extension.transform and (
        _has_long_tail(candidate.response) or _is_skewed(standardized[pilot.is_inlier])
    ):
        return True
    scores = _score_error_sizes(pilot)
    squares = standardized[pilot.is_inlier] ** 2
    for block in extension.noise_blocks:
        basis = evaluate_blocks((block,), candidate.inputs, candidate.covariates.levels)
        if _is_explained(basis, scores) or _is_explained(basis[pilot.is_inlier, :1], squares):
            return True
    return False


def _find_phase_block(pilot: PilotFit) -> PhaseBlock | None:
    """Return the block of the shortest season's phase, if that explains the errors' sizes."""
    terms = pilot.data.model_spec.series_terms
    if terms is None or not terms.seasons:
        return None
    period, harmonics = terms.seasons[0]
    size = 2 * min(len(harmonics), _PHASE_HARMONICS)
    block = PhaseBlock(terms.column, _MAIN_BLOCK_SCALE, size, period, terms.clock)
    basis = block.evaluate(pilot.data.inputs[:, terms.column])
    return block if _is_explained(basis, _score_error_sizes(pilot)) else None


def _score_error_sizes(pilot: PilotFit) -> Array:
    """Rank all the errors, so that a noisy region counts although it was taken for outliers."""
    ranks = np.argsort(np.argsort(abs(pilot.errors / pilot.inlier_sds)))
    return ndtri((ranks + 0.5) / len(ranks))


def _is_explained(basis: Array, values: Array) -> bool:
    """Apply the score test for a regression of `values` on the columns of `basis`."""
    if len(values) < 3:
        return False
    basis = basis - basis.mean(axis=0)
    explained = basis @ np.linalg.lstsq(basis, values - values.mean())[0]
    return bool(explained @ explained > chdtri(basis.shape[1], _SIGNIFICANCE) * values.var())


def fit_offset_blocks(data: PreparedData) -> tuple[CategoryBlock, ...]:
    return _fit_category_blocks(data, _OFFSET_SCALE, _MAX_OFFSET_CATEGORIES)


def _fit_category_blocks(
    data: PreparedData, scale: float, max_count: int
) -> tuple[CategoryBlock, ...]:
    columns = ((column, data.inputs[:, column]) for column in data.model_spec.categorical_columns)
    return tuple(
        fit_category_block(column, codes, count, scale)
        for column, codes in columns
        if (count := int(codes.max()) + 1) <= max_count
    )


def _has_long_tail(response: Array) -> bool:
    tails = np.diff(np.quantile(response, [0.05, 0.5, 0.95]))
    return bool(tails.max() >= _MIN_TAIL_RATIO * tails.min())


def _is_skewed(errors: Array) -> bool:
    if len(errors) < 3 or not errors.std() > 0:
        return False
    skewness = np.mean(((errors - errors.mean()) / errors.std()) ** 3)
    return bool(len(errors) * skewness**2 / 6.0 > chdtri(1, _SIGNIFICANCE))


def _fit_transform(pilot: PilotFit) -> PowerTransform | None:
    """Place the origin at zero if that is a little beyond the inliers, and otherwise near them.

    A response with neither a natural zero nor a long tail gets no transform.
    """
    data = pilot.data
    inliers = data.response[pilot.is_inlier]
    if len(inliers) < 3 or np.ptp(inliers) == 0:
        return None
    zero = data.scaling.transform_response(np.zeros(1)).item()
    low, median, high = np.quantile(data.response, [0.05, 0.5, 0.95])
    is_positive = np.quantile(inliers, _MIN_ORIGIN_QUANTILE) >= zero
    is_near_zero = is_positive and inliers.min() - zero <= _MAX_ORIGIN_DISTANCE * (
        median - inliers.min()
    )
    if not (is_near_zero or _has_long_tail(data.response)):
        return None
    sign = 1.0 if is_near_zero or high - median >= median - low else -1.0
    minimum = (sign * inliers).min()
    distances = sign * data.response - minimum
    above = distances[distances > 0]
    min_offset, middle = np.quantile(above, [_MIN_ORIGIN_QUANTILE, 0.5])
    offset = float(np.clip(minimum - sign * zero, min_offset, _MAX_ORIGIN_DISTANCE * middle))
    logs = np.log(distances[distances >= 0] + offset)
    pivot = float(np.exp(logs.mean()))
    return PowerTransform(
        sign=sign,
        origin=float(minimum - offset),
        pivot=pivot,
        gain=max(pivot, _MIN_TRANSFORMED_SD / float(logs.std())),
        lower=offset / pivot,
        upper=_UPPER_MARGIN * float(above.max() + offset) / pivot,
    )
