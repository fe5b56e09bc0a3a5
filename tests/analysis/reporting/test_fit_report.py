import copy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import get_data_path
from matplotlib.dates import num2date

import gpoutlier
from gpoutlier.analysis.reporting import fonts
from gpoutlier.analysis.reporting.figures import create_figure, render_svg
from gpoutlier.analysis.reporting.fit_plots import plot_fit
from gpoutlier.analysis.reporting.fit_report import write_fit_report
from gpoutlier.analysis.reporting.fit_tables import (
    build_flagged_table,
    build_outlier_table,
    format_outlier_count,
)
from gpoutlier.analysis.reporting.limits import ReportLimits
from gpoutlier.analysis.reporting.parameter_tables import build_parameter_table
from gpoutlier.analysis.reporting.series_view import build_event_table, select_zooms
from gpoutlier.analysis.results.event_detection import SortedSeries
from gpoutlier.analysis.results.metrics import compute_prediction_metrics
from gpoutlier.analysis.results.scalar_parameters import ScalarParameter
from gpoutlier.models.parameters import ParameterSpec, Unit

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")

FORMAT_1 = Path(__file__).parents[2] / "data" / "format_1"
# The name contains HTML markup and invalid mathtext.
TARGET_NAME = "<b>$\\oops{$ 水位 수위"


def run_short_fit(X, y, **options):
    return gpoutlier.fit(X, y, chains=1, tune=60, draws=30, seed=0, progressbar=False, **options)


@pytest.fixture(scope="module")
def readings():
    """Return hourly readings with a five-day gap, a run of four, a spike and a fill value."""
    hours = np.arange(400)
    hours[200:] += 120
    values = np.sin(hours / 15) + 0.05 * np.random.default_rng(0).normal(size=400)
    values[50:54] += 2.0
    values[300] -= 3.0
    values[350] = 1e20
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(hours, unit="h")
    return pd.DataFrame({"time": times, TARGET_NAME: values})


@pytest.fixture(scope="module")
def fit(readings):
    return run_short_fit(readings, TARGET_NAME)


def test_plot_has_datetime_axis_empty_gap_and_robust_limits(fit):
    figure = fit.plot()
    axes = figure.axes[0]
    assert -5 < axes.get_ylim()[0] < axes.get_ylim()[1] < 5
    lines = {line.get_label(): line.get_xydata() for line in axes.lines}
    assert len(lines["outlier"]) == 5
    assert len(lines["outlier, off the scale"]) == 1
    days, curve = lines["curve"].T
    assert num2date(days[0]).isoformat().startswith("2024-03-01T00:00")
    hours = np.round((days - days[0]) * 24, 6)
    np.testing.assert_array_equal(np.isnan(curve), (hours > 199) & (hours < 320))
    assert "NOT CONVERGED" in figure.get_suptitle()
    with warnings.catch_warnings(action="ignore"):  # No installed font may have the name's glyphs.
        assert figure._repr_png_().startswith(b"\x89PNG")


def test_runs_become_events_and_strongest_events_get_zooms(fit):
    series = SortedSeries(fit)
    events = build_event_table(series, 10)
    assert events["event"].tolist() == ["rows 51-54", "row 301", "row 351"]
    assert events["to"][0] - events["from"][0] == pd.Timedelta(hours=3)
    assert [zoom.title for zoom in select_zooms(series, 6)] == ["Rows 51-54", "Row 301"]
    assert build_flagged_table(fit, 1)["row"].tolist() == [301]


def test_long_series_is_plotted_as_ranges(fit):
    figure = plot_fit(fit, ReportLimits(max_points=100))
    _, labels = figure.axes[0].get_legend_handles_labels()
    assert {"range of ordinary readings", "no data", "outlier"} <= set(labels)
    assert "ordinary" not in labels


def test_report_escapes_names_limits_lists_and_keeps_row_numbers(fit, readings, tmp_path):
    frame = readings.set_axis(readings.index + 1000)
    path = tmp_path / "report.html"
    limits = ReportLimits(max_listed_rows=4)
    write_fit_report(fit, path, "<i>title", frame, notes=["Skipped a footer."], limits=limits)
    html = path.read_text("utf-8")
    assert "<b>" not in html
    assert "<i>" not in html
    assert "&lt;b&gt;" in html
    assert "oops{$ 水位 수위</text>" in html
    assert "Skipped a footer." in html
    assert "Of 6, the 4 furthest" in html
    assert "rows 1051-1054" in html
    assert html.count("<svg") == 3
    assert build_outlier_table(frame, fit)["row"].tolist() == list(range(1001, 1401))


