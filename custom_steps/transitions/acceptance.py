"""The Metropolis-Hastings decision, shared by every transition."""

import math

from gpoutlier.models.numerics.jit import jit


@jit
def accept_proposal(log_ratio: float, uniform: float) -> bool:
    """Return True with probability min(1, exp(log_ratio)), given a standard uniform draw.

    A `log_ratio` of NaN, which reports a failed evaluation, is a rejection.
    """
    return log_ratio >= 0.0 or uniform < math.exp(log_ratio)
