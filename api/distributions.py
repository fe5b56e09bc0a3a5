"""The PyMC distributions, with their step methods registered.

Without the registration, `pm.sample` assigns the indicators to `Metropolis`, which never changes
them. The distributions cannot register the steps, because `models` is below `custom_steps`.
"""

from gpoutlier.custom_steps.pymc_adapter.registration import register_step_methods
from gpoutlier.models.distributions import OutlierGP, OutlierIndicators

__all__ = ["OutlierGP", "OutlierIndicators"]

register_step_methods()
