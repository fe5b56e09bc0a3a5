"""`fit` as a scikit-learn estimator."""

import copy
import warnings
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.inference.sampling_options import MAX_DRAWS, build_sampling_options
from gpoutlier.analysis.preprocessing.array_conversion import convert_to_table
from gpoutlier.analysis.preprocessing.dataset import Dataset, build_dataset, find_named_columns
from gpoutlier.analysis.preprocessing.screening import MIN_ROWS, is_binary
from gpoutlier.analysis.results.diagnostics import ConvergenceWarning
from gpoutlier.analysis.tables.column_conversion import inspect_column
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.array_types import Array
from gpoutlier.models.options import ModelOptions

_MAX_SEED = 2**31 - 1


class OutlierGPRegressor(RegressorMixin, BaseEstimator):
    """Gaussian-process regression that discounts outliers.

    Parameters
    ----------
    preset : {"auto", "neal"}, default "auto"
        The priors and the preprocessing.
    kernel : {"matern12", "matern32", "matern52", "squared-exponential"}, optional
        The covariance function. The default is the preset's.
    noise : {"outlier", "student", "gaussian"}, default "outlier"
        The noise model.
    nu : float, default 4.0
        The degrees of freedom of Student-t noise.
    bend : bool, default True
        Whether the response may be transformed.
    categorical : sequence of str or int, optional
        The names or positions of features whose numbers are labels. The text, categorical and
        boolean columns of a DataFrame are categories without being listed.
    solver : str, default "auto"
        The solver, as in `gpoutlier.fit`. "dense" never approximates a large table.
    periods : sequence of float, optional
        The periods of a series' seasons, in the units of its feature. By default they are found
        from the data; an empty sequence allows none.
    sampler : str, default "fast"
        The sampler's name, as in `gpoutlier.fit`.
    chains : int, default 4
        The number of chains.
    draws : int, optional
        The number of draws per chain. By default, sampling continues until it converges.
    tune : int, optional
        The number of warm-up iterations per chain. The default depends on the sampler and model.
    max_draws : int, default 16000
        The number of draws per chain at which sampling stops without convergence.
    n_jobs : int, optional
        The number of processes. None means one, and -1 means all cores.
    random_state : int or numpy.random.RandomState, optional
        The seed, or the generator from which a seed is drawn.

    Attributes
    ----------
    fit_ : gpoutlier.Fit
        The complete result, with the feature names if `X` had them.
    outlier_probability_ : ndarray of shape (n_samples,)
        The probability that each training row is an outlier.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. This is defined only if all column names of `X` were strings.
    """

    def __init__(
        self,
        *,
        preset: str = "auto",
        kernel: str | None = None,
        noise: str = "outlier",
        nu: float = 4.0,
        bend: bool = True,
        categorical: Sequence[str | int] | None = None,
        solver: str = "auto",
        periods: Sequence[str | float] | None = None,
        sampler: str = "fast",
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        max_draws: int = MAX_DRAWS,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.preset = preset
        self.kernel = kernel
        self.noise = noise
        self.nu = nu
        self.bend = bend
        self.categorical = categorical
        self.solver = solver
        self.periods = periods
        self.sampler = sampler
        self.chains = chains
        self.draws = draws
        self.tune = tune
        self.max_draws = max_draws
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,)
            The response. One that is only 0 or 1 is fitted with Gaussian noise.

        Returns
        -------
        OutlierGPRegressor
            This estimator, fitted.

        Raises
        ------
        ValueError
            If a parameter is invalid, a value is missing, `y` is constant, or there are fewer than
            four rows.

        Warns
        -----
        gpoutlier.ConvergenceWarning
            If the chains have not converged.
        """
        dataset = self._build_dataset(X, y)
        model_options = ModelOptions(
            preset=self.preset,
            kernel=self.kernel,
            noise=self.noise,
            nu=self.nu,
            bend=self.bend,
            solver=self.solver,
            periods=self.periods,
        )
        if self.preset == "auto" and is_binary(dataset.y):
            model_options = copy.replace(model_options, noise="gaussian")
        sampling_options = build_sampling_options(
            sampler=self.sampler,
            chains=self.chains,
            draws=self.draws,
            tune=self.tune,
            max_draws=self.max_draws,
            cores=effective_n_jobs(self.n_jobs),
            seed=self._resolve_seed(),
            progressbar=False,
        )
        data = prepare_data(dataset, model_options, sampling_options.cores)
        self.fit_ = fit_prepared_data(data, sampling_options)
        self.outlier_probability_ = self.fit_.outlier_probability
        if not self.fit_.converged:
            warnings.warn(self.fit_.verdict, ConvergenceWarning, stacklevel=2)
        return self

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    @overload
    def predict(self, X: Any, return_std: bool) -> Array | tuple[Array, Array]: ...

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict the response at new rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The predictors.
        return_std : bool, default False
            Whether to return the standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictive mean.
        sd : ndarray of shape (n_samples,)
            The standard deviation of a measurement that is not an outlier. This is returned only
            if `return_std` is true.

        Raises
        ------
        sklearn.exceptions.NotFittedError
            If `fit` has not been called.
        ValueError
            If `X` has a missing value, or its features differ from those of the training data.
        """
        check_is_fitted(self, "fit_")
        numeric_X, labels = _separate_labels(X, self._categorical_positions)
        numeric_X = validate_data(self, numeric_X, dtype=np.float64, reset=False)
        inputs = self.fit_.data.dataset.encoder.transform(_restore_labels(numeric_X, labels))
        columns = self.fit_.predict_encoded(inputs)
        return (columns["mean"], columns["sd"]) if return_std else columns["mean"]

    def _build_dataset(self, X: Any, y: Any) -> Dataset:
        """Validate the input by scikit-learn's rules, and keep its column names."""
        target_name = getattr(y, "name", None)
        positions = self._find_categorical_positions(X)
        X, labels = _separate_labels(X, positions)
        X, y = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=MIN_ROWS
        )
        self._categorical_positions = positions
        # The names are attached afterwards, because `build_dataset` drops the index-like columns
        # of a DataFrame, whereas an estimator must use every feature.
        dataset = build_dataset(
            _restore_labels(X, labels), y.astype(float), categorical=positions, preset=self.preset
        )
        # The notes refer to the generated names, and only repeat the categorical positions.
        encoder = copy.replace(dataset.encoder, notes=())
        if hasattr(self, "feature_names_in_"):
            pairs = zip(encoder.features, self.feature_names_in_, strict=True)
            features = tuple(copy.replace(feature, name=name) for feature, name in pairs)
            encoder = copy.replace(encoder, features=features, has_names=True)
        if isinstance(target_name, str):
            encoder = copy.replace(encoder, target_name=target_name)
        return copy.replace(dataset, encoder=encoder)

    def _find_categorical_positions(self, X: Any) -> list[int]:
        if self.categorical is None and not hasattr(X, "columns"):
            return []
        table = convert_to_table(X, "X")
        named_labels = find_named_columns(table, self.categorical)
        return [
            position
            for position, label in enumerate(table.frame.columns)
            if label in named_labels or (self.preset == "auto" and _has_labels(table, label))
        ]

    def _resolve_seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(_MAX_SEED))


def _has_labels(table: SourceTable, label: Hashable) -> bool:
    """Return whether the column `label` is text, categorical or boolean."""
    column = inspect_column(table, label)
    is_text = column.kind is None and column.values.count() > 0
    return is_text or column.is_boolean or isinstance(table.frame[label].dtype, pd.CategoricalDtype)


def _separate_labels(X: Any, positions: list[int]) -> tuple[Any, dict[int, Array]]:
    """Return `X` with zeros at `positions`, for numeric validation, and those columns' labels."""
    if not positions:
        return X, {}
    table = convert_to_table(X, "X")
    frame = table.frame.copy()
    # A missing column is left for `validate_data` to report.
    labels = {each: frame.iloc[:, each].to_numpy() for each in positions if each < frame.shape[1]}
    for position in labels:
        frame.isetitem(position, 0.0)
    return frame.to_numpy() if table.is_headerless else frame, labels


def _restore_labels(X: Array, labels: dict[int, Array]) -> pd.DataFrame:
    frame = pd.DataFrame(X)
    for position, values in labels.items():
        frame.isetitem(position, values)
    return frame
