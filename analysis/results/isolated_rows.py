"""Finding small groups of rows that lie too far from all others for those to check them."""

import numpy as np
import scipy  # which imports scipy.cluster only when it is used

from gpoutlier.analysis.results.prediction.preset_draws import PresetDraws
from gpoutlier.models.array_types import Array

_MIN_GAP = 0.5  # in scaled predictors
_MIN_GAP_RATIO = 3.0  # to the upper quartile of the distances between neighbors
_MAX_CLUSTER_FRACTION = 0.25
_MIN_MAIN_CLUSTER_FRACTION = 0.5
_MAX_CLUSTER_COUNT = 8
_MIN_SD_RATIO = 3.0
_IGNORED_VARIANCE_RATIO = 1e12


def find_isolated_rows(draws: PresetDraws, inputs: Array) -> Array:
    """Mark the clusters whose level the other rows predict far worse than a typical row's.

    `inputs` holds the fitted rows' scaled numeric predictors.
    """
    is_isolated = np.zeros(len(inputs), dtype=bool)
    groups = [rows for values in inputs.T if len(rows := _find_scattered_rows(values))]
    if not (clusters := _find_remote_clusters(inputs) + groups[:_MAX_CLUSTER_COUNT]):
        return is_isolated
    index = draws.draw_count // 2
    factor, solver_inputs = draws.factorize_draw(index)
    inlier_variances = np.zeros(len(inputs)) + solver_inputs.base_variance
    typical = np.median(factor.compute_leave_one_out()[1] + inlier_variances)
    for rows in clusters:
        multipliers = np.ones(len(inputs))
        multipliers[rows] = _IGNORED_VARIANCE_RATIO
        variances = draws.factorize_draw(index, multipliers)[0].compute_leave_one_out()[1][rows]
        reference = np.maximum(inlier_variances[rows], typical)
        is_isolated[rows] |= variances > _MIN_SD_RATIO**2 * reference
    return is_isolated


def _find_scattered_rows(values: Array) -> Array:
    """Return a few rows beyond the others in one predictor, unless they are levels of a design."""
    rows = np.concatenate([np.empty(0, dtype=int), *_find_remote_clusters(values[:, None])])
    is_few = len(rows) <= _MAX_CLUSTER_FRACTION * len(values)
    return rows if is_few and 2 * len(np.unique(values[rows])) > len(rows) else rows[:0]


def _find_remote_clusters(inputs: Array) -> list[Array]:
    """Return the rows of the smallest single-linkage clusters that a wide gap separates."""
    if inputs.shape[1] == 1:
        distinct, inverse = np.unique(inputs[:, 0], return_inverse=True)
        gaps = np.diff(distinct)
        labels = np.append(0, np.cumsum(gaps > _compute_gap_threshold(gaps)))[inverse]
    elif inputs.shape[1] > 1:
        tree = scipy.cluster.hierarchy.linkage(inputs, "single")
        threshold = _compute_gap_threshold(tree[tree[:, 2] > 0, 2])
        labels = scipy.cluster.hierarchy.fcluster(tree, threshold, "distance") - 1
    else:
        return []
    sizes = np.bincount(labels)
    if sizes.max() < _MIN_MAIN_CLUSTER_FRACTION * len(inputs):  # a design of separate groups
        return []
    small = [
        label for label in np.argsort(sizes) if sizes[label] <= _MAX_CLUSTER_FRACTION * len(inputs)
    ]
    return [np.flatnonzero(labels == label) for label in small[:_MAX_CLUSTER_COUNT]]


def _compute_gap_threshold(gaps: Array) -> float:
    typical = np.quantile(gaps, 0.75, method="lower") if len(gaps) else 0.0
    return max(_MIN_GAP, _MIN_GAP_RATIO * float(typical))
