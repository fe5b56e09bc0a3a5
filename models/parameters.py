"""Descriptions of the parameters that a fit records.

The trace, the stopping rule, the summary, the reports and calibration all iterate over these.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from gpoutlier.models.array_types import Array

PREDICTOR_DIM = "predictor"


class Unit(Enum):
    """How a parameter changes between the model's units and the user's."""

    RESPONSE = auto()  # the logarithm of a quantity in the units of the response
    INVERSE_PREDICTOR = auto()  # the logarithm of an inverse length scale
    NONE = auto()


@dataclass(frozen=True)
class ParameterSpec:
    name: str  # in the PyMC model and in the trace
    label: str  # of the quantity that `to_display_values` returns
    unit: Unit
    dims: tuple[str, ...] = ()  # at most one
    columns: tuple[int, ...] = ()  # along that dimension, the predictor of each element
    is_indicator: bool = False  # if so, it is recorded but has no summary or diagnostics

    @property
    def size(self) -> int:
        return len(self.columns) if self.dims else 1

    def to_display_values(self, draws: Array) -> Array:
        """Convert sampled values to the quantity that `label` names."""
        match self.unit:
            case Unit.RESPONSE:
                return np.exp(draws)
            case Unit.INVERSE_PREDICTOR:
                return np.exp(-draws)
            case Unit.NONE:
                return draws
