"""Registration of the step methods that `pm.sample` assigns to outlier indicators by default."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
from pymc.step_methods import STEP_METHODS, BlockedStep
from pymc.step_methods.compound import Competence, CompoundStep

from gpoutlier.custom_steps.pymc_adapter.step_methods import (
    FlipStep,
    find_swept_variables,
    is_indicator_variable,
)
from gpoutlier.models.array_types import Tensor
from gpoutlier.models.distributions import IndicatorGibbs


class AutomaticIndicatorStep(BlockedStep):
    """This factory returns `FlipStep` where a sweep is exact, and `IndicatorGibbs` elsewhere."""

    name = "outlier_automatic"

    def __new__(cls, vars: Sequence[Tensor], *, model: pm.Model, **options: Any) -> Any:
        swept_variables = find_swept_variables(model)
        methods = [
            FlipStep([variable], model=model)
            if variable in swept_variables
            else IndicatorGibbs([variable], model=model, **options)
            for variable in vars
        ]
        return methods[0] if len(methods) == 1 else CompoundStep(methods)

    @staticmethod
    def competence(var: Tensor, has_grad: bool) -> Competence:
        return Competence.IDEAL if is_indicator_variable(var) else Competence.INCOMPATIBLE


def register_step_methods() -> None:
    """Make `pm.sample` assign `AutomaticIndicatorStep` to indicators. Repeated calls do nothing.

    PyMC would otherwise assign `IndicatorGibbs`, which is exact but much slower.
    """
    if AutomaticIndicatorStep not in STEP_METHODS:
        STEP_METHODS.append(AutomaticIndicatorStep)
