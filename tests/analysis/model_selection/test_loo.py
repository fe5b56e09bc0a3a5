import arviz as az
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from reference_posteriors import load_dataset

import gpoutlier
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.model_selection.loo import (
    compute_refitted_density,
    compute_relative_efficiency,
)

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape")
OUTLIER_ROW = 5


@pytest.mark.parametrize(
    ("noise", "rows"),
    [("outlier", list(range(12))), ("student", [0, OUTLIER_ROW, 8]), ("gaussian", [0, 8])],
)
def test_loo_matches_refitting_without_each_row(noise, rows):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 5, 12)
    y = 30 * (np.sin(x) + 0.15 * rng.normal(size=12) + 2.0 * (np.arange(12) == OUTLIER_ROW))
    fit = gpoutlier.fit(x, y, noise=noise, draws=1000, cores=1, seed=0)
    options = SamplingOptions(chains=2, draws=600, tune=150, cores=1, seed=1)
    expected = np.array([compute_refitted_density(fit, row, options) for row in rows])
    result = gpoutlier.loo(fit, cores=1)
    assert not result.warning
    assert result.elpd == pytest.approx(result.elpd_i.sum())
    # Each refit has about 500 effective draws, but few of them determine the outlier's density.
    tolerance = np.where(np.array(rows) == OUTLIER_ROW, 0.15 * abs(expected), 0.15)
    assert np.all(abs(result.elpd_i.values[rows] - expected) < tolerance)
    is_thinned = fit.idata.log_likelihood.sizes["draw"] < fit.idata.posterior.sizes["draw"]
    psis = az.loo(fit.idata, reff=compute_relative_efficiency(fit.idata) if is_thinned else None)
    is_reliable = psis.pareto_k.values <= psis.good_k
    assert noise != "gaussian" or not is_reliable[OUTLIER_ROW]
    assert np.array_equal(psis.elpd_i.values[is_reliable], result.elpd_i.values[is_reliable])


@pytest.mark.filterwarnings("ignore:Pareto-k is still high")
def test_loo_of_thinned_likelihood_matches_a_trace_of_only_those_draws():
    fit = gpoutlier.fit(*load_dataset("ten_rows"), chains=2, draws=8200, cores=1, seed=0)
    stored_draws = fit.idata.log_likelihood["draw"].values
    assert len(stored_draws) == 8200 // 4
    groups = ("posterior", "log_likelihood")
    subset = {name: fit.idata[name].dataset.sel(draw=stored_draws) for name in groups}
    expected = az.loo(xr.DataTree.from_dict(subset))
    result = gpoutlier.loo(fit, max_refits=0)
    assert_allclose(result.pareto_k, expected.pareto_k)
    assert_allclose(result.elpd_i, expected.elpd_i)
    assert compute_relative_efficiency(fit.idata) < 1.2
