import arviz as az
import dense_reference
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import gpoutlier
from gpoutlier import InputError, Kernel, OutlierGP, OutlierIndicators

ROW_COUNT = 8
ROWS = np.arange(ROW_COUNT)
ROW_LABELS = list("abcdefgh")
INDICATORS = np.array([0, 0, 1, 0, 0, 0, 0, 0])
INLIER_VARIANCE = 0.09
OUTLIER_VARIANCE = 4.09
NOISE_VARIANCES = np.where(INDICATORS == 1, OUTLIER_VARIANCE, INLIER_VARIANCE)

rng = np.random.default_rng(0)
T, Z = rng.uniform(0, 4, (2, ROW_COUNT))
# There are as many new rows as training rows, so that no shape error reveals a confusion of them.
NEW_T, NEW_Z, NEW_Y = rng.uniform(0, 4, (3, ROW_COUNT))
Y = 2 * np.sin(T) + 3 * INDICATORS
TRAINING_MEAN = 0.7 * T
NEW_MEAN = 0.7 * NEW_T

# Each solver has the name of its reference kernel, and a function from amplitude to covariance.
KERNEL_NAMES = {
    "graph": "squared-exponential",
    "dense": "squared-exponential",
    "series": "matern32",
}
COVARIANCE_BUILDERS = {
    "graph": lambda amplitude: amplitude**2 * pm.gp.cov.ExpQuad(1, np.sqrt(0.5)) + 0.5,
    "dense": lambda amplitude: Kernel(1, "squared-exponential", amplitude, 1.0, 0.5),
    "series": lambda amplitude: Kernel(1, "matern32", amplitude, 1.0, 0.5),
}


