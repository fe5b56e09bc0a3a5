"""Construction of the PyMC step methods of each custom sampler."""

import pymc as pm

from gpoutlier.custom_steps.pymc_adapter.base_step import TransitionStep
from gpoutlier.custom_steps.pymc_adapter.state_cache import StateCache
from gpoutlier.custom_steps.pymc_adapter.step_methods import (
    FastStep,
    FlipStep,
    JointStep,
    ResidualStep,
    ScaleStep,
    ShiftStep,
    UnivariateStep,
    find_indicator_variables,
    find_parameter_variables,
)
from gpoutlier.custom_steps.sampler_names import (
    CUSTOM_SAMPLERS,
    DEFAULT_CONFIDENCE,
    DEFAULT_THRESHOLD,
)
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.model_inspection import (
    find_processes,
    get_latent_owner,
    get_single_process,
)
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.validation import require_choice

_SAMPLERS_FOR_ANY_NOISE = ("fast", "metropolis")


def steps(
    sampler: str = "fast",
    *,
    model: pm.Model | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    confidence: float = DEFAULT_CONFIDENCE,
) -> list[TransitionStep]:
    """Create the step methods for `pm.sample(step=...)` on a model with an `OutlierGP`.

    The steps sample the indicators or scales of every `OutlierGP`, and every continuous variable.
    PyMC assigns a step to any other variable.

    Parameters
    ----------
    sampler : str, default "fast"
        One of "fast", "metropolis", "residual", "metropolis-refactor" and "residual-refactor".
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    threshold : float, default 2.5
        The residual samplers favor an outlier where |residual| > threshold·σ₀.
    confidence : float, default 0.9
        The probability with which the residual samplers propose the favored value.

    Returns
    -------
    list of pymc.step_methods.BlockedStep
        The step methods, in the order in which they run.

    Raises
    ------
    InputError
        If an option is invalid, the model has no observed `OutlierGP`, `sampler` does not support
        its noise model, or indicators are used other than as the `outliers` of one `OutlierGP`.
    """
    require_choice("sampler", sampler, CUSTOM_SAMPLERS)
    model = pm.modelcontext(model)
    # Both lookups raise an InputError that states why the model is not supported.
    for indicators in find_indicator_variables(model):
        get_latent_owner(model, indicators)
    processes = find_processes(model) or [get_single_process(model)]

    parameters = find_parameter_variables(model)
    refactor = sampler.endswith("-refactor")
    caches = [StateCache(model, parts, parameters, dense=refactor) for parts in processes]
    parameter_step: TransitionStep | None = None
    if parameters:
        parameter_step = _create_parameter_step(sampler, caches[0])
    if isinstance(parameter_step, FastStep):
        caches = caches[1:]  # That step also sweeps the first process.

    methods = [
        _create_sweep_step(sampler, cache, refactor, threshold, confidence) for cache in caches
    ]
    # The parameters are updated last, so that the next sweep reuses their factorization.
    return _add_shift_step([each for each in (*methods, parameter_step) if each is not None])


def _add_shift_step(methods: list[TransitionStep]) -> list[TransitionStep]:
    """Sample a preset's shifts and runs, unless a user has added other discrete variables."""
    if not methods:
        return methods
    cache = methods[-1].state_cache
    variables = cache.posterior.fixed_layout.variables
    tags = [cache.posterior.model.values_to_rvs[variable].tag for variable in variables]
    if not tags or not all(hasattr(tag, "shift_windows") for tag in tags):
        return methods
    if windows := tags[0].shift_windows:
        return [*methods, ShiftStep(windows, cache)]
    methods[-1].vars += variables  # They are empty, but PyMC would compile a step for them.
    return methods


def _create_parameter_step(sampler: str, cache: StateCache) -> TransitionStep:
    if sampler != "fast":
        return UnivariateStep(state_cache=cache)
    if cache.posterior.noise_model.has_latent:
        return FastStep(cache)
    return JointStep(state_cache=cache)


def _create_sweep_step(
    sampler: str, cache: StateCache, refactor: bool, threshold: float, confidence: float
) -> TransitionStep | None:
    noise_model = cache.posterior.noise_model
    if isinstance(noise_model, OutlierMixtureNoise):
        if sampler.startswith("residual"):
            return ResidualStep(
                threshold=threshold, confidence=confidence, refactor=refactor, state_cache=cache
            )
        return FlipStep(refactor=refactor, runs=sampler == "fast", state_cache=cache)
    if sampler not in _SAMPLERS_FOR_ANY_NOISE:
        raise InputError(
            f"The {sampler} sampler needs outlier indicators, not {noise_model.name} noise."
        )
    return ScaleStep(state_cache=cache) if noise_model.has_latent else None
