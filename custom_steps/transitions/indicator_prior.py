"""The beta-binomial prior of the outlier indicators, in the forms that the samplers need.

`prior` holds the two parameters of the outlier rate's beta distribution.
"""

import math

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit_row


@jit_row
def compute_flip_log_odds(
    prior: Array, outlier_count: int, row_count: int, indicator: int
) -> float:
    """Return the log prior ratio of flipping one `indicator`, which `outlier_count` includes."""
    other_outliers = outlier_count - indicator
    outlier_odds = (prior[0] + other_outliers) / (prior[1] + row_count - 1 - other_outliers)
    return (1 - 2 * indicator) * math.log(outlier_odds)


def compute_rate_log_penalty(prior: Array, indicators: Array) -> float:
    """Return the log of the prior's factor (1 - rate)^(b - 1) at the posterior mean rate."""
    alpha, beta = prior
    rate = (alpha + indicators.sum()) / (alpha + beta + len(indicators))
    return (beta - 1.0) * math.log1p(-rate)
