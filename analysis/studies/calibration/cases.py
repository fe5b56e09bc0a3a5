"""The calibrated models, each with fixed terms and covariates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.feature_encoding import FeatureEncoder, FeatureSpec
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.preprocessing.transforms import create_identity_scaling
from gpoutlier.models.array_types import Array
from gpoutlier.models.kernels.basis import Season, SeriesTerms
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.specification import ModelSpec
from gpoutlier.models.terms.extension import ModelExtension
from gpoutlier.models.terms.noise_basis import fit_category_block, fit_cosine_block
from gpoutlier.models.terms.power_transform import PowerTransform
from gpoutlier.models.terms.step_events import ShiftWindow

TEST_ROW_COUNT = 10
_NOISE_FLOOR = 1e-3
_CATEGORIES = ("a", "b")
_COSINE_BLOCK_SIZE = 2
_NOISE_BLOCK_SCALE = 0.4
_OFFSET_SCALE = 1.0
_ERROR_RANGE = (0.02, 0.3)
_LEVEL_SD = 2.0
# The power range covers most of the prior of the constant, whose sd is 10.
_TRANSFORM = PowerTransform(sign=1.0, origin=-10.0, pivot=10.0, gain=10.0, lower=0.2, upper=4.0)
_SERIES_TERMS = SeriesTerms(
    0,
    seasons=(Season(period=0.8, harmonics=(1, 2)),),
    shift_windows=(
        ShiftWindow((0.0, 0.3), (0.3, 0.3)),
        ShiftWindow((1.0,), (0.3,)),
        ShiftWindow((-0.9, -0.7), (0.2, 0.2), ends=(-0.3, -0.3)),
    ),
    shift_log_odds=-0.8,
)


class CalibrationCase(NamedTuple):
    preset: str
    row_count: int
    numeric_predictor_count: int
    default_replication_count: int
    has_optional_terms: bool = False
    has_series_terms: bool = False

    def describe(self) -> str:
        """Return the preset, the size and the terms, for a heading."""
        predictors = f"{self.numeric_predictor_count} numeric predictor(s)"
        terms = ", a category and the optional terms" if self.has_optional_terms else ""
        terms += ", a season, a trend, level shifts and a run" if self.has_series_terms else ""
        return f"preset {self.preset}, {self.row_count} rows, {predictors}{terms}"


CASES = {
    "neal": CalibrationCase("neal", 30, 2, default_replication_count=200),
    "auto": CalibrationCase("auto", 30, 2, default_replication_count=200),
    "state-space": CalibrationCase("auto", 40, 1, default_replication_count=200),
    "terms": CalibrationCase("auto", 30, 2, default_replication_count=100, has_optional_terms=True),
    "state-space-terms": CalibrationCase(
        "auto", 40, 1, default_replication_count=100, has_optional_terms=True
    ),
    "seasons": CalibrationCase("auto", 40, 1, default_replication_count=100, has_series_terms=True),
}


def build_case_data(case: CalibrationCase, rng: np.random.Generator) -> PreparedData:
    """Draw the covariates of the training rows and then of the test rows. The response is zero.

    Row filtering, scaling and term selection are skipped, because each would make the prior depend
    on the response.
    """
    row_count = case.row_count + TEST_ROW_COUNT
    column_count = case.numeric_predictor_count
    features = tuple(FeatureSpec(f"x{index + 1}", "number") for index in range(column_count))
    inputs = rng.standard_normal((row_count, column_count))
    if case.has_series_terms:
        # A prediction describes the curve, so no test row may be in the run.
        inputs[case.row_count :] = abs(inputs[case.row_count :])
    data = PreparedData(
        dataset=Dataset(inputs, np.zeros(row_count), FeatureEncoder(features)),
        status=np.full(row_count, RowStatus.FITTED, dtype=np.int8),
        original_rows=np.arange(row_count),
        scaling=create_identity_scaling(column_count),
        model_spec=ModelSpec(ModelOptions(case.preset), column_count, _NOISE_FLOOR),
    )
    if case.has_series_terms:
        model_spec = replace(
            data.model_spec, extension=ModelExtension(), series_terms=_SERIES_TERMS
        )
        data = replace(data, model_spec=model_spec)
    return _add_optional_terms(data, rng) if case.has_optional_terms else data


def select_training_rows(data: PreparedData, response: Array) -> PreparedData:
    """Return `data` without its test rows, given a `response` for every row."""
    rows = slice(-TEST_ROW_COUNT)
    return replace(
        data,
        dataset=replace(data.dataset, y=response).select_rows(rows),
        status=data.status[rows],
        original_rows=data.original_rows[rows],
        levels=None if data.levels is None else data.levels[rows],
    )


def _add_optional_terms(data: PreparedData, rng: np.random.Generator) -> PreparedData:
    """Beside one numeric predictor the category is an offset, so the state-space solver applies."""
    numbers = data.dataset.X
    row_count, category_column = numbers.shape
    is_series = category_column == 1
    codes = np.arange(row_count) % len(_CATEGORIES)
    features = (*data.dataset.encoder.features, FeatureSpec("group", "category", _CATEGORIES))
    errors = rng.uniform(*_ERROR_RANGE, size=len(codes))
    # A prediction passes errors through the transform at its own level, not at the fixed one.
    errors[-TEST_ROW_COUNT:] = 0.0
    inputs = np.column_stack([numbers, codes])
    offset_block = fit_category_block(category_column, codes, len(_CATEGORIES), _OFFSET_SCALE)
    extension = ModelExtension(
        has_additive_terms=not is_series,
        noise_blocks=(
            fit_cosine_block(0, numbers[:, 0], _COSINE_BLOCK_SIZE, _NOISE_BLOCK_SCALE),
            replace(offset_block, scale=_NOISE_BLOCK_SCALE),
        ),
        offset_blocks=(offset_block,) if is_series else (),
        transform=_TRANSFORM,
    )
    model_spec = replace(
        data.model_spec,
        predictor_count=len(features),
        categorical_columns=(category_column,),
        has_kernel_categories=not is_series,
        extension=extension,
    )
    return replace(
        data,
        dataset=Dataset(inputs, data.dataset.y, FeatureEncoder(features), errors),
        scaling=create_identity_scaling(len(features)),
        model_spec=model_spec,
        levels=rng.normal(0.0, _LEVEL_SD, size=len(codes)),
    )
