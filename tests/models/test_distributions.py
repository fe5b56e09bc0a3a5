import dense_reference
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

from gpoutlier import InputError, Kernel, OutlierGP, OutlierIndicators
from gpoutlier.models.options import KERNELS

rng = np.random.default_rng(0)
X = rng.normal(size=(6, 2))
Y = rng.normal(size=6)
INDICATORS = np.array([0, 1, 0, 0, 1, 0])
UNIT_KERNEL = pm.gp.cov.ExpQuad(2, ls=np.sqrt(0.5))
MATRIX = dense_reference.compute_kernel("squared-exponential", X, X, constant=0, gamma=1, rho=1)
UNCOMPILED = {"mode": "FAST_COMPILE"}


def test_indicators_are_beta_binomial_and_exchangeable():
    indicators = OutlierIndicators.dist(6, 2.0, 5.0)
    expected = stats.betabinom(6, 2, 5).logpmf(2) - np.log(special.comb(6, 2))
    assert pm.logp(indicators, INDICATORS).eval(**UNCOMPILED) == pytest.approx(expected)
    assert pm.logp(indicators, 2 * INDICATORS).eval(**UNCOMPILED) == -np.inf
    draws = pm.draw(OutlierIndicators.dist(6, 2.0, 5.0, size=4000), random_seed=1, **UNCOMPILED)
    frequencies = np.bincount(draws.sum(axis=1), minlength=7) / 4000
    np.testing.assert_allclose(frequencies, stats.betabinom(6, 2, 5).pmf(range(7)), atol=0.02)


@pytest.mark.parametrize(
    "noise, variances",
    [
        ({"sigma0": 0.5}, np.full(6, 0.25)),
        ({"sigma0": 0.5, "sigma1": 2.0, "outliers": INDICATORS}, 0.25 + 4 * INDICATORS),
        ({"sigma0": 1 + X[:, 0] ** 2}, (1 + X[:, 0] ** 2) ** 2),
        ({"sigma0": 0.5, "scales": 1.0 + INDICATORS}, 0.25 * (1 + INDICATORS)),
    ],
)
def test_density_is_multivariate_normal(noise, variances):
    process = OutlierGP.dist(X, UNIT_KERNEL, pm.gp.mean.Linear(np.array([1.0, 2.0]), 3.0), **noise)
    expected = dense_reference.compute_log_likelihood(MATRIX, Y - X @ [1, 2] - 3, variances)
    assert pm.logp(process, Y).eval(**UNCOMPILED) == pytest.approx(expected)


@pytest.mark.parametrize("name", KERNELS)
def test_built_in_kernels_match_the_dense_reference(name):
    kernel = Kernel(3, name, 1.5, [0.5, 2.0], 0.3, active_dims=[0, 2])
    wide = X[:, [0, 0, 1]]
    expected = dense_reference.compute_kernel(name, X, X, constant=0.3, gamma=1.5, rho=[0.5, 2.0])
    np.testing.assert_allclose(kernel(wide).eval(**UNCOMPILED), expected)
    np.testing.assert_allclose(kernel(wide, wide[:2]).eval(**UNCOMPILED), expected[:, :2])
    np.testing.assert_allclose(kernel(wide, diag=True).eval(**UNCOMPILED), expected.diagonal())


def test_every_kind_of_pymc_kernel_is_accepted():
    cov = pm.gp.cov
    tasks = np.column_stack([X[:, 0], INDICATORS])
    for kernel in [
        cov.Kron([cov.ExpQuad(1, 1.0), cov.Matern32(1, 1.0)]),
        cov.Coregion(2, W=np.ones((2, 1)), kappa=np.ones(2), active_dims=[1]),
        cov.WarpedInput(2, UNIT_KERNEL, lambda x, a: pm.math.tanh(a * x), args=2.0),
        cov.RatQuad(2, 2.0, 1.0) ** 2 + cov.Polynomial(2, 0.0, 2, 1.0) + cov.WhiteNoise(0.1),
        cov.Constant(2.0),
    ]:
        expected = dense_reference.compute_log_likelihood(
            kernel(tasks).eval(**UNCOMPILED), Y, np.ones(6)
        )
        actual = pm.logp(OutlierGP.dist(tasks, kernel, sigma0=1.0), Y).eval(**UNCOMPILED)
        assert actual == pytest.approx(expected)


def test_prior_predictive_follows_dims_and_new_data():
    with pm.Model(coords={"row": list("abcdef")}):
        inputs = pm.Data("X", X, dims=("row", "column"))
        o = OutlierIndicators("o", alpha=1, beta=3, dims="row")
        noise = {"sigma0": 0.5, "sigma1": 2.0, "outliers": o}
        OutlierGP(
            "y", inputs, UNIT_KERNEL, 3.0, observed=pm.Data("Y", Y, dims="row"), dims="row", **noise
        )
        prior = pm.sample_prior_predictive(4000, random_seed=1, compile_kwargs=UNCOMPILED)
        pm.set_data({"X": X[:4], "Y": Y[:4]}, coords={"row": list("wxyz")})
        resized = pm.sample_prior_predictive(2, random_seed=1, compile_kwargs=UNCOMPILED)
    draws = prior["prior_predictive"]["y"]
    assert draws.dims == prior["prior"]["o"].dims == ("chain", "draw", "row")
    np.testing.assert_allclose(draws.mean(("chain", "draw")), 3, atol=0.1)
    np.testing.assert_allclose(np.cov(draws[0].T), MATRIX + 1.25 * np.eye(6), atol=0.2)
    assert list(resized["prior_predictive"]["y"].row) == list("wxyz")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"observed": Y[:5]}, "X has 6 rows"),
        ({"observed": Y * np.nan}, "not finite"),
        ({"X": X * np.inf}, "not finite"),
        ({"mean": np.zeros(5)}, "mean has shape"),
        ({"mean": np.zeros((6, 1))}, "mean has shape"),
        ({"sigma1": 1.0}, "together"),
        ({"sigma1": 1.0, "outliers": INDICATORS[:5]}, "outliers has shape"),
        ({"cov_func": Kernel(1, "matern32", 1.0, 1.0)}, "X has 2 columns"),
    ],
)
def test_invalid_argument_is_named(change, message):
    with pm.Model(), pytest.raises(InputError, match=message):
        OutlierGP("y", **{"X": X, "cov_func": UNIT_KERNEL, "sigma0": 1.0, "observed": Y} | change)


def test_invalid_size_is_named():
    with pytest.raises(InputError, match="rho has shape"):
        Kernel(2, "matern32", 1.0, np.ones(3))
    with pytest.raises(InputError, match="alpha"):
        OutlierIndicators.dist(6, alpha=0)
    with pm.Model(), pytest.raises(InputError, match="n or dims"):
        OutlierIndicators("o")
