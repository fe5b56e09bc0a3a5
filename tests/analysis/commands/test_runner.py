import argparse
import gc
import logging
import subprocess
import sys

import pytest

from gpoutlier.analysis.commands.option_conversion import extract_model_options
from gpoutlier.analysis.commands.parser import build_parser
from gpoutlier.analysis.commands.runner import run_reporting_errors


def test_in_process_run_logs_progress_and_restores_global_state(capsys):
    logger = logging.getLogger("gpoutlier")

    def get_global_state():
        return gc.get_threshold(), logger.level, logger.propagate, list(logger.handlers)

    def log_progress(arguments):
        logger.getChild("analysis").info("Fitting.")

    expected_state = get_global_state()
    assert run_reporting_errors(log_progress, argparse.Namespace(command="fit")) == 0
    assert capsys.readouterr() == ("", "Fitting.\n")
    assert get_global_state() == expected_state


def test_command_that_owns_process_raises_gc_threshold(tmp_path):
    code = "import gc; from gpoutlier.cli import main; main(); print(gc.get_threshold()[0])"
    command = [sys.executable, "-c", code, "fit", "absent.csv", "--out", "out"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert int(result.stdout) == 100_000


@pytest.mark.parametrize("options", [[], ["--by", "group"]])
def test_invalid_cell_is_reported_before_slow_imports(tmp_path, options):
    (tmp_path / "data.csv").write_text("group,x,y\na,1,2\na,2,oops\na,3,4\n")
    code = (
        "import sys; from gpoutlier.cli import main; assert main(sys.argv[1:]) == 2; "
        "assert not {'pymc', 'matplotlib', 'numba'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", code, "fit", "data.csv", "--out", "out", *options]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "row 2, column 'y'" in result.stderr


@pytest.mark.parametrize("command", ["fit", "compare-models"])
@pytest.mark.parametrize(
    ("options", "expected"),
    [([], None), (["--period", "none"], ()), (["--period", "1d,7d"], ("1d", "7d"))],
)
def test_period_option_reaches_model_options(command, options, expected):
    arguments = build_parser().parse_args([command, "a.csv", "--out", "out", *options])
    assert extract_model_options(arguments).periods == expected
