"""Options, data generation and measurement shared by the benchmark scripts."""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.models.array_types import Array

DATA_DIRECTORY_HELP = "directory with cases/, public/, real/, reference/ and regressions/"
BYTES_PER_MB = 1e6
_POLL_INTERVAL_SECONDS = 0.25
_MAX_ACTIVE_PREDICTORS = 5
_FOURIER_FEATURE_COUNT = 50
_OUTLIER_RATE = 0.06


class ProcessUsage(NamedTuple):
    seconds: float  # The wall-clock time, or infinity after a timeout.
    peak_mb: float  # The peak memory of the process and its descendants.


def build_parser(description: str, *, requires_data: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if requires_data:
        parser.add_argument("data", type=Path, help=DATA_DIRECTORY_HELP)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    parser.add_argument("--seed", type=int, default=0)
    return parser


def report_table(table: pd.DataFrame, output_directory: Path, name: str) -> None:
    """Print `table`, and write it to `name`.csv in `output_directory`."""
    print(format_table(table), flush=True)
    output_directory.mkdir(parents=True, exist_ok=True)
    table.to_csv(output_directory / f"{name}.csv", index=False)


def simulate_regression(row_count: int, predictor_count: int, seed: int) -> tuple[Array, Array]:
    """Simulate a random smooth function of up to five predictors, with 6% outliers."""
    rng = np.random.default_rng([seed, row_count, predictor_count])
    X = rng.normal(size=(row_count, predictor_count))
    active_count = min(predictor_count, _MAX_ACTIVE_PREDICTORS)
    frequency_scale = 2.0 if predictor_count == 1 else 0.45
    frequencies = rng.normal(size=(active_count, _FOURIER_FEATURE_COUNT)) * frequency_scale
    phases = rng.uniform(0, 7, _FOURIER_FEATURE_COUNT)
    amplitudes = rng.normal(size=_FOURIER_FEATURE_COUNT)
    signal = np.cos(X[:, :active_count] @ frequencies + phases) @ amplitudes / 2.5
    noise_sds = np.where(rng.random(row_count) < _OUTLIER_RATE, 3.0, 0.2)
    return X, signal + noise_sds * rng.normal(size=row_count)


def compute_f1_score(is_flagged: Array, is_outlier: Array) -> float:
    return 2 * (is_flagged & is_outlier).sum() / (is_flagged.sum() + is_outlier.sum())


def measure_process(
    arguments: Sequence[object],
    timeout_seconds: float = math.inf,
    environment: Mapping[str, str] | None = None,
) -> ProcessUsage:
    """Run Python with `arguments`. After the timeout, kill the process and its descendants."""
    start_time = time.perf_counter()
    peak_bytes = 0
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **(environment or {})},
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            process_tree = [process, *process.children(recursive=True)]
            # The proportional set size, where it is available, counts each shared page once.
            usages = [member.memory_full_info() for member in process_tree]
            peak_bytes = max(peak_bytes, sum(getattr(usage, "pss", usage.rss) for usage in usages))
            if time.perf_counter() - start_time > timeout_seconds:
                for member in process_tree:
                    member.kill()
                return ProcessUsage(math.inf, peak_bytes / BYTES_PER_MB)
        with suppress(psutil.TimeoutExpired):
            process.wait(_POLL_INTERVAL_SECONDS)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    return ProcessUsage(time.perf_counter() - start_time, peak_bytes / BYTES_PER_MB)
