"""The steps that select a model for a data set, each by a comparison of pilot fits.

Every pilot has the default kernel and noise model, so that all kernels and noise models get the
same rows, scales and terms, and their evidence can be compared.
"""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from gpoutlier.analysis.inference.term_selection.candidate_terms import (
    build_candidate,
    may_need_extension,
)
from gpoutlier.analysis.inference.term_selection.category_curves import select_category_curves
from gpoutlier.analysis.inference.term_selection.event_classification import resolve_steps
from gpoutlier.analysis.inference.term_selection.outlier_size import select_outlier_ratio
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.inference.term_selection.series_terms import select_seasons
from gpoutlier.analysis.inference.term_selection.shift_windows import open_shift_windows
from gpoutlier.analysis.inference.term_selection.step_selection import (
    has_jumps,
    prefer_fewer_steps,
    select_steps,
    select_weighted_steps,
)
from gpoutlier.analysis.inference.term_selection.term_pruning import prune_terms
from gpoutlier.analysis.inference.term_selection.tied_responses import (
    find_reached_bounds,
    resolve_ties,
)
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.options import ModelOptions

logger = logging.getLogger(__name__)

# These are the gains in log evidence that a more complex model must achieve.
_MIN_GAIN = 2.0
_MIN_ADDITIVE_GAIN = -3.0  # these seldom harm a prediction, and the approximation is rough
_MIN_TRANSFORM_GAIN = 3.0
_MAX_DOUBTFUL_TRANSFORM_GAIN = 15.0  # pruning the other model's terms cannot gain this much
_GROSS_DISTANCE = 20.0  # a transform gains nothing by compressing errors of this many sds
_MIN_LOG_SCALE_RATIO = 30.0  # of a predictor's largest value to its smallest positive one
_MAX_LOG_SCALE_MEDIAN = 0.25  # as a fraction of the largest value


def select_terms(data: PreparedData, cores: int = 1) -> PreparedData:
    """Return `data` with its bounds, its predictors' scales and its extension."""
    logger.info("Selecting the model's terms.")
    options = data.model_spec.options
    default = ModelOptions()
    data = resolve_ties(data.with_model(default.kernel, default.noise), cores)
    pilot = _select_curve(data, cores)
    model_spec = data.model_spec
    if model_spec.categorical_columns and model_spec.has_kernel_categories and has_jumps(data):
        # Only the O(n) model of categories has steps.
        long_series = replace(data, model_spec=replace(model_spec, has_kernel_categories=False))
        stepped = _select_curve(long_series, cores)
        if stepped.data.get_series_terms().step_times:
            pilot = prefer_fewer_steps(pilot, stepped)
    pilot = resolve_steps(select_weighted_steps(pilot))
    model_spec = replace(pilot.data.model_spec, min_outlier_ratio=select_outlier_ratio(pilot))
    data = replace(pilot.data, model_spec=model_spec, mode_guesses=pilot.mode_guesses)
    if terms := open_shift_windows(pilot):
        data = data.with_series_terms(terms)
    for value in find_reached_bounds(pilot):
        data = replace(data, bounds=data.bounds.include(value, data.dataset.y[data.fitted_rows]))
    return data.with_model(options.kernel, options.noise)


def _select_curve(data: PreparedData, cores: int) -> PilotFit:
    """Select every term, and the candidate steps."""
    options = data.model_spec.options
    pilot = PilotFit(select_category_curves(data, cores), cores=cores)
    if not options.periods:
        pilot = _select_log_predictors(pilot)
    seasonal = select_seasons(pilot)
    series = select_steps(pilot, seasonal)
    # At a bound the residuals vanish on any scale, so a transform would gain its Jacobian for free.
    allows_transform = options.bend and not find_reached_bounds(series)
    extended = _select_extension(series, allows_transform)
    terms = series.data.model_spec.series_terms
    has_seasons = terms is not None and bool(terms.seasons)
    if allows_transform and extended is not series and series is not seasonal and not has_seasons:
        # The steps may only have stood in for a transform, as on steep growth or a peak.
        smooth = _select_extension(seasonal, allows_transform)
        if smooth.data.is_transformed:
            return prefer_fewer_steps(smooth, extended)
    return extended


def _select_log_predictors(pilot: PilotFit) -> PilotFit:
    """Try a logarithmic scale for each positive predictor that spans decades."""
    for column in pilot.data.model_spec.curve_columns:
        data = pilot.data
        values = data.dataset.X[data.fitted_rows, column]
        if values.min() < 0 or values.max() == 0 or data.dataset.kinds[column] == "datetime":
            continue
        smallest = values[values > 0].min()
        if (
            values.max() >= _MIN_LOG_SCALE_RATIO * smallest
            and np.median(values) <= _MAX_LOG_SCALE_MEDIAN * values.max()
        ):
            is_series = data.model_spec.is_series
            candidate = replace(data.with_log_predictor(column, smallest), mode_guesses=())
            pilot = pilot.prefer_simpler(pilot.refit(candidate, is_exhaustive=is_series), _MIN_GAIN)
    return pilot


def _select_extension(plain: PilotFit, allows_transform: bool) -> PilotFit:
    candidate = build_candidate(plain, allows_transform)
    if not may_need_extension(plain, candidate):
        return plain
    first = plain.refit(candidate, is_exhaustive=True)
    # The plain fit may have taken whole regions for outliers, which distorts its levels.
    candidate = build_candidate(first, allows_transform)
    has_new_block = _count_noise_blocks(candidate) > _count_noise_blocks(first.data)
    full = first.refit(candidate, is_exhaustive=has_new_block)
    pilot = full.refit(prune_terms(full))
    if pilot.data.is_transformed:
        linear = plain.refit(_remove_terms(full, transform=None))
        if pilot.compute_log_evidence_gain(linear, _GROSS_DISTANCE) < _MAX_DOUBTFUL_TRANSFORM_GAIN:
            linear = linear.refit(prune_terms(linear))
            if pilot.compute_log_evidence_gain(linear, _GROSS_DISTANCE) <= _MIN_TRANSFORM_GAIN:
                pilot = linear
    if pilot.extension.has_additive_terms:
        simpler = pilot.refit(_remove_terms(pilot, has_additive_terms=False))
        pilot = simpler.prefer_simpler(pilot, _MIN_ADDITIVE_GAIN)
    return pilot if pilot.data.has_known_errors else plain.prefer_simpler(pilot, _MIN_GAIN)


def _count_noise_blocks(data: PreparedData) -> int:
    extension = data.model_spec.extension
    return len(extension.noise_blocks) if extension else 0


def _remove_terms(pilot: PilotFit, **changes: Any) -> PreparedData:
    data = pilot.data.with_extension(
        replace(pilot.extension, **changes), pilot.data.covariates.levels
    )
    return replace(data, mode_guesses=())
