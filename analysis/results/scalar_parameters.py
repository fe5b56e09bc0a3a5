"""A fit's parameters as named scalars, and their summary table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gpoutlier.analysis.results.diagnostics import compute_diagnostics
from gpoutlier.models.array_types import Array
from gpoutlier.models.parameters import PREDICTOR_DIM, ParameterSpec


class ScalarParameter(NamedTuple):
    """One element of a recorded parameter."""

    name: str
    spec: ParameterSpec
    predictor_index: int | None
    draws: Array  # by chain and draw


def list_scalar_parameters(
    posterior: xr.DataTree, specs: Sequence[ParameterSpec]
) -> list[ScalarParameter]:
    parameters = []
    for spec in specs:
        draws = posterior[spec.name]
        if not spec.dims:
            parameters.append(ScalarParameter(spec.name, spec, None, draws.values))
            continue
        (dim,) = spec.dims
        for index, label in enumerate(draws[dim].values):
            predictor_index = spec.columns[index] if dim == PREDICTOR_DIM else None
            name = f"{spec.name}[{label}]"
            values = draws.isel({dim: index}).values
            parameters.append(ScalarParameter(name, spec, predictor_index, values))
    return parameters


def summarize_draws(scalar_draws: Mapping[str, Array]) -> pd.DataFrame:
    rows = {}
    for name, draws in scalar_draws.items():
        lower, upper = np.quantile(draws, [0.025, 0.975])
        moments = {"mean": draws.mean(), "sd": draws.std(), "lower": lower, "upper": upper}
        rows[name] = moments | compute_diagnostics(draws)._asdict()
    return pd.DataFrame.from_dict(rows, orient="index")
