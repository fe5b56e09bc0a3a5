"""Rank models on one data set, and write and print the results."""

from collections.abc import Sequence
from pathlib import Path

from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.model_selection.comparison import rank_models
from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.studies.model_comparison.report import build_report
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.models.options import ModelOptions

TABLE_FILE = "models.csv"
_PRINTED_COLUMNS = [
    "model",
    "log_evidence",
    "evidence_se",
    "elpd_loo",
    "loo_difference",
    "loo_difference_se",
]


def run_model_comparison(
    output_directory: Path,
    *,
    dataset: Dataset,
    source_name: str,
    column_descriptions: Sequence[str],
    noises: Sequence[str],
    kernels: Sequence[str],
    model_options: ModelOptions,
    sampling_options: SamplingOptions,
) -> None:
    """Rank every combination of `noises` and `kernels`, and write models.csv and report.html."""
    print(*column_descriptions, sep="\n")
    with stage_directory(output_directory) as staging_directory:
        data = prepare_data(dataset, model_options)
        comparison = rank_models(data, noises, kernels, sampling_options)
        write_csv(comparison.table, staging_directory / TABLE_FILE)
        report = build_report(comparison, source_name, column_descriptions, len(data.fitted_rows))
        report.write(staging_directory / "report.html")
    print(format_table(comparison.table[_PRINTED_COLUMNS]))
    print(*comparison.notes, comparison.conclusion, sep="\n")
    print(f"Wrote {TABLE_FILE} and report.html to {output_directory}")
