"""Selecting the blocks of rows from which the terms are selected and the parameters sampled.

The blocks range from compact, which resolves the noise and short length scales, to spread over the
whole table, which resolves the amplitude and long length scales.
"""

from dataclasses import replace

import numpy as np

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.models.array_types import Array
from gpoutlier.models.solvers.neighborhoods import embed_inputs

NO_BLOCK = -1
BLOCK_SIZE = 128
_BLOCK_COUNT_RANGE = (6, 16)
_ROWS_PER_BLOCK = 1000
# Block i of m is drawn from the nearest BLOCK_SIZE·(n/BLOCK_SIZE)^((i/m)^this) rows to its center.
_EXTENT_EXPONENT = 3.0
_SELECTION_SEED = 0  # fixed, so that every seed fits the same model


def select_blocks(data: PreparedData, rho: Array | float) -> Array:
    """Return each given row's block. `rho` holds the inverse length scales of the distance."""
    points = embed_inputs(data.model_spec.kernel_spec, data.inputs, rho)
    row_count = len(points)
    block_count = int(np.clip(row_count // _ROWS_PER_BLOCK, *_BLOCK_COUNT_RANGE))
    block_size = min(BLOCK_SIZE, row_count // block_count)
    exponents = np.linspace(0.0, 1.0, block_count) ** _EXTENT_EXPONENT
    rng = np.random.default_rng(_SELECTION_SEED)
    labels = np.full(row_count, NO_BLOCK, dtype=np.int8)
    for block, exponent in enumerate(exponents):
        # The permutation breaks ties, which discrete predictors have, independently of row order.
        available = rng.permutation(np.flatnonzero(labels == NO_BLOCK))
        distances = ((points[available] - points[available[0]]) ** 2).sum(axis=1)
        extent = round(block_size * (row_count / block_size) ** exponent)
        nearest = available[np.argsort(distances, kind="stable")[:extent]]
        labels[rng.choice(nearest, block_size, replace=False)] = block
    # Without the extremes, σ₁ could be far too small for a rare gross outlier.
    extremes = np.array([data.response.argmin(), data.response.argmax()])
    labels[extremes[labels[extremes] == NO_BLOCK]] = block_count - 1
    blocks = np.full(len(data.status), NO_BLOCK, dtype=np.int8)
    blocks[data.fitted_rows] = labels
    return blocks


def restrict_to_blocks(data: PreparedData) -> PreparedData:
    """Return `data` with only the rows in a block fitted, or unchanged if it has no blocks."""
    if data.blocks is None:
        return data
    status = data.status.copy()
    status[(status == RowStatus.FITTED) & (data.blocks == NO_BLOCK)] = RowStatus.MISSING
    return replace(data, status=status)


def describe_blocks(data: PreparedData) -> str:
    assert data.blocks is not None
    labels = data.blocks[restrict_to_blocks(data).fitted_rows]
    return (
        f"{len(labels):,} of the {len(data.fitted_rows):,} rows, in {len(np.unique(labels))} "
        "independent blocks"
    )
