import re

import numpy as np
import pytest

from gpoutlier.analysis.inference.time_estimate import describe_added_work, describe_work
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.models.kernels.basis import Season, SeriesTerms
from gpoutlier.models.options import ModelOptions


@pytest.mark.parametrize(
    ("shape", "solver", "expected"),
    [
        ((100, 1), "auto", "100 rows on 1 predictor.* a few seconds"),
        ((3000, 3), "auto", r"roughly \d+ s to \d min"),
        ((3000, 3), "dense", r"roughly \d+ min to \d h"),
    ],
)
def test_estimate_follows_the_solver(shape, solver, expected):
    X = np.random.default_rng(0).normal(size=shape)
    data = screen_dataset(build_dataset(X, X.sum(axis=1)), ModelOptions(solver=solver))
    assert re.search(expected, describe_work(data, cores=1))


def test_estimate_is_revised_only_for_costly_terms():
    x = np.arange(5000.0)
    plain = screen_dataset(build_dataset(x, np.sin(x)), ModelOptions())
    seasonal = plain.with_series_terms(SeriesTerms(0, (Season(0.1, tuple(range(1, 25))),)))
    assert describe_added_work(plain, plain, cores=1) is None
    assert re.search(r"take longer: roughly \d+ s", describe_added_work(plain, seasonal, cores=1))
