"""Check default fits of the synthetic inputs with known answers, on several seeds."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import build_parser, report_table

import gpoutlier

KINDS = ("tables", "series")
ERROR_COLUMN_SUFFIX = "_err"


def list_events(fit: gpoutlier.Fit) -> set[str]:
    """Return the fit's events in the notation of expected.csv."""
    return {f"{row.kind} {row.first_row}-{row.last_row}" for row in fit.events.itertuples()}


def check_file(directory: Path, expected: pd.Series, seed: int) -> dict[str, object]:
    frame = pd.read_csv(directory / expected["file"])
    *_, target = (name for name in frame if not name.endswith(ERROR_COLUMN_SUFFIX))
    start_time = time.perf_counter()
    fit = gpoutlier.fit(frame, target, cores=1, seed=seed, progressbar=False)
    seconds = time.perf_counter() - start_time
    flagged_rows = set(np.flatnonzero(fit.outlier_probability > fit.cutoff) + 1)
    outlier_rows = set(map(int, expected["outlier_rows"].split()))
    missed_count = len(outlier_rows - flagged_rows)
    false_count = len(flagged_rows - outlier_rows)
    has_event = not expected["events"] or expected["events"] in list_events(fit)
    has_passed = (
        missed_count <= int(expected["max_missed"])
        and false_count <= int(expected["max_false"])
        and has_event
        and fit.converged
    )
    print(f"{expected['file']}, seed {seed}: {'passed' if has_passed else 'FAILED'}", flush=True)
    return {
        "file": expected["file"],
        "seed": seed,
        "missed": missed_count,
        "max_missed": expected["max_missed"],
        "false": false_count,
        "max_false": expected["max_false"],
        "has_event": has_event,
        "converged": fit.converged,
        "seconds": seconds,
        "passed": has_passed,
    }


def main() -> None:
    parser = build_parser(__doc__, requires_data=True)
    parser.add_argument("--kind", choices=KINDS, help="default: both")
    parser.add_argument("--cases", nargs="+", help="file names without .csv; default: all")
    parser.add_argument("--seeds", type=int, default=5, help="the number of seeds from --seed")
    arguments = parser.parse_args()
    directory = arguments.data / "regressions"
    expectations = pd.read_csv(directory / "expected.csv", dtype=str, keep_default_na=False)
    kinds = [arguments.kind] if arguments.kind else KINDS
    records = [
        check_file(directory, expected, seed)
        for _, expected in expectations.iterrows()
        if (path := Path(expected["file"])).parent.name in kinds
        and (not arguments.cases or path.stem in arguments.cases)
        for seed in range(arguments.seed, arguments.seed + arguments.seeds)
    ]
    if not records:
        parser.error("--kind, --cases and --seeds select no fit.")
    table = pd.DataFrame(records)
    report_table(table, arguments.out, "_".join(["regressions", *kinds]))
    print(f"{table['passed'].sum()} of {len(table)} fits passed.")
    if failed_files := table.loc[~table["passed"], "file"].unique().tolist():
        sys.exit(f"Failed: {', '.join(failed_files)}")


if __name__ == "__main__":
    main()
