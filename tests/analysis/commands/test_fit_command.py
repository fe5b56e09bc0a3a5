import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpoutlier
from gpoutlier.cli import main

SHORT_RUN_OPTIONS = ["--chains", "2", "--tune", "40", "--draws", "30", "--cores", "1"]
RESULT_FILES = {"outliers.csv", "events.csv", "trace.nc", "report.html"}
EARLIER_RESULT = "row,x,y,fitted,residual,outlier_probability\n"


@pytest.fixture
def data_path(tmp_path):
    x = np.linspace(0, 6, 80)
    level = np.sin(x) + 0.05 * np.random.default_rng(0).normal(size=80)
    level[[9, 29, 39, 69, 74]] = 3.0, -9999, np.nan, 3.0, -9999
    sites = ["=1+1" if row == 9 else "north" for row in range(80)]
    path = tmp_path / "levels.csv"
    pd.DataFrame({"site": sites, "depth": x, "level": level}).to_csv(path, index=False)
    return path


def test_fit_flags_outliers_and_scores_held_out_rows(data_path, tmp_path, capsys):
    frame = pd.read_csv(data_path)
    held_out = [3, 13, 23, 33, 43, 53, 63, 69, 73, 74]
    pd.concat([frame.drop(held_out), frame.loc[held_out]]).to_csv(data_path, index=False)
    output_directory = tmp_path / "out"
    arguments = ["fit", str(data_path), "--train", "70", "--out", str(output_directory)]
    assert main([*arguments, *SHORT_RUN_OPTIONS]) == 0
    stdout = capsys.readouterr().out
    report = (output_directory / "report.html").read_text()

    assert {path.name for path in output_directory.iterdir()} == RESULT_FILES
    table = pd.read_csv(output_directory / "outliers.csv")
    assert list(table) == ["row", *frame, "fitted", "residual", "outlier_probability", "cleaned"]
    assert table["row"].tolist() == list(range(1, 71))
    assert table["row"][table["outlier_probability"] > 0.5].tolist() == [9, 27]
    assert table["row"][table["outlier_probability"].isna()].tolist() == [36]
    assert table["site"][8] == "'=1+1"
    np.testing.assert_allclose(table["fitted"], np.sin(table["depth"]), atol=0.15)
    np.testing.assert_allclose(
        gpoutlier.load(output_directory).outlier_probability, table["outlier_probability"]
    )

    assert "Response: level. Predictors: depth." in stdout
    for text in (stdout, report):
        for phrase in ("2 of 69 rows", "fill value", "row 36", "NOT CONVERGED", "Held-out"):
            assert phrase in text
    scores = {line.split()[0]: line.split() for line in stdout.splitlines() if "%" in line}
    assert scores["all"][1] == "9"  # The fill value is not scored.
    assert scores["not"][2] == "8"
    assert float(scores["not"][3]) < 0.15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--scheduler", "unused-address"], "needs --by"),
        (["--target", "height"], "no column is named 'height'"),
        (["--train", "81"], "only 80"),
        (["--kernel", "cubic"], "Unknown kernel"),
        (["--train", "3"], "Too few rows"),
    ],
)
def test_rejected_run_preserves_earlier_result(data_path, tmp_path, capsys, options, message):
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    (output_directory / "outliers.csv").write_text(EARLIER_RESULT)
    assert main(["fit", str(data_path), "--out", str(output_directory), *options]) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in output_directory.iterdir()} == {
        "outliers.csv": EARLIER_RESULT
    }


def test_fit_rejects_output_that_overwrites_input(data_path, tmp_path, capsys):
    text = data_path.read_text()
    source = data_path.rename(tmp_path / "outliers.csv")
    assert main(["fit", str(source), "--out", str(tmp_path)]) == 2
    assert "would replace an input" in capsys.readouterr().err
    assert source.read_text() == text


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_interrupt_writes_completed_draws(data_path, tmp_path):
    output_directory = tmp_path / "out"
    # Untuned Metropolis is far from converged after its first block of draws.
    options = ["--sampler", "metropolis", "--tune", "0", "--chains", "2", "--cores", "2"]
    arguments = ["fit", str(data_path), "--out", str(output_directory), *options]
    with subprocess.Popen(
        [sys.executable, "-m", "gpoutlier", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("draws a chain" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        stdout, stderr = process.communicate()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert "Sampling was interrupted" in stdout
    assert {path.name for path in output_directory.iterdir()} == RESULT_FILES
    assert gpoutlier.load(output_directory).idata["posterior"].sizes["draw"] >= 250
