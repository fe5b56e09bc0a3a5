"""Model evidence by Transitional MCMC and bridge sampling, for presets and user models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pymc as pm

from gpoutlier.analysis.inference.evidence_estimation import (
    MIN_PARTICLES,
    Evidence,
    compute_default_particle_count,
    estimate_evidence,
)
from gpoutlier.analysis.inference.initialization import build_preset_posterior
from gpoutlier.analysis.inference.large_tables.approximate_fit import is_large_table
from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.inference.sampling_options import (
    SamplingOptions,
    build_sampling_options,
    limit_cores_by_memory,
)
from gpoutlier.analysis.preprocessing.dataset import Dataset, build_dataset
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.custom_steps.adaptation.transition_schedule import is_factorization_expensive
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.model_inspection import find_processes, get_single_process
from gpoutlier.models.noise_models import StudentTNoise
from gpoutlier.models.options import ModelOptions
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.validation import require_count

# Before a preset's bridge sampling, a pilot TMCMC run finds modes that the mode search may miss.
_PILOT_PARTICLE_FRACTION = 0.2
_MIN_PILOT_PARTICLES = 512
_MAX_PILOT_ROWS = 500
MAX_EVIDENCE_ROWS = 3000  # of a table that `fit` would approximate


def evidence(
    X: Any = None,
    y: Any = None,
    *,
    model: pm.Model | None = None,
    y_error: Any = None,
    categorical: Sequence[str | int] | None = None,
    preset: str = "auto",
    kernel: str | None = None,
    noise: str = "outlier",
    nu: float = 4.0,
    bend: bool = True,
    particles: int | None = None,
    cores: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
    mp_ctx: Any = None,
) -> Evidence:
    """Estimate the log marginal likelihood of the data under a model, in the response's units.

    Give `X` and `y` for a built-in model. Otherwise give a PyMC model: as the first argument, as
    `model`, or as the enclosing context.

    Parameters
    ----------
    X : array-like, DataFrame or pymc.Model, optional
        The predictors, as for `fit`, or a PyMC model.
    y : array-like or str, optional
        The response, or the name of its column in `X`.
    model : pymc.Model, optional
        A model whose priors can be drawn from, and whose variables are continuous except for an
        `OutlierGP`'s indicators. Its potentials count as likelihood.
    y_error, categorical, preset, kernel, noise, nu, bend
        The built-in model, as for `fit`.
    particles : int, optional
        The number of TMCMC particles, at least 256. The default depends on the cost of one.
    cores : int, optional
        The number of cores. The default is all available cores.
    seed : int, optional
        The random seed. The result depends on it, and not on `cores`.
    progressbar : bool, default True
        Whether to show progress in a terminal or a notebook.
    mp_ctx : str or multiprocessing context, optional
        Ignored, because workers do not depend on the start method.

    Returns
    -------
    Evidence
        `log_evidence` and its `standard_error`, and the numbers of TMCMC `stages` and `particles`.

    Raises
    ------
    InputError
        If the data or an option is invalid, or the model's evidence cannot be computed. It is
        never approximated, so a table with several predictors may have at most 3,000 rows.
    """
    options = build_sampling_options(cores=cores, seed=seed, progressbar=progressbar, mp_ctx=mp_ctx)
    if particles is not None:
        require_count("particles", particles, minimum=MIN_PARTICLES)
    if y is not None:
        model_options = ModelOptions(preset=preset, kernel=kernel, noise=noise, nu=nu, bend=bend)
        dataset = build_dataset(X, y, categorical=categorical, y_error=y_error, preset=preset)
        data = _prepare_exact_data(dataset, model_options, options.cores)
        return estimate_preset_evidence(data, options, particles)
    if model is None:
        model = X if X is not None else pm.Model.get_context(error_if_none=False)
    if not isinstance(model, pm.Model):
        raise InputError("evidence needs either X and y, or a PyMC model.")
    result, _ = estimate_evidence(_build_user_posterior(model), options, particles)
    return result


def estimate_preset_evidence(
    data: PreparedData,
    options: SamplingOptions,
    particle_count: int | None = None,
    particle_fraction: float = 1.0,
) -> Evidence:
    """Estimate a preset's evidence.

    `particle_fraction` scales the default `particle_count` where TMCMC is the only estimator.
    """
    data = data.with_fixed_events()
    options = limit_cores_by_memory(data, options)
    posterior = build_preset_posterior(data)
    if particle_count is None:
        particle_count = _select_particle_count(posterior, len(data.response), particle_fraction)
    result, _ = estimate_evidence(posterior, options, particle_count, data)
    return result


def _prepare_exact_data(dataset: Dataset, options: ModelOptions, cores: int) -> PreparedData:
    """Return the model that `fit` selects, with its exact likelihood."""
    if len(dataset.y) > MAX_EVIDENCE_ROWS:
        screened = screen_dataset(dataset, options)
        row_count = len(screened.fitted_rows)
        if row_count > MAX_EVIDENCE_ROWS and is_large_table(screened):
            raise InputError(
                f"evidence is exact, so its limit is {MAX_EVIDENCE_ROWS:,} rows with several "
                f"predictors, but there are {row_count:,}. compare_models ranks models on a table "
                "of any length."
            )
    return replace(prepare_data(dataset, options, cores), blocks=None)


def _select_particle_count(posterior: Posterior, row_count: int, fraction: float) -> int:
    if isinstance(posterior.noise_model, StudentTNoise):
        return compute_default_particle_count(posterior, fraction)
    if is_factorization_expensive(posterior) or row_count > _MAX_PILOT_ROWS:
        return 0
    return compute_default_particle_count(posterior, _PILOT_PARTICLE_FRACTION, _MIN_PILOT_PARTICLES)


def _build_user_posterior(model: pm.Model) -> Posterior:
    posterior = Posterior(model, get_single_process(model) if find_processes(model) else None)
    if names := [variable.name for variable in posterior.fixed_layout.variables]:
        raise InputError(f"evidence cannot sample the discrete variable(s) {', '.join(names)}.")
    if not posterior.sampled_layout.size:
        raise InputError("evidence needs a model with at least one continuous variable.")
    return posterior
