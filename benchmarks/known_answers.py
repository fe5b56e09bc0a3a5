"""Compare the evidence with reference values and `sample_smc`, and flag outliers in public data."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from common import build_parser, report_table
from scipy.special import logsumexp

import gpoutlier
from gpoutlier.analysis.tables.column_selection import assign_column_roles
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.array_types import Array

REFERENCE_ROW_COUNT = 100
SMC_CHAIN_COUNT = 2
SMC_DATASETS = ("ten_rows", "five_predictors")
# Each public file maps to its training row count. None selects every row.
PUBLIC_FILES = {
    "odata_1997.txt": REFERENCE_ROW_COUNT,
    "phones.csv": None,
    "hills.csv": None,
    "twitter_flash_crash.csv": None,
}


def estimate_with_gpoutlier(X: Array, y: Array, noise: str, seed: int) -> tuple[float, float]:
    """Return the log evidence and its standard error."""
    result = gpoutlier.evidence(X, y, preset="neal", noise=noise, seed=seed, progressbar=False)
    return result.log_evidence, result.standard_error


def estimate_with_smc(X: Array, y: Array, noise: str, seed: int) -> tuple[float, float]:
    """Return the log evidence and its standard error from PyMC's sequential Monte Carlo."""
    idata = pm.sample_smc(
        model=gpoutlier.build_model(X, y, preset="neal", noise=noise),
        chains=SMC_CHAIN_COUNT,
        cores=SMC_CHAIN_COUNT,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
    )
    # Chains can differ in their stage count, and the estimate is the last value that is not NaN.
    chains = idata.sample_stats["log_marginal_likelihood"].values.reshape(SMC_CHAIN_COUNT, -1)
    stage_values = [np.hstack(list(chain)).astype(float) for chain in chains]
    estimates = np.array([values[~np.isnan(values)][-1] for values in stage_values])
    log_evidence = logsumexp(estimates) - np.log(SMC_CHAIN_COUNT)
    return log_evidence, estimates.std(ddof=1) / np.sqrt(SMC_CHAIN_COUNT)


def compare_evidence(data_directory: Path, seed: int) -> Iterator[dict[str, object]]:
    references = json.loads((data_directory / "reference/posteriors.json").read_text())
    for name, reference in references.items():
        table = np.loadtxt(next(data_directory.glob(f"*/{name}.txt")))[:REFERENCE_ROW_COUNT]
        expected_values = {"outlier": reference["log_evidence"]}
        if "log_evidence_gaussian_noise" in reference:
            expected_values["gaussian"] = reference["log_evidence_gaussian_noise"]
        estimators = {"gpoutlier": estimate_with_gpoutlier}
        if name in SMC_DATASETS:
            estimators["smc"] = estimate_with_smc
        for noise, expected in expected_values.items():
            for method, estimate in estimators.items():
                start_time = time.perf_counter()
                log_evidence, standard_error = estimate(table[:, :-1], table[:, -1], noise, seed)
                yield {
                    "data": name,
                    "noise": noise,
                    "method": method,
                    "off_by": log_evidence - expected,
                    "se": standard_error,
                    "s": time.perf_counter() - start_time,
                }


def detect_outliers(data_directory: Path, seed: int) -> Iterator[dict[str, object]]:
    for name, training_row_count in PUBLIC_FILES.items():
        table = read_table(data_directory / "public" / name)
        roles = assign_column_roles(table)
        training = table.frame.iloc[:training_row_count]
        test = table.frame.iloc[len(training) :]
        X = training[list(roles.predictors)]
        fit = gpoutlier.fit(X, training[roles.target], seed=seed, progressbar=False)
        yield {
            "data": name,
            "flagged": format_row_ranges(np.flatnonzero(fit.outlier_probability > fit.cutoff)),
            "converged": fit.converged,
            "test_mse": ((fit.predict(test)["mean"] - test[roles.target]) ** 2).mean(),
        }


def main() -> None:
    arguments = build_parser(__doc__, requires_data=True).parse_args()
    outliers = pd.DataFrame(detect_outliers(arguments.data, arguments.seed))
    report_table(outliers, arguments.out, "public")
    evidence = pd.DataFrame(compare_evidence(arguments.data, arguments.seed))
    report_table(evidence, arguments.out, "evidence")


if __name__ == "__main__":
    main()
