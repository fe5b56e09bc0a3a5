"""Ranking noise models and kernels by evidence and by leave-one-out cross-validation."""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import arviz_stats
import pandas as pd
from arviz_stats.utils import ELPDData

from gpoutlier.analysis.inference.large_tables.block_selection import (
    describe_blocks,
    restrict_to_blocks,
)
from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.inference.sampling_options import (
    SamplingOptions,
    build_sampling_options,
    require_memory,
)
from gpoutlier.analysis.model_selection.evidence import estimate_preset_evidence
from gpoutlier.analysis.model_selection.loo import (
    MAX_REFITS,
    compute_refitted_loo,
    is_refit_expensive,
    run_nested_fit,
)
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.fit_notes import build_data_notes
from gpoutlier.models.errors import InputError
from gpoutlier.models.noise_models import GaussianNoise
from gpoutlier.models.options import KERNELS, NOISES, ModelOptions, parse_kernel_name
from gpoutlier.models.validation import require_choice

logger = logging.getLogger(__name__)

_STRONG_LOG_BAYES_FACTOR = 3.0  # About 20 to 1.
_WEAK_LOG_BAYES_FACTOR = 1.0  # About 3 to 1.
_STANDARD_ERROR_MARGIN = 2.0
_MAX_RELIABLE_EVIDENCE_ERROR = 1.0
_PARTICLE_FRACTION = 0.4  # A ranking needs less precision than a single estimate.
_MAX_EXPENSIVE_REFITS = 2
_LOO_COLUMN_NAMES = {
    "elpd": "elpd_loo",
    "se": "loo_se",
    "elpd_diff": "loo_difference",
    "dse": "loo_difference_se",
    "weight": "loo_weight",
}
_COLUMN_ORDER = [
    "model",
    "noise",
    "kernel",
    "log_evidence",
    "evidence_se",
    "evidence_difference",
    "loo_rank",
    *_LOO_COLUMN_NAMES.values(),
    "refitted_rows",
    "high_k_rows",
    "converged",
]


@dataclass(frozen=True)
class ModelComparison:
    """The result of `compare_models`.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each model, in descending order of log evidence.
    conclusion : str
        Whether the data need a robust noise model.
    notes : list of str
        The rows that were excluded, and the scores that are unreliable.
    """

    table: pd.DataFrame
    conclusion: str
    notes: list[str]


def compare_models(
    X: Any,
    y: Any,
    *,
    noises: Sequence[str] = NOISES,
    kernels: Sequence[str] = KERNELS,
    y_error: Any = None,
    categorical: Sequence[str | int] | None = None,
    preset: str = "auto",
    nu: float = 4.0,
    bend: bool = True,
    solver: str = "auto",
    cores: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
) -> ModelComparison:
    """Score every pair of noise model and kernel, on the same rows, by evidence and by PSIS-LOO.

    Parameters
    ----------
    X : array-like or DataFrame
        The predictors, as for `fit`.
    y : array-like or str
        The response, or the name of its column in `X`.
    noises : sequence of str, optional
        The noise models to compare. The default is all of them.
    kernels : sequence of str, optional
        The kernels to compare. The default is all of them.
    y_error, categorical, preset, nu, bend, solver
        The options that the models have in common, as for `fit`.
    cores : int, optional
        The number of cores. The default is all available cores.
    seed : int, optional
        The random seed. The result depends on it, and not on `cores`.
    progressbar : bool, default True
        Whether to show progress in a terminal or a notebook.

    Returns
    -------
    ModelComparison
        The ranked `table`, a `conclusion` on whether a robust model is needed, and `notes`.

    Raises
    ------
    InputError
        If the data or an option is invalid, or `noises` and `kernels` give fewer than two models.
    """
    options = build_sampling_options(cores=cores, seed=seed, progressbar=progressbar)
    model_options = ModelOptions(preset=preset, nu=nu, bend=bend, solver=solver)
    dataset = build_dataset(X, y, categorical=categorical, y_error=y_error, preset=preset)
    data = prepare_data(dataset, model_options, options.cores)
    return rank_models(data, noises, kernels, options)


