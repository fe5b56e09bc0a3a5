"""Whether the categories of a long series shift one shared curve, or have a curve each."""

from dataclasses import replace

import numpy as np

from gpoutlier.analysis.inference.term_selection.candidate_terms import fit_offset_blocks
from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.kernels.stationary import CATEGORY_SPACING, CategoryStrides
from gpoutlier.models.terms.extension import ModelExtension

_MIN_GAIN = 2.0
_MAX_CURVE_COUNT = 10_000  # beyond which the shifted predictor loses too many digits


def compute_category_strides(data: PreparedData) -> CategoryStrides | None:
    """Return None if there are too many combinations of categories."""
    columns = data.model_spec.categorical_columns
    # One more code for each column stands for an unseen category.
    code_counts = data.inputs[:, columns].max(axis=0) + 2
    if code_counts.prod() > _MAX_CURVE_COUNT:
        return None
    strides = CATEGORY_SPACING * np.cumprod([1, *code_counts])[:-1]
    return tuple(zip(columns, strides.tolist(), strict=True))


def select_category_curves(data: PreparedData, cores: int) -> PreparedData:
    """Both models have offsets in the comparison. Only a shared curve keeps them."""
    model_spec = data.model_spec
    if model_spec.has_kernel_categories or not (strides := compute_category_strides(data)):
        return data
    separate = replace(data, model_spec=replace(model_spec, category_strides=strides))
    extension = ModelExtension(offset_blocks=fit_offset_blocks(data))
    levels = np.zeros(len(data.response))
    shared_pilot, separate_pilot = (
        PilotFit(each.with_extension(extension, levels), cores=cores) for each in (data, separate)
    )
    is_separate = separate_pilot.compute_log_evidence_gain(shared_pilot) > _MIN_GAIN
    return separate if is_separate else shared_pilot.data
