"""The PyMC step methods for the latent variables and the continuous parameters."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
from pymc.util import get_value_vars_from_user_vars

from gpoutlier.custom_steps.adaptation.base import Adapter, FixedAdapter
from gpoutlier.custom_steps.adaptation.composite_adapter import CompositeAdapter
from gpoutlier.custom_steps.adaptation.step_size import UnivariateAdapter
from gpoutlier.custom_steps.pymc_adapter.base_step import TransitionStep, declare_scalar_stats
from gpoutlier.custom_steps.pymc_adapter.state_cache import StateCache
from gpoutlier.custom_steps.sampler_names import DEFAULT_CONFIDENCE, DEFAULT_THRESHOLD
from gpoutlier.custom_steps.transitions.base import (
    PARAMETER_STAT_NAMES,
    ROW_STAT_NAMES,
    SHIFT_STAT_NAMES,
)
from gpoutlier.custom_steps.transitions.latent_updates import (
    FlipAndRunSweep,
    FlipSweep,
    ResidualSweep,
    ScaleSweep,
    Sweep,
)
from gpoutlier.custom_steps.transitions.shift_update import ShiftTransition
from gpoutlier.models.array_types import Tensor
from gpoutlier.models.distributions import IndicatorsRV
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.model_inspection import find_processes, get_latent_owner
from gpoutlier.models.noise_models import NoiseModel, OutlierMixtureNoise, StudentTNoise
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.terms.step_events import ShiftWindow


class SweepStep(TransitionStep):
    """This is the base class of the steps that sample one vector of latent variables."""

    stats_dtypes_shapes = declare_scalar_stats(ROW_STAT_NAMES)
    _noise_model: NoiseModel = OutlierMixtureNoise()

    def __init__(
        self, vars: Any, sweep: Sweep, model: pm.Model | None, state_cache: StateCache | None
    ) -> None:
        if state_cache is None:
            model = pm.modelcontext(model)
            parts = get_latent_owner(model, self._select_variable(vars, model))
            state_cache = StateCache(model, parts, dense=sweep.refactor)
        if not isinstance(state_cache.posterior.noise_model, type(self._noise_model)):
            raise InputError(f"{type(self).__name__} is for {self._noise_model.name} noise only.")
        self._sweep = sweep
        super().__init__([state_cache.posterior.latent_variable], state_cache)

    def _create_adapter(self, posterior: Posterior) -> Adapter:
        return FixedAdapter(self._sweep)

    def _find_default_variables(self, model: pm.Model) -> list[Tensor]:
        return find_indicator_variables(model)

    def _select_variable(self, vars: Any, model: pm.Model) -> Tensor:
        if vars is None:
            variables = self._find_default_variables(model)
        else:
            value_variables = get_value_vars_from_user_vars(vars, model)
            variables = [model.values_to_rvs[variable] for variable in value_variables]
        if len(variables) != 1:
            raise InputError(
                f"{type(self).__name__} samples one variable, but found {len(variables)}. "
                "gpoutlier.steps() makes a step for each."
            )
        return variables[0]


class FlipStep(SweepStep):
    """A PyMC step method that proposes the opposite of each outlier indicator in turn.

    Parameters
    ----------
    vars : variable or list of one variable, optional
        The `OutlierIndicators` to sample. The default is the only one in the model.
    refactor : bool, default False
        If True, evaluate each proposal by a new factorization, not by a rank-one update.
    runs : bool, default True
        If True, add block proposals for adjacent outliers in a series. Ignored with `refactor`.
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    state_cache : StateCache, optional
        A cache shared with other steps, as `steps` supplies it. It replaces `vars` and `model`.

    Raises
    ------
    InputError
        If there is not exactly one variable to sample, or if it is used other than as the
        `outliers` of one `OutlierGP`.
    """

    name = "outlier_flip"

    def __init__(
        self,
        vars: Any = None,
        *,
        refactor: bool = False,
        runs: bool = True,
        model: pm.Model | None = None,
        state_cache: StateCache | None = None,
    ) -> None:
        sweep = FlipAndRunSweep() if runs and not refactor else FlipSweep(refactor)
        super().__init__(vars, sweep, model, state_cache)


class ResidualStep(SweepStep):
    """A PyMC step method that proposes each outlier indicator from the row's residual.

    Parameters
    ----------
    vars : variable or list of one variable, optional
        The `OutlierIndicators` to sample. The default is the only one in the model.
    threshold : float, default 2.5
        An indicator's favored value is 1 if |residual| > threshold·σ₀, and 0 otherwise.
    confidence : float, default 0.9
        The probability of proposing the favored value, strictly between 0 and 1.
    refactor : bool, default False
        If True, evaluate each proposal by a new factorization, not by a rank-one update.
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    state_cache : StateCache, optional
        A cache shared with other steps, as `steps` supplies it. It replaces `vars` and `model`.

    Raises
    ------
    InputError
        If `threshold` or `confidence` is out of range, if there is not exactly one variable to
        sample, or if it is used other than as the `outliers` of one `OutlierGP`.
    """

    name = "outlier_residual"

    def __init__(
        self,
        vars: Any = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        confidence: float = DEFAULT_CONFIDENCE,
        refactor: bool = False,
        model: pm.Model | None = None,
        state_cache: StateCache | None = None,
    ) -> None:
        super().__init__(vars, ResidualSweep(refactor, threshold, confidence), model, state_cache)


class ScaleStep(SweepStep):
    """A PyMC step method for the inverse-gamma scales that make the noise Student-t.

    Parameters
    ----------
    vars : variable or list of one variable, optional
        The scales to sample. The default is the only vector of scales in the model.
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    state_cache : StateCache, optional
        A cache shared with other steps, as `steps` supplies it. It replaces `vars` and `model`.

    Raises
    ------
    InputError
        If there is not exactly one variable to sample, or if it is used other than as the `scales`
        of one `OutlierGP`.
    """

    name = "outlier_scale"
    _noise_model = StudentTNoise()

    def __init__(
        self,
        vars: Any = None,
        *,
        model: pm.Model | None = None,
        state_cache: StateCache | None = None,
    ) -> None:
        super().__init__(vars, ScaleSweep(), model, state_cache)

    def _find_default_variables(self, model: pm.Model) -> list[Tensor]:
        return [
            parts.latent
            for parts in find_processes(model)
            if isinstance(parts.noise_model, StudentTNoise)
        ]


class ParameterStep(TransitionStep):
    """This is the base class of the steps that sample only continuous parameters."""

    stats_dtypes_shapes = declare_scalar_stats(PARAMETER_STAT_NAMES)

    def __init__(
        self,
        vars: Any = None,
        *,
        model: pm.Model | None = None,
        state_cache: StateCache | None = None,
    ) -> None:
        if state_cache is None:
            model = pm.modelcontext(model)
            parts = next(iter(find_processes(model)), None)
            state_cache = StateCache(model, parts, self._select_variables(vars, model))
        layout = state_cache.posterior.sampled_layout
        if layout.size == 0:
            raise InputError(f"{type(self).__name__} found no continuous variable to sample.")
        super().__init__(layout.variables, state_cache)

    def _select_variables(self, vars: Any, model: pm.Model) -> list[Tensor]:
        supported = find_parameter_variables(model)
        if vars is None:
            return supported
        variables = get_value_vars_from_user_vars(vars, model)
        unsupported = [variable.name for variable in variables if variable not in supported]
        if unsupported:
            raise InputError(f"{type(self).__name__} cannot sample {', '.join(unsupported)}.")
        return variables


class UnivariateStep(ParameterStep):
    """A PyMC step method that runs random-walk Metropolis on one coordinate at a time.

    The scale of each coordinate is tuned during warm-up.

    Parameters
    ----------
    vars : variable or list of variables, optional
        The continuous variables to sample. The default is all of them except Student-t scales.
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    state_cache : StateCache, optional
        A cache shared with other steps, as `steps` supplies it. It replaces `vars` and `model`.

    Raises
    ------
    InputError
        If there is no variable to sample, or if `vars` includes a discrete one or Student-t scales.
    """

    name = "outlier_univariate"

    def _create_adapter(self, posterior: Posterior) -> Adapter:
        return UnivariateAdapter(posterior.sampled_layout.size)


class JointStep(ParameterStep):
    """A PyMC step method that proposes all continuous variables together from a fitted mixture.

    The mixture is fitted during warm-up. If few of its proposals are accepted, the step adds
    Hamiltonian Monte Carlo or random-walk updates.

    Parameters
    ----------
    vars : variable or list of variables, optional
        The continuous variables to sample. The default is all of them except Student-t scales.
    model : pymc.Model, optional
        The default is the model of the enclosing context.
    state_cache : StateCache, optional
        A cache shared with other steps, as `steps` supplies it. It replaces `vars` and `model`.

    Raises
    ------
    InputError
        If there is no variable to sample, or if `vars` includes a discrete one or Student-t scales.
    """

    name = "outlier_joint"

    def _create_adapter(self, posterior: Posterior) -> Adapter:
        return CompositeAdapter(posterior, include_latent=False)


class FastStep(TransitionStep):
    """This step combines `JointStep` with the sweep, so that one proposal can update both."""

    name = "outlier_fast"
    stats_dtypes_shapes = declare_scalar_stats(PARAMETER_STAT_NAMES + ROW_STAT_NAMES)

    def __init__(self, state_cache: StateCache) -> None:
        posterior = state_cache.posterior
        variables = [posterior.latent_variable, *posterior.sampled_layout.variables]
        super().__init__(variables, state_cache)

    def _create_adapter(self, posterior: Posterior) -> Adapter:
        return CompositeAdapter(posterior)


class ShiftStep(TransitionStep):
    """This step samples the indicators of a preset's level shifts and runs."""

    name = "outlier_shift"
    stats_dtypes_shapes = declare_scalar_stats(SHIFT_STAT_NAMES)

    def __init__(self, windows: Sequence[ShiftWindow], state_cache: StateCache) -> None:
        self._transition = ShiftTransition(windows)
        super().__init__(state_cache.posterior.fixed_layout.variables, state_cache)

    def _create_adapter(self, posterior: Posterior) -> Adapter:
        return FixedAdapter(self._transition)


def is_indicator_variable(variable: Tensor) -> bool:
    return isinstance(variable.owner.op, IndicatorsRV)


def find_indicator_variables(model: pm.Model) -> list[Tensor]:
    return [variable for variable in model.free_RVs if is_indicator_variable(variable)]


def find_swept_variables(model: pm.Model) -> list[Tensor]:
    """Return the value variables that a sweep can sample exactly."""
    latents = [parts.latent for parts in find_processes(model)]
    return [model.rvs_to_values[latent] for latent in latents if latent is not None]


def find_parameter_variables(model: pm.Model) -> list[Tensor]:
    """Return the continuous value variables that no sweep samples."""
    swept_variables = find_swept_variables(model)
    return [variable for variable in model.continuous_value_vars if variable not in swept_variables]
