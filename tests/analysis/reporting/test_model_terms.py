"""Plots and report sections for categories, effects, varying noise, errors and bounds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpoutlier
from gpoutlier.analysis.reporting.effects.profiles import (
    compute_importances,
    compute_profiles,
    find_typical_row,
)
from gpoutlier.analysis.reporting.fit_plots import plot_fit
from gpoutlier.analysis.reporting.fit_report import write_fit_report
from gpoutlier.analysis.reporting.limits import ReportLimits
from gpoutlier.analysis.reporting.parameter_tables import (
    build_parameter_table,
    collapse_parameter_table,
)

pytestmark = [pytest.mark.filterwarnings("ignore:NOT CONVERGED"), pytest.mark.compiles]


def run_short_fit(frame, **options):
    options |= {"chains": 1, "tune": 80, "draws": 64, "seed": 0, "progressbar": False}
    return gpoutlier.fit(frame, "y", **options)


def write_report(fit, directory):
    write_fit_report(fit, directory / "report.html", "Title")
    return (directory / "report.html").read_text("utf-8")


@pytest.fixture(scope="module")
def assay_fit():
    """Fit a dilution series of two batches, with error bars and one outlier in batch 10."""
    rng = np.random.default_rng(0)
    dose = np.geomspace(0.01, 1000, 11).repeat(6)
    batch = np.tile(["batch 10", "batch 9"], 33)
    y = 10 * dose / (3 + dose) + 20 * (batch == "batch 9") + rng.normal(0, 0.2, 66)
    y[20] += 6
    return run_short_fit(pd.DataFrame({"dose": dose, "batch": batch, "y": y, "y_err": 0.2}))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    u = rng.uniform(-1, 1, (4, 200))
    site = rng.choice(["north", "south"], 200)
    y = 3 * u[0] + 2 * (site == "south") + 0.1 * np.exp(1.5 * u[1]) * rng.normal(size=200)
    columns = {"slope": 1e6 * u[0], "spread": u[1], "unused": u[2] / 1e6, "site": site, "y": y}
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def table_fit(table):
    return run_short_fit(table)


def test_each_category_has_a_curve_and_points_of_its_color(assay_fit):
    axes = assay_fit.plot().axes[0]
    assert axes.get_xscale() == "log"
    curves = [line for line in axes.lines if line.get_label().startswith("batch")]
    assert [curve.get_label() for curve in curves] == ["batch 9", "batch 10"]
    for curve, offset, inlier_count in zip(curves, (20, 0), (33, 32), strict=True):
        dose, y = curve.get_data()
        assert_allclose(y, offset + 10 * dose / (3 + dose), atol=0.5)
        same_color = (line for line in axes.lines if line.get_color() == curve.get_color())
        (points,) = (line for line in same_color if line is not curve)
        assert len(points.get_ydata()) == inlier_count
        assert abs(points.get_ydata() - offset - 5).max() < 6
    (outlier,) = (line for line in axes.lines if line.get_label() == "outlier")
    assert outlier.get_markerfacecolor() == curves[1].get_color()


def test_every_row_has_an_error_bar(assay_fit):
    layers = [
        each for each in assay_fit.plot().axes[0].collections if hasattr(each, "get_segments")
    ]
    lengths = [np.ptp(segment[:, 1]) for layer in layers for segment in layer.get_segments()]
    assert_allclose(lengths, np.full(66, 0.4))


def test_binned_plot_keeps_the_categories(assay_fit):
    _, labels = plot_fit(assay_fit, ReportLimits(max_points=10)).axes[0].get_legend_handles_labels()
    assert {"batch 9", "batch 10", "range of ordinary readings"} <= set(labels)


def test_importance_is_each_terms_sd_in_any_predictor_units(table_fit):
    importances = compute_importances(table_fit)
    assert importances.index[:2].tolist() == [0, 3]
    assert_allclose(importances.sort_index(), [3 / np.sqrt(3), 0, 0, 1], atol=0.2)


def test_profiles_recover_the_effects_and_the_noise(table_fit):
    profiles = compute_profiles(table_fit, [0, 1, 3])
    typical_row = find_typical_row(table_fit.data)
    is_south = table_fit.data.dataset.encoder.features[3].categories[int(typical_row[3])] == "south"
    slope = profiles[0]
    assert_allclose(slope.curve.center, 3e-6 * slope.x + 2 * is_south, atol=0.15)
    assert (slope.curve.upper - slope.curve.lower > 0.01).all()
    assert (slope.curve.upper - slope.curve.lower < 0.4).all()
    assert np.diff(profiles[3].curve.center) == pytest.approx(2, abs=0.1)
    spread = profiles[1]
    assert_allclose(np.log(spread.noise.center), np.log(0.1) + 1.5 * spread.x, atol=0.6)


def test_table_report_has_effects_noise_and_a_collapsed_parameter_table(table_fit, tmp_path):
    html = write_report(table_fit, tmp_path)
    for text in ("s effect</h2>", "How the noise varies", "south</text>", "<details>"):
        assert text in html
    full = build_parameter_table(table_fit, table_fit.summary())
    row = collapse_parameter_table(table_fit, full).set_index("sampled as").loc["log_rho"]
    assert row["median"] == "4 values"
    assert row["R-hat"] == full[full["sampled as"].str.startswith("log_rho")]["R-hat"].max()


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["site"], {}),
        (["slope", "site"], {"noise": "student"}),
        (["slope", "spread"], {"noise": "gaussian"}),
    ],
)
def test_other_models_have_effects(table, columns, options, tmp_path):
    fit = run_short_fit(table[[*columns, "y"]].head(50), **options)
    assert "s effect</h2>" in write_report(fit, tmp_path)


def test_hurdle_plot_has_its_bound_and_a_band_that_starts_there(tmp_path):
    rng = np.random.default_rng(2)
    y = np.where(rng.random(150) < 0.6, 0.0, rng.gamma(1.0, 4.0, 150))
    fit = run_short_fit(pd.DataFrame({"day": np.arange(150.0), "y": y}))
    axes = fit.plot().axes[0]
    lines = {line.get_label(): line.get_ydata() for line in axes.lines}
    assert list(lines["bound"]) == [0, 0]
    expected_mean = fit.predict(np.arange(150.0))["mean"].mean()
    assert lines["mean, including readings of 0"].mean() == pytest.approx(expected_mean, rel=0.1)
    assert axes.collections[0].get_paths()[0].vertices[:, 1].min() == 0
    assert "The curve" in write_report(fit, tmp_path)
