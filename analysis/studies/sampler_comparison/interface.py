"""`gpoutlier.compare_samplers`: the sampler comparison for data in memory."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from gpoutlier.analysis.inference.sampling_options import build_sampling_options
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.results.diagnostics import ConvergenceWarning
from gpoutlier.analysis.studies.sampler_comparison.study import (
    prepare_comparison,
    run_prepared_comparison,
    select_samplers,
)
from gpoutlier.custom_steps.sampler_names import DEFAULT_CONFIDENCE, DEFAULT_THRESHOLD
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.validation import require_count


class SamplerResults(NamedTuple):
    """The contents of samplers.csv, and each sampler's ArviZ tree by name."""

    table: pd.DataFrame
    traces: dict[str, xr.DataTree]


def compare_samplers(
    X: Any,
    y: Any,
    *,
    samplers: str | Sequence[str] | None = None,
    train: int | None = None,
    output_directory: str | PathLike[str] | None = None,
    categorical: Any = (),
    y_error: Any = None,
    preset: str = "neal",
    bend: bool = True,
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    cores: int | None = None,
    seed: int = 0,
    threshold: float = DEFAULT_THRESHOLD,
    confidence: float = DEFAULT_CONFIDENCE,
    progressbar: bool = True,
) -> SamplerResults:
    """Run several samplers on one posterior, and compare their efficiency and their answers.

    Parameters
    ----------
    X, y
        As for `fit`.
    samplers : str or sequence of str, optional
        The samplers' names. The default is all seven.
    train : int, optional
        The number of leading rows to fit. Predictions are scored on the others.
    output_directory : str or path-like, optional
        Where to write or replace report.html, samplers.csv and the traces. Each trace is written
        when its sampler ends, and a later call with the same data and options reuses it.
    preset : {"neal", "auto"}, default "neal"
        The priors and the preprocessing.
    seed : int, default 0
        The random seed of every sampler.
    categorical, y_error, bend, chains, draws, tune, cores, threshold, confidence, progressbar
        As for `fit`.

    Returns
    -------
    table : pandas.DataFrame
        One row for each sampler and quantity, with the most efficient sampler first.
    traces : dict of str to xarray.DataTree
        Each sampler's ArviZ tree, which `gpoutlier.Fit` accepts.

    Raises
    ------
    InputError
        If the data or an option cannot be used, or if a sampler fails.

    Warns
    -----
    ConvergenceWarning
        If a sampler has not converged.
    """
    if samplers is not None:
        samplers = [samplers] if isinstance(samplers, str) else list(samplers)
    names = select_samplers(samplers)
    sampling_options = build_sampling_options(
        chains=chains,
        draws=draws,
        tune=tune,
        cores=cores,
        seed=seed,
        threshold=threshold,
        confidence=confidence,
        progressbar=progressbar,
    )
    model_options = ModelOptions(preset=preset, bend=bend)
    dataset = build_dataset(X, y, categorical=categorical, y_error=y_error, preset=preset)
    row_count = len(dataset.y)
    if train is None:
        train = row_count
    require_count("train", train)
    if train > row_count:
        raise InputError(f"train asks for {train:,} rows, but X has only {row_count:,}.")
    problem = prepare_comparison(
        dataset.select_rows(slice(train)),
        dataset.select_rows(slice(train, None)),
        "Data",
        dataset.encoder.notes,
        model_options,
        sampling_options,
    )
    directory = None if output_directory is None else Path(output_directory)
    results = run_prepared_comparison(problem, names, directory)
    results.outcomes.raise_if_incomplete()
    fits = {name: trial.fit for name, trial in results.comparison.trials.items()}
    if unconverged := [name for name, fit in fits.items() if not fit.converged]:
        message = f"NOT CONVERGED, and so not ranked: {', '.join(unconverged)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return SamplerResults(results.comparison.table, {name: fit.idata for name, fit in fits.items()})
