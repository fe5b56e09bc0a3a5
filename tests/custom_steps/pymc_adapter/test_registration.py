"""A plain `pm.sample` must assign a correct step to the indicators."""

import subprocess
import sys

import pytest
from pymc.step_methods import STEP_METHODS

from gpoutlier.custom_steps.pymc_adapter.registration import (
    AutomaticIndicatorStep,
    register_step_methods,
)

# No process uses these indicators, so no sweep can sample them.
DISTRIBUTION_SCRIPT = """
from gpoutlier import OutlierIndicators
import pymc as pm
with pm.Model() as model:
    OutlierIndicators("o", 5)
[(step_class, variables)] = pm.sampling.mcmc.assign_step_methods(model)[1].items()
step = step_class(variables, model=model)
assert isinstance(step, pm.BinaryGibbsMetropolis), step
"""

PRESET_SCRIPT = """
import gpoutlier
import pymc as pm
model = gpoutlier.build_model(range(8), [0.1, 0.8, 0.4, 1.9, 2.1, 2.0, 1.0, 0.3])
assignments = pm.sampling.mcmc.assign_step_methods(model)[1]
assert "AutomaticIndicatorStep" in [step_class.__name__ for step_class in assignments], assignments
"""


def test_registration_is_idempotent():
    register_step_methods()
    register_step_methods()
    assert STEP_METHODS.count(AutomaticIndicatorStep) == 1


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(DISTRIBUTION_SCRIPT, id="distribution"),
        pytest.param(PRESET_SCRIPT, id="build_model"),
        pytest.param(
            DISTRIBUTION_SCRIPT.replace("from gpoutlier", "from gpoutlier.models.distributions"),
            id="module",
        ),
    ],
)
def test_every_entry_point_registers_step_in_new_process(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
