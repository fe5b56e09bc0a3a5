"""Choosing each block's prior scale, which may be zero, from one Laplace approximation.

Near the mode the likelihood is Gaussian in the weights, so the evidence of any other prior scales
follows in closed form, with no further fit.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.inference.term_selection.pilot_fit import PilotFit
from gpoutlier.analysis.preprocessing.prepared_data import ModeGuess, PreparedData
from gpoutlier.models.array_types import Array
from gpoutlier.models.specification import NOISE_WEIGHTS, OFFSET_WEIGHTS, POWER
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN, NoiseBlock
from gpoutlier.models.terms.power_transform import POWER_PRIOR

_NOISE_MULTIPLIERS = (0.0, 0.3, 0.6, 1.0, 2.0)
_OFFSET_MULTIPLIERS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
_POWER_MULTIPLIERS = (0.0, 1.0)
_LOG_PRIOR_ODDS_AGAINST_BLOCK = 0.5
_COUNT_EXPONENT = 1.5  # the prior odds against a predictor's block grow as their number to this
_PASS_COUNT = 3


class _Choices(NamedTuple):
    multipliers: tuple[float, ...]
    log_prior_odds_against: float = _LOG_PRIOR_ODDS_AGAINST_BLOCK


def prune_terms(pilot: PilotFit) -> PreparedData:
    """Return the pilot's data with rescaled blocks, and without those that have no support."""
    extension = pilot.extension
    noise_count = len(extension.noise_blocks)
    blocks = (*extension.noise_blocks, *extension.offset_blocks)
    sizes = [block.size for block in blocks]
    choices = [_list_noise_choices(block, pilot) for block in extension.noise_blocks]
    choices += [_Choices(_OFFSET_MULTIPLIERS)] * len(extension.offset_blocks)
    if extension.transform:
        sizes.append(1)
        choices.append(_Choices(_POWER_MULTIPLIERS))
    if not sizes:
        return replace(pilot.data, mode_guesses=pilot.mode_guesses)
    multipliers = _select_multipliers(*_approximate_likelihood(pilot), sizes, choices)

    noise_multipliers = multipliers[:noise_count]
    offset_multipliers = multipliers[noise_count : len(blocks)]
    pruned = replace(
        extension,
        noise_blocks=_rescale_blocks(extension.noise_blocks, noise_multipliers),
        offset_blocks=_rescale_blocks(extension.offset_blocks, offset_multipliers),
        transform=extension.transform if multipliers[-1] else None,
    )
    guesses = []
    for values, is_outlier in pilot.mode_guesses:
        weights = {
            NOISE_WEIGHTS: _rescale_weights(
                values[NOISE_WEIGHTS], extension.noise_blocks, noise_multipliers
            ),
            OFFSET_WEIGHTS: _rescale_weights(
                values[OFFSET_WEIGHTS], extension.offset_blocks, offset_multipliers
            ),
        }
        guesses.append(ModeGuess(values | weights, is_outlier))
    data = pilot.data.with_extension(pruned, pilot.data.covariates.levels)
    return replace(data, mode_guesses=tuple(guesses))


def _list_noise_choices(block: NoiseBlock, pilot: PilotFit) -> _Choices:
    is_table = len(pilot.data.model_spec.curve_columns) > 1
    if block.column != LEVEL_COLUMN:
        # The prior expects less than one predictor to affect the noise, however many there are.
        log_count = math.log(pilot.data.model_spec.predictor_count)
        return _Choices(
            _NOISE_MULTIPLIERS[:-1] if is_table else _NOISE_MULTIPLIERS,
            _LOG_PRIOR_ODDS_AGAINST_BLOCK + _COUNT_EXPONENT * log_count,
        )
    # The level's block stands in for every predictor's that is removed.
    return _Choices(_NOISE_MULTIPLIERS[2 if pilot.extension.has_additive_terms else 0 :])


def _approximate_likelihood(pilot: PilotFit) -> tuple[Array, Array]:
    """Return the precision and the linear term of the likelihood of the standardized weights."""
    layout = pilot.posterior.sampled_layout
    indices = layout.get_indices(NOISE_WEIGHTS, OFFSET_WEIGHTS, POWER.name)
    is_power = np.isin(indices, layout.get_indices(POWER.name))
    prior_sd = np.where(is_power, POWER_PRIOR[1], 1.0)
    mean = (pilot.state.position[indices] - np.where(is_power, POWER_PRIOR[0], 0.0)) / prior_sd
    factor = pilot.modes.covariance_factors[0][indices] / prior_sd[:, None]
    variances, vectors = np.linalg.eigh(factor @ factor.T)
    precision = vectors / np.clip(variances, np.finfo(float).eps, 1.0) @ vectors.T
    return precision - np.eye(len(indices)), precision @ mean


def _select_multipliers(
    precision: Array, linear: Array, sizes: list[int], choices: list[_Choices]
) -> Array:
    """Maximize the evidence over one multiplier of each block's prior scale, block by block."""

    def compute_log_evidence(multipliers: Array) -> float:
        scales = np.repeat(multipliers, sizes)
        total = scales[:, None] * precision * scales + np.eye(len(scales))
        quadratic = (scales * linear) @ np.linalg.solve(total, scales * linear)
        penalty = np.dot([each.log_prior_odds_against for each in choices], multipliers > 0)
        return float(0.5 * (quadratic - np.linalg.slogdet(total)[1]) - penalty)

    multipliers = np.ones(len(sizes))
    for _ in range(_PASS_COUNT):
        for index in reversed(range(len(sizes))):
            is_block = np.arange(len(sizes)) == index
            trials = (np.where(is_block, each, multipliers) for each in choices[index].multipliers)
            multipliers = max(trials, key=compute_log_evidence)
    return multipliers


def _rescale_blocks[Block: NoiseBlock](
    blocks: tuple[Block, ...], multipliers: Array
) -> tuple[Block, ...]:
    pairs = zip(blocks, multipliers.tolist(), strict=True)
    return tuple(replace(block, scale=block.scale * factor) for block, factor in pairs if factor)


def _rescale_weights(weights: Array, blocks: tuple[NoiseBlock, ...], multipliers: Array) -> Array:
    factors = np.repeat(multipliers, np.array([block.size for block in blocks], dtype=int))
    return weights[factors > 0] / factors[factors > 0]
