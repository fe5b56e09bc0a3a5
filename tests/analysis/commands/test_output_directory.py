import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.commands.output_directory import claim_output_directory
from gpoutlier.analysis.reporting.html_report import HtmlReport
from gpoutlier.cli import main
from gpoutlier.models.errors import InputError

ROOT = Path(__file__).parents[3]
SHORT_RUN_OPTIONS = ["--chains", "1", "--tune", "20", "--draws", "20", "--cores", "1"]
RELEASED_REPORT = (
    '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" '
    'content="width=device-width, initial-scale=1"><title>Outliers in a.csv</title><style>\n'
    "body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 66rem;"
)
requires_posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture
def data_path(tmp_path):
    x = np.linspace(0, 3, 24)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.05, 24)
    pd.DataFrame({"site": ["a", "b"] * 12, "x": x, "y": y}).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def list_names(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        (["fit"], "report.html", "<html>My report</html>"),
        (["fit"], "outliers.csv", "row,x,fitted,residual,outlier_probability,my_remark\n"),
        (["fit"], "trace.nc", "not netCDF"),
        (["fit", "--by", "site"], "groups.csv", "group,size\n"),
        (["compare-models"], "models.csv", "model,price\n"),
    ],
)
def test_users_file_is_not_replaced(data_path, tmp_path, capsys, command, name, content):
    (tmp_path / name).write_text(content)
    assert main([*command, str(data_path), "--out", str(tmp_path)]) == 2
    assert f"{name} was not written by gpoutlier" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == content
    assert list_names(tmp_path) == {name, "a.csv"}


def test_released_and_current_results_may_be_replaced(tmp_path):
    (tmp_path / "report.html").write_text(RELEASED_REPORT)
    (tmp_path / "outliers.csv").write_text('row,"a\nb",y,fitted,residual,outlier_probability\n')
    (tmp_path / "trace.nc").write_bytes((ROOT / "tests/data/format_1/neal.nc").read_bytes())
    (tmp_path / ".unfinished-abc").mkdir()
    with claim_output_directory(tmp_path, ["report.html", "outliers.csv", "trace.nc"]):
        HtmlReport("Title").write(tmp_path / "report.html")
    with claim_output_directory(tmp_path, ["report.html"]):
        pass
    assert list_names(tmp_path) == {"report.html", "outliers.csv", "trace.nc"}


def test_second_run_is_refused_while_first_holds_directory(tmp_path):
    with claim_output_directory(tmp_path, []):
        (tmp_path / ".unfinished-abc").mkdir()
        with pytest.raises(InputError, match="Another"), claim_output_directory(tmp_path, []):
            pass
        assert (tmp_path / ".unfinished-abc").exists()


@pytest.mark.compiles
def test_plain_and_grouped_fits_remove_each_others_results(data_path, tmp_path):
    output_directory = tmp_path / "out"
    arguments = ["fit", str(data_path), "--out", str(output_directory), *SHORT_RUN_OPTIONS]
    common_names = {"outliers.csv", "events.csv", "report.html"}
    assert main(arguments) == 0
    assert main([*arguments, "--by", "site"]) == 0
    assert list_names(output_directory) == common_names | {"groups.csv", "fits", ".finished"}
    (output_directory / "fits/notes.txt").write_text("mine")
    assert main(arguments) == 0
    assert list_names(output_directory) == common_names | {"trace.nc", "fits"}
    assert list_names(output_directory / "fits") == {"notes.txt"}


@requires_posix
@pytest.mark.compiles
@pytest.mark.parametrize("options", [[], ["--by", "site"]])
def test_sigterm_leaves_no_unfinished_directory(data_path, tmp_path, options):
    command = [sys.executable, "-m", "gpoutlier", "fit", str(data_path), "--out", "out", *options]
    command += ["--cores", "1", "--draws", "100000"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("Fitting" in line for line in process.stderr)
        process.terminate()
        stderr = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in stderr
    assert not list(tmp_path.rglob(".unfinished-*"))


@requires_posix
@pytest.mark.parametrize(
    "start",
    [
        "runpy.run_module('gpoutlier', run_name='__main__')",
        f"runpy.run_path({str(ROOT / 'analysis/fit.py')!r}, run_name='__main__')",
    ],
    ids=["command", "script"],
)
def test_interrupt_during_imports_prints_no_traceback(tmp_path, start):
    # An extension module that is interrupted while it loads raises ImportError.
    code = f"""
import runpy, signal, sys
def interrupt_import(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError from None
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt_import)
{start}
"""
    arguments = ["fit"] * ("run_module" in start) + ["a.csv", "--out", "out"]
    command = [sys.executable, "-c", code, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")
