"""Predictions and scores of new rows under the optional terms of preset `auto`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from generated_tables import fit_briefly, generate_table
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = [
    pytest.mark.compiles,
    pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning"),
]


@cache
def fit_table(name):
    return fit_briefly(generate_table(name).frame)


def predict_at(name, x, y=None):
    x = np.broadcast_to(x, np.shape(x if y is None else y))
    return fit_table(name).predict(pd.DataFrame({"x0": x}), y)


def test_category_labels_do_not_affect_the_fit():
    frame = generate_table("three_machines").frame
    numbered = frame.assign(machine=frame["machine"].map({"lathe": 9, "mill": 2, "press": 5}))
    actual = fit_briefly(numbered, categorical=["machine"]).outlier_probability
    assert_array_equal(actual, fit_table("three_machines").outlier_probability)


def test_category_order_does_not_affect_the_posterior():
    frame = generate_table("three_machines").frame.sort_values("machine", ascending=False)
    actual, original = (
        fit_briefly(each, tune=200, draws=600).outlier_probability
        for each in (frame, frame.sort_index())
    )
    assert_allclose(actual, original[frame.index], atol=0.03)


@pytest.mark.parametrize(
    ("name", "column", "labels", "offset"),
    [
        ("three_machines", "machine", ["lathe", "mill"], 14),
        ("sites_over_time", "site", ["north", "south"], 4),
    ],
)
def test_categories_have_their_offsets_and_an_unseen_one_is_uncertain(name, column, labels, offset):
    new = generate_table(name).frame.iloc[[5] * 3].assign(**{column: [*labels, "unseen"]})
    mean, sd = fit_table(name).predict(new)[["mean", "sd"]].to_numpy().T
    assert mean[1] - mean[0] == pytest.approx(offset, rel=0.05)
    assert sd[2] > offset / 2 > 5 * sd[:2].max()
    functions = fit_table(name).sample_function(new, 200, seed=0)
    assert functions[:, 2].std() == pytest.approx(sd[2], rel=0.3)


def test_predictive_sd_follows_the_noise():
    assert_allclose(predict_at("noise_step", [-28.0, 20.0])["sd"], [12, 1.2], rtol=0.35)


def test_error_bars_of_new_rows_widen_predictions_and_excuse_residuals():
    fit = fit_table("error_bars")
    new = pd.DataFrame({"x0": 10.0, "y_err": [0.03, 0.4, np.nan]})
    predicted = fit.predict(new, np.full(3, 12.5 + np.sin(2.5)))
    assert_allclose(predicted["outlier_probability"], [1, 0, 1], atol=0.05)
    variances = predicted["sd"] ** 2
    assert_allclose(variances - variances[0], [0, 0.4**2 - 0.03**2, 0], atol=1e-9)
    assert_allclose(fit.predict(new[["x0"]], y_error=0.4)["sd"], predicted["sd"][1])


def test_predicted_mean_of_a_skewed_table_is_accurate_and_not_negative():
    X = 1.3 * np.random.default_rng(0).normal(size=(500, 3))
    expected = np.exp(5 + 1.3 * X[:, 0] + 0.6 * X[:, 1] + 0.2**2 / 2)
    ratios = fit_table("skewed_table").predict(X)["mean"] / expected
    assert_allclose(ratios.quantile([0.1, 0.5, 0.9]), 1, atol=0.25)
    assert ratios.between(0, 3).all()


def test_transform_keeps_the_height_of_a_peak():
    assert_allclose(predict_at("peak_with_faults", [520.0])["mean"], 405, rtol=0.02)


@pytest.mark.parametrize(
    ("name", "lower", "upper"),
    [("solar_power", 0, np.inf), ("saturation", -np.inf, 1023), ("rainfall", 0, np.inf)],
)
def test_predictions_stay_within_the_bounds(name, lower, upper):
    x = generate_table(name).frame["x0"].to_numpy()
    values = predict_at(name, x)[["mean", "lower", "upper"]].to_numpy()
    assert values.min() == lower or values.max() == upper
    assert np.all((lower <= values) & (values <= upper))


def test_value_beyond_a_bound_is_an_outlier_however_uncertain_the_forecast():
    predicted = predict_at("solar_power", 1008.0, [-9999, 0])
    assert_allclose(predicted["outlier_probability"], [1, 0], atol=0.05)


def test_hurdle_has_a_point_mass_and_the_distribution_is_normalized():
    values = np.linspace(0.01, 150, 15_000)
    density = np.exp(predict_at("rainfall", 150.0, values)["log_density"])
    at_zero = predict_at("rainfall", 150.0, [0.0])
    mass = np.exp(at_zero["log_density"][0])
    assert mass == pytest.approx(0.6, abs=0.1)
    assert mass + np.trapezoid(density, values) == pytest.approx(1, abs=0.03)
    assert at_zero["outlier_probability"][0] == 0


def test_new_rows_may_be_below_a_detection_limit():
    predicted = predict_at("detection_limits", 11.0, ["<0.1", "0.9"])
    assert_allclose(predicted["outlier_probability"], [0, 1], atol=0.05)


@pytest.mark.parametrize("noise", ["outlier", "student"])
def test_absurd_values_are_outliers_under_an_uncertain_forecast(noise):
    x = np.arange(150.0)
    y = 2000 + 30 * np.sin((x / 9) ** 1.2) + 2 * np.random.default_rng(0).normal(size=150)
    y[40] += 25
    predicted = fit_briefly(x, y, noise=noise).predict([400.0] * 4, [-9999, 0, 1e5, 2040])
    assert predicted["sd"].min() > 10 * 2
    assert_allclose(predicted["outlier_probability"], [1, 1, 1, 0], atol=0.05)
