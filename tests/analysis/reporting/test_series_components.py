"""Plots and report sections for seasons, level shifts and stuck readings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpoutlier
from gpoutlier.analysis.reporting.effects.components import compute_components
from gpoutlier.analysis.reporting.fit_report import write_fit_report
from gpoutlier.analysis.reporting.series_view import build_event_table
from gpoutlier.analysis.results.event_detection import SortedSeries

pytestmark = [pytest.mark.filterwarnings("ignore:NOT CONVERGED"), pytest.mark.compiles]
HOURS = np.arange(480.0)
TREND = 50 + HOURS / 200 + 8 * (HOURS >= 300)


def compute_season(hours):
    return 4 * np.sin(2 * np.pi * hours / 24)


def run_short_fit(frame):
    return gpoutlier.fit(frame, "y", chains=1, tune=80, draws=64, seed=0, progressbar=False)


@pytest.fixture(scope="module")
def fit():
    y = TREND + compute_season(HOURS) + np.random.default_rng(0).normal(0, 0.2, len(HOURS))
    y[100:115] = y[99]
    y[200] += 6
    return run_short_fit(pd.DataFrame({"time": pd.to_datetime(HOURS, unit="h"), "y": y}))


def test_components_recover_the_season_and_the_trend(fit):
    components = compute_components(SortedSeries(fit))
    (season,) = components.seasons
    assert season.period == pytest.approx(86_400)
    assert_allclose(season.effect, compute_season(season.x / 3600), atol=0.2)
    assert_allclose(components.trend, TREND, atol=0.4)


def test_events_are_drawn_and_listed_by_kind(fit, tmp_path):
    events = build_event_table(SortedSeries(fit), 10)
    assert events["event"].tolist() == ["rows 101-115", "row 201", "row 301"]
    assert events["kind"].tolist() == ["stuck", "spike", "level shift"]
    layers = {layer.get_label(): layer for layer in fit.plot().axes[0].collections}
    assert_allclose(24 * layers["level shift"].get_segments()[0][:, 0], 300)
    assert_allclose(np.unique(24 * layers["stuck"].get_paths()[0].vertices[:, 0]), [100, 114])
    write_fit_report(fit, tmp_path / "report.html", "Title")
    assert "Season of 1 day" in (tmp_path / "report.html").read_text("utf-8")


def test_run_in_one_of_two_interleaved_categories_is_one_event():
    rng = np.random.default_rng(1)
    x = np.arange(60.0).repeat(2)
    y = np.sin(x / 10) + np.tile([0.0, 1.0], 60) + rng.normal(0, 0.05, 120)
    y[[40, 42, 44]] -= 2
    y[43] += 3
    series = SortedSeries(run_short_fit(pd.DataFrame({"x": x, "site": ["a", "b"] * 60, "y": y})))
    assert build_event_table(series, 10)["event"].tolist() == ["rows 41, 43, 45", "row 44"]
    assert series.events.strength[0] / series.events.strength[1] == pytest.approx(
        12**0.5 / 3, rel=0.1
    )
