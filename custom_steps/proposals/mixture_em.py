"""Fitting of the independence proposal to draws, by expectation-maximization (EM)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.proposals.sinh_arcsinh import fit_warp, warp_points
from gpoutlier.custom_steps.proposals.student_t_mixture import (
    Component,
    Proposal,
    StudentTMixture,
    build_defensive_mixture,
    compute_moments,
)
from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import to_float_array

_MAX_FITTED_POINTS = 4000
_MIN_DISTINCT_POINTS = 8

# The auxiliary components share this weight, and each has at most a third of it.
_TOTAL_AUXILIARY_WEIGHT = 0.18
_MIN_AUXILIARY_DIVISOR = 3
_COVERAGE_TEST_POINTS = 50

_COMPONENT_COUNTS = (1, 2, 4, 8)
_ALWAYS_EXTENDED_COUNT = 2  # A worse score ends the selection only above this component count.
_SELECTION_ITERATIONS = 15
_FINAL_ITERATIONS = 4
# The draws are autocorrelated, so every third block of consecutive draws is held out.
_BLOCK_LENGTH = 20
_HELD_OUT_PERIOD = 3
_MIN_SELECTION_POINTS = 4 * _BLOCK_LENGTH
_MIN_POINTS_PER_DIMENSION = 6

_SHRINKAGE_POINTS_PER_DIMENSION = 2.0
_RELATIVE_JITTER = 1e-6
_MIN_COMPONENT_MASS = 1e-6
_MIN_SEED_WEIGHT = 1e-12


class AuxiliaryComponent(NamedTuple):
    """This is a normal approximation of a region that may have mass but no warm-up draws."""

    mean: Array
    covariance: Array


def fit_proposal(
    points: Array, rng: np.random.Generator, auxiliary_components: Sequence[AuxiliaryComponent] = ()
) -> Proposal | None:
    """Fit a mixture to autocorrelated draws. Return None if too few of them are distinct.

    Each auxiliary component that the fit does not cover is added with a small weight. These and
    the defensive component are not warped, because the warp is unreliable away from the draws.
    """
    stride = math.ceil(len(points) / _MAX_FITTED_POINTS)
    points = to_float_array(points[::stride])
    distinct_count = len(np.unique(points, axis=0))
    if distinct_count < _MIN_DISTINCT_POINTS or not _has_variation(points):
        return None
    warp = fit_warp(points, distinct_count)
    components = _select_components(warp_points(warp, points), distinct_count, rng)
    _, mean, covariance, _ = _run_em(points, np.ones((len(points), 1)), 1)[0]
    fitted = build_defensive_mixture(components, mean, covariance, warp, len(components))
    uncovered = _select_uncovered_components(fitted, auxiliary_components, rng)
    total_mean, total_covariance = compute_moments([Component(1.0, mean, covariance), *uncovered])
    mixture = build_defensive_mixture(
        components + uncovered, total_mean, total_covariance, warp, len(components)
    )
    return Proposal(mixture, mean, np.linalg.cholesky(covariance))


def _has_variation(points: Array) -> bool:
    return bool(np.all(np.ptp(points, axis=0) > 0))


def _select_uncovered_components(
    mixture: StudentTMixture, candidates: Sequence[AuxiliaryComponent], rng: np.random.Generator
) -> list[Component]:
    """Return the candidates whose weighted density exceeds `mixture`'s at most of their draws."""
    weight = _TOTAL_AUXILIARY_WEIGHT / max(len(candidates), _MIN_AUXILIARY_DIVISOR)
    uncovered = []
    for mean, covariance in candidates:
        component = Component(weight, mean, covariance)
        distribution = StudentTMixture([component])
        points = distribution.draw_points(rng, _COVERAGE_TEST_POINTS)
        log_ratios = distribution.evaluate_points(points)[0] - mixture.evaluate_points(points)[0]
        if np.median(log_ratios) > -math.log(weight):
            uncovered.append(component)
    return uncovered


def _select_components(
    points: Array, distinct_count: int, rng: np.random.Generator
) -> list[Component]:
    """Fit the number of components that maximizes the log density of held-out draws."""
    block_indices = np.arange(len(points)) // _BLOCK_LENGTH
    is_held_out = block_indices % _HELD_OUT_PERIOD == _HELD_OUT_PERIOD - 1
    training_points = points[~is_held_out]
    best_responsibilities = np.ones((len(points), 1))
    best_score = -math.inf
    for component_count in _COMPONENT_COUNTS:
        min_points = _MIN_POINTS_PER_DIMENSION * component_count * (points.shape[1] + 2)
        if distinct_count < max(_MIN_SELECTION_POINTS, min_points):
            break
        if not _has_variation(training_points):
            break
        assignments = _initialize_responsibilities(training_points, component_count, rng)
        components = _run_em(training_points, assignments, _SELECTION_ITERATIONS)
        log_densities, responsibilities = StudentTMixture(components).evaluate_points(points)
        score = log_densities[is_held_out].mean()
        if score > best_score:
            best_responsibilities = responsibilities
            best_score = score
        elif component_count > _ALWAYS_EXTENDED_COUNT:
            break
    return _run_em(points, best_responsibilities, _FINAL_ITERATIONS)


def _initialize_responsibilities(
    points: Array, component_count: int, rng: np.random.Generator
) -> Array:
    """Assign each point to the nearest of `component_count` seeds, chosen as in k-means++."""
    scaled = points / points.std(axis=0)
    distances = np.empty((component_count, len(points)))
    weights = np.ones(len(points))
    for component in range(component_count):
        seed = scaled[rng.choice(len(points), p=weights / weights.sum())]
        distances[component] = ((scaled - seed) ** 2).sum(axis=1)
        weights = distances[: component + 1].min(axis=0) + _MIN_SEED_WEIGHT
    return np.eye(component_count)[distances.argmin(axis=0)]


def _run_em(points: Array, responsibilities: Array, iteration_count: int) -> list[Component]:
    """Alternate M and E steps, starting and ending with an M step."""
    jitter = _RELATIVE_JITTER * np.diag(points.var(axis=0))
    components = _estimate_components(points, responsibilities, jitter)
    if len(components) > 1:
        for _ in range(iteration_count - 1):
            responsibilities = StudentTMixture(components).evaluate_points(points)[1]
            components = _estimate_components(points, responsibilities, jitter)
    return components


def _estimate_components(points: Array, responsibilities: Array, jitter: Array) -> list[Component]:
    """Run an M step that shrinks each covariance towards the pooled covariance."""
    point_count, size = points.shape
    masses = responsibilities.sum(axis=0) + _MIN_COMPONENT_MASS
    means = responsibilities.T @ points / masses[:, None]
    offsets = points[None] - means[:, None]
    scatters = (offsets * responsibilities.T[:, :, None]).transpose(0, 2, 1) @ offsets
    pooled = scatters.sum(axis=0) / point_count + jitter
    diagonal_weight = min(1.0, size / point_count)
    target = (1.0 - diagonal_weight) * pooled + diagonal_weight * np.diag(pooled.diagonal())
    prior_mass = _SHRINKAGE_POINTS_PER_DIMENSION * (size + 2)
    covariances = (scatters + prior_mass * target) / (masses + prior_mass)[:, None, None]
    return list(map(Component, masses / point_count, means, covariances, strict=True))