def rank_models(
    data: PreparedData,
    noises: Sequence[str],
    kernels: Sequence[str],
    sampling_options: SamplingOptions,
) -> ModelComparison:
    """Fit and score each distinct pair of noise model and kernel on `data`."""
    noises = [require_choice("noise", noise, NOISES) for noise in _to_sequence(noises)]
    kernels = [parse_kernel_name(kernel) for kernel in _to_sequence(kernels)]
    candidates = {
        (noise, kernel): data.with_model(kernel, noise)
        for noise, kernel in product(noises, kernels)
    }
    if len(candidates) < 2:
        raise InputError("A comparison needs at least two models: name more noises or kernels.")
    for candidate in candidates.values():
        require_memory(candidate, sampling_options.sampler)
    records = []
    loo_results = {}
    for number, ((noise, kernel), candidate) in enumerate(candidates.items(), start=1):
        name = f"{noise}, {kernel}"
        logger.info(f"Model {number} of {len(candidates)}: {name}")
        scores, loo_results[name] = _score_model(candidate, sampling_options)
        records.append({"model": name, "noise": noise, "kernel": kernel, **scores})
    table = _build_ranking(pd.DataFrame(records), loo_results)
    notes = build_data_notes(data) + _list_caveats(table)
    if data.blocks is not None:
        notes.append(
            f"Approximate, for speed: the log evidence is that of {describe_blocks(data)}, and "
            'leave-one-out scores every row against nearby rows. The solver "dense" is exact.'
        )
    return ModelComparison(table, _format_conclusion(table, loo_results), notes)


def _to_sequence(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _score_model(data: PreparedData, options: SamplingOptions) -> tuple[dict[str, Any], ELPDData]:
    fit = run_nested_fit(data, options)
    max_refits = _MAX_EXPENSIVE_REFITS if is_refit_expensive(fit) else MAX_REFITS
    loo_result, refit_count = compute_refitted_loo(fit, options, max_refits)
    evidence = estimate_preset_evidence(
        restrict_to_blocks(data), options, particle_fraction=_PARTICLE_FRACTION
    )
    scores = {
        "log_evidence": evidence.log_evidence,
        "evidence_se": evidence.standard_error,
        "refitted_rows": refit_count,
        "high_k_rows": int((loo_result.pareto_k > loo_result.good_k).sum()),
        "converged": fit.converged,
    }
    return scores, loo_result


def _build_ranking(table: pd.DataFrame, loo_results: dict[str, ELPDData]) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The table counts the rows with a high k.
        loo_table = arviz_stats.compare(loo_results, round_to="none")
    loo_table = loo_table[list(_LOO_COLUMN_NAMES)].rename(columns=_LOO_COLUMN_NAMES)
    table = table.join(loo_table.astype(float), on="model")
    table["evidence_difference"] = table["log_evidence"] - table["log_evidence"].max()
    table["loo_rank"] = table["elpd_loo"].rank(ascending=False, method="min").astype(int)
    return table[_COLUMN_ORDER].sort_values("log_evidence", ascending=False, ignore_index=True)


def _format_conclusion(table: pd.DataFrame, loo_results: dict[str, ELPDData]) -> str:
    """Compare the best robust model with the best Gaussian one. `table` is sorted by evidence."""
    is_gaussian = table["noise"] == GaussianNoise().name
    if is_gaussian.all() or not is_gaussian.any():
        return (
            f"The evidence is highest for {table['model'][0]}. Whether a robust model is needed "
            "was not tested: that takes both Gaussian and robust noise."
        )
    robust = table[~is_gaussian].iloc[0]
    gaussian = table[is_gaussian].iloc[0]
    log_bayes_factor = robust["log_evidence"] - gaussian["log_evidence"]
    evidence_error = math.hypot(robust["evidence_se"], gaussian["evidence_se"])
    robust_densities = loo_results[robust["model"]].elpd_i
    row_differences = (robust_densities - loo_results[gaussian["model"]].elpd_i).values
    loo_difference = row_differences.sum()
    loo_error = math.sqrt(len(row_differences) * row_differences.var())
    margin = _STANDARD_ERROR_MARGIN * evidence_error
    if log_bayes_factor - margin > _STRONG_LOG_BAYES_FACTOR and loo_difference > 0.0:
        decision = "A robust model is needed"
    elif (
        log_bayes_factor + margin < -_WEAK_LOG_BAYES_FACTOR
        and loo_difference < _STANDARD_ERROR_MARGIN * loo_error
    ):
        decision = "A robust model is not needed"
    else:
        decision = "The data cannot tell whether a robust model is needed"
    return (
        f"{decision}: the best one ({robust['model']}) differs from the best with Gaussian noise "
        f"({gaussian['kernel']}) by {log_bayes_factor:+.2f} ± {evidence_error:.2f} in log evidence "
        f"and by {loo_difference:+.1f} ± {loo_error:.1f} in leave-one-out log density."
    )


def _list_caveats(table: pd.DataFrame) -> list[str]:
    is_imprecise = table["evidence_se"] > _MAX_RELIABLE_EVIDENCE_ERROR
    caveats = {
        "NOT CONVERGED, so the leave-one-out score is approximate": ~table["converged"],
        "Some rows still have a high Pareto-k": table["high_k_rows"] > 0,
        "The log evidence is imprecise, and probably too low": is_imprecise,
    }
    return [
        f"{caveat}: {'; '.join(table['model'][is_affected])}."
        for caveat, is_affected in caveats.items()
        if is_affected.any()
    ]
