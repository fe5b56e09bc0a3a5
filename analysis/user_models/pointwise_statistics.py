"""Per-row results for the training data of a user-defined PyMC model.

The function is integrated out of an `OutlierGP`, so PyMC's posterior predictive would redraw it
from its prior, and PyMC's log likelihood would be one number for each draw.
"""

import numpy as np
import pymc as pm
import xarray as xr
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from gpoutlier.analysis.results.prediction.predictive_summary import select_evenly_spaced
from gpoutlier.analysis.results.prediction.replicates import draw_replicates
from gpoutlier.analysis.results.serialization import is_fit_tree, read_prepared_data
from gpoutlier.analysis.results.trace_builder import SAMPLE_DIMS
from gpoutlier.analysis.user_models.posterior_draws import UserModelDraws, get_dense_factor
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import evaluate_data
from gpoutlier.models.state import State
from gpoutlier.models.validation import require_count


def outlier_probability(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> xr.DataArray:
    """Compute each row's outlier probability.

    It is the average, over draws, of the probability given everything else. Where the indicators
    cannot be integrated out, it is the average of their draws.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of `pm.sample`.
    model : pymc.Model, optional
        The model that was sampled. The default is the one in context.
    var_name : str, optional
        The name of the `OutlierGP`, if the model has several.

    Returns
    -------
    xarray.DataArray
        One value for each row, labelled as the observations are.

    Raises
    ------
    InputError
        If the model or its data do not match `idata`.
    """
    source = UserModelDraws(idata, model, var_name)
    return source.label_rows(compute_outlier_probability(source)).rename("outlier_probability")


def compute_outlier_probability(source: UserModelDraws) -> Array:
    """Return the values of `outlier_probability`."""
    indices = range(source.draw_count)
    if source.parts.latent is not None:
        with threadpool_limits(1):
            states = map(source.create_state, indices)
            total = sum(state.compute_row_scores()[0].outlier_probability for state in states)
    elif source.definition.has_scales:
        raise InputError(
            f"Outlier probabilities for {source.name!r} need indicators, or inverse-gamma scales "
            "that nothing else depends on."
        )
    else:
        evaluate_multipliers = source.build_function([source.parts.multipliers])
        total = sum(evaluate_multipliers(index)[0] != 0 for index in indices)
    return np.zeros(len(source.observed)) + total / source.draw_count


def compute_leave_one_out_errors(source: UserModelDraws, max_draws: int) -> Array:
    """Return each observation minus its prediction from the other rows, averaged over draws."""
    indices = select_evenly_spaced(source.draw_count, max_draws)
    with threadpool_limits(1):
        states = map(source.create_state, indices)
        return np.mean([state.factor.compute_leave_one_out()[0] for state in states], axis=0)


def log_likelihood(
    idata: xr.DataTree, *, model: pm.Model | None = None, var_name: str | None = None
) -> xr.DataTree:
    """Add the group for `az.loo`: each row's log density given the other rows and the draw.

    Parameters
    ----------
    idata, model, var_name
        As for `outlier_probability`.

    Returns
    -------
    xarray.DataTree
        `idata`, modified in place.

    Raises
    ------
    InputError
        If the rows' indicators or scales cannot be integrated out.
    """
    source = UserModelDraws(idata, model, var_name)
    source.require_marginalizable_latent("The pointwise log likelihood")
    with threadpool_limits(1):
        states = map(source.create_state, range(source.draw_count))
        values = np.array([_compute_row_densities(state) for state in states])
    return _add_variable(idata, "log_likelihood", source.label_rows(values, slice(None)))


def posterior_predictive(
    idata: xr.DataTree,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    draws: int | None = None,
    leave_one_out: bool = False,
    seed: int | None = None,
) -> xr.DataTree:
    """Add replicates: the function drawn given the data, plus new noise at the draw's indicators.

    Parameters
    ----------
    idata, model, var_name
        As for `outlier_probability`. `idata` may also be that of a `Fit`, which holds its own
        model. Its replicates are in the user's units.
    draws : int, optional
        The maximum number of replicates for each chain. The default is one for each draw, which
        ArviZ needs in order to pair them with the log likelihood.
    leave_one_out : bool, default False
        Whether to draw each row given only the other rows, with a new indicator or scale. Use this
        for `az.plot_loo_pit`, whose weights cannot remove a row's own effect on the function.
    seed : int, optional
        The random seed.

    Returns
    -------
    xarray.DataTree
        `idata`, modified in place.

    Raises
    ------
    InputError
        If the group already holds other variables at different draws, or if `leave_one_out` is
        true and the rows' indicators or scales cannot be integrated out.
    """
    if draws is not None:
        require_count("draws", draws, 1)
    rng = np.random.default_rng(seed)
    if is_fit_tree(idata):
        with threadpool_limits(1):
            values = draw_replicates(idata, read_prepared_data(idata), draws, leave_one_out, rng)
        return _add_variable(idata, "posterior_predictive", values)
    source = UserModelDraws(idata, model, var_name)
    if leave_one_out:
        source.require_marginalizable_latent("A leave-one-out replicate")
    selected = select_evenly_spaced(source.draws_per_chain, draws or source.draws_per_chain)
    indices = np.arange(source.draw_count).reshape(source.chain_count, -1)[:, selected].ravel()
    kernel = source.built_in_kernel
    inputs = evaluate_data(kernel.inputs).astype(float) if kernel else None
    with threadpool_limits(1):
        differences = [
            _draw_leave_one_out(state, rng) if leave_one_out else _draw_jointly(state, inputs, rng)
            for state in map(source.create_state, indices)
        ]
    values = source.label_rows(source.observed + np.array(differences), selected)
    return _add_variable(idata, "posterior_predictive", values)


def _draw_jointly(state: State, inputs: Array | None, rng: np.random.Generator) -> Array:
    """Return a replicate minus the observations. `inputs` is None unless the kernel is built in."""
    terms = state.terms
    if inputs is None:
        factor = get_dense_factor(state)
        function = factor.draw_from_covariances(terms.covariance, terms.covariance, rng)
    else:
        function = state.factor.draw_function(inputs, rng)
    return rng.normal(function - terms.residual, np.sqrt(terms.variances))


def _draw_leave_one_out(state: State, rng: np.random.Generator) -> Array:
    """Return a draw from each row's density in `log_likelihood`, minus its observation."""
    errors, function_variances = state.factor.compute_leave_one_out()
    if state.posterior.latent_variable is not None:
        return state.draw_errors(function_variances, rng) - errors
    return rng.normal(-errors, np.sqrt(function_variances + state.terms.variances))


def _compute_row_densities(state: State) -> Array:
    if state.posterior.latent_variable is not None:
        densities = state.compute_row_scores()[0].log_density
    else:
        errors, function_variances = state.factor.compute_leave_one_out()
        densities = norm.logpdf(errors, scale=np.sqrt(function_variances + state.terms.variances))
    log_jacobians = state.terms.log_jacobians
    return densities + log_jacobians if len(log_jacobians) else densities


def _add_variable(idata: xr.DataTree, group: str, values: xr.DataArray) -> xr.DataTree:
    """Keep the group's other variables, with all their draws."""
    dataset = values.to_dataset()
    if group in idata.children:
        others = idata[group].to_dataset().drop_vars(values.name, errors="ignore")
        if others.data_vars:
            if not others["draw"].equals(dataset["draw"]):
                raise InputError(
                    f"The {group} group already holds {others.sizes['draw']} other draws for each "
                    "chain. Ask for the same draws, or delete the group first."
                )
            dataset = others.assign({values.name: values})
    idata[group] = xr.DataTree(dataset.assign_attrs(sample_dims=list(SAMPLE_DIMS)))
    return idata
