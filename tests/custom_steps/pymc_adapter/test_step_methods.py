"""The step methods, run by `pm.sample` on user-defined models."""

import dense_reference
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import reference_posteriors
from numpy.testing import assert_allclose
from scipy import special, stats

import gpoutlier
from gpoutlier import InputError, Kernel, OutlierGP, OutlierIndicators
from gpoutlier.models.graph.model_inspection import find_processes
from gpoutlier.models.posterior import Posterior

pytestmark = pytest.mark.compiles

T = np.linspace(0, 1, 5)
Y = np.array([0.1, 0.3, 1.9, 0.6, -0.2])
# The constant term is the variance of the normally distributed mean, which is integrated out.
COVARIANCE = dense_reference.compute_kernel(
    "squared-exponential", T[:, None], T[:, None], constant=1.0, gamma=1.0, rho=1.0
)
FIXED_NOISE = {"sigma0": 0.3, "sigma1": 2.0}


def sample_model(draws=1500, **options):
    defaults = {"tune": 200, "chains": 1, "cores": 1, "random_seed": 1, "quiet": True}
    return pm.sample(draws, compute_convergence_checks=False, **defaults | options)


def build_small_model():
    """Only the mean and five indicators are unknown, so the posterior can be enumerated."""
    with pm.Model() as model:
        t = pm.Data("t", T)
        y = pm.Data("Y", Y)
        indicators = OutlierIndicators("o", y.shape[0], 1, 3)
        kernel = pm.gp.cov.ExpQuad(1, np.sqrt(0.5))
        OutlierGP("y", t, kernel, pm.Normal("mu"), outliers=indicators, observed=y, **FIXED_NOISE)
    return model


def compute_exact_posterior(potential_per_outlier=0.0):
    """Return the outlier probabilities and the posterior mean of `mu` in the small model."""
    indicators, log_priors = reference_posteriors.enumerate_indicators(5, 1, 3)
    variances = 0.09 + 4 * indicators
    log_likelihoods = [
        dense_reference.compute_log_likelihood(COVARIANCE, Y, each) for each in variances
    ]
    potentials = potential_per_outlier * indicators.sum(axis=1)
    weights = special.softmax(log_likelihoods + log_priors + potentials)
    means = [np.linalg.solve(COVARIANCE + np.diag(each), Y).sum() for each in variances]
    return weights @ indicators, weights @ means


def assert_matches_exact_posterior(idata, potential_per_outlier=0.0):
    probabilities, mean = compute_exact_posterior(potential_per_outlier)
    assert_allclose(idata["posterior"]["o"][0].mean("draw"), probabilities, atol=0.05)
    assert idata["posterior"]["mu"].mean() == pytest.approx(mean, abs=0.1)


@pytest.mark.parametrize(
    "create_step",
    [
        pytest.param(lambda: None, id="automatic"),
        gpoutlier.steps,
        gpoutlier.FlipStep,
        gpoutlier.ResidualStep,
        gpoutlier.JointStep,
        gpoutlier.UnivariateStep,
    ],
)
def test_step_matches_enumerated_posterior(create_step):
    with build_small_model():
        idata = sample_model(step=create_step())
    assert_matches_exact_posterior(idata)
    assert "row_acceptance" in idata["sample_stats"]


def test_scale_step_with_nuts_matches_importance_sampling():
    with pm.Model():
        scales = pm.InverseGamma("s", 2, 2, shape=5)
        kernel = Kernel(1, "squared-exponential", 1.0, 1.0)
        OutlierGP("y", T, kernel, pm.Normal("mu"), sigma0=0.5, scales=scales, observed=Y)
        idata = sample_model(step=gpoutlier.ScaleStep())
    prior_draws = stats.invgamma(2, scale=2).rvs((50_000, 5), random_state=1)
    log_weights = reference_posteriors.compute_log_likelihoods(COVARIANCE, Y, 0.25 * prior_draws)
    actual = np.log(idata["posterior"]["s"][0]).mean("draw")
    assert_allclose(actual, special.softmax(log_weights) @ np.log(prior_draws), atol=0.12)


def test_potential_on_indicators_is_rejected_but_plain_sample_is_exact():
    with build_small_model() as model:
        pm.Potential("tilt", 1.0 * model["o"].sum())
        for create_step in (gpoutlier.steps, gpoutlier.FlipStep, gpoutlier.ResidualStep):
            with pytest.raises(InputError, match=r"'tilt' also depends on it. A plain pm.sample"):
                create_step()
        idata = sample_model()
        assert_matches_exact_posterior(idata, potential_per_outlier=1.0)
        actual = gpoutlier.outlier_probability(idata)
        assert_allclose(actual, compute_exact_posterior(1.0)[0], atol=0.05)
        with pytest.raises(InputError, match="nothing else depends"):
            gpoutlier.log_likelihood(idata)


@pytest.mark.parametrize(
    ("build_options", "message"),
    [
        (lambda indicators: {"mean": 2.0 * indicators}, "'y' also depends"),
        (lambda indicators: {"mean": pm.Normal("shift", indicators.sum())}, "'shift' also depends"),
        (lambda indicators: {"outliers": 1 - indicators}, "through an expression"),
        (lambda indicators: {"outliers": np.zeros(5)}, "it is not the OutlierIndicators"),
    ],
)
def test_other_uses_of_indicators_are_rejected(build_options, message):
    with pm.Model(), pytest.raises(InputError, match=message):
        indicators = OutlierIndicators("o", 5)
        options = FIXED_NOISE | {"outliers": indicators} | build_options(indicators)
        OutlierGP("y", T, pm.gp.cov.ExpQuad(1, 1.0), observed=Y, **options)
        gpoutlier.steps()


