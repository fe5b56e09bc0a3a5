"""Leave-one-out cross-validation, with refits for the rows where importance sampling fails."""

import math
import warnings
from dataclasses import replace

import arviz_stats
import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO
from scipy.special import logsumexp

from gpoutlier.analysis.inference.pipeline import fit_prepared_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions, build_sampling_options
from gpoutlier.analysis.parallel.progress import suppress_progress_log
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.custom_steps.adaptation.transition_schedule import EXPENSIVE_FACTORIZATION_COST
from gpoutlier.models.validation import require_count

MAX_REFITS = 10
_REFIT_PREDICTION_DRAWS = 1000
_SHORT_REFIT_DRAWS = 64
_SHORT_REFIT_TUNE = 32
_MAX_GOOD_PARETO_K = 0.7


def loo(fit: Fit, *, max_refits: int = MAX_REFITS, cores: int | None = None) -> ELPDData:
    """Estimate a fit's leave-one-out log density by Pareto-smoothed importance sampling.

    This is `az.loo(fit.idata)` with two corrections. The rows with the highest Pareto-k are scored
    by refitting without them, and the relative efficiency accounts for a thinned log-likelihood.
    An approximate fit of a large table has too few draws to smooth, so its weights are used as
    they are, its Pareto-k values are NaN, and no row is refitted.

    Parameters
    ----------
    fit : Fit
        The result of `gpoutlier.fit` or `gpoutlier.load`.
    max_refits : int, default 10
        The maximum number of rows to refit. A refitted row's Pareto-k is set to zero.
    cores : int, optional
        The number of cores for each refit. The default is all available cores.

    Returns
    -------
    arviz_stats.utils.ELPDData
        The pointwise result, in the response's units.

    Raises
    ------
    InputError
        If `max_refits` is negative or `cores` is not positive.

    Warns
    -----
    UserWarning
        If rows with a high Pareto-k remain.
    """
    require_count("max_refits", max_refits, minimum=0)
    options = build_sampling_options(seed=int(fit.idata.attrs["seed"]), cores=cores)
    result, _ = compute_refitted_loo(fit, options, max_refits)
    if result.warning:
        rows = fit.data.fitted_rows[result.pareto_k.values > result.good_k]
        warnings.warn(f"Pareto-k is still high for {format_row_ranges(rows)}.", stacklevel=2)
    return result


def compute_refitted_loo(
    fit: Fit, options: SamplingOptions, max_refits: int = MAX_REFITS
) -> tuple[ELPDData, int]:
    """Return the pointwise result and the number of refitted rows."""
    if fit.data.blocks is not None:
        return _compute_unsmoothed_loo(fit.idata["log_likelihood"]["y"]), 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Estimated shape parameter")
        result = arviz_stats.loo(
            fit.idata, pointwise=True, reff=compute_relative_efficiency(fit.idata)
        )
    pareto_k = result.pareto_k.values
    log_densities = result.elpd_i.values
    refit_indices = [
        index for index in np.argsort(-pareto_k)[:max_refits] if pareto_k[index] > result.good_k
    ]
    for index in refit_indices:
        log_densities[index] = compute_refitted_density(fit, fit.data.fitted_rows[index], options)
        pareto_k[index] = 0.0
    result.p += result.elpd - log_densities.sum()
    result.elpd = log_densities.sum()
    result.se = math.sqrt(len(log_densities) * log_densities.var())
    result.warning = bool((pareto_k > result.good_k).any())
    return result, len(refit_indices)


def _compute_unsmoothed_loo(log_likelihood: xr.DataArray) -> ELPDData:
    """Return each row's harmonic mean density, which is plain importance sampling."""
    row_count = log_likelihood.sizes["row"]
    draws = log_likelihood.values.reshape(-1, row_count).astype(float)
    log_densities = math.log(len(draws)) - logsumexp(-draws, axis=0)
    fitted_log_densities = logsumexp(draws, axis=0) - math.log(len(draws))
    pointwise = xr.DataArray(log_densities, {"row": log_likelihood["row"].values})
    return ELPDDataLOO(
        elpd=log_densities.sum(),
        se=math.sqrt(row_count * log_densities.var()),
        p=(fitted_log_densities - log_densities).sum(),
        n_samples=len(draws),
        n_data_points=row_count,
        scale="log",
        warning=False,
        good_k=_MAX_GOOD_PARETO_K,
        elpd_i=pointwise,
        pareto_k=xr.full_like(pointwise, np.nan),
    )


def compute_relative_efficiency(trace: xr.DataTree) -> float:
    """Return ArviZ's `reff`, the mean ESS per draw, for the draws that have a log-likelihood.

    ArviZ's default divides the ESS of all the draws by the number of thinned draws.
    """
    posterior = trace["posterior"].dataset.sel(draw=trace["log_likelihood"]["draw"].values)
    if posterior.sizes["chain"] == 1:
        return 1.0
    ess = arviz_stats.ess(posterior, method="mean")
    mean_ess = np.hstack([variable.values.ravel() for variable in ess.data_vars.values()]).mean()
    return float(mean_ess / (posterior.sizes["chain"] * posterior.sizes["draw"]))


def is_refit_expensive(fit: Fit) -> bool:
    return fit.preset_draws.factorization_cost > EXPENSIVE_FACTORIZATION_COST


def compute_refitted_density(fit: Fit, row: int, options: SamplingOptions) -> float:
    """Return the log density of `row`, an index into all rows, under a fit to the other rows."""
    if is_refit_expensive(fit):  # One density needs far fewer draws than the stopping rule does.
        options = replace(options, chains=2, draws=_SHORT_REFIT_DRAWS, tune=_SHORT_REFIT_TUNE)
    refit = run_nested_fit(fit.data.without_row(row), options)
    dataset = fit.data.dataset
    y_error = None if dataset.y_error is None else dataset.y_error[[row]]
    predicted = refit.predict_encoded(
        dataset.X[[row]], dataset.y[[row]], _REFIT_PREDICTION_DRAWS, y_error
    )
    return predicted["log_density"].item()


def run_nested_fit(data: PreparedData, options: SamplingOptions) -> Fit:
    """Fit without progress messages. Ctrl-C raises, because a partial fit must not be scored."""
    with suppress_progress_log():
        fit = fit_prepared_data(data, options)
    if fit.idata.attrs["interrupted"]:
        raise KeyboardInterrupt
    return fit
