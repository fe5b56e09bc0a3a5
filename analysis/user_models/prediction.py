"""Predictions at new inputs from a user-defined PyMC model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from gpoutlier.analysis.preprocessing.dataset import encode_response
from gpoutlier.analysis.preprocessing.response_bounds import ResponseBounds
from gpoutlier.analysis.preprocessing.transforms import create_identity_scaling
from gpoutlier.analysis.results.prediction.predictive_summary import (
    PREDICTION_DRAWS,
    DrawPrediction,
    ResponseModel,
)
from gpoutlier.analysis.results.prediction.predictor import (
    build_prediction_frame,
    compute_predictions,
)
from gpoutlier.analysis.user_models.posterior_draws import UserModelDraws
from gpoutlier.analysis.user_models.row_extension import RowExtension
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import depends_on, evaluate_data
from gpoutlier.models.kernels.pymc_kernel import as_vector
from gpoutlier.models.validation import require_count

_MAX_CHUNK_ROWS = 20_000
_MAX_CHUNK_CELLS = 4_000_000  # of a cross-covariance that the graph evaluates


def predict(
    idata: xr.DataTree,
    X_new: Any,
    y: Any = None,
    *,
    model: pm.Model | None = None,
    var_name: str | None = None,
    data: Mapping[str, Any] | None = None,
    draws: int = PREDICTION_DRAWS,
) -> pd.DataFrame:
    """Predict an ordinary measurement at each new row.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of `pm.sample`.
    X_new : array_like
        The new inputs, in the units and column order of the model's X.
    y : array_like, optional
        New responses to score.
    model : pymc.Model, optional
        The model that was sampled. The default is the one in context.
    var_name : str, optional
        The name of the `OutlierGP`, if the model has several.
    data : mapping of str to array_like, optional
        The new rows' values of any other `pm.Data` that the mean or the noise uses.
    draws : int, default 128
        The maximum number of posterior draws to average.

    Returns
    -------
    pandas.DataFrame
        `mean`, `sd`, and the 95% interval `lower` and `upper`. Given `y`, also its `log_density`
        and `outlier_probability`.

    Raises
    ------
    InputError
        If the mean, the noise or the covariance cannot be evaluated at the new rows.
    """
    require_count("draws", draws, 1)
    model_draws = UserModelDraws(idata, model, var_name)
    inputs = _convert_inputs(X_new, model_draws.inputs.shape[1])
    new_data = _convert_data(model_draws, data or {}, len(inputs))
    if y is not None:
        model_draws.require_marginalizable_latent("Scoring y")
        y = encode_response(y, X_new, len(inputs))
    return build_prediction_frame(X_new, predict_rows(model_draws, inputs, y, new_data, draws))


def predict_rows(
    draws: UserModelDraws, X: Array, y: Array | None, new_data: dict[str, Array], max_draws: int
) -> dict[str, Array]:
    """Return the columns of `predict` for arguments that are already validated."""
    return compute_predictions(_UserDrawSource(draws, draws.inputs, new_data), X, y, max_draws)


class _UserDrawSource:
    is_thread_safe = False  # a PyTensor function keeps its arguments in shared storage
    factorization_cost = 0.0

    def __init__(
        self, draws: UserModelDraws, training_inputs: Array, new_data: dict[str, Array]
    ) -> None:
        self._draws = draws
        self._training_inputs = training_inputs
        self._new_data = new_data
        self.draw_count = draws.draw_count
        self.chunk_rows = _MAX_CHUNK_ROWS
        if not draws.built_in_kernel:
            self.chunk_rows = min(_MAX_CHUNK_ROWS, _MAX_CHUNK_CELLS // len(training_inputs))

    def build_response_model(self, X: Array) -> ResponseModel:
        scaling = create_identity_scaling(X.shape[1])
        return ResponseModel(scaling, None, ResponseBounds(), np.zeros(len(X)))

    def bind_rows(self, X: Array, rows: Array) -> Callable[[int], DrawPrediction]:
        draws = self._draws
        parts = draws.parts
        new_data = {name: values[rows] for name, values in self._new_data.items()}
        extension = RowExtension(draws, self._training_inputs, X[rows], new_data)
        noise_graphs = parts.base_variance, parts.variance_increment
        inlier_multiplier = parts.noise_model.inlier_multiplier
        if draws.definition.has_scales:
            inlier_multiplier = 1.0
            if not depends_on([parts.multipliers], draws.model.free_RVs):
                # Known scales are part of sigma0.
                noise_graphs = parts.multipliers * parts.variance_increment, as_vector(0.0)
        evaluate_mean = extension.extend_graph("The mean", parts.mean, draws.definition.mean)
        evaluate_base, evaluate_increment = (
            extension.extend_graph("The noise", graph) for graph in noise_graphs
        )
        predict_function = extension.build_function_predictor()

        def predict_draw(index: int) -> DrawPrediction:
            state = draws.create_state(index)
            function_mean, function_variance = predict_function(index, state)
            return DrawPrediction(
                evaluate_mean(index) + function_mean,
                function_variance,
                evaluate_base(index),
                evaluate_increment(index),
                inlier_multiplier,
                parts.noise_model.build_predictive_mixture(state.terms.latent_prior, state.latent),
            )

        return predict_draw


def _convert_inputs(X: Any, column_count: int) -> Array:
    try:
        inputs = np.asarray(X, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("X_new must be numbers, in the units of the model's X.") from error
    inputs = inputs[:, None] if inputs.ndim == 1 else inputs
    if inputs.shape[1:] != (column_count,):
        raise InputError(
            f"X_new has shape {np.shape(X)}, but needs rows of {column_count} column(s)."
        )
    return inputs


def _convert_data(
    draws: UserModelDraws, data: Mapping[str, Any], row_count: int
) -> dict[str, Array]:
    variables = {variable.name: variable for variable in draws.model.data_vars}
    for name, values in data.items():
        if name not in variables:
            raise InputError(f"The model has no pm.Data named {name!r}.")
        shape = evaluate_data(variables[name]).shape
        if shape[:1] != (len(draws.observed),):
            raise InputError(f"{name!r} does not have a value for each row, so cannot be renewed.")
        expected = (row_count, *shape[1:])
        if np.shape(values) != expected:
            raise InputError(f"data[{name!r}] has shape {np.shape(values)}, but needs {expected}.")
    return {name: np.asarray(values) for name, values in data.items()}
