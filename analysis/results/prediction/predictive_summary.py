"""Averaging predictive distributions over posterior draws."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from gpoutlier.analysis.preprocessing.response_bounds import ResponseBounds
from gpoutlier.analysis.preprocessing.transforms import Scaling
from gpoutlier.analysis.results.prediction.transformed_mixture import TransformedMixture
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import VarianceMixture, score_rows
from gpoutlier.models.numerics.jit import jit
from gpoutlier.models.terms.power_transform import PowerTransform

PREDICTION_DRAWS = 128
MOMENT_COLUMNS = ("mean", "sd", "lower", "upper")
SCORE_COLUMNS = ("log_density", "outlier_probability")

_TAIL_PROBABILITY = 0.025
_MIN_TAIL = 1e-4
_FLOOR_QUANTILE = 0.1
_MAX_NEWTON_STEPS = 60
_PROBABILITY_TOLERANCE = 1e-4
_MAX_RESPONSE = 1e100  # so that its square is finite


class DrawPrediction(NamedTuple):
    """One posterior draw's predictive distribution at the new rows, in the model's units."""

    mean: Array
    function_variance: Array
    base_variance: Array
    variance_increment: Array
    inlier_multiplier: float
    mixture: VarianceMixture
    power: float = 1.0


class ResponseModel(NamedTuple):
    """How values of the Gaussian process become responses at the new rows."""

    scaling: Scaling
    transform: PowerTransform | None
    bounds: ResponseBounds
    hurdle_probability: Array
    has_probability_floor: bool = False


def select_evenly_spaced(count: int, max_count: int) -> Array:
    """Return up to `max_count` evenly spaced indices below `count`."""
    if count <= max_count:
        return np.arange(count)
    return ((np.arange(max_count) + 0.5) * count / max_count).astype(int)


def summarize_predictions(
    draws: Iterable[DrawPrediction], response_model: ResponseModel, y: Array | None = None
) -> dict[str, Array]:
    """Return the columns of a prediction, in the user's units."""
    scaling, transform, bounds, hurdle_probability, has_probability_floor = response_model
    response = None
    if y is not None:
        with np.errstate(over="ignore"):
            response = np.clip(scaling.transform_response(y), -_MAX_RESPONSE, _MAX_RESPONSE)
        limits = np.array([bounds.lower, bounds.upper])
        clipped = np.clip(response, *scaling.transform_response(limits))
        is_beyond = (y < bounds.lower) | (y > bounds.upper)
    mean_rows = []
    variance_rows = []
    powers = []
    scores = []
    for draw in draws:
        powers.append([draw.power])
        mean_rows.append(draw.mean)
        variance_rows.append(
            draw.function_variance
            + draw.base_variance
            + draw.inlier_multiplier * draw.variance_increment
        )
        if response is not None:
            density, probability = _score_response(draw, response, transform)
            if is_beyond.any():
                # However uncertain the curve is, only noise can carry a reading beyond a bound.
                limit = transform.apply(clipped, draw.power)[0] if transform else clipped
                at_bound = draw._replace(mean=limit, function_variance=np.zeros(len(limit)))
                bound_probability = _score_response(at_bound, response, transform)[1]
                probability = np.maximum(probability, is_beyond * bound_probability)
            scores.append((density, probability))
    means = np.array(mean_rows)
    variances = np.array(variance_rows)
    del mean_rows, variance_rows

    tails = _compute_tail_probabilities(bounds, hurdle_probability)
    if transform is None:
        mean, sd = _compute_moments(means, variances, scaling)
        interval = _compute_mixture_quantiles(means, variances, tails, -ndtri(tails))
    else:
        mixture = TransformedMixture(transform, np.array(powers), means, np.sqrt(variances))
        mean, sd = mixture.compute_moments()
        mean = scaling.inverse_transform_response(mean)
        sd *= scaling.y_scale
        interval = _compute_mixture_quantiles(
            *mixture.convert_to_common_power(), tails, -ndtri(tails)
        )
        interval = transform.invert(interval, mixture.common_power)
    lower, upper = scaling.inverse_transform_response(interval)
    columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
    if y is not None:
        densities, probabilities = np.moveaxis(np.array(scores), 1, 0)
        mean_density = logsumexp(densities, axis=0) - math.log(len(densities))
        columns["log_density"] = mean_density + scaling.compute_log_jacobian(y)
        # Conditioning on the new value reweights each draw by its predictive density.
        weights = np.exp(densities - densities.max(axis=0))
        probability = (weights * probabilities).sum(axis=0) / weights.sum(axis=0)
        if has_probability_floor:
            # A few draws with a very wide forecast must not excuse a value that the others reject.
            floor = np.sort(probabilities, axis=0)[int(_FLOOR_QUANTILE * len(probabilities))]
            probability = np.maximum(probability, floor)
        columns["outlier_probability"] = probability
    _apply_bounds(columns, bounds, hurdle_probability, y)
    return columns


