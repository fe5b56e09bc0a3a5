"""Replicates of a preset's fitted rows, for ArviZ's group `posterior_predictive`."""

import numpy as np
import xarray as xr

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.analysis.results.prediction.preset_draws import PresetDraws
from gpoutlier.models.errors import InputError


def draw_replicates(
    idata: xr.DataTree,
    data: PreparedData,
    max_draws: int | None,
    leave_one_out: bool,
    rng: np.random.Generator,
) -> xr.DataArray:
    """Draw from a saved fit, at the draws that have both latent variables and a log likelihood."""
    if data.blocks is not None:
        raise InputError(
            "New replicates need an exact fit. The group posterior_predictive of this approximate "
            "one already holds leave-one-out replicates."
        )
    source = PresetDraws(idata, data)
    stored = idata.children.get("thinned_posterior", idata["posterior"])
    labels = np.intersect1d(stored["draw"], idata["log_likelihood"]["draw"])
    labels = labels[select_evenly_spaced(len(labels), max_draws or len(labels))]
    indices = np.arange(source.draw_count).reshape(stored.sizes["chain"], -1)
    indices = indices[:, np.searchsorted(stored["draw"], labels)]
    values = [
        data.convert_to_user_units(
            source.draw_replicate(index, leave_one_out, rng), source.get_parameters(index)
        )
        for index in indices.ravel()
    ]
    template = idata["log_likelihood"]["y"].sel(draw=labels).drop_attrs()
    return template.copy(data=np.reshape(values, template.shape))