@pytest.fixture(autouse=True)
def disable_compilation():
    """PyMC's functions run only a few times each, so compiling them would be slower."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def build_model(
    build_covariance=COVARIANCE_BUILDERS["graph"], build_mean=lambda b, t: b * t, build_noise=None
):
    with pm.Model(coords={"row": ROW_LABELS}) as model:
        t = pm.Data("t", T)
        b = pm.Normal("b")
        amplitude = pm.HalfNormal("amplitude")
        indicators = OutlierIndicators("o", alpha=1, beta=4, dims="row")
        if build_noise is None:
            noise = {"sigma0": 0.3, "sigma1": 2.0, "outliers": indicators}
        else:
            noise = build_noise()
        covariance = build_covariance(amplitude)
        OutlierGP("y", t, covariance, build_mean(b, t), observed=Y, dims="row", **noise)
    return model


def build_trace(amplitudes=(1.5,), **constant_values):
    """Build one chain with a draw for each amplitude, in which all other variables are constant."""
    values = {"b": 0.7, "o": INDICATORS} | constant_values
    posterior = {name: np.array([[value] * len(amplitudes)]) for name, value in values.items()}
    posterior["amplitude"] = np.array([amplitudes])
    groups = {"posterior": posterior, "observed_data": {"y": Y}, "constant_data": {"t": T}}
    return az.from_dict(groups, dims={"y": ["row"]}, coords={"row": ROW_LABELS})


def compute_covariance(inputs, solver="graph", amplitude=1.5):
    points = inputs[:, None]
    return dense_reference.compute_kernel(
        KERNEL_NAMES[solver], points, points, constant=0.5, gamma=amplitude, rho=1.0
    )


def compute_expected_moments(
    solver="graph",
    amplitude=1.5,
    training_mean=TRAINING_MEAN,
    new_mean=NEW_MEAN,
    noise_variances=NOISE_VARIANCES,
):
    """Return the posterior mean and variance of the function at `NEW_T`."""
    covariance = compute_covariance(np.append(T, NEW_T), solver, amplitude)
    mean, conditional_covariance = dense_reference.compute_conditional(
        covariance, Y - training_mean, noise_variances, ROWS, ROWS + ROW_COUNT
    )
    return new_mean + mean, conditional_covariance.diagonal()


def compute_mixture_densities(errors, variances, outlier_rate):
    """Return the mixture's density and the outlier component's contribution to it."""
    inlier_density = stats.norm.pdf(errors, scale=np.sqrt(variances + INLIER_VARIANCE))
    outlier_density = stats.norm.pdf(errors, scale=np.sqrt(variances + OUTLIER_VARIANCE))
    outlier_term = outlier_rate * outlier_density
    return (1 - outlier_rate) * inlier_density + outlier_term, outlier_term


@pytest.mark.parametrize("solver", COVARIANCE_BUILDERS)
def test_predictions_match_dense_reference(solver):
    amplitudes = (1.5, 0.8)
    new_inputs = pd.Series(NEW_T, index=ROWS + 10)
    model = build_model(COVARIANCE_BUILDERS[solver])
    actual = gpoutlier.predict(build_trace(amplitudes), new_inputs, NEW_Y, model=model)
    moments = [compute_expected_moments(solver, amplitude) for amplitude in amplitudes]
    means, variances = np.moveaxis(moments, 1, 0)
    density, outlier_term = compute_mixture_densities(NEW_Y - means, variances, 2 / 13)
    assert actual.index.equals(new_inputs.index)
    np.testing.assert_allclose(actual["mean"], means.mean(0))
    expected_variance = variances.mean(0) + means.var(0) + INLIER_VARIANCE
    np.testing.assert_allclose(actual["sd"] ** 2, expected_variance)
    upper_cdf = stats.norm.cdf(actual["upper"], means, np.sqrt(variances + INLIER_VARIANCE))
    np.testing.assert_allclose(upper_cdf.mean(0), 0.975, atol=1e-5)
    np.testing.assert_allclose(actual["log_density"], np.log(density.mean(0)))
    np.testing.assert_allclose(actual["outlier_probability"], outlier_term.sum(0) / density.sum(0))


@pytest.mark.parametrize("solver", COVARIANCE_BUILDERS)
def test_pointwise_statistics_match_dense_reference(solver):
    with build_model(COVARIANCE_BUILDERS[solver]):
        probability = gpoutlier.outlier_probability(build_trace())
        log_likelihood = gpoutlier.log_likelihood(build_trace())["log_likelihood"]["y"]
        idata = gpoutlier.posterior_predictive(build_trace([1.5] * 1000), draws=1000, seed=1)
    covariance = compute_covariance(T, solver)
    residual = Y - TRAINING_MEAN
    errors, variances = dense_reference.compute_leave_one_out(covariance, residual, NOISE_VARIANCES)
    density, outlier_term = compute_mixture_densities(errors, variances, (2 - INDICATORS) / 12)
    np.testing.assert_allclose(probability, outlier_term / density)
    np.testing.assert_allclose(log_likelihood[0, 0], np.log(density))
    assert list(probability.row) == list(log_likelihood.row) == ROW_LABELS

    mean, conditional_covariance = dense_reference.compute_conditional(
        covariance, residual, NOISE_VARIANCES, ROWS, ROWS
    )
    factor = np.linalg.cholesky(conditional_covariance + np.diag(NOISE_VARIANCES))
    replicates = idata["posterior_predictive"]["y"].values[0]
    whitened = np.linalg.solve(factor, (replicates - mean - TRAINING_MEAN).T)
    np.testing.assert_allclose(whitened @ whitened.T / 1000, np.eye(ROW_COUNT), atol=0.15)


def test_added_groups_work_with_arviz():
    with build_model() as model:
        options = {"chains": 2, "cores": 1, "compute_convergence_checks": False, "quiet": True}
        idata = pm.sample(150, tune=150, step=gpoutlier.steps(), random_seed=1, **options)
        gpoutlier.log_likelihood(idata)
        gpoutlier.posterior_predictive(idata, draws=10, seed=1)
    assert az.loo(idata).elpd_i.shape == (ROW_COUNT,)
    assert idata["posterior_predictive"]["y"].shape == (2, 10, ROW_COUNT)
    assert az.plot_ppc_dist(idata, num_samples=5, backend="matplotlib").viz["figure"].item().axes
    gpoutlier.posterior_predictive(idata, model=model, leave_one_out=True, seed=1)
    assert az.plot_loo_pit(idata, backend="matplotlib").viz["figure"].item().axes
    plt.close("all")


def test_leave_one_out_replicates_match_dense_reference():
    with build_model(COVARIANCE_BUILDERS["series"]):
        idata = gpoutlier.posterior_predictive(
            build_trace([1.5] * 1000), leave_one_out=True, seed=1
        )
    covariance = compute_covariance(T, "series")
    residual = Y - TRAINING_MEAN
    errors, variances = dense_reference.compute_leave_one_out(covariance, residual, NOISE_VARIANCES)
    deviations = idata["posterior_predictive"]["y"].values[0] - (Y - errors)
    rates = (2 - INDICATORS) / 12
    inlier_cdf, outlier_cdf = (
        stats.norm.cdf(deviations, scale=np.sqrt(variances + noise_variance))
        for noise_variance in (INLIER_VARIANCE, OUTLIER_VARIANCE)
    )
    probabilities = (1 - rates) * inlier_cdf + rates * outlier_cdf
    assert stats.kstest(probabilities.ravel(), "uniform").pvalue > 0.001


@pytest.mark.compiles
def test_plot_and_report_show_the_curve_and_the_flagged_rows(tmp_path):
    with build_model():
        idata = build_trace()
        flagged_rows = np.flatnonzero(gpoutlier.outlier_probability(idata) > 0.3)
        lines = {line.get_label(): line for line in gpoutlier.plot(idata, cutoff=0.3).axes[0].lines}
        x, curve = lines["curve"].get_data()
        np.testing.assert_allclose(curve, gpoutlier.predict(idata, x)["mean"])
        gpoutlier.write_report(idata, tmp_path / "report.html", cutoff=0.3)
        with pytest.raises(InputError, match="cutoff must lie"):
            gpoutlier.plot(idata, cutoff=50)
    assert 2 in flagged_rows
    np.testing.assert_array_equal(lines["outlier"].get_ydata(), Y[flagged_rows])
    html = (tmp_path / "report.html").read_text("utf-8")
    for text in ("NOT CONVERGED", f"{len(flagged_rows)} of 8 rows flagged", "<td>amplitude</td>"):
        assert text in html


@pytest.mark.compiles
def test_plot_shows_leave_one_out_predictions_if_the_mean_needs_other_data():
    with build_model(build_mean=lambda b, t: b * pm.Data("z", Z)):
        axes = gpoutlier.plot(build_trace(), cutoff=1e-9).axes[0]
    covariance = compute_covariance(T, "graph")
    errors, _ = dense_reference.compute_leave_one_out(covariance, Y - 0.7 * Z, NOISE_VARIANCES)
    (points,) = (line for line in axes.lines if line.get_label() == "outlier")
    np.testing.assert_allclose(points.get_xydata(), np.column_stack([Y - errors, Y]))


@pytest.mark.parametrize(
    ("build_mean", "training_mean", "new_mean", "data"),
    [
        (lambda b, t: b, 0.7, 0.7, None),
        (lambda b, t: b * T, TRAINING_MEAN, NEW_MEAN, None),
        (lambda b, t: pm.gp.mean.Linear(b[None], 1.0), TRAINING_MEAN + 1, NEW_MEAN + 1, None),
        (
            lambda b, t: b * pm.Data("z", Z) + t**2,
            0.7 * Z + T**2,
            0.7 * NEW_Z + NEW_T**2,
            {"z": NEW_Z},
        ),
    ],
)
def test_mean_is_evaluated_at_new_rows(build_mean, training_mean, new_mean, data):
    model = build_model(build_mean=build_mean)
    actual = gpoutlier.predict(build_trace(), NEW_T, model=model, data=data)
    expected, _ = compute_expected_moments(training_mean=training_mean, new_mean=new_mean)
    np.testing.assert_allclose(actual["mean"], expected)


@pytest.mark.parametrize(
    "build_mean",
    [
        lambda b, t: b * Z,
        lambda b, t: b * t + Z,
        lambda b, t: b * pm.Data("z", Z),
        lambda b, t: b * (t - t.mean()),
        lambda b, t: b * t.mean(),
    ],
)
def test_mean_that_depends_on_training_rows_is_rejected(build_mean):
    with build_model(build_mean=build_mean), pytest.raises(InputError, match="The mean cannot be"):
        gpoutlier.predict(build_trace(), NEW_T)


def test_covariance_that_depends_on_training_rows_is_rejected():
    model = build_model(
        lambda amplitude: COVARIANCE_BUILDERS["graph"](amplitude) * np.eye(ROW_COUNT)
    )
    with model, pytest.raises(InputError, match="The covariance cannot be"):
        gpoutlier.predict(build_trace(), NEW_T)


@pytest.mark.parametrize(
    "build_noise",
    [
        lambda: {"sigma0": pm.Data("z", Z) ** 0.5},
        lambda: {"sigma0": 1.0, "scales": pm.Data("z", Z)},
    ],
)
def test_fixed_per_row_noise_matches_dense_reference(build_noise):
    with build_model(build_noise=build_noise):
        actual = gpoutlier.predict(build_trace(), NEW_T, data={"z": NEW_Z})
        log_likelihood = gpoutlier.log_likelihood(build_trace())["log_likelihood"]["y"][0, 0]
        with pytest.raises(InputError, match="The noise cannot be"):
            gpoutlier.predict(build_trace(), NEW_T)
    _, function_variances = compute_expected_moments(noise_variances=Z)
    np.testing.assert_allclose(actual["sd"] ** 2, function_variances + NEW_Z)
    errors, variances = dense_reference.compute_leave_one_out(
        compute_covariance(T), Y - TRAINING_MEAN, Z
    )
    expected = stats.norm.logpdf(errors, scale=np.sqrt(variances + Z))
    np.testing.assert_allclose(log_likelihood, expected)


def test_student_t_predictions_match_quadrature():
    def build_noise():
        return {"sigma0": 0.3, "scales": pm.InverseGamma("s", 2, 2, shape=ROW_COUNT)}

    with build_model(build_noise=build_noise):
        actual = gpoutlier.predict(build_trace(s=Z), NEW_T, NEW_Y)
    mean, variance = compute_expected_moments(noise_variances=INLIER_VARIANCE * Z)
    probabilities = (np.arange(20_000)[:, None] + 0.5) / 20_000
    function_quantiles = stats.norm.ppf(probabilities, mean, np.sqrt(variance))
    density = stats.t.pdf(NEW_Y, 4, function_quantiles, 0.3).mean(0)
    np.testing.assert_allclose(actual["sd"] ** 2, variance + INLIER_VARIANCE)
    np.testing.assert_allclose(actual["log_density"], np.log(density), atol=0.01)


def test_intervention_overrides_trace_value():
    model = pm.do(build_model(), {"amplitude": 0.8})
    actual = gpoutlier.predict(build_trace(), NEW_T, model=model)
    expected, _ = compute_expected_moments(amplitude=0.8)
    np.testing.assert_allclose(actual["mean"], expected)


def test_missing_input_affects_only_its_row():
    actual = gpoutlier.predict(build_trace(), [np.nan, NEW_T[1]], model=build_model())
    expected, _ = compute_expected_moments()
    np.testing.assert_allclose(actual["mean"], [np.nan, expected[1]])


def test_invalid_arguments_raise_descriptive_errors():
    with pytest.raises(InputError, match="with model"):
        gpoutlier.predict(build_trace(), NEW_T)
    with build_model():
        with pytest.raises(InputError, match="1 column"):
            gpoutlier.predict(build_trace(), np.ones((3, 2)))
        with pytest.raises(InputError, match="named 'q'"):
            gpoutlier.predict(build_trace(), NEW_T, data={"q": NEW_T})
        with pytest.raises(InputError, match=r"no draws of (amplitude, b|b, amplitude)"):
            gpoutlier.predict(az.from_dict({"posterior": {"o": INDICATORS[None, None]}}), NEW_T)
        pm.set_data({"t": NEW_T})
        with pytest.raises(InputError, match="'t' has changed"):
            gpoutlier.predict(build_trace(), NEW_T)