@pytest.fixture(scope="module")
def composite_model():
    """This model has two processes, a composite kernel, a discrete variable and other terms."""
    X = np.column_stack([T, T[::-1] ** 2])
    with pm.Model(coords={"row": list("abcde")}) as model:
        scales = pm.LogNormal("scales", shape=2)
        size = pm.HalfNormal("size")
        seasonal = pm.gp.cov.Periodic(2, pm.Uniform("period", 0.5, 2), 1.0, active_dims=[0])
        linear = pm.gp.cov.Linear(2, 0.0, active_dims=[1])
        kernel = size**2 * pm.gp.cov.Matern52(2, scales) * seasonal + linear
        mean = pm.Normal("slope") * T + pm.Bernoulli("shift", 0.5)
        indicators = OutlierIndicators("o", alpha=size + 1, beta=10 * scales[0], dims="row")
        noise = {"sigma0": size * (1 + T), "sigma1": 2 * size, "outliers": indicators}
        OutlierGP("y", X, kernel, mean, observed=Y, dims="row", **noise)
        noise = {"sigma0": 0.3, "sigma1": scales[1], "outliers": OutlierIndicators("p", 4)}
        OutlierGP("z", T[:4], Kernel(1, "squared-exponential", size, 1.0), observed=Y[:4], **noise)
        pm.Poisson("count", size, observed=[1, 3])
        pm.Potential("penalty", -(scales**2).sum())
    return model


def test_state_matches_model_density_and_gradient(composite_model):
    rng = np.random.default_rng(1)
    point = composite_model.initial_point()
    for name, value in point.items():
        draw_values = rng.integers if value.dtype.kind == "i" else rng.normal
        point[name] = np.asarray(draw_values(0, 2, value.shape))
    expected_log_density = float(composite_model.compile_logp(mode="FAST_COMPILE")(point))
    expected_gradient = composite_model.compile_dlogp(mode="FAST_COMPILE")(point)
    states = [
        Posterior(composite_model, parts).create_state_from_point(point)
        for parts in find_processes(composite_model)
    ]
    log_densities = [state.compute_log_density() for state in states]
    assert log_densities == pytest.approx([expected_log_density] * 2)
    assert_allclose(states[0].compute_gradient(), expected_gradient, rtol=1e-6)


def test_steps_sample_every_variable_and_show_progress(composite_model, capsys):
    with composite_model:
        idata = sample_model(100, tune=100, step=gpoutlier.steps(), quiet=False, progressbar=True)
    assert all(draws.std("draw").max() > 0 for draws in idata["posterior"].data_vars.values())
    assert idata["posterior"]["o"].dims == ("chain", "draw", "row")
    assert "Row" in "".join(capsys.readouterr())


def test_plain_sample_assigns_one_step_per_process():
    with pm.Model():
        for name, values in (("o", Y), ("p", Y[::-1])):
            indicators = OutlierIndicators(name, 5, 1, 3)
            kernel = Kernel(1, "squared-exponential", 1.0, 1.0, constant=1.0)
            OutlierGP(f"y_{name}", T, kernel, outliers=indicators, observed=values, **FIXED_NOISE)
        means = sample_model()["posterior"].mean(("chain", "draw"))
    expected = compute_exact_posterior()[0]
    assert_allclose([means["o"], means["p"][::-1]], [expected] * 2, atol=0.05)


@pytest.mark.parametrize("row_count", [5, 8])
def test_steps_use_current_data_after_set_data(row_count):
    with build_small_model():
        pm.set_data({"t": np.arange(float(row_count)), "Y": np.ones(row_count)})
        methods = gpoutlier.steps()
        assert sample_model(5, step=methods)["posterior"]["o"].shape == (1, 5, row_count)
        pm.set_data({"t": T, "Y": Y})
        actual = sample_model(step=methods)
        expected = sample_model(step=gpoutlier.steps())
    assert_matches_exact_posterior(actual)
    assert actual["posterior"].equals(expected["posterior"])


def test_set_data_can_resize_continuous_variable():
    with pm.Model():
        y = pm.Data("Y", Y)
        means = pm.Normal("means", shape=y.shape)
        kernel = Kernel(1, "matern32", 1.0, 1.0)
        OutlierGP("y", pm.Data("t", T), kernel, means, sigma0=0.3, observed=y)
        methods = gpoutlier.steps()
        pm.set_data({"t": T[:3], "Y": Y[:3]})
        draws = sample_model(50, step=methods)["posterior"]["means"]
        assert draws.shape == (1, 50, 3)
        assert draws.std("draw").min() > 0
        pm.set_data({"t": T})
        with pytest.raises(InputError, match="X has 5 rows"):
            sample_model(5, step=methods)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_seeded_draws_are_independent_of_core_count(start_method):
    with build_small_model():
        methods = gpoutlier.steps()
        serial = sample_model(30, chains=2, step=methods)
        parallel = sample_model(30, chains=2, cores=2, mp_ctx=start_method, step=methods)
    assert serial["posterior"].equals(parallel["posterior"])


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_steps_sample_potential_without_gradient():
    @pytensor.wrap_py([pt.dvector], [pt.dscalar])
    def compute_potential(value):
        return np.asarray(-50.0 * np.sum((value - 3.0) ** 2))

    with pm.Model():
        # With a gradient, six parameters would select HMC.
        mean = pm.Normal("mu", 0, 10, shape=6)
        OutlierGP("y", T, pm.gp.cov.Constant(1.0), mean[0], sigma0=100.0, observed=Y)
        pm.Potential("potential", compute_potential(mean))
        draws = sample_model(500, step=gpoutlier.steps())["posterior"]["mu"]
    assert (draws.mean(), draws.std()) == pytest.approx((3.0, 0.1), abs=0.03)
