"""Converting a sampler's draws to an ArviZ tree in the user's units."""

from functools import cache
from importlib.metadata import version
from itertools import groupby

import numpy as np
import xarray as xr

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.preprocessing.row_filtering import RowStatus
from gpoutlier.analysis.results.diagnostics import compute_worst_diagnostics
from gpoutlier.analysis.results.draw_recorder import (
    DrawBlock,
    SamplerRun,
    ThinnedDraws,
    stack_scalar_draws,
)
from gpoutlier.analysis.results.serialization import (
    DESCRIPTION_ATTRIBUTE,
    FORMAT_VERSION,
    serialize_description,
)
from gpoutlier.analysis.results.series.selected_terms import find_first_rows
from gpoutlier.models.array_types import Array
from gpoutlier.models.parameters import PREDICTOR_DIM, ParameterSpec
from gpoutlier.models.terms.noise_basis import LEVEL_COLUMN
from gpoutlier.models.terms.step_events import LEVEL_SHIFT, OUTLIER_RUN

SAMPLE_DIMS = ("chain", "draw")
_LEVEL_LABEL = "(level)"


def build_trace(data: PreparedData, run: SamplerRun, sampler: str, seed: int) -> xr.DataTree:
    parameters, outlier_counts = stack_scalar_draws(run.chains)
    draw_count = outlier_counts.shape[1]
    if (terms := data.model_spec.series_terms) and terms.shift_windows:
        indicators = np.concatenate(parameters)[:, -len(terms.reported_indicators) :]
        data = data.with_series_terms(terms.with_estimated_events(indicators))
    row_coords = {"row": data.fitted_rows + 1}
    posterior = build_parameter_group(data, parameters)
    groups = {"posterior": posterior, "sample_stats": _build_stats_group(run, posterior)}

    noise_model = data.model_spec.noise_model
    if noise_model.has_latent:
        name = noise_model.latent_name
        posterior["n_outliers"] = SAMPLE_DIMS, outlier_counts
        chains = [[block.latents for block in blocks] for blocks in run.chains]
        latents = _stack_thinned_draws(chains, draw_count, row_coords)
        if latents.sizes["draw"] == draw_count:
            posterior[name] = latents
        else:
            thinned = posterior.sel(draw=latents["draw"]).assign({name: latents})
            groups["thinned_posterior"] = thinned.assign_attrs(latents.attrs)
            posterior.attrs["note"] = f"{name} is in the group thinned_posterior."

    chains = [[block.log_likelihoods for block in blocks] for blocks in run.chains]
    likelihoods = _stack_thinned_draws(chains, draw_count, row_coords)
    likelihoods.values += data.log_jacobians.astype(likelihoods.dtype)
    groups["log_likelihood"] = xr.Dataset({"y": likelihoods}, attrs=likelihoods.attrs)
    chains = [[block.replicates for block in blocks] for blocks in run.chains]
    replicates = _stack_thinned_draws(chains, draw_count, row_coords).astype(float)
    draws = data.model_spec.split_parameters(parameters[:, replicates["draw"].values])
    replicates.values = data.convert_to_user_units(replicates.values, draws)
    groups["posterior_predictive"] = xr.Dataset({"y": replicates}, attrs=replicates.attrs)
    observed = data.dataset.y[data.fitted_rows]
    groups["observed_data"] = xr.Dataset({"y": ("row", observed)}, row_coords)
    groups["table"] = _build_table_group(data, run.chains, parameters.mean(axis=(0, 1)))

    diagnostics = compute_worst_diagnostics(
        data.model_spec.select_continuous(parameters), outlier_counts
    )
    attributes = {
        "gpoutlier_format": FORMAT_VERSION,
        "gpoutlier_version": _get_version(),
        DESCRIPTION_ATTRIBUTE: serialize_description(data),
        "sampler": sampler,
        "seed": str(seed),
        "tune": run.tune,
        "interrupted": int(run.interrupted),  # netCDF has no boolean attributes
        "converged": int(diagnostics.is_converged),
        **diagnostics._asdict(),
        **{f"{stage}_seconds": seconds for stage, seconds in run.seconds.items()},
        **run.details,
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})


@cache
def _get_version() -> str:
    return version("gpoutlier")


def build_parameter_group(data: PreparedData, parameters: Array) -> xr.Dataset:
    sample_shape = parameters.shape[:2]
    group = xr.Dataset(coords=dict(zip(SAMPLE_DIMS, map(np.arange, sample_shape), strict=True)))
    draws = data.model_spec.split_parameters(parameters)
    for spec in data.model_spec.recorded_specs:
        values = draws[spec.name] + data.scaling.compute_unit_shift(spec)
        group.coords.update({dim: _label_elements(data, spec) for dim in spec.dims})
        group[spec.name] = SAMPLE_DIMS + spec.dims, values if spec.dims else values[..., 0]
    return group


