"""Initial states in which some of a mode's outliers are ordinary rows.

A mode can mark a whole group of good rows as outliers, such as every row of one design. The curve
then ignores the group, so no single flip can return one of its rows.
"""

import math

import numpy as np

from gpoutlier.analysis.preprocessing.neighbors import NeighborIndex
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.presets import INLIER_NOISE_VARIABLES
from gpoutlier.models.solvers.neighborhoods import embed_inputs
from gpoutlier.models.state import State
from gpoutlier.models.terms.extension import OUTLIER_RATIO

_NEIGHBOR_COUNT = 5
_MIN_AGREEING_NEIGHBORS = 3
_MIN_GROUP_SIZE = 4


def readmit_majority(mode: State) -> State | None:
    """Return a state with no outliers and their noise, if most rows of `mode` are outliers."""
    if not isinstance(mode.posterior.noise_model, OutlierMixtureNoise) or mode.latent.mean() <= 0.5:
        return None
    position = mode.position.copy()
    indices = mode.posterior.sampled_layout.get_indices(*INLIER_NOISE_VARIABLES)
    position[indices] += math.log(OUTLIER_RATIO)
    return mode.posterior.create_state(position, np.zeros_like(mode.latent), mode.fixed)


def readmit_groups(data: PreparedData, mode: State) -> State | None:
    """Return `mode` without the outliers whose neighbors are outliers on the same side, if any.

    Neighbors are by the kernel's distance, and by each predictor alone. A series has initial
    states for its runs instead.
    """
    model_spec = data.model_spec
    is_table = model_spec.options.preset == "auto" and len(model_spec.kernel_columns) > 1
    if not (is_table and isinstance(model_spec.noise_model, OutlierMixtureNoise)):
        return None
    outlier_rows = np.flatnonzero(mode.latent)
    if len(outlier_rows) < _MIN_GROUP_SIZE:
        return None
    sides = mode.latent * np.sign(mode.factor.compute_leave_one_out()[0])
    rho = np.exp(model_spec.split_parameters(mode.terms.parameters)["log_rho"])
    spaces = [embed_inputs(model_spec.kernel_spec, data.inputs, rho)]
    spaces += [data.inputs[:, [column]] for column in model_spec.kernel_columns]
    latent = mode.latent.copy()
    for points in spaces:
        neighbors = NeighborIndex(points, ()).find_others(outlier_rows, _NEIGHBOR_COUNT)
        agreeing_counts = (sides[neighbors] == sides[outlier_rows, None]).sum(axis=1)
        if (
            len(group := outlier_rows[agreeing_counts >= _MIN_AGREEING_NEIGHBORS])
            >= _MIN_GROUP_SIZE
        ):
            latent[group] = 0
    if np.array_equal(latent, mode.latent):
        return None
    return mode.posterior.create_state(mode.position, latent, mode.fixed)
