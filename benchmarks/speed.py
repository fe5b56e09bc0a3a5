"""Compare `fast` with the baseline samplers and LAPACK on one core, and two cores with one."""

import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import build_parser, report_table, simulate_regression
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import gpoutlier
from gpoutlier.models.array_types import Array


class RunLength(NamedTuple):
    chains: int
    draws: int
    tune: int | None = None


FIVE_PREDICTORS_PATH = Path(__file__).parents[1] / "tests" / "data" / "five_predictors.txt"
PREDICTOR_COUNT = 5
# The keys are row counts. At 500 rows the baseline samplers are too slow to converge in these runs,
# so their ESS is approximate.
BASELINE_RUN_LENGTHS = {
    100: {
        "fast": RunLength(4, 5000),
        "pymc-default": RunLength(2, 500, tune=150),
        "nuts": RunLength(2, 1000),
    },
    500: {
        "fast": RunLength(4, 1000),
        "pymc-default": RunLength(1, 40, tune=10),
        "nuts": RunLength(1, 150, tune=100),
    },
}
LAPACK_RUN_LENGTHS = {
    30: RunLength(1, 2000, tune=600),
    100: RunLength(1, 2000, tune=600),
    500: RunLength(1, 200, tune=200),
    2000: RunLength(1, 30, tune=60),
}


def time_fit(X: Array, y: Array, cores: int = 1, **options: Any) -> tuple[gpoutlier.Fit, float]:
    start_time = time.perf_counter()
    fit = gpoutlier.fit(X, y, preset="neal", cores=cores, progressbar=False, **options)
    return fit, time.perf_counter() - start_time


def compile_fit(X: Array, y: Array) -> None:
    """Run a short fit, so that later timings of `fast` exclude compilation."""
    time_fit(X, y, draws=10, tune=30, seed=0)


def compare_with_baselines(X: Array, y: Array, seed: int) -> pd.DataFrame:
    compile_fit(X, y)
    rows = []
    for sampler, run_length in BASELINE_RUN_LENGTHS[len(y)].items():
        fit, total_seconds = time_fit(X, y, sampler=sampler, seed=seed, **run_length._asdict())
        ess = fit.idata.attrs["ess_bulk"]
        sampling_seconds = float(fit.idata.sample_stats["seconds"].sum())
        rows.append(
            {
                "rows": len(y),
                "sampler": sampler,
                "ess": ess,
                "r_hat": fit.idata.attrs["r_hat"],
                "ess_per_s": ess / sampling_seconds,
                "ess_per_s_whole_call": ess / total_seconds,
            }
        )
    table = pd.DataFrame(rows)
    fast = table.set_index("sampler").loc["fast"]
    table["fast_ahead"] = fast["ess_per_s"] / table["ess_per_s"]
    table["whole_fast_call_ahead"] = fast["ess_per_s_whole_call"] / table["ess_per_s"]
    return table


def compare_with_lapack(row_count: int, seed: int) -> dict[str, float]:
    """Divide an iteration's time by LAPACK's time for its factorizations and inversions."""
    X, y = simulate_regression(row_count, PREDICTOR_COUNT, seed)
    fit, _ = time_fit(X, y, seed=seed, **LAPACK_RUN_LENGTHS[row_count]._asdict())
    means = {name: float(values.mean()) for name, values in fit.idata.sample_stats.items()}
    matrix = np.asfortranarray(np.eye(row_count) + 0.5)
    repeat_count = max(3, 10**6 // row_count**2)
    factorize = partial(lapack.dpotrf, matrix, lower=1, clean=0)
    invert = partial(lapack.dtrtri, matrix, lower=1)
    factorization_seconds = np.median(timeit.repeat(factorize, number=1, repeat=repeat_count))
    inversion_seconds = np.median(timeit.repeat(invert, number=1, repeat=repeat_count))
    factorization_count = means["parameter_factorisations"] + means["row_factorisations"]
    sweep_count = means["row_proposals"] / row_count
    lapack_seconds = factorization_count * factorization_seconds + sweep_count * inversion_seconds
    return {
        "rows": row_count,
        "iteration_ms": 1e3 * means["seconds"],
        "factorisations": factorization_count,
        "lapack_ms": 1e3 * lapack_seconds,
        "ratio": means["seconds"] / lapack_seconds,
    }


def compare_core_counts(seed: int) -> dict[str, float]:
    X, y = simulate_regression(100, PREDICTOR_COUNT, seed)
    compile_fit(X, y)
    _, one_core_seconds = time_fit(X, y, cores=1, draws=50_000, seed=seed)
    _, two_core_seconds = time_fit(X, y, cores=2, draws=50_000, seed=seed)
    return {
        "one_core_s": one_core_seconds,
        "two_cores_s": two_core_seconds,
        "ratio": one_core_seconds / two_core_seconds,
    }


def load_baseline_datasets(seed: int) -> dict[str, tuple[Array, Array]]:
    table = np.loadtxt(FIVE_PREDICTORS_PATH)
    datasets = {"five_predictors": (table[:, :-1], table[:, -1])}
    for row_count in BASELINE_RUN_LENGTHS:
        datasets[f"unseen_{row_count}"] = simulate_regression(row_count, PREDICTOR_COUNT, seed)
    return datasets


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--parts", default="stock,lapack,cores")
    arguments = parser.parse_args()
    seed = arguments.seed
    warnings.simplefilter("ignore", gpoutlier.ConvergenceWarning)
    with threadpool_limits(1):
        if "stock" in arguments.parts:
            for name, (X, y) in load_baseline_datasets(seed).items():
                print(name)
                report_table(compare_with_baselines(X, y, seed), arguments.out, f"stock_{name}")
        if "lapack" in arguments.parts:
            rows = [compare_with_lapack(row_count, seed) for row_count in LAPACK_RUN_LENGTHS]
            report_table(pd.DataFrame(rows), arguments.out, "lapack")
        if "cores" in arguments.parts:
            report_table(pd.DataFrame([compare_core_counts(seed)]), arguments.out, "cores")


if __name__ == "__main__":
    main()
