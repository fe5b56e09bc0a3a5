"""Inspection of a PyMC model's prior distributions and their transforms."""

import pymc as pm
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV

from gpoutlier.models.array_types import Tensor


def is_custom_distribution(variable: Tensor) -> bool:
    """Return whether `variable` is a `pm.CustomDist`, whose density need not be normalized."""
    return isinstance(variable.owner.op, CustomDistRV | CustomSymbolicDistRV)


def get_transform_name(model: pm.Model, variable: Tensor) -> str | None:
    return getattr(model.rvs_to_transforms[variable], "name", None)


def build_transformed_draw(model: pm.Model, value_variable: Tensor) -> Tensor:
    """Return the graph of a prior draw of `value_variable`, on the scale that is sampled."""
    variable = model.values_to_rvs[value_variable]
    transform = model.rvs_to_transforms[variable]
    return transform.forward(variable, *variable.owner.inputs) if transform else variable
