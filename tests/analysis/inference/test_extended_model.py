"""A model with categories, known errors and a transform, through each public entry point."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from generated_tables import fit_briefly, generate_table, get_flagged_rows
from numpy.testing import assert_allclose

import gpoutlier
from gpoutlier.analysis.inference.sampling_options import build_sampling_options
from gpoutlier.analysis.model_selection.loo import compute_refitted_density

pytestmark = [
    pytest.mark.compiles,
    pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning"),
]
FRAME = generate_table("growth_curves").frame[:54].assign(y_err=0.5)
OUTLIER_ROWS = [22]


@pytest.fixture(scope="module")
def default_fit():
    fit = fit_briefly(FRAME, draws=400, tune=150)
    assert fit.data.is_transformed
    assert fit.data.model_spec.has_additive_terms
    return fit


def test_saved_fit_gives_the_same_results(default_fit, tmp_path):
    default_fit.save(tmp_path / "fit.nc")
    loaded = gpoutlier.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded.idata, default_fit.idata)
    assert loaded.idata.attrs["gpoutlier_format"] == 2
    assert loaded.notes == default_fit.notes
    pd.testing.assert_frame_equal(
        *(fit.predict(FRAME, FRAME["y"]) for fit in (loaded, default_fit))
    )


def test_function_draws_are_in_the_units_of_the_response(default_fit):
    functions = default_fit.sample_function(FRAME, 200, seed=0)
    assert_allclose(functions.mean(axis=0), default_fit.predict(FRAME)["mean"], rtol=0.02)


@pytest.mark.filterwarnings("ignore:Pareto-k")
def test_loo_matches_a_refit_without_the_row(default_fit):
    row = 14
    options = build_sampling_options(draws=200, tune=100, chains=2, cores=1, seed=0)
    expected = compute_refitted_density(default_fit, row, options)
    actual = gpoutlier.loo(default_fit, max_refits=0, cores=1).elpd_i.values[row]
    assert actual == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize(
    "options",
    [{"kernel": "rbf"}, {"noise": "student"}, {"sampler": "metropolis"}, {"sampler": "residual"}],
    ids=str,
)
def test_other_options_flag_the_same_row(options):
    assert get_flagged_rows(fit_briefly(FRAME, **options)) == OUTLIER_ROWS


def test_built_model_is_sampled_by_pymc():
    with gpoutlier.build_model(generate_table("growth_with_faults").frame[:45], "y"):
        trace = pm.sample(60, tune=60, chains=1, cores=1, random_seed=0, quiet=True)
    rates = trace.posterior["o"].mean(("chain", "draw"))
    assert np.flatnonzero(rates > 0.5).tolist() == [12, 40]


def test_evidence_under_a_transform_is_in_the_units_of_the_response():
    frame = generate_table("growth_with_faults").frame[:45]
    original, scaled = (
        gpoutlier.evidence(frame[["x0"]], factor * frame["y"], particles=256, cores=1, seed=0)
        for factor in (1, 8)
    )
    assert original.log_evidence - scaled.log_evidence == pytest.approx(45 * np.log(8), abs=0.3)
