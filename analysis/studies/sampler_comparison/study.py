"""Run each sampler on one data set, and write and print the comparison."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.reporting.formatting import format_table
from gpoutlier.analysis.results.fit_notes import build_data_notes
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.studies.sampler_comparison import tables
from gpoutlier.analysis.studies.sampler_comparison.conclusions import Conclusion, build_conclusions
from gpoutlier.analysis.studies.sampler_comparison.metrics import SamplerComparison, SamplerTrial
from gpoutlier.analysis.studies.sampler_comparison.report import build_report
from gpoutlier.analysis.studies.sampler_comparison.trace_store import (
    REPORT_FILE,
    TABLE_FILE,
    TraceStore,
    format_trace_name,
)
from gpoutlier.analysis.tables.atomic_output import stage_directory
from gpoutlier.analysis.tables.csv_writer import write_csv
from gpoutlier.custom_steps.sampler_names import COMPARED_SAMPLERS, validate_residual_options
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.validation import require_choice

__all__ = [
    "TABLE_FILE",
    "prepare_comparison",
    "run_prepared_comparison",
    "run_sampler_comparison",
    "select_samplers",
]

logger = logging.getLogger(__name__)

_SCALABLE_SAMPLERS = frozenset({"fast", "metropolis", "residual"})
_LARGE_ROW_COUNT = 250


@dataclass
class TrialOutcomes:
    trials: list[SamplerTrial] = field(default_factory=list)
    failure_messages: list[str] = field(default_factory=list)
    is_interrupted: bool = False

    def raise_if_incomplete(self) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt
        if self.failure_messages:
            raise InputError(" ".join(self.failure_messages))


class ComparisonProblem(NamedTuple):
    data: PreparedData
    test_set: Dataset | None
    options: SamplingOptions
    description: list[str]


class ComparisonResults(NamedTuple):
    comparison: SamplerComparison
    conclusions: list[Conclusion]
    outcomes: TrialOutcomes
    directory: Path | None  # to which they were written


def select_samplers(names: list[str] | None) -> list[str]:
    """Validate `names` and remove duplicates. `None` selects every compared sampler."""
    if names == []:
        choices = ", ".join(COMPARED_SAMPLERS)
        raise InputError(f"The list of samplers names no sampler. Choose from: {choices}.")
    unique_names = dict.fromkeys(names or COMPARED_SAMPLERS)
    return [require_choice("sampler", name, COMPARED_SAMPLERS) for name in unique_names]


def run_sampler_comparison(
    output_directory: Path,
    *,
    training_set: Dataset,
    held_out_set: Dataset | None,
    source_name: str,
    column_descriptions: Sequence[str],
    samplers: Sequence[str],
    model_options: ModelOptions,
    sampling_options: SamplingOptions,
) -> None:
    """Compare `samplers` on `training_set`, and score them on the complete held-out rows.

    If a sampler fails or is interrupted, the finished trials are written before the exception is
    raised.
    """
    problem = prepare_comparison(
        training_set,
        held_out_set,
        source_name,
        column_descriptions,
        model_options,
        sampling_options,
    )
    print("\n".join(problem.description), flush=True)
    results = run_prepared_comparison(problem, samplers, output_directory)
    _print_results(results.comparison, results.conclusions)
    print(
        f"\nWrote {REPORT_FILE}, {TABLE_FILE} and a trace for each sampler to {results.directory}."
    )
    results.outcomes.raise_if_incomplete()


def prepare_comparison(
    training_set: Dataset,
    held_out_set: Dataset | None,
    source_name: str,
    column_descriptions: Sequence[str],
    model_options: ModelOptions,
    sampling_options: SamplingOptions,
) -> ComparisonProblem:
    """Prepare the one exact posterior that every sampler draws from."""
    validate_residual_options(sampling_options.threshold, sampling_options.confidence)
    data = prepare_data(training_set, replace(model_options, solver="dense")).with_fixed_events()
    test_set = _select_test_set(held_out_set, data)
    test_text = "there is no test set" if test_set is None else f"{len(test_set.y):,} for testing"
    description = [
        f"{source_name}: {len(training_set.y):,} rows for training; {test_text}.",
        *column_descriptions,
        *build_data_notes(data),
        f"Preset {model_options.preset}, seed {sampling_options.seed}.",
    ]
    return ComparisonProblem(data, test_set, sampling_options, list(dict.fromkeys(description)))


def run_prepared_comparison(
    problem: ComparisonProblem, samplers: Sequence[str], output_directory: Path | None
) -> ComparisonResults:
    """Return the results of the samplers that finish, or raise if none does."""
    if len(problem.data.response) > _LARGE_ROW_COUNT and not _SCALABLE_SAMPLERS.issuperset(
        samplers
    ):
        logger.info(
            "At this size the samplers that refactor, and the baseline ones, may take hours. "
            "Consider --train 100, or --samplers fast,metropolis,residual."
        )
    store = None if output_directory is None else TraceStore(output_directory, problem.data)
    # An unusable directory fails before the first sampler starts.
    with stage_directory(store.output_directory) if store else nullcontext():
        outcomes = _run_trials(problem, samplers, store)
    if not outcomes.trials:
        outcomes.raise_if_incomplete()
    comparison = SamplerComparison(outcomes.trials, problem.test_set)
    conclusions = [Conclusion(text, is_success=False) for text in outcomes.failure_messages]
    conclusions += build_conclusions(comparison)
    if store is None:
        return ComparisonResults(comparison, conclusions, outcomes, None)
    directory = store.working_directory if outcomes.failure_messages else store.output_directory
    with stage_directory(directory) as staging_directory:
        _write_results(staging_directory, comparison, problem.description, conclusions)
    if not outcomes.failure_messages:
        store.discard_incomplete_results()
    return ComparisonResults(comparison, conclusions, outcomes, directory)


def _select_test_set(dataset: Dataset | None, data: PreparedData) -> Dataset | None:
    """Return the complete rows of `dataset`, without the predictors that screening dropped."""
    if dataset is None:
        return None
    is_dropped = ~np.isin(dataset.predictor_names, data.dataset.predictor_names)
    if is_dropped.any():
        dataset = dataset.drop_predictors(np.flatnonzero(is_dropped))
    rows = np.flatnonzero(np.isfinite(dataset.y) & np.isfinite(dataset.X).all(axis=1))
    return dataset.select_rows(rows) if len(rows) else None


def _load_or_sample(data: PreparedData, options: SamplingOptions, store: TraceStore | None) -> Fit:
    if store and (fit := store.find_fit(options)):
        logger.info("Resuming: an earlier run finished this sampler, so its trace is reused.")
        return fit
    fit = fit_prepared_data(data, options)
    if store:
        store.save_fit(fit, options)
    return fit


def _run_trials(
    problem: ComparisonProblem, samplers: Sequence[str], store: TraceStore | None
) -> TrialOutcomes:
    outcomes = TrialOutcomes()
    for number, sampler in enumerate(samplers, 1):
        logger.info("\n[%d/%d] %s", number, len(samplers), sampler)
        try:
            fit = _load_or_sample(problem.data, replace(problem.options, sampler=sampler), store)
            outcomes.trials.append(SamplerTrial(sampler, fit))
            outcomes.is_interrupted = bool(fit.idata.attrs["interrupted"])
        except KeyboardInterrupt:
            outcomes.is_interrupted = True
        except Exception as error:  # One sampler's failure must not discard the other results.
            prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            message = f"{sampler} failed: {prefix}{str(error).rstrip('.')}."
            outcomes.failure_messages.append(message)
            logger.info("%s", message)
        if outcomes.is_interrupted:
            message = f"Interrupted during {sampler}."
            if skipped_samplers := samplers[number:]:
                message += f" Not run: {', '.join(skipped_samplers)}."
            outcomes.failure_messages.append(message)
            break
    return outcomes


def _write_results(
    directory: Path,
    comparison: SamplerComparison,
    description: list[str],
    conclusions: list[Conclusion],
) -> None:
    for name, trial in comparison.trials.items():
        trial.fit.save(directory / format_trace_name(name))
    write_csv(comparison.table, directory / TABLE_FILE)
    build_report(comparison, description, conclusions).write(directory / REPORT_FILE)


def _print_results(comparison: SamplerComparison, conclusions: list[Conclusion]) -> None:
    printed_tables = [tables.build_ranking_table(comparison), tables.build_time_table(comparison)]
    if comparison.has_test_set:
        printed_tables.append(tables.build_prediction_table(comparison))
    for table in printed_tables:
        print(f"\n{format_table(table)}")
    for conclusion in conclusions:
        print(f"\n{conclusion.text}")