def test_parameter_table_shows_length_scale_in_time_units(fit):
    table = build_parameter_table(fit, fit.summary()).set_index("sampled as")
    assert table.index.tolist() == fit.summary().index.tolist()
    value, unit = table.at["log_rho[time]", "median"].split()
    expected_seconds = np.exp(-np.median(fit.get_scalar_draws()["log_rho[time]"]))
    actual_seconds = pd.Timedelta(float(value), unit).total_seconds()
    assert actual_seconds == pytest.approx(expected_seconds, rel=0.1)
    assert table.at["n_outliers", "median"].isdigit()


def test_parameter_table_includes_a_new_parameter(fit, monkeypatch):
    spec = ParameterSpec("log_drift", "drift per row", Unit.RESPONSE)
    added = ScalarParameter("log_drift", spec, None, np.full((1, 30), np.log(2.5)))
    summary = fit.summary()
    summary.loc["log_drift"] = summary.iloc[0]
    parameters = [*fit.get_scalar_parameters(), added]
    monkeypatch.setattr(fit, "get_scalar_parameters", lambda: parameters)
    table = build_parameter_table(fit, summary).set_index("sampled as")
    assert table.loc["log_drift", ["quantity", "median"]].tolist() == ["drift per row", "2.5"]


def test_plot_tables_and_metrics_follow_the_fits_cutoff(fit):
    strict = gpoutlier.Fit(copy.deepcopy(fit.idata))
    strict.idata.attrs["cutoff"] = 0.9
    strict.outlier_probability[:] = np.round(strict.outlier_probability)
    strict.outlier_probability[50:54] = 0.8
    assert build_flagged_table(strict, 10)["row"].tolist() == [301, 351]
    assert format_outlier_count(strict).startswith("2 of 400 rows flagged")
    assert "(0.2 to 0.9): 4" in format_outlier_count(strict)
    lines = {line.get_label(): line.get_xydata() for line in strict.plot().axes[0].lines}
    assert len(lines["outlier"]) == 1
    predicted = dict.fromkeys(["mean", "lower", "upper", "log_density"], np.zeros(3))
    predicted["outlier_probability"] = np.array([0.1, 0.8, 0.95])
    assert compute_prediction_metrics(strict, np.zeros(3), predicted)["not flagged"].row_count == 2


def test_svg_size_does_not_grow_with_the_points():
    sizes = []
    for point_count in (20_000, 200_000):
        figure = create_figure(2, 2)
        figure.subplots().plot(*np.random.default_rng(0).random((2, point_count)), "o")
        sizes.append(len(render_svg(figure)))
    assert sizes[1] < 1.2 * sizes[0] < 50_000


def test_installed_font_draws_characters_that_the_default_font_lacks(monkeypatch):
    directory = Path(get_data_path()) / "fonts" / "ttf"
    paths = [str(path) for path in directory.glob("*.ttf") if "Uni" not in path.name]
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", lambda: paths)
    figure = create_figure(2, 1)
    # Of the fonts that Matplotlib includes, only STIX has this letter.
    title = figure.suptitle("\N{SCRIPT SMALL G}")
    with warnings.catch_warnings(action="error"):
        fonts.add_fallback_fonts(figure)._repr_png_()
    assert title.get_fontfamily()[-1] == "STIXGeneral"


@pytest.mark.compiles
@pytest.mark.parametrize("name", ["dates_missing_fill", "transformed", "neal", "student"])
def test_format_1_fit_has_a_plot_and_a_report(name, tmp_path):
    fit = gpoutlier.load(FORMAT_1 / f"{name}.nc")
    assert len(fit.plot().axes) == 2
    write_fit_report(fit, tmp_path / "report.html", name)
    html = (tmp_path / "report.html").read_text("utf-8")
    assert ("How the noise varies" in html) == (name == "transformed")
