"""The stationary, linear and additive terms, with numeric and categorical predictors."""

import dense_reference
import numpy as np
import pytensor
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gpoutlier.models.kernels.additive import AdditiveTerm
from gpoutlier.models.kernels.linear import LinearTerm
from gpoutlier.models.kernels.pymc_kernel import KernelSum
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.kernels.stationary import StationaryTerm
from gpoutlier.models.options import KERNELS
from gpoutlier.models.solvers.dense import KernelSolver

QUICK = settings(max_examples=15, deadline=None, derandomize=True, database=None)
SEEDS = st.integers(0, 10**6)
CATEGORY_COUNT = 4
UNSEEN_CATEGORY = -1
TERM_NAMES = [(name,) for name in (*KERNELS, "linear", "additive")]
TERM_NAMES.append(("matern32", "linear", "additive"))


class RandomKernel:
    """A sum of terms on 1 to 6 predictors, with a tie, a remote row and an unseen category."""

    def __init__(self, seed, term_names):
        self.rng = rng = np.random.default_rng(seed)
        predictor_count = int(rng.integers(1, 7))
        self.is_categorical = rng.random(predictor_count) < 0.4
        if "additive" in term_names:
            self.is_categorical[rng.integers(predictor_count)] = False
        self.X = self.draw_inputs(int(rng.integers(5, 25)))
        self.X[1] = self.X[0]
        self.X[2, ~self.is_categorical] = 15.0
        self.new = self.draw_inputs(4)
        self.new[0, self.is_categorical] = UNSEEN_CATEGORY
        self.new[1, ~self.is_categorical] = -1e4
        self.term_names = term_names
        self.kernel_spec = KernelSpec(tuple(map(self.build_term, term_names)))
        self.term_parameters = [
            np.exp(0.5 * rng.normal(size=term.parameter_count)) for term in self.kernel_spec.terms
        ]
        self.parameters = np.concatenate([[3.0], *self.term_parameters])
        self.y = rng.normal(size=len(self.X))
        self.variances = np.exp(rng.uniform(-3, 1, len(self.X)))

    def draw_inputs(self, row_count):
        shape = row_count, len(self.is_categorical)
        codes = self.rng.integers(CATEGORY_COUNT, size=shape)
        return np.where(self.is_categorical, codes, self.rng.normal(size=shape))

    def build_term(self, name):
        columns = tuple(range(len(self.is_categorical)))
        categorical = tuple(np.flatnonzero(self.is_categorical).tolist())
        if name == "linear":
            return LinearTerm(columns, categorical)
        if name == "additive":
            return AdditiveTerm(tuple(each for each in columns if each not in categorical))
        return StationaryTerm(name, columns, categorical_columns=categorical)

    def compute_covariance(self):
        """Return the covariance of the training rows and the new rows, with one-hot categories."""
        X = np.vstack([self.X, self.new])
        codes = np.arange(UNSEEN_CATEGORY, CATEGORY_COUNT)
        features = [
            (column[:, None] == codes).astype(float) if is_categorical else column[:, None]
            for column, is_categorical in zip(X.T, self.is_categorical, strict=True)
        ]
        covariance = np.full((len(X), len(X)), self.parameters[0])
        for name, values in zip(self.term_names, self.term_parameters, strict=True):
            if name == "linear":
                clipped = np.clip(np.hstack(features), -10, 10)
                covariance += values[0] ** 2 * clipped @ clipped.T / X.shape[1]
            elif name == "additive":
                numbers = np.clip(X[:, ~self.is_categorical], -40, 40)
                for column, amplitude in zip(numbers.T[..., None], values, strict=True):
                    covariance += dense_reference.compute_kernel(
                        "matern52", column, column, constant=0, gamma=amplitude, rho=1.2 / 5**0.5
                    )
            else:
                pairs = zip(values[1:], features, strict=True)
                scaled = np.hstack([rho * feature for rho, feature in pairs])
                covariance += dense_reference.compute_kernel(
                    name, scaled, scaled, constant=0, gamma=values[0], rho=1
                )
        return covariance

    def factorize(self, parameters):
        return KernelSolver(self.kernel_spec, self.X).factorize(parameters, self.y, self.variances)


@pytest.mark.parametrize("term_names", TERM_NAMES, ids="+".join)
@QUICK
@given(seed=SEEDS)
def test_likelihood_and_predictions_match_dense_algebra(term_names, seed):
    case = RandomKernel(seed, term_names)
    n = len(case.y)
    covariance = case.compute_covariance()
    factor = case.factorize(case.parameters)
    expected = dense_reference.compute_log_likelihood(covariance[:n, :n], case.y, case.variances)
    assert_allclose(factor.log_likelihood, expected, rtol=1e-8)
    mean, conditional = dense_reference.compute_conditional(
        covariance, case.y, case.variances, range(n), range(n, len(covariance))
    )
    assert_allclose(factor.predict(case.new), (mean, conditional.diagonal()), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("term_names", TERM_NAMES, ids="+".join)
@QUICK
@given(seed=SEEDS)
def test_gradient_matches_finite_differences(term_names, seed):
    case = RandomKernel(seed, term_names)
    step = 1e-5
    expected = [
        case.factorize(case.parameters + offset).log_likelihood
        - case.factorize(case.parameters - offset).log_likelihood
        for offset in step * np.eye(len(case.parameters))
    ]
    actual = case.factorize(case.parameters).compute_gradient()[0]
    assert_allclose(actual, np.array(expected) / (2 * step), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("term_names", TERM_NAMES, ids="+".join)
@settings(QUICK, max_examples=4)
@given(seed=SEEDS)
def test_pymc_graph_matches_dense_algebra(term_names, seed):
    case = RandomKernel(seed, term_names)
    parameters = []
    for name, values in zip(term_names, case.term_parameters, strict=True):
        parameters += np.split(values, [1]) if name in KERNELS else [values]
    kernel = KernelSum(case.X.shape[1], case.kernel_spec, case.parameters[0], parameters)
    graphs = [kernel.full(case.X), kernel.full(case.X, case.new), kernel.diag(case.new)]
    mode = pytensor.compile.Mode(linker="py", optimizer=None)
    with pytensor.config.change_flags(mode=mode, cxx=""):
        training, cross, diagonal = pytensor.function([], graphs)()
    n = len(case.y)
    expected = case.compute_covariance()
    assert_allclose(training, expected[:n, :n], rtol=1e-10)
    assert_allclose(cross, expected[:n, n:], rtol=1e-10)
    assert_allclose(diagonal, expected.diagonal()[n:], rtol=1e-10)
