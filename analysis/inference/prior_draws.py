"""Draws of a preset's parameters from their prior, for ArviZ's group `prior`."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import vectorize_graph

from gpoutlier.analysis.inference.initialization import build_data_model
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.trace_builder import build_parameter_group

_DRAW_COUNT = 1000


def draw_prior(data: PreparedData, rng: np.random.Generator) -> xr.Dataset:
    """The free parameters are independent, so each is drawn as one batch."""
    model = build_data_model(data)
    recorded = [model[spec.name] for spec in data.model_spec.recorded_specs]
    batches = {rv: change_dist_size(rv, _DRAW_COUNT, expand=True) for rv in model.free_RVs}
    outputs = [each.reshape((_DRAW_COUNT, -1)) for each in vectorize_graph(recorded, batches)]
    draws = pm.draw(pt.concatenate(outputs, axis=1), random_seed=rng, mode="FAST_COMPILE")
    return build_parameter_group(data, draws[None])
