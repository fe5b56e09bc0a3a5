"""Time the default fit of large tables, and compare it with the dense fit or GPBoost."""

import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import build_parser, compute_f1_score, measure_process, report_table

import gpoutlier
from gpoutlier.models.array_types import Array

CASES = ("friedman", "field", "diamonds")
MAX_DIAMONDS_ROWS = 50_000
WARMUP_ROW_COUNT = 800
PEER_TIMEOUT_SECONDS = 900.0
MAX_PEER_ROWS = 20_000

# The training X and y, the planted outliers, and the clean test X and y.
type Case = tuple[Array, Array, Array, Array, Array]


def build_frame(X: Array) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x")


def measure_fit_command(case: Case, solver: str, seed: int) -> tuple[dict[str, object], Array]:
    """Return the measurements of one whole process, and the outlier probabilities."""
    X, y, is_outlier, test_X, test_y = case
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        data_path = directory / "data.csv"
        build_frame(X).assign(y=y).to_csv(data_path, index=False)
        options = ["--out", directory, "--solver", solver, "--seed", seed]
        usage = measure_process(["-m", "gpoutlier", "fit", data_path, *options])
        fit = gpoutlier.load(directory)
    predicted = fit.predict(build_frame(test_X))
    measurements = {
        "rows": len(y),
        "solver": solver,
        "seconds": usage.seconds,
        "peak_mb": usage.peak_mb,
        "converged": fit.converged,
        "f1": compute_f1_score(fit.outlier_probability > fit.cutoff, is_outlier),
        "rmse": np.sqrt(np.mean((predicted["mean"] - test_y) ** 2)),
        "coverage": np.mean((predicted["lower"] <= test_y) & (test_y <= predicted["upper"])),
    }
    return measurements, fit.outlier_probability


def measure_peer(case: Case) -> dict[str, object]:
    """A run that reaches the timeout counts as taking that long, and has no RMSE."""
    X, y, _, test_X, test_y = case
    with TemporaryDirectory() as directory:
        np.savez(Path(directory, "case.npz"), X=X, y=y, test_X=test_X)
        script = Path(__file__).with_name("gpboost_peer.py")
        seconds = measure_process([script, directory], PEER_TIMEOUT_SECONDS).seconds
        if seconds == np.inf:
            return {"gpboost_seconds": PEER_TIMEOUT_SECONDS, "gpboost_rmse": "timeout"}
        errors = np.load(Path(directory, "mean.npy")) - test_y
    return {"gpboost_seconds": seconds, "gpboost_rmse": np.sqrt(np.mean(errors**2))}


def main() -> None:
    parser = build_parser(__doc__, requires_data=True)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=CASES)
    parser.add_argument("--rows", type=int, nargs="*", default=[2000, 20_000, 100_000])
    parser.add_argument("--dense", action="store_true", help="also fit the smallest size exactly")
    parser.add_argument("--peer", action="store_true", help="also fit GPBoost, up to 20,000 rows")
    arguments = parser.parse_args()
    make_case = runpy.run_path(str(arguments.data / "large.py"))["make_large_case"]
    seed = arguments.seed
    # This fills the compilation caches.
    measure_fit_command(make_case(CASES[0], WARMUP_ROW_COUNT, seed), "auto", seed)
    records = []
    comparisons = []
    peer_records = []
    for name in arguments.cases:
        limit = MAX_DIAMONDS_ROWS if name == "diamonds" else max(arguments.rows)
        for index, row_count in enumerate(sorted({min(count, limit) for count in arguments.rows})):
            case = make_case(name, row_count, seed)
            measurements, probabilities = measure_fit_command(case, "auto", seed)
            records.append({"case": name, **measurements})
            print(records[-1], flush=True)
            if arguments.peer and row_count <= MAX_PEER_ROWS:
                peer_records.append(records[-1] | measure_peer(case))
                print(peer_records[-1], flush=True)
            if arguments.dense and index == 0:
                measurements, exact = measure_fit_command(case, "dense", seed)
                difference = np.mean(abs(probabilities - exact))
                comparisons.append(
                    {"case": name, **measurements, "probability_difference": difference}
                )
                print(comparisons[-1], flush=True)
    report_table(pd.DataFrame(records), arguments.out, "large_tables")
    if peer_records:
        report_table(pd.DataFrame(peer_records), arguments.out, "large_tables_gpboost")
    if comparisons:
        report_table(pd.DataFrame(comparisons), arguments.out, "large_tables_dense")


if __name__ == "__main__":
    main()
