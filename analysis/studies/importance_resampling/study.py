"""Run the importance resampling study, and write and print its results."""

from pathlib import Path

import numpy as np

from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.studies.importance_resampling.experiment import (
    ResamplingConfig,
    measure_convergence,
    measure_identity,
)
from gpoutlier.analysis.studies.importance_resampling.report import build_report
from gpoutlier.analysis.tables.atomic_output import stage_directory

DEFAULT_CONFIG = ResamplingConfig()


def run_resampling_study(
    output_directory: Path, seed: int, config: ResamplingConfig = DEFAULT_CONFIG
) -> None:
    """Write convergence.csv, identity.csv and report.html, and print both tables."""
    with stage_directory(output_directory) as staging_directory:
        rng = np.random.default_rng(seed)
        convergence = measure_convergence(config, rng)
        identity = measure_identity(config, rng)
        convergence.to_csv(staging_directory / "convergence.csv", index=False)
        identity.to_csv(staging_directory / "identity.csv", index=False)
        build_report(convergence, identity, config, rng).write(staging_directory / "report.html")
    print(f"Distance from the target as N grows\n{format_table(convergence)}\n")
    print(f"The mean of x² after resampling, and by weighting\n{format_table(identity)}")
    print(f"Report: {output_directory / 'report.html'}")
