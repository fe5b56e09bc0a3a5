"""A posterior that reuses another's graphs must equal one that builds its own."""

import numpy as np
import pytest

from gpoutlier.analysis.inference.initialization import build_preset_posterior
from gpoutlier.analysis.studies.calibration.cases import (
    CASES,
    build_case_data,
    select_training_rows,
)
from gpoutlier.models.graph.model_inspection import get_single_process
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.presets import build_preset_model


@pytest.mark.compiles
def test_shared_graphs_read_each_models_data():
    rng = np.random.default_rng(0)
    for case in CASES.values():
        data = build_case_data(case, rng)
        data = select_training_rows(data, rng.normal(size=len(data.response)))
        model = build_preset_model(data.inputs, data.response, data.model_spec, data.design)
        separate = Posterior(model, get_single_process(model))
        position = 0.5 * rng.normal(size=separate.sampled_layout.size)
        indicators = rng.binomial(1, 0.2, case.row_count)
        shifts = rng.binomial(1, 0.5, separate.fixed_layout.size).astype(float)
        expected = separate.create_state(position, indicators, shifts)
        actual = build_preset_posterior(data).create_state(position, indicators, shifts)
        assert actual.compute_log_density() == expected.compute_log_density()
        np.testing.assert_array_equal(actual.compute_gradient(), expected.compute_gradient())
