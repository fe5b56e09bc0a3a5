"""Fits saved by commit e9031e9, each beside the predictions that that commit made from it."""

from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gpoutlier

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")
FORMAT_1 = Path(__file__).parents[2] / "data" / "format_1"
NAMES = ["dates_missing_fill", "transformed", "neal", "student"]


@pytest.mark.parametrize("name", NAMES)
def test_format_1_loads_whole_and_saves_again(name, tmp_path):
    fit = gpoutlier.load(FORMAT_1 / f"{name}.nc")
    expected = xr.load_datatree(FORMAT_1 / f"{name}.nc")
    xr.testing.assert_identical(fit.idata, expected)
    assert {"log_gamma", "log_sigma0", "n_outliers"} <= set(fit.summary().index)
    assert len(fit.rows()) == expected["table"].sizes["given_row"]
    fit.save(tmp_path / "copy.nc")
    xr.testing.assert_identical(gpoutlier.load(tmp_path / "copy.nc").idata, expected)


@pytest.mark.parametrize("name", NAMES)
def test_format_1_gives_the_released_means_and_intervals(name):
    expected = pd.read_csv(FORMAT_1 / f"{name}.csv")
    actual = gpoutlier.load(FORMAT_1 / f"{name}.nc").predict(expected, expected["response"])
    columns = ["mean", "sd", "lower", "upper"]
    assert_allclose(actual[columns], expected[columns], rtol=1e-7)
