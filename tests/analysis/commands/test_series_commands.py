"""Tests of events.csv, and of `predict` on a grid, sequentially and for a directory of groups."""

import numpy as np
import pandas as pd
import pytest

import gpoutlier
from gpoutlier.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")

SAMPLING = ["--chains", "1", "--tune", "40", "--draws", "30", "--cores", "1"]
LEVELS = {"north": 10.0, "=south": 50.0}
TIMES = pd.date_range("2024-01-01", periods=70, freq="D")
TRAINING_ROW_COUNT = 120
SPIKE_ROW = 41


def generate_table():
    frame = pd.DataFrame({"day": TIMES.repeat(2), "site": list(LEVELS) * len(TIMES)})
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(frame))
    frame["y"] = frame["site"].map(LEVELS) + np.sin(frame.index / 30) + noise
    frame.loc[[SPIKE_ROW, TRAINING_ROW_COUNT + 4], "y"] += 3.0
    return frame


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("series")
    frame = generate_table()
    frame[:TRAINING_ROW_COUNT].drop(index=100).to_csv(directory / "data.csv", index=False)
    frame[TRAINING_ROW_COUNT:].to_csv(directory / "new.csv", index=False)
    arguments = ["fit", str(directory / "data.csv"), "--by", "site", *SAMPLING]
    assert main([*arguments, "--out", str(directory / "groups")]) == 0
    return directory


@pytest.fixture
def north_path(directory):
    (path,) = (directory / "groups" / "fits").glob("north-*.nc")
    return path


def run_predict(tmp_path, fit_path, *arguments):
    path = tmp_path / "out.csv"
    status = main(["predict", str(fit_path), "--out", str(path), *map(str, arguments)])
    return pd.read_csv(path, parse_dates=["day"]) if status == 0 else None


@pytest.mark.compiles
def test_grouped_events_have_the_rows_of_the_whole_table(directory):
    (event,) = pd.read_csv(directory / "groups" / "events.csv").itertuples(index=False)
    assert event[:4] == ("spike", SPIKE_ROW + 1, SPIKE_ROW + 1, "2024-01-21")
    assert event.site == "'=south"
    rows = pd.read_csv(directory / "groups" / "outliers.csv")
    assert np.flatnonzero(rows["cleaned"] != rows["y"]).tolist() == [SPIKE_ROW]


@pytest.mark.compiles
def test_horizon_needs_no_input_file(directory, north_path, tmp_path):
    table = run_predict(tmp_path, north_path, "--horizon", "1w")
    pd.testing.assert_frame_equal(table, gpoutlier.load(north_path).forecast("7d"))
    table = run_predict(tmp_path, directory / "groups", "--horizon", "2d")
    assert table["day"].tolist() == [*TIMES[60:62]] * 2
    np.testing.assert_allclose(table["mean"], [9.2, 9.2, 49.2, 49.2], atol=0.4)


@pytest.mark.compiles
def test_fill_gaps_restores_a_missing_day(directory, tmp_path):
    table = run_predict(tmp_path, directory / "groups", "--fill-gaps")
    (gap,) = table[table["observed"].isna()].itertuples()
    assert (gap.site, gap.day, len(table)) == ("north", TIMES[50], TRAINING_ROW_COUNT)
    assert gap.cleaned == pytest.approx(10 + np.sin(100 / 30), abs=0.15)


@pytest.mark.compiles
@pytest.mark.parametrize("options", [[], ["--sequential"]])
def test_each_new_row_is_scored_by_its_group(directory, north_path, tmp_path, capsys, options):
    frame = pd.read_csv(directory / "new.csv")
    frame.loc[1, "site"] = "west"
    frame.to_csv(tmp_path / "new.csv", index=False)
    table = run_predict(tmp_path, directory / "groups", tmp_path / "new.csv", *options)
    output = capsys.readouterr().out
    assert "group without a fit: row 2." in output
    assert "Outliers: row 5." in output
    north = frame[frame["site"] == "north"]
    expected = gpoutlier.load(north_path).predict(north, north["y"], sequential=bool(options))
    pd.testing.assert_frame_equal(table.loc[north.index, expected.columns], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to predict"),
        (["new.csv", "--horizon", "7d"], "omit NEW"),
        (["--fill-gaps", "--error", "sd"], "rows of a table NEW"),
        (["--fill-gaps", "--by", "site"], "--by needs the output"),
    ],
)
def test_conflicting_options_are_refused(tmp_path, capsys, arguments, message):
    assert run_predict(tmp_path, tmp_path, *arguments) is None
    assert message in capsys.readouterr().err
