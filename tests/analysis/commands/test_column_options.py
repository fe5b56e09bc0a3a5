import numpy as np
import pandas as pd
import pytest

import gpoutlier
from gpoutlier.cli import main

pytestmark = [pytest.mark.compiles, pytest.mark.filterwarnings("ignore:NOT CONVERGED")]
SHORT_RUN_OPTIONS = ["--chains", "1", "--tune", "60", "--draws", "60", "--cores", "1"]
X = np.linspace(0, 3, 40)
Y = 2 + np.sin(X) + np.random.default_rng(0).normal(0, 0.05, 40)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_fit(frame, *options):
    frame.to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--out", "out", *SHORT_RUN_OPTIONS, *options]) == 0
    return pd.read_csv("out/outliers.csv")


def run_predict(frame, *options):
    frame.to_csv("new.csv", index=False)
    assert main(["predict", "out", "new.csv", "--out", "new.parquet", *options]) == 0
    return pd.read_parquet("new.parquet")


def test_categories_errors_and_limits_reach_fit_and_predict(capsys):
    flux = (Y + [0, 3] * 20).round(3).astype(object)
    flux[4] = "<0.1"
    frame = pd.DataFrame({"batch": [7, 3] * 20, "x": X, "fixed": 1, "flux": flux, "flux_err": 0.04})
    rows = run_fit(frame, "--categorical", "batch", "--train", "37")
    lines = [line for line in capsys.readouterr().out.splitlines() if line]
    assert len(lines) == len(set(lines))
    for phrase in ("categories: batch", "flux_err is taken", "predictor: fixed", "error: row 5."):
        assert sum(phrase in line for line in lines) == 1
    assert rows["flux"][4] == "<0.1"
    assert rows["row"][rows["outlier_probability"] > 0.5].tolist() == [5]
    # The held-out rows start with the second category, and must keep the fit's codes.
    assert float(next(line for line in lines if line.split()[0] == "all").split()[2]) < 0.5

    columns = {"x": 1.5, "batch": [3, 3, 9], "flux": 7.0, "flux_err": [0.04, 1.0, 0.04]}
    predicted = run_predict(pd.DataFrame(columns))
    assert "has not seen, so the uncertainty is wider: row 3." in capsys.readouterr().out
    assert predicted["mean"][0] == pytest.approx(6.0, abs=0.15)
    assert (predicted["outlier_probability"][:2] > 0.5).tolist() == [True, False]


def test_one_column_is_a_series_in_row_order(capsys):
    y = Y + 2 * (np.arange(40) == 11)
    rows = run_fit(pd.DataFrame({"level": y}), "--threshold", "3")
    captured = capsys.readouterr()
    assert "series in row order" in captured.out
    assert "--threshold has no effect" in captured.err
    assert rows["row"][rows["outlier_probability"] > 0.5].tolist() == [12]
    assert run_predict(pd.DataFrame({"level": [2.1, 2.0]}))["row number"].tolist() == [41, 42]
    assert run_predict(pd.DataFrame({"level": y}))["row number"].tolist() == list(range(1, 41))


def test_cutoff_selects_flagged_rows_in_every_command(capsys):
    frame = pd.DataFrame({"site": ["a", "b"] * 20, "x": X, "y": Y})
    rows = run_fit(frame, "--cutoff", "1e-9")
    assert (rows["outlier_probability"] < 0.5).all()
    assert "40 of 40 rows" in capsys.readouterr().out
    assert gpoutlier.load("out").cutoff == 1e-9
    run_predict(frame[:3])
    assert "Outliers: rows 1-3." in capsys.readouterr().out
    run_predict(frame[:3], "--cutoff", "0.9")
    assert "No outliers." in capsys.readouterr().out
    run_fit(frame, "--cutoff", "1e-9", "--by", "site")
    assert pd.read_csv("out/groups.csv")["flagged"].tolist() == [20, 20]
