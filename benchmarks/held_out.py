"""Score a default fit of a table with planted outliers, and its predictions on clean test rows."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import compute_f1_score
from sklearn.metrics import average_precision_score

import gpoutlier


def score_case(
    directory: Path, case_name: str, seed: int, kernel: str | None = None
) -> dict[str, object]:
    """Fit on one core. The response is the last column."""
    training = pd.read_csv(directory / f"{case_name}.train.csv")
    test = pd.read_csv(directory / f"{case_name}.test.csv")
    target = training.columns[-1]
    outlier_row_numbers = np.loadtxt(directory / f"{case_name}.planted.txt")
    is_outlier = np.isin(np.arange(1, len(training) + 1), outlier_row_numbers)
    start_time = time.perf_counter()
    fit = gpoutlier.fit(training, target, kernel=kernel, cores=1, seed=seed, progressbar=False)
    seconds = time.perf_counter() - start_time
    is_flagged = fit.outlier_probability > fit.cutoff
    predicted = fit.predict(test, test[target])
    return {
        "case": case_name,
        "clean_flagged": is_flagged[~is_outlier].mean(),
        "f1": compute_f1_score(is_flagged, is_outlier),
        "average_precision": average_precision_score(is_outlier, fit.outlier_probability),
        "rmse": np.sqrt(np.mean((predicted["mean"] - test[target]) ** 2)),
        "nlpd": -predicted["log_density"].mean(),
        "coverage": test[target].between(predicted["lower"], predicted["upper"]).mean(),
        "converged": fit.converged,
        "draws": fit.idata.posterior.sizes["draw"],
        "seconds": seconds,
    }


def compare_with_peers(table: pd.DataFrame, peers: pd.DataFrame) -> pd.DataFrame:
    """Add the RMSE's ratio to, and the NLPD's difference from, each case's best in `peers`."""
    best = peers.groupby("case")[["rmse", "nlpd"]].min()
    return table.assign(
        rmse_ratio=table["rmse"] / table["case"].map(best["rmse"]),
        nlpd_difference=table["nlpd"] - table["case"].map(best["nlpd"]),
    )


def print_means(table: pd.DataFrame) -> None:
    """Print the means over the cases of a table from `compare_with_peers`."""
    print(
        f"Clean rows flagged: mean {table['clean_flagged'].mean():.2%}, "
        f"maximum {table['clean_flagged'].max():.2%}",
        f"Mean F1 {table['f1'].mean():.3f}",
        f"Mean average precision {table['average_precision'].mean():.3f}",
        f"Geometric mean RMSE ratio {np.exp(np.log(table['rmse_ratio']).mean()):.3f}",
        f"Mean NLPD difference {table['nlpd_difference'].mean():.3f}",
        f"Mean 95% coverage {table['coverage'].mean():.3f}",
        f"Converged: {table['converged'].sum()} of {len(table)}",
        f"Seconds: mean {table['seconds'].mean():.1f}, maximum {table['seconds'].max():.1f}",
        sep="\n",
    )
