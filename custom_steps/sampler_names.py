"""Sampler names and options. The command-line parser imports this module, so it avoids NumPy."""

import math
from numbers import Real

from gpoutlier.models.errors import InputError

CUSTOM_SAMPLERS = ("fast", "metropolis", "residual", "metropolis-refactor", "residual-refactor")
BASELINE_SAMPLERS = ("pymc-default", "nuts")
COMPARED_SAMPLERS = (*CUSTOM_SAMPLERS, *BASELINE_SAMPLERS)
SAMPLERS = (*COMPARED_SAMPLERS, "tmcmc")

# These are the defaults of the residual-guided proposal.
DEFAULT_THRESHOLD = 2.5
DEFAULT_CONFIDENCE = 0.9


def validate_residual_options(threshold: float, confidence: float) -> None:
    """Raise `InputError` unless `threshold` is positive and finite and 0 < `confidence` < 1."""
    if not (isinstance(threshold, Real) and 0 < threshold < math.inf):
        raise InputError(f"threshold must be a positive number, not {threshold!r}.")
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"confidence must lie strictly between 0 and 1, not {confidence!r}.")