def _label_elements(data: PreparedData, spec: ParameterSpec) -> list[str] | Array:
    """Name each element after its predictor, with a number if that predictor has several.

    A level shift has the number of its first row, and a run those of its first and last.
    """
    if spec.name == LEVEL_SHIFT and (terms := data.model_spec.series_terms):
        return find_first_rows(data, terms.shift_times) + 1
    if spec.name == OUTLIER_RUN and (terms := data.model_spec.series_terms):
        return ["{}-{}".format(*find_first_rows(data, span) + 1) for span in terms.run_spans]
    labels = []
    for column, elements in groupby(spec.columns):
        name = _LEVEL_LABEL if column == LEVEL_COLUMN else data.dataset.predictor_names[column]
        count = len(list(elements))
        labels += [name] if count == 1 else [f"{name} {index + 1}" for index in range(count)]
    return labels


def _build_stats_group(run: SamplerRun, posterior: xr.Dataset) -> xr.Dataset:
    draw_count = posterior.sizes["draw"]
    group = xr.Dataset(coords={dim: posterior[dim].values for dim in SAMPLE_DIMS})
    for name in run.chains[0][0].stats:
        chains = [np.hstack([block.stats[name] for block in blocks]) for blocks in run.chains]
        group[name] = SAMPLE_DIMS, [values[:draw_count] for values in chains]
    return group


def _stack_thinned_draws(
    chains: list[list[ThinnedDraws]], draw_count: int, row_coords: dict[str, Array]
) -> xr.DataArray:
    indices = np.concatenate([part.indices for part in chains[0]])
    indices = indices[indices < draw_count]
    values = np.array(
        [
            np.concatenate([part.values for part in parts if len(part.indices)])[: len(indices)]
            for parts in chains
        ]
    )
    coords = {"chain": np.arange(len(chains)), "draw": indices, **row_coords}
    note = f"Thinned to {len(indices)} of each chain's {draw_count} draws, to bound memory."
    attributes = {"thinning": note} if len(indices) < draw_count else {}
    return xr.DataArray(values, coords, attrs=attributes)


def _set_excluded_probabilities(data: PreparedData, probabilities: Array) -> None:
    status = data.status[data.original_rows]
    probabilities[np.isin(status, (RowStatus.FILL, RowStatus.STUCK))] = 1.0
    probabilities[status == RowStatus.BOUND] = 0.0


def _build_table_group(
    data: PreparedData, chains: list[list[DrawBlock]], mean_parameters: Array
) -> xr.Dataset:
    """Return every row as given, with its results."""
    sums = np.array([sum(block.row_sums for block in blocks) for blocks in chains])
    counts = np.array([sum(block.summary_count for block in blocks) for blocks in chains])
    probability, *curves = sums.sum(axis=0) / counts.sum()
    parameters = data.model_spec.split_parameters(mean_parameters)
    curves = data.scaling.inverse_transform_response(
        data.model_spec.invert_response(np.array(curves), parameters)
    )
    fitted, leave_one_out = np.clip(curves, data.bounds.lower, data.bounds.upper)
    results = {
        "outlier_probability": probability,
        "fitted": fitted,
        "leave_one_out": leave_one_out,
        "chain_disagreement": np.ptp(sums[:, 0] / counts[:, None], axis=0),
    }
    table = xr.Dataset(coords={"given_row": np.arange(1, len(data.status) + 1)})
    for name, values in results.items():
        column = np.full(len(data.status), np.nan)
        column[data.fitted_rows] = values
        table[name] = "given_row", column[data.original_rows]
    _set_excluded_probabilities(data, table["outlier_probability"].values)
    if data.levels is not None:
        table["level"] = "given_row", data.scaling.inverse_transform_response(data.levels)
    if data.blocks is not None:
        table["block"] = "given_row", data.blocks
    if data.dataset.y_error is not None:
        table["y_error"] = "given_row", data.dataset.y_error
    table["X"] = ("given_row", PREDICTOR_DIM), data.dataset.X
    table["y"] = "given_row", data.dataset.y
    table["original_row"] = "given_row", data.original_rows + 1
    meanings = ", ".join(f"{status.value} {status.name.lower()}" for status in RowStatus)
    table["status"] = "given_row", data.status, {"meaning": meanings}
    return table.assign_coords({PREDICTOR_DIM: list(data.dataset.predictor_names)})
