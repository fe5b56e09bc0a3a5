"""A dated table is fitted as a series with covariates, unless its predictors interact."""

import numpy as np
import pandas as pd
import pytest
from generated_tables import fit_briefly, get_flagged_rows

import gpoutlier
from gpoutlier.cli import main

pytestmark = [pytest.mark.filterwarnings("ignore:NOT CONVERGED"), pytest.mark.compiles]


def generate_dated_table(row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "temperature": rng.normal(15, 6, row_count),
            "time": pd.date_range("2024-01-01", periods=row_count, freq="h"),
            "wind": rng.uniform(0, 10, row_count),
        }
    )
    return frame, 0.2 * np.clip(rng.normal(size=row_count), -3, 3)


@pytest.mark.parametrize("row_count", [400, 2000])
def test_covariates_keep_seasons_shifts_and_sequential_scores(row_count, tmp_path, capsys):
    frame, noise = generate_dated_table(row_count + 100)
    curve = 0.02 * (frame["temperature"] - 17) ** 2 + 0.3 * frame["wind"]
    curve += 2 * frame["time"].dt.hour.between(8, 17) + 3 * (frame.index >= 250)
    frame["y"] = curve + noise
    frame.loc[[90, row_count + 30], "y"] += 2.5
    fit_briefly(frame[:row_count]).save(tmp_path / "fit.nc")
    fit = gpoutlier.load(tmp_path / "fit.nc")
    assert "approximation" not in fit.idata.attrs
    assert fit.periods == [pd.Timedelta("1D")]
    events = fit.events[["kind", "first_row"]].values.tolist()
    assert events == [["spike", 91], ["level_shift", 251]]
    new_rows = frame[row_count:]
    scores = fit.predict(new_rows, new_rows["y"], sequential=True)
    assert np.flatnonzero(scores["outlier_probability"] > 0.5).tolist() == [30]
    assert (scores["mean"] - curve[row_count:]).std() < 0.12
    frame[row_count - 3 :].to_csv(tmp_path / "new.csv", index=False)
    paths = [str(tmp_path / name) for name in ("fit.nc", "new.csv", "out.csv")]
    assert main(["predict", *paths[:2], "--sequential", "--out", paths[2]]) == 0
    assert "scored given the fit alone: rows 1, 2." in capsys.readouterr().out
    with pytest.raises(gpoutlier.InputError, match="Predict at rows that you supply"):
        fit.forecast("1d")
    gpoutlier.write_report(fit, tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    for text in ("a series in time", "Trend and seasons", "<h2>Events", "predictor&#x27;s effect"):
        assert text in report


@pytest.mark.parametrize("row_count", [150, 1000])
def test_interacting_predictors_remain_a_table(row_count):
    frame, noise = generate_dated_table(row_count)
    frame["y"] = 0.1 * (frame["temperature"] - 15) * (frame["wind"] - 5) + noise
    frame.loc[90, "y"] += 2.5
    fit = fit_briefly(frame)
    assert not fit.data.model_spec.is_series
    assert get_flagged_rows(fit) == [90]
