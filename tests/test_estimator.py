import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpoutlier
from gpoutlier import ConvergenceWarning, OutlierGPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")

OUTLIER_ROW = 20
X = pd.DataFrame({"time": np.linspace(0, 6, 60)})
TRUE_MEAN = np.sin(X["time"].to_numpy())
Y = TRUE_MEAN + np.random.default_rng(0).normal(0, 0.1, 60)
Y[OUTLIER_ROW] += 2.0


@pytest.mark.compiles
@parametrize_with_checks([OutlierGPRegressor(chains=1, draws=8, tune=8, bend=False)])
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimator_flags_outlier_and_predicts_identically_after_pickling():
    estimator = OutlierGPRegressor(chains=1, draws=100, tune=100, random_state=1).fit(X, Y)
    mean, sd = estimator.predict(X, return_std=True)
    assert list(np.flatnonzero(estimator.outlier_probability_ > 0.5)) == [OUTLIER_ROW]
    assert abs(mean - TRUE_MEAN).max() < 0.2
    assert sd.min() > 0.05
    assert sd.max() < 0.2
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(X), mean)


def test_estimator_cross_validates_in_pipeline():
    estimator = OutlierGPRegressor(chains=1, draws=50, tune=50, random_state=1)
    pipeline = make_pipeline(StandardScaler(), estimator)
    folds = KFold(3, shuffle=True, random_state=1)
    scores = cross_val_score(pipeline, X, Y, cv=folds, scoring="neg_median_absolute_error")
    assert scores.min() > -0.15


def test_estimator_matches_fit_and_warns_without_convergence():
    options = {"chains": 1, "draws": 20, "tune": 20, "noise": "student", "nu": 6.0}
    with pytest.warns(ConvergenceWarning):
        estimator = OutlierGPRegressor(random_state=3, **options).fit(X, Y)
    expected = gpoutlier.fit(X, Y, seed=3, cores=1, progressbar=False, **options)
    np.testing.assert_array_equal(estimator.outlier_probability_, expected.outlier_probability)


def test_fit_attribute_keeps_feature_and_target_names():
    # `gpoutlier.fit` would drop the column "index", but the estimator must use it.
    features = X.assign(index=np.arange(60))
    estimator = OutlierGPRegressor(chains=1, draws=20, tune=20, random_state=1)
    estimator.fit(features, pd.Series(Y, name="height"))
    assert {"log_rho[time]", "log_rho[index]"} <= set(estimator.fit_.summary().index)
    assert estimator.fit_.data.dataset.target_name == "height"
    reordered = estimator.fit_.predict(features[["index", "time"]])
    np.testing.assert_array_equal(reordered["mean"], estimator.predict(features))

    estimator.fit(features.to_numpy(), Y)
    assert "log_rho[x1]" in estimator.fit_.summary().index


@pytest.mark.compiles
@pytest.mark.parametrize(("labels", "categorical"), [(["a", "b"], None), ([7, 3], ["site"])])
def test_estimator_fits_categories_and_ignores_constant_feature(labels, categorical):
    features = X.assign(fixed=1.0, site=labels * 30)
    offsets = np.array([0.0, 3.0] * 30)
    estimator = OutlierGPRegressor(
        categorical=categorical, chains=1, draws=50, tune=50, random_state=1
    )
    estimator.fit(features, Y + offsets)
    assert estimator.fit_.data.dataset.kinds == ["number", "category"]
    np.testing.assert_allclose(estimator.predict(features[1:]), (TRUE_MEAN + offsets)[1:], atol=0.3)
