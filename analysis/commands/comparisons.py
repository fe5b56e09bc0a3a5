"""`gpoutlier compare-models` and `compare-samplers`: their data, options and output directory."""

import argparse

from gpoutlier.analysis.commands.option_conversion import (
    extract_model_options,
    extract_sampling_options,
    read_input_table,
    report_unused_residual_options,
    split_table,
)
from gpoutlier.analysis.commands.output_directory import REPORT_FILE, claim_output_directory
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.analysis.studies.model_comparison import study as model_study
from gpoutlier.analysis.studies.proposal_efficiency import study as efficiency_study
from gpoutlier.analysis.studies.sampler_comparison import study as sampler_study
from gpoutlier.analysis.studies.synthetic_data import simulate_table
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import KERNELS, NOISES

_SIMULATED_TRAINING_ROW_COUNT = 100
_STUDY_OPTIONS = ("replications", "scheduler")
_TABLE_OPTIONS = ("target", "predictors", "categorical", "error", "train")
_RUN_OPTIONS = ("samplers", "chains", "draws", "tune", "threshold", "confidence")


def compare_models(arguments: argparse.Namespace) -> None:
    """Rank the models on the table DATA, or on simulated data."""
    if arguments.data:
        table = read_input_table(arguments.data, arguments)
    else:
        frame = simulate_table(
            _SIMULATED_TRAINING_ROW_COUNT, predictor_count=1, seed=arguments.seed
        )
        table = SourceTable(frame)
    split = split_table(table, arguments, arguments.train)
    dataset = split.build_dataset()
    descriptions = split.describe_columns() + split.select_new_notes(dataset.encoder.notes)
    file_names = [model_study.TABLE_FILE, REPORT_FILE]
    with claim_output_directory(arguments.out, file_names, arguments.data):
        model_study.run_model_comparison(
            arguments.out,
            dataset=dataset,
            source_name=split.source_name or "simulated data",
            column_descriptions=descriptions,
            noises=arguments.noises or NOISES,
            kernels=arguments.kernels or KERNELS,
            model_options=extract_model_options(arguments),
            sampling_options=extract_sampling_options(arguments),
        )


def compare_samplers(arguments: argparse.Namespace) -> None:
    """Rank the samplers on the table DATA, or on simulated data."""
    if arguments.study:
        _study_proposals(arguments)
        return
    _reject_options(arguments, _STUDY_OPTIONS, "needs --study")
    samplers = sampler_study.select_samplers(arguments.samplers)
    report_unused_residual_options(arguments, samplers)
    if arguments.data:
        table = read_input_table(arguments.data, arguments)
        training_row_count = arguments.train
    else:
        table = SourceTable(simulate_table(seed=arguments.seed))
        training_row_count = arguments.train or _SIMULATED_TRAINING_ROW_COUNT
    split = split_table(table, arguments, training_row_count)
    model_options = extract_model_options(arguments)
    training_set = split.build_dataset()
    # Screening drops constant predictors, which the held-out rows must not have either.
    encoder = screen_dataset(training_set, model_options).dataset.encoder
    held_out_set = None if split.held_out.empty else split.encode_held_out(encoder, split.held_out)
    file_names = [sampler_study.TABLE_FILE, REPORT_FILE, *(f"{name}.nc" for name in samplers)]
    with claim_output_directory(arguments.out, file_names, arguments.data):
        sampler_study.run_sampler_comparison(
            arguments.out,
            training_set=training_set,
            held_out_set=held_out_set,
            source_name=split.source_name or "Simulated data",
            column_descriptions=split.describe_columns() + split.select_new_notes(encoder.notes),
            samplers=samplers,
            model_options=model_options,
            sampling_options=extract_sampling_options(arguments),
        )


def _study_proposals(arguments: argparse.Namespace) -> None:
    if arguments.data or arguments.preset != "neal":
        raise InputError(
            "--study simulates its own data under preset neal. Omit DATA and --preset."
        )
    _reject_options(arguments, _TABLE_OPTIONS + _RUN_OPTIONS, "does not apply to --study")
    with claim_output_directory(arguments.out, [efficiency_study.TABLE_FILE, REPORT_FILE]):
        efficiency_study.run_efficiency_study(
            arguments.out,
            replication_count=arguments.replications,
            seed=arguments.seed,
            cores=arguments.cores,
            scheduler=arguments.scheduler,
        )


def _reject_options(arguments: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(arguments, name) is not None:
            raise InputError(f"--{name} {reason}.")
