"""Time `gpoutlier fit` on long series, and compare one likelihood evaluation with celerite2's."""

import timeit
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import celerite2
import numpy as np
import pandas as pd
import xarray as xr
from common import BYTES_PER_MB, build_parser, compute_f1_score, measure_process, report_table
from scipy.signal import lfilter

import gpoutlier
from gpoutlier.analysis.results.fit_result import OUTLIER_CUTOFF, TRACE_FILE
from gpoutlier.models.array_types import Array
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.specification import ModelSpec

OUTLIER_RATE = 0.01
NOISE_SD = 0.1
LENGTH_SCALE = 30
TIMING_REPEAT_COUNT = 30
WARMUP_ROW_COUNT = 1000
READINGS_PER_DAY = 144
NEW_READING_COUNT = 50_000


def simulate_series(row_count: int, seed: int, has_seasons: bool) -> tuple[pd.DataFrame, Array]:
    """Return a reading every ten minutes, with smooth random variation, and the outlier mask.

    An outlier is shifted by 7.5 to 30 noise standard deviations.
    """
    rng = np.random.default_rng([seed, row_count])
    is_outlier = rng.random(row_count) < OUTLIER_RATE
    shifts = rng.choice([-1, 1], row_count) * rng.uniform(7.5, 30, row_count)
    y = 20.0 + lfilter([0.003], [1.0, -1.96, 0.9604], rng.normal(size=row_count))
    y += NOISE_SD * (rng.normal(size=row_count) + np.where(is_outlier, shifts, 0.0))
    if has_seasons:
        day = 2.0 * np.pi * np.arange(row_count) / READINGS_PER_DAY
        y += (
            np.sin(day)
            + 0.4 * np.sin(2 * day + 1)
            + 0.5 * np.cos(day / 7)
            + 0.2 * np.cos(day / 3.5)
        )
    times = pd.date_range("2024-01-01", periods=row_count, freq="10min")
    return pd.DataFrame({"time": times, "y": y}), is_outlier


def measure_sequential_rate(directory: Path, readings: pd.DataFrame) -> float:
    """Return the readings scored in a second, with the filters' pass over the fitted rows."""
    fit = gpoutlier.load(directory)
    fit.predict(readings[:10], readings["y"][:10], sequential=True)  # This compiles.
    score = partial(fit.predict, readings, readings["y"], sequential=True)
    return len(readings) / timeit.timeit(score, number=1)


def measure_fit_command(row_count: int, seed: int, has_seasons: bool) -> dict[str, object]:
    frame, is_outlier = simulate_series(row_count + NEW_READING_COUNT, seed, has_seasons)
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        data_path = directory / "data.csv"
        frame[:row_count].to_csv(data_path, index=False)
        usage = measure_process(["-m", "gpoutlier", "fit", data_path, "--out", directory])
        probabilities = pd.read_csv(directory / "outliers.csv")["outlier_probability"].values
        with xr.open_datatree(directory / TRACE_FILE) as trace:
            return {
                "rows": row_count,
                "seasons": has_seasons,
                "seconds": usage.seconds,
                "peak_mb": usage.peak_mb,
                "converged": bool(trace.attrs["converged"]),
                "draws": trace["posterior"].sizes["draw"],
                "f1": compute_f1_score(probabilities > OUTLIER_CUTOFF, is_outlier[:row_count]),
                "report_mb": (directory / "report.html").stat().st_size / BYTES_PER_MB,
                "sequential_readings_per_s": measure_sequential_rate(directory, frame[row_count:]),
            }


def compare_with_celerite(row_count: int, seed: int) -> dict[str, float]:
    """The times are irregular."""
    times = np.cumsum(np.random.default_rng(seed).uniform(0.2, 1.8, row_count))
    y = simulate_series(row_count, seed, False)[0]["y"].to_numpy() - 20.0
    variances = np.full(row_count, NOISE_SD**2)
    kernel_spec = ModelSpec(ModelOptions(kernel="matern32"), predictor_count=1).kernel_spec
    solver = select_solver(kernel_spec, times[:, None])
    parameters = {"log_gamma": np.zeros(1), "log_rho": -np.log([LENGTH_SCALE])}
    kernel_parameters = kernel_spec.pack_parameters(0.0, parameters)
    term = celerite2.terms.Matern32Term(sigma=1, rho=LENGTH_SCALE, eps=1e-5)
    process = celerite2.GaussianProcess(term)

    def evaluate_gpoutlier() -> float:
        return solver.factorize(kernel_parameters, y, variances).log_likelihood

    def evaluate_celerite() -> float:
        process.compute(times, diag=variances, check_sorted=False)
        return process.log_likelihood(y)

    gpoutlier_ns, celerite_ns = (
        1e9 / row_count * min(timeit.repeat(function, number=1, repeat=TIMING_REPEAT_COUNT))
        for function in (evaluate_gpoutlier, evaluate_celerite)
    )
    return {
        "rows": row_count,
        "ns_a_row": gpoutlier_ns,
        "celerite2_ns_a_row": celerite_ns,
        "times_faster": celerite_ns / gpoutlier_ns,
        "relative_difference": abs(evaluate_gpoutlier() / evaluate_celerite() - 1),
    }


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[10**4, 10**5, 10**6])
    arguments = parser.parse_args()
    likelihoods = [compare_with_celerite(row_count, arguments.seed) for row_count in arguments.rows]
    report_table(pd.DataFrame(likelihoods), arguments.out, "likelihood")
    measure_fit_command(WARMUP_ROW_COUNT, arguments.seed, True)  # This fills the caches.
    fits = [
        measure_fit_command(row_count, arguments.seed, has_seasons)
        for row_count in arguments.rows
        for has_seasons in (False, True)
    ]
    report_table(pd.DataFrame(fits), arguments.out, "long_series")


if __name__ == "__main__":
    main()
