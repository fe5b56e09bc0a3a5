"""Synthetic data: a smooth function plus noise whose variance is much larger in outlier rows."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.atomic_output import stage_file
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.validation import require_count

NOISE_SD = 0.2
OUTLIER_NOISE_SD = 3.0
OUTLIER_RATE = 0.08
_NONLINEAR_PREDICTOR_COUNT = 3
_DECIMALS = 5
_MAX_CELL_COUNT = 200_000_000


def evaluate_true_function(X: Array) -> Array:
    """Evaluate a function that is nonlinear in the first three predictors and linear in others."""
    x1, x2, x3 = (
        X[:, index] if index < X.shape[1] else 0.0 for index in range(_NONLINEAR_PREDICTOR_COUNT)
    )
    linear_inputs = X[:, _NONLINEAR_PREDICTOR_COUNT:]
    linear_term = 0.3 * linear_inputs.sum(axis=1) / np.sqrt(max(linear_inputs.shape[1], 1))
    return 1.5 * np.sin(x1) + np.cos(0.8 * x2) + 0.3 * x1 * x3 + linear_term


def simulate_table(
    row_count: int = 1100,
    predictor_count: int = 5,
    seed: int = 0,
    outlier_rate: float = OUTLIER_RATE,
) -> pd.DataFrame:
    """Simulate the columns x1, x2, … and y. The first rows do not depend on `row_count`."""
    require_count("row_count", row_count)
    require_count("predictor_count", predictor_count)
    require_count("seed", seed, minimum=0)
    if row_count * (predictor_count + 1) > _MAX_CELL_COUNT:
        raise InputError(f"A simulated table is limited to {_MAX_CELL_COUNT:,} cells.")
    input_rng, indicator_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    X = input_rng.standard_normal((row_count, predictor_count)).round(_DECIMALS)
    is_outlier = indicator_rng.random(row_count) < outlier_rate
    noise_sds = np.hypot(NOISE_SD, np.where(is_outlier, OUTLIER_NOISE_SD, 0.0))
    y = evaluate_true_function(X) + noise_sds * noise_rng.standard_normal(row_count)
    names = [f"x{index + 1}" for index in range(predictor_count)]
    return pd.DataFrame(X, columns=names).assign(y=y.round(_DECIMALS))


def write_simulated_table(path: Path, row_count: int, predictor_count: int, seed: int) -> None:
    """Write a simulated table: as CSV for a .csv `path`, and otherwise as text without a header."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls"):
        raise InputError("Simulated data are written as text: name a .csv or .txt file.")
    with stage_file(path) as staging_path:
        table = simulate_table(row_count, predictor_count, seed)
        if suffix == ".csv":
            write_csv(table, staging_path)
        else:
            np.savetxt(staging_path, table.to_numpy(), fmt=f"%.{_DECIMALS}f")
