"""Time each operation with default settings at several sizes, in Python and on the command line."""

import json
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from common import build_parser, measure_process, report_table, simulate_regression

import gpoutlier

NEW_ROW_COUNT = 1000
ANNEALING_STEP_COUNT = 100_000
# After a command-line fit that is slower than this, the Python process loads it and does not refit.
MAX_REPEATED_FIT_SECONDS = 120
# After a command-line fit that is slower than this, compare-models is skipped.
MAX_COMPARED_FIT_SECONDS = 20
PYTHON_TIMINGS_FILE = "python.json"


def time_python_api(directory: Path, cli_fit_seconds: float) -> None:
    """Time the Python API in a child process. A timeout may kill it, so each timing is saved."""
    warnings.simplefilter("ignore")
    data = pd.read_csv(directory / "data.csv")
    new_rows = pd.read_csv(directory / "new.csv")
    results: dict[str, Any] = {}

    def time_call[T](name: str, function: Callable[[], T]) -> T:
        start_time = time.perf_counter()
        result = function()
        results[name] = time.perf_counter() - start_time
        (directory / PYTHON_TIMINGS_FILE).write_text(json.dumps(results))
        return result

    # The untimed calls import and compile the code that the timed calls use.
    gpoutlier.fit(data[:20], "y", draws=10, tune=30, seed=0)
    energy = gpoutlier.LeastSquaresEnergy(data.drop(columns="y"), data["y"])
    start = np.zeros(data.shape[1] - 1)
    gpoutlier.mcmc_routine(energy, start, 1.0, 1)

    temperatures = 10 / np.arange(1, ANNEALING_STEP_COUNT + 1)
    time_call(
        "anneal", lambda: gpoutlier.mcmc_routine(energy, start, temperatures, ANNEALING_STEP_COUNT)
    )
    if cli_fit_seconds < MAX_REPEATED_FIT_SECONDS:
        fit = time_call("fit", lambda: gpoutlier.fit(data, "y", seed=0))
    else:
        fit = gpoutlier.load(directory / "fit")
    results["converged"] = fit.converged
    results["draws"] = fit.idata.posterior.sizes["draw"]
    time_call("predict", lambda: fit.predict(new_rows))
    fit.save(directory / "fit.nc")
    time_call("load", lambda: gpoutlier.load(directory / "fit.nc"))
    results["evidence"] = math.inf  # This value remains if the process times out.
    time_call("loo", lambda: gpoutlier.loo(fit, max_refits=0))
    time_call("evidence", lambda: gpoutlier.evidence(data, "y", seed=0))


def write_data(directory: Path, row_count: int, predictor_count: int, seed: int) -> None:
    X, y = simulate_regression(row_count + NEW_ROW_COUNT, predictor_count, seed)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    table[:row_count].to_csv(directory / "data.csv", index=False)
    table[row_count:].to_csv(directory / "new.csv", index=False)


def build_commands(directory: Path) -> dict[str, list[object]]:
    """Map each subcommand to the Python arguments that run it on the files in `directory`."""
    model_arguments = ["--noises", "gaussian,outlier", "--kernels", "matern32"]
    subcommand_arguments: dict[str, list[object]] = {
        "fit": [directory / "data.csv"],
        "predict": [directory / "fit", directory / "new.csv"],
        "compare-models": [directory / "data.csv", *model_arguments],
        "anneal": [],
    }
    return {
        name: ["-m", "gpoutlier", name, *arguments, "--out", directory / name]
        for name, arguments in subcommand_arguments.items()
    }


def measure_size(
    row_count: int, predictor_count: int, seed: int, timeout_seconds: float
) -> dict[str, Any]:
    row: dict[str, Any] = {"rows": row_count, "predictors": predictor_count}
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_data(directory, row_count, predictor_count, seed)
        commands = build_commands(directory)

        def measure_command(name: str, column: str) -> None:
            row[column], row[f"{column}_mb"] = measure_process(commands[name], timeout_seconds)

        measure_command("fit", "cli_fit")
        fit_seconds = row["cli_fit"]
        if math.isfinite(fit_seconds):
            measure_command("predict", "cli_predict")
            child_command = [__file__, "--child", directory, fit_seconds]
            row["python_mb"] = measure_process(child_command, fit_seconds + timeout_seconds).peak_mb
            row |= json.loads((directory / PYTHON_TIMINGS_FILE).read_text())
        if fit_seconds < MAX_COMPARED_FIT_SECONDS:
            measure_command("compare-models", "cli_compare")
    print(row, file=sys.stderr, flush=True)
    return row


def measure_startup(seed: int) -> Iterator[dict[str, object]]:
    """Run each command twice: with empty compilation caches, and then with filled ones."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_data(directory, row_count=100, predictor_count=5, seed=seed)
        # os._exit skips interpreter shutdown, which is not part of the startup time.
        first_draw_script = (
            "import os, gpoutlier, pandas\n"
            f"data = pandas.read_csv({str(directory / 'data.csv')!r})\n"
            "gpoutlier.fit(data, 'y', draws=1, tune=0, chains=1)\n"
            "os._exit(0)"
        )
        commands = build_commands(directory)
        labeled_commands: dict[str, list[object]] = {
            "--help": ["-m", "gpoutlier", "--help"],
            "fit, 100 rows": commands["fit"],
            "Python, to the first draw": ["-c", first_draw_script],
            "predict": commands["predict"],
            "compare-models": commands["compare-models"],
            "anneal": commands["anneal"],
        }
        for index, (label, command) in enumerate(labeled_commands.items()):
            environment = {
                "NUMBA_CACHE_DIR": str(directory / f"numba{index}"),
                "PYTENSOR_FLAGS": f"base_compiledir={directory / f'pytensor{index}'}",
            }
            cold_usage = measure_process(command, environment=environment)
            warm_usage = measure_process(command, environment=environment)
            yield {
                "command": label,
                "first_s": cold_usage.seconds,
                "again_s": warm_usage.seconds,
                "peak_mb": warm_usage.peak_mb,
            }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[30, 100, 500, 2000])
    parser.add_argument("--predictors", type=int, nargs="*", default=[1, 5, 20])
    parser.add_argument("--limit", type=float, default=600, help="timeout in seconds; shown as inf")
    parser.add_argument("--child", nargs=2, help="internal")
    arguments = parser.parse_args()
    if arguments.child:
        directory_name, cli_fit_seconds = arguments.child
        time_python_api(Path(directory_name), float(cli_fit_seconds))
        return
    report_table(pd.DataFrame(measure_startup(arguments.seed)), arguments.out, "startup")
    rows = [
        measure_size(row_count, predictor_count, arguments.seed, arguments.limit)
        for row_count, predictor_count in product(arguments.rows, arguments.predictors)
    ]
    report_table(pd.DataFrame(rows), arguments.out, "timings")


if __name__ == "__main__":
    main()
