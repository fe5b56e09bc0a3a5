"""Means over the replications of the study, with 95% intervals."""

import numpy as np
import pandas as pd
from scipy import stats

from gpoutlier.analysis.studies.proposal_efficiency.experiment import REFACTOR_SUFFIX

COST_SUFFIXES = {"O(1)": "", "a factorisation": REFACTOR_SUFFIX}
_ESTIMATE_COLUMNS = ["estimate", "lower", "upper"]
_GROWTH_POINT_COUNT = 3  # of the largest row counts, at which fixed overhead matters least


def summarize_efficiency(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the geometric mean of the ESS per second for each factor, value and sampler."""
    logs = runs.assign(sample=np.log(runs["ess_per_second"]))
    return np.exp(_estimate_means(logs, ["factor", "value", "sampler"])).reset_index()


def compare_proposals(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the residual proposal's efficiency over flipping's, paired by data set."""
    keys = ["factor", "value", "replication"]
    logs = np.log(runs.pivot_table("ess_per_second", keys, "sampler", sort=False))
    differences = {
        cost: logs[f"residual{suffix}"] - logs[f"metropolis{suffix}"]
        for cost, suffix in COST_SUFFIXES.items()
    }
    samples = pd.concat(differences, names=["cost"]).rename("sample").reset_index()
    table = np.exp(_estimate_means(samples, ["factor", "cost", "value"])).reset_index()
    conditions = [table["lower"] > 1, table["upper"] < 1]
    return table.assign(winner=np.select(conditions, ["residual", "flip"], "neither"))


def fit_cost_growth(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the exponents of power laws in the row count, each fitted within a replication."""
    runs = runs[runs["factor"] == "row_count"]
    runs = runs[runs["value"].isin(np.unique(runs["value"])[-_GROWTH_POINT_COUNT:])]
    records = []
    for (sampler, _), rows in runs.groupby(["sampler", "replication"], sort=False):
        costs = {
            "iteration": rows["seconds_per_iteration"],
            "effective draw": 1.0 / rows["ess_per_second"],
        }
        row_range = f"{rows['value'].min():,.0f} to {rows['value'].max():,.0f}"
        for name, cost in costs.items():
            exponent = stats.linregress(np.log(rows["value"]), np.log(cost)).slope
            records.append((name, sampler, row_range, exponent))
    keys = ["seconds per", "sampler", "rows"]
    return _estimate_means(pd.DataFrame(records, columns=[*keys, "sample"]), keys).reset_index()


def _estimate_means(samples: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return each group's mean of the column "sample", with its Student-t interval."""
    groups = samples.groupby(keys, sort=False)["sample"]
    mean = groups.mean()
    half_width = stats.t.ppf(0.975, groups.count() - 1) * groups.sem()
    return pd.concat([mean, mean - half_width, mean + half_width], axis=1, keys=_ESTIMATE_COLUMNS)
