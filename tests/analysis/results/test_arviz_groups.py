from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gpoutlier
from gpoutlier.analysis.results.trace_builder import SAMPLE_DIMS

pytestmark = [
    pytest.mark.filterwarnings("ignore:NOT CONVERGED", "ignore:Estimated shape parameter"),
    pytest.mark.compiles,
]
FORMAT_1 = Path(__file__).parents[2] / "data" / "format_1"


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 600, 120)
    y = 1000 * np.exp(2 * np.sin(x / 100) + 0.2 * rng.normal(size=120))
    options = {"chains": 2, "tune": 100, "draws": 200, "cores": 1, "progressbar": False}
    return gpoutlier.fit(pd.DataFrame({"x": x, "y": y}), "y", seed=0, **options)


def assert_calibrated(tree):
    quantiles = (tree["posterior_predictive"]["y"] < tree["observed_data"]["y"]).mean(SAMPLE_DIMS)
    assert float((abs(quantiles - 0.5) < 0.25).mean()) == pytest.approx(0.5, abs=0.13)


def test_fit_has_calibrated_replicates_and_a_prior_in_the_users_units(fit):
    tree = fit.idata
    assert tree["posterior_predictive"]["y"].shape == tree["log_likelihood"]["y"].shape
    assert_calibrated(tree)
    assert list(tree["prior"].data_vars) == fit.parameter_names
    log_gamma = tree["prior"]["log_gamma"].values - np.log(fit.data.scaling.y_scale)
    assert (log_gamma.mean(), log_gamma.std()) == pytest.approx((0.5, 1.5), abs=0.2)
    assert (tree["prior"]["log_sigma1"] > tree["prior"]["log_sigma0"] + np.log(8)).all()


@pytest.mark.parametrize(
    "plot", [az.plot_ppc_dist, az.plot_loo_pit, az.plot_prior_posterior, az.plot_trace]
)
def test_arviz_plots_accept_the_tree(fit, plot):
    is_predictive = plot in (az.plot_ppc_dist, az.plot_loo_pit)
    options = {} if is_predictive else {"var_names": fit.parameter_names}
    assert plot(fit.idata, backend="matplotlib", **options).viz["figure"].item().axes
    plt.close("all")


@pytest.mark.parametrize("leave_one_out", [True, False])
def test_posterior_predictive_replaces_a_fits_replicates(fit, leave_one_out):
    model = gpoutlier.build_model(fit.data.dataset.X, fit.data.dataset.y)
    options = {"draws": 100, "leave_one_out": leave_one_out, "seed": 0}
    tree = gpoutlier.posterior_predictive(fit.idata.copy(), model=model, **options)
    assert tree["posterior_predictive"]["y"].shape == (2, 100, 120)
    assert_calibrated(tree)


@pytest.mark.parametrize("name", ["transformed", "neal", "student"])
def test_format_1_fit_gets_replicates(name):
    tree = gpoutlier.load(FORMAT_1 / f"{name}.nc").idata
    gpoutlier.posterior_predictive(tree, draws=5, leave_one_out=True, seed=0)
    assert np.isfinite(tree["posterior_predictive"]["y"]).all()


def test_user_model_functions_refer_a_fit_to_its_own_methods(fit):
    with pytest.raises(gpoutlier.InputError, match="fit's own methods"):
        gpoutlier.outlier_probability(fit.idata)