def _score_response(
    draw: DrawPrediction, response: Array, transform: PowerTransform | None
) -> tuple[Array, Array]:
    """Return the log density in the scaled response's units, and the outlier probability."""
    log_jacobian: Array | float = 0.0
    if transform is not None:
        response, log_jacobian = transform.apply(response, draw.power)
    noise = draw.base_variance, draw.variance_increment
    scores = score_rows(draw.mixture, response - draw.mean, draw.function_variance, *noise)
    return scores.log_density + log_jacobian, scores.outlier_probability


def _compute_tail_probabilities(bounds: ResponseBounds, hurdle_probability: Array) -> Array:
    """Return the mass of the continuous part below the interval, and above it."""
    tails = np.full((2, len(hurdle_probability)), _TAIL_PROBABILITY)
    tails[0 if bounds.hurdle == bounds.lower else 1] -= hurdle_probability
    return np.clip(tails / (1.0 - hurdle_probability), _MIN_TAIL, 1.0 - _MIN_TAIL)


def _apply_bounds(
    columns: dict[str, Array], bounds: ResponseBounds, probability: Array, y: Array | None
) -> None:
    """Clip the predictions, and mix in the hurdle's point mass, which has `probability`."""
    for name in ("mean", "lower", "upper"):
        columns[name] = np.clip(columns[name], bounds.lower, bounds.upper)
    if bounds.hurdle is None:
        return
    distance = columns["mean"] - bounds.hurdle
    columns["mean"] -= probability * distance
    columns["sd"] = np.sqrt((1.0 - probability) * (columns["sd"] ** 2 + probability * distance**2))
    near, far = ("lower", "upper") if bounds.hurdle == bounds.lower else ("upper", "lower")
    columns[near][probability >= _TAIL_PROBABILITY] = bounds.hurdle
    columns[far][probability >= 1.0 - _TAIL_PROBABILITY] = bounds.hurdle
    if y is not None:
        is_at_bound = y == bounds.hurdle
        off_bound_density = columns["log_density"] + np.log1p(-probability)
        columns["log_density"] = np.where(is_at_bound, np.log(probability), off_bound_density)
        columns["outlier_probability"][is_at_bound] = 0.0


def _compute_moments(means: Array, variances: Array, scaling: Scaling) -> tuple[Array, Array]:
    if not scaling.is_transformed:
        sd = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        return scaling.inverse_transform_response(means.mean(axis=0)), scaling.y_scale * sd
    # These are the moments of sinh(u) for a normal u.
    ratio = scaling.y_scale / scaling.asinh_scale
    center = scaling.y_center / scaling.asinh_scale + ratio * means
    variance = ratio**2 * variances
    with np.errstate(over="ignore", invalid="ignore"):
        draw_means = np.sinh(center) * np.exp(variance / 2.0)
        within = np.expm1(variance) * (np.exp(variance) * np.cosh(2.0 * center) + 1.0) / 2.0
        sd = np.sqrt(within.mean(axis=0) + draw_means.var(axis=0))
    mean = scaling.asinh_location + scaling.asinh_scale * draw_means.mean(axis=0)
    return mean, scaling.asinh_scale * sd


@jit
def _compute_mixture_quantiles(
    means: Array, variances: Array, tails: Array, normal_quantiles: Array
) -> Array:
    """Return the points with masses `tails` below and above, in each column's normal mixture.

    `normal_quantiles` are the standard normal's points, which bracket the Newton iteration.
    """
    draw_count, row_count = means.shape
    bounds = np.empty((2, row_count))
    centers = np.empty(draw_count)
    sds = np.empty(draw_count)
    for row in range(row_count):
        for side in range(2):
            sign = 2.0 * side - 1.0
            low = math.inf
            high = -math.inf
            point = 0.0
            for draw in range(draw_count):
                centers[draw] = sign * means[draw, row]
                sds[draw] = math.sqrt(variances[draw, row])
                quantile = centers[draw] + normal_quantiles[side, row] * sds[draw]
                low = min(low, quantile)
                high = max(high, quantile)
                point += quantile / draw_count
            for _ in range(_MAX_NEWTON_STEPS):
                excess = -tails[side, row] * draw_count
                density = 0.0
                for draw in range(draw_count):
                    z = (point - centers[draw]) / sds[draw]
                    excess += 0.5 * math.erfc(z / math.sqrt(2.0))
                    density += math.exp(-0.5 * z * z) / (sds[draw] * math.sqrt(2.0 * math.pi))
                if excess > 0.0:
                    low = point
                else:
                    high = point
                newton = point + excess / density
                point = newton if low <= newton <= high else 0.5 * (low + high)
                if abs(excess) < _PROBABILITY_TOLERANCE * draw_count:
                    break  # the step just taken squares this error
            bounds[side, row] = sign * point
    return bounds
