"""The statistical tests of calibration: rank uniformity, reliability and interval coverage."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from gpoutlier.models.array_types import Array

FAMILYWISE_ERROR_RATE = 0.01  # A Bonferroni correction divides it among a study's checks.
PARAMETER_LEVELS = (0.5, 0.8, 0.95)
PREDICTION_LEVEL = 0.95
PROBABILITY_BIN_EDGES = (0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_INTERVAL_LOWER_QUANTILE = 0.025
_INTERVAL_UPPER_QUANTILE = 0.975
_MIN_VARIANCE = 1e-300
_TIE_TOLERANCE = 1e-9
_BISECTION_STEP_COUNT = 20

type ReplicationRecord = dict[str, Any]


class RateComparison(NamedTuple):
    """An observed rate with its 95% confidence interval, tested against the expected rate."""

    trials: int
    expected: float
    observed: float
    lower: float
    upper: float
    p_value: float


def compare_rate(successes: Array, expected_successes: Array, trials: Array) -> RateComparison:
    """Test an observed rate against the expected one. Each array has one count per replication.

    With one trial per replication, this is the exact binomial test. Trials within a replication
    are correlated, so the counts are divided by the design effect: the ratio of the replications'
    variance to the binomial variance.
    """
    trial_count = int(trials.sum())
    expected_rate = expected_successes.sum() / trial_count
    observed_rate = successes.sum() / trial_count
    binomial_variance = max(trial_count * expected_rate * (1.0 - expected_rate), _MIN_VARIANCE)
    observed_variance = ((successes - expected_successes) ** 2).sum()
    design_effect = np.clip(observed_variance / binomial_variance, 1.0, trials.max())
    success_count = successes.sum() / design_effect
    failure_count = (trial_count - successes.sum()) / design_effect

    lower = 0.0
    upper_tail = 1.0
    if success_count > 0:
        lower = stats.beta.ppf(_INTERVAL_LOWER_QUANTILE, success_count, failure_count + 1)
        upper_tail = stats.beta.cdf(expected_rate, success_count, failure_count + 1)
    upper = 1.0
    lower_tail = 1.0
    if failure_count > 0:
        upper = stats.beta.ppf(_INTERVAL_UPPER_QUANTILE, success_count + 1, failure_count)
        lower_tail = stats.beta.sf(expected_rate, success_count + 1, failure_count)
    p_value = min(1.0, 2.0 * min(upper_tail, lower_tail))
    return RateComparison(trial_count, expected_rate, observed_rate, lower, upper, p_value)


def compute_reliability(records: list[ReplicationRecord]) -> dict[str, RateComparison]:
    """Compare the outlier rate with the mean outlier probability in each probability bin."""
    probabilities = np.array([record["outlier_probability"] for record in records])
    is_outlier = np.array([record["is_outlier"] for record in records], dtype=bool)
    bin_indices = np.digitize(probabilities, PROBABILITY_BIN_EDGES[1:-1])
    comparisons = {}
    for index in np.unique(bin_indices):
        is_in_bin = bin_indices == index
        name = f"{PROBABILITY_BIN_EDGES[index]:g} to {PROBABILITY_BIN_EDGES[index + 1]:g}"
        comparisons[name] = compare_rate(
            successes=np.count_nonzero(is_in_bin & is_outlier, axis=1),
            expected_successes=np.where(is_in_bin, probabilities, 0.0).sum(axis=1),
            trials=np.count_nonzero(is_in_bin, axis=1),
        )
    return comparisons


def compute_coverage(
    records: list[ReplicationRecord], test_row_count: int
) -> dict[str, RateComparison]:
    """Compare the coverage of parameter intervals and prediction intervals with their levels."""
    ones = np.ones(len(records))
    comparisons = {}
    for name in records[0]["quantiles"]:
        offsets = np.array([abs(record["quantiles"][name] - 0.5) for record in records])
        for level in PARAMETER_LEVELS:
            successes = (offsets < level / 2).astype(int)
            comparisons[f"{name} {level:.0%}"] = compare_rate(successes, level * ones, ones)
    covered_counts = np.array([record["covered_row_count"] for record in records])
    trials = test_row_count * ones
    comparisons[f"prediction {PREDICTION_LEVEL:.0%}"] = compare_rate(
        covered_counts, PREDICTION_LEVEL * trials, trials
    )
    return comparisons


class RankUniformityTest:
    """An exact test that ranks are uniform, simultaneous over their distribution function.

    The statistic is the smallest binomial tail probability among the cumulative rank counts.
    """

    def __init__(self, replication_count: int, draw_count: int) -> None:
        self._replication_count = replication_count
        self._draw_count = draw_count
        self.uniform_cdf = np.arange(1, draw_count + 1) / (draw_count + 1)
        counts = np.arange(replication_count + 1)
        probabilities = self.uniform_cdf[:, None]
        self._tail_probabilities = np.minimum(
            stats.binom.cdf(counts, replication_count, probabilities),
            stats.binom.sf(counts - 1, replication_count, probabilities),
        )

    def compute_cumulative_counts(self, ranks: Array) -> Array:
        return np.cumsum(np.bincount(ranks, minlength=self._draw_count + 1))[:-1]

    def compute_p_value(self, ranks: Array) -> float:
        counts = self.compute_cumulative_counts(ranks)
        statistic = self._tail_probabilities[np.arange(self._draw_count), counts].min()
        is_in_band = self._tail_probabilities > statistic * (1.0 + _TIE_TOLERANCE)
        return self._compute_exit_probability(is_in_band)

    def compute_band(self, alpha: float) -> tuple[Array, Array]:
        """Return the minimum and maximum cumulative counts that pass at level `alpha`."""
        log_lower = np.log(alpha / (2 * self._draw_count))
        log_upper = np.log(alpha)
        for _ in range(_BISECTION_STEP_COUNT):
            log_middle = (log_lower + log_upper) / 2.0
            is_in_band = self._tail_probabilities > np.exp(log_middle)
            if self._compute_exit_probability(is_in_band) > alpha:
                log_upper = log_middle
            else:
                log_lower = log_middle
        is_in_band = self._tail_probabilities > np.exp(log_lower)
        min_counts = is_in_band.argmax(axis=1)
        max_counts = self._replication_count - is_in_band[:, ::-1].argmax(axis=1)
        return min_counts, max_counts

    def _compute_exit_probability(self, is_in_band: Array) -> float:
        """Return the probability that uniform ranks have a cumulative count outside the band.

        Multinomial counts are independent Poisson counts conditioned on their total, so each
        cumulative count's distribution follows from the previous one by convolution.
        """
        total = self._replication_count
        counts = np.arange(total + 1)
        rate = total / (self._draw_count + 1)
        increment_pmf = np.trim_zeros(_compute_poisson_pmf(counts, rate), "b")
        pmf = np.ones(1)
        exit_probability = 0.0
        for bin_count, is_allowed in enumerate(is_in_band, 1):
            pmf = np.convolve(pmf, increment_pmf)[: total + 1]
            pmf = np.pad(pmf, (0, total + 1 - len(pmf)))
            remainder_pmf = _compute_poisson_pmf(total - counts, total - bin_count * rate)
            exit_probability += np.where(is_allowed, 0.0, pmf) @ remainder_pmf
            pmf = np.where(is_allowed, pmf, 0.0)
        return min(1.0, float(exit_probability / _compute_poisson_pmf(counts, total)[-1]))


def _compute_poisson_pmf(counts: Array, rate: float) -> Array:
    return np.exp(counts * np.log(rate) - rate - special.gammaln(counts + 1))
