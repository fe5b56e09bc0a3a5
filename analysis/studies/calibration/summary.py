"""The result tables of a calibration study, and its conclusion."""

from functools import cached_property

import numpy as np
import pandas as pd

from gpoutlier.analysis.studies.calibration.cases import TEST_ROW_COUNT
from gpoutlier.analysis.studies.calibration.replication import RANKED_DRAW_COUNT
from gpoutlier.analysis.studies.calibration.statistical_tests import (
    FAMILYWISE_ERROR_RATE,
    RankUniformityTest,
    RateComparison,
    ReplicationRecord,
    compute_coverage,
    compute_reliability,
)
from gpoutlier.models.array_types import Array

# Above this fraction of failures, the completed replications do not represent the prior.
MAX_FAILED_FRACTION = 0.01
_MAX_LISTED_CHECKS = 5
_CHECK_COLUMNS = ["case", "check", "quantity", *RateComparison._fields]


class CalibrationResult:
    """The checks on each case's replications. A failed replication has only the key "error"."""

    def __init__(self, records: dict[str, list[ReplicationRecord]]) -> None:
        self._records = records
        # Unconverged fits are included, because excluding difficult data sets would bias the
        # checks in the sampler's favor.
        self.completed_records = {
            case_name: [record for record in case_records if "error" not in record]
            for case_name, case_records in records.items()
        }

    def collect_ranks(self, case_name: str) -> dict[str, Array]:
        """Return each quantity's ranks over the completed replications of a case."""
        records = self.completed_records[case_name]
        names = records[0]["ranks"] if records else ()
        return {name: np.array([record["ranks"][name] for record in records]) for name in names}

    @cached_property
    def checks(self) -> pd.DataFrame:
        """A table with one row per statistical test."""
        rows = []
        for case_name, records in self.completed_records.items():
            if not records:
                continue
            uniformity_test = RankUniformityTest(len(records), RANKED_DRAW_COUNT)
            for name, ranks in self.collect_ranks(case_name).items():
                labels = {"case": case_name, "check": "ranks", "quantity": name}
                p_value = uniformity_test.compute_p_value(ranks)
                rows.append({**labels, "trials": len(ranks), "p_value": p_value})
            rate_checks = {
                "reliability": compute_reliability(records),
                "coverage": compute_coverage(records, TEST_ROW_COUNT),
            }
            for check, comparisons in rate_checks.items():
                for name, comparison in comparisons.items():
                    labels = {"case": case_name, "check": check, "quantity": name}
                    rows.append(labels | comparison._asdict())
        table = pd.DataFrame(rows, columns=_CHECK_COLUMNS)
        return table.assign(passed=table["p_value"] * len(table) > FAMILYWISE_ERROR_RATE)

    @property
    def significance_level(self) -> float:
        """The p-value at or below which one check fails."""
        return FAMILYWISE_ERROR_RATE / max(len(self.checks), 1)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A table with one row per case."""
        rows = []
        for case_name, records in self._records.items():
            completed = self.completed_records[case_name]
            checks = self.checks[self.checks["case"] == case_name]
            failed_count = len(records) - len(completed)
            if not checks["passed"].all():
                status = "failed"
            elif failed_count > MAX_FAILED_FRACTION * len(records):
                status = "inconclusive"
            else:
                status = "passed"
            rows.append(
                {
                    "case": case_name,
                    "replications": len(records),
                    "failed": failed_count,
                    "not_converged": sum(not record["converged"] for record in completed),
                    "checks": len(checks),
                    "checks_failed": int((~checks["passed"]).sum()),
                    "smallest_p": checks["p_value"].min(),
                    "verdict": status,
                }
            )
        return pd.DataFrame(rows)

    @property
    def has_passed(self) -> bool:
        return bool((self.summary["verdict"] == "passed").all())

    def format_conclusion(self) -> str:
        failed_checks = self.checks[~self.checks["passed"]]
        check_count = len(self.checks)
        if len(failed_checks):
            listed = failed_checks.sort_values("p_value").head(_MAX_LISTED_CHECKS).itertuples()
            names = "; ".join(f"{row.case} {row.check}, {row.quantity}" for row in listed)
            outcome = (
                f"FAILED: {len(failed_checks)} of {check_count} checks show miscalibration "
                f"({names})."
            )
        elif self.has_passed:
            outcome = f"Passed: none of {check_count} checks shows miscalibration."
        else:
            outcome = (
                f"INCONCLUSIVE: over {MAX_FAILED_FRACTION:.0%} of a case's replications gave no "
                "fit."
            )
        counts = self.summary[["replications", "failed", "not_converged"]].sum()
        return (
            f"{outcome} Of {counts['replications']:,} replications, {counts['failed']:,} gave no "
            f"fit, and {counts['not_converged']:,} did not converge but are counted in the checks."
        )

    def build_replication_table(self) -> pd.DataFrame:
        """Build a table with each replication's status, diagnostics, true values and ranks."""
        return pd.DataFrame(
            _build_replication_row(case_name, number, record)
            for case_name, records in self._records.items()
            for number, record in enumerate(records, 1)
        )


def _build_replication_row(
    case_name: str, number: int, record: ReplicationRecord
) -> dict[str, object]:
    if "error" in record:
        status = "failed"
    elif record["converged"]:
        status = "converged"
    else:
        status = "not converged"
    return {
        "case": case_name,
        "replication": number,
        "status": status,
        **{name: record.get(name, np.nan) for name in ("draws", "r_hat", "ess")},
        "error": record.get("error", ""),
        **{f"true_{name}": value for name, value in record.get("truth", {}).items()},
        **{f"rank_{name}": rank for name, rank in record.get("ranks", {}).items()},
    }
