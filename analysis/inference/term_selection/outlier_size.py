"""Selecting how much noisier than an ordinary row an outlier must be.

Outliers are either rare or large. A component that is both common and narrow would only describe
heavy tails, and flag the good rows in them.
"""

import numpy as np

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import OUTLIER_RATE_PRIOR
from gpoutlier.models.terms.extension import OUTLIER_RATIO, RARE_OUTLIER_RATIO

_MAX_RARE_RATE = OUTLIER_RATE_PRIOR[0] / sum(OUTLIER_RATE_PRIOR)
_MIN_GAIN = 2.0  # in log likelihood; normal errors almost never gain this much
_EM_ITERATIONS = 30
_MAX_ROWS = 20_000


def select_outlier_ratio(pilot: PilotFit) -> float:
    """Return the minimum σ₁/σ₀, which is lower if rare, small outliers fit the pilot's errors."""
    terms = pilot.state.terms
    stride = -(-len(pilot.errors) // _MAX_ROWS)
    variances = pilot.inlier_sds**2
    squares = (pilot.errors**2 / variances)[::stride]
    base, increment = (
        (each / variances)[::stride] for each in (terms.base_variance, terms.variance_increment)
    )
    log_likelihood, rate = _fit_mixture(squares, RARE_OUTLIER_RATIO**2 * base)
    rival = max(_fit_mixture(squares, each)[0] for each in (OUTLIER_RATIO**2 * base, increment))
    is_lower = rate <= _MAX_RARE_RATE and log_likelihood > rival + _MIN_GAIN
    return RARE_OUTLIER_RATIO if is_lower else OUTLIER_RATIO


def _fit_mixture(squares: Array, increments: Array) -> tuple[float, float]:
    """Fit a common scale and the outlier rate, and return the log likelihood and that rate.

    `squares` are of the standardized errors, whose variances are 1, or 1 + `increments`.
    """
    ratios = np.stack([np.ones(len(squares)), 1.0 + increments])
    rate, scale = _MAX_RARE_RATE, 1.0
    for _ in range(_EM_ITERATIONS):
        log_joint = -0.5 * (np.log(scale * ratios) + squares / (scale * ratios))
        log_joint += np.log([[1.0 - rate], [rate]])
        log_densities = np.logaddexp(*log_joint)
        weights = np.exp(log_joint - log_densities)
        rate = (weights[1].sum() + OUTLIER_RATE_PRIOR[0]) / (len(squares) + sum(OUTLIER_RATE_PRIOR))
        scale = (np.sum(weights * squares / ratios) + 1.0) / (len(squares) + 1)
    return float(log_densities.sum()), float(rate)
