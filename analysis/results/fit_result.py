"""A finished fit."""

import warnings
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from gpoutlier.analysis.results.diagnostics import (
    MAX_R_HAT,
    MIN_ESS,
    ConvergenceWarning,
    Diagnostics,
    format_diagnostics,
)
from gpoutlier.analysis.results.fit_notes import build_data_notes, describe_uncertain_rows
from gpoutlier.analysis.results.prediction.predictive_summary import PREDICTION_DRAWS
from gpoutlier.analysis.results.prediction.predictor import (
    build_prediction_frame,
    compute_predictions,
)
from gpoutlier.analysis.results.prediction.preset_draws import PresetDraws
from gpoutlier.analysis.results.scalar_parameters import (
    ScalarParameter,
    list_scalar_parameters,
    summarize_draws,
)
from gpoutlier.analysis.results.serialization import read_prepared_data, read_tree
from gpoutlier.analysis.results.series.event_table import (
    EventArrays,
    build_event_table,
    find_outlier_events,
    find_shift_events,
)
from gpoutlier.analysis.results.series.grid_prediction import GriddedSeries, Horizon
from gpoutlier.analysis.results.series.selected_terms import Period, compute_periods
from gpoutlier.analysis.results.series.sequential import score_sequentially
from gpoutlier.analysis.tables.atomic_output import stage_file
from gpoutlier.analysis.tables.row_ranges import format_row_ranges
from gpoutlier.models.array_types import Array
from gpoutlier.models.validation import require_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRACE_FILE = "trace.nc"
OUTLIER_CUTOFF = 0.5  # the probability above which a row is flagged
_SHIFT_DRAWS = 16


class Fit:
    """The posterior for one data set, in the user's units and row order.

    `gpoutlier.fit` and `gpoutlier.load` return one.

    Parameters
    ----------
    idata : xarray.DataTree
        The tree of a gpoutlier fit.

    Attributes
    ----------
    idata : xarray.DataTree
        The ArviZ tree, which is also the saved form.
    """

    def __init__(self, idata: xr.DataTree) -> None:
        self.idata = idata
        self.data = read_prepared_data(idata)

    def __repr__(self) -> str:
        flagged = np.flatnonzero(self.outlier_probability > self.cutoff)
        outliers = f"Outliers: {format_row_ranges(flagged)}." if len(flagged) else "No outliers."
        heading = f"gpoutlier fit of {len(self.data.fitted_rows):,} rows. {outliers}"
        return "\n".join([heading, self.verdict, *self.notes])

    @property
    def outlier_probability(self) -> Array:
        """One value for each row given; NaN for a row with a missing value."""
        return self.idata["table"]["outlier_probability"].values

    @property
    def cutoff(self) -> float:
        """The outlier probability above which a row is reported as flagged."""
        return float(self.idata.attrs.get("cutoff", OUTLIER_CUTOFF))

    @property
    def converged(self) -> bool:
        """Whether every R-hat and effective sample size meets its limit."""
        return bool(self.idata.attrs["converged"])

    @property
    def verdict(self) -> str:
        """A sentence on convergence, with the worst diagnostics."""
        attributes = self.idata.attrs
        sizes = self.idata["posterior"].sizes
        diagnostics = format_diagnostics(Diagnostics(*map(attributes.get, Diagnostics._fields)))
        figures = f"{diagnostics}, from {sizes['chain']} × {sizes['draw']:,} draws"
        interruption = " Sampling was interrupted." if attributes["interrupted"] else ""
        if self.converged:
            return f"Converged: {figures}.{interruption}"
        return (
            f"NOT CONVERGED: {figures} (needed: at most {MAX_R_HAT} and at least "
            f"{MIN_ESS}).{interruption} Treat these results as rough, or draw more."
        )

    @property
    def notes(self) -> list[str]:
        """Sentences on what was done to the data, and on rows whose result is uncertain."""
        notes = [*self.data.dataset.encoder.notes, *build_data_notes(self.data)]
        if "approximation" in self.idata.attrs:
            notes.append(self.idata.attrs["approximation"])
        return [*notes, *describe_uncertain_rows(self.idata["table"])]

    @property
    def parameter_names(self) -> list[str]:
        """The parameters in `idata`, without the per-row variables, for ArviZ's `var_names`."""
        return [spec.name for spec in self.data.model_spec.parameter_specs]

    @property
    def events(self) -> pd.DataFrame:
        """The spikes, runs of outliers, stuck stretches and level shifts, in time order.

        The columns are `kind`, `first_row` and `last_row` (from 1), the predictor's values `start`
        and `end`, the signed `size` in the response's units, `probability`, and any categories.
        Unless the rows are a sequence in one numeric predictor, each flagged row is a spike.
        """
        residuals = self.data.dataset.y - self.idata["table"]["fitted"].values
        outliers = find_outlier_events(self.data, self.outlier_probability, residuals, self.cutoff)
        return build_event_table(self.data, outliers, self._shift_events)

    @property
    def periods(self) -> list[Period]:
        """The seasons' periods in ascending order: `pandas.Timedelta` for times, else numbers."""
        return compute_periods(self.data)

    def rows(self) -> pd.DataFrame:
        """Return the results for each row given.

        Returns
        -------
        pandas.DataFrame
            The columns `row` (from 1), `fitted`, `residual`, `outlier_probability` and `cleaned`,
            which is the response with `fitted` substituted for flagged and missing values.
        """
        table = self.idata["table"]
        fitted = table["fitted"].values
        y = table["y"].values
        is_replaced = np.isnan(y) | (self.outlier_probability > self.cutoff)
        columns = {
            "row": table["given_row"].values,
            "fitted": fitted,
            "residual": y - fitted,
            "outlier_probability": self.outlier_probability,
            "cleaned": np.where(is_replaced, fitted, y),
        }
        return pd.DataFrame(columns)

    def summary(self) -> pd.DataFrame:
        """Summarize each parameter and the number of outliers.

        Returns
        -------
        pandas.DataFrame
            The mean, sd, 95% interval, bulk and tail ESS, and R-hat, indexed by name.
        """
        return summarize_draws(self.get_scalar_draws())

    def get_scalar_parameters(self) -> list[ScalarParameter]:
        """Return each element of each recorded parameter.

        Returns
        -------
        list of ScalarParameter
        """
        return list_scalar_parameters(self.idata["posterior"], self.data.model_spec.parameter_specs)

    def get_scalar_draws(self) -> dict[str, Array]:
        """Return the draws of each scalar parameter and of the number of outliers.

        Returns
        -------
        dict of str to ndarray
            Arrays by chain and draw.
        """
        draws = {parameter.name: parameter.draws for parameter in self.get_scalar_parameters()}
        if "n_outliers" in (posterior := self.idata["posterior"]):
            draws["n_outliers"] = posterior["n_outliers"].values
        return draws

    def predict(
        self, X: Any, y: Any = None, *, y_error: Any = None, sequential: bool = False
    ) -> pd.DataFrame:
        """Predict an ordinary measurement at each new row.

        Parameters
        ----------
        X : array_like or pandas object
            The predictors. Columns match by name if both sides have names, else by position.
        y : array_like, optional
            New responses to score.
        y_error : array_like, float or str, optional
            The new rows' known standard errors. The default is the fit's error column if `X` has
            it, and otherwise the median of the fitted rows' errors.
        sequential : bool, default False
            Whether to predict each row of a series given the fit and the new readings before it in
            time, without refitting. It needs `y`, and an outlier does not affect later rows.

        Returns
        -------
        pandas.DataFrame
            `mean`, `sd`, and the 95% interval `lower` and `upper`. Given `y`, also its
            `log_density` (outlier component included) and `outlier_probability`.

        Raises
        ------
        InputError
            If `X` or `y` does not match the fit, or if `sequential` does not apply to it.
        """
        self._warn_unless_converged()
        rows = self.data.dataset.encoder.encode_rows(X, y, y_error)
        columns = self.predict_encoded(rows.X, rows.y, y_error=rows.y_error, sequential=sequential)
        return build_prediction_frame(X, columns)

    def predict_encoded(
        self,
        X: Array,
        y: Array | None = None,
        draws: int = PREDICTION_DRAWS,
        y_error: Array | None = None,
        sequential: bool = False,
    ) -> dict[str, Array]:
        """Predict as `predict` does, from predictors that are already encoded.

        Parameters
        ----------
        X : ndarray
            The encoded predictors, in the fit's order and the user's units.
        y : ndarray, optional
            New responses to score.
        draws : int, default 128
            The maximum number of posterior draws to average.
        y_error : ndarray, optional
            The new rows' standard errors.
        sequential : bool, default False
            As for `predict`.

        Returns
        -------
        dict of str to ndarray
            The columns of `predict`.
        """
        source = self.preset_draws.with_errors(y_error)
        if sequential:
            return score_sequentially(self.data, source, X, y, draws)
        return compute_predictions(source, X, y, draws)

    def forecast(self, horizon: Horizon) -> pd.DataFrame:
        """Predict a series on its regular grid after its last reading, for each category.

        Parameters
        ----------
        horizon : str, timedelta or float
            For times, a duration such as "36h", "7d" or "6mo", or a number of steps. For a numeric
            predictor, a length in its units.

        Returns
        -------
        pandas.DataFrame
            The predictors, then `mean`, `sd`, and the 95% interval `lower` and `upper`.

        Raises
        ------
        InputError
            If the fit does not have exactly one numeric predictor, or `horizon` is invalid.
        """
        self._warn_unless_converged()
        series = GriddedSeries(self.data.dataset, "A forecast")
        return series.forecast(horizon, self.predict_encoded)

    def fill_gaps(self) -> pd.DataFrame:
        """Return a series on its regular grid, over the range of each category.

        Returns
        -------
        pandas.DataFrame
            The predictors; `observed`, which is NaN in a gap; `cleaned`, which has an estimate for
            every missing or flagged reading; and the columns of `predict`.

        Raises
        ------
        InputError
            If the fit does not have exactly one numeric predictor.
        """
        self._warn_unless_converged()
        series = GriddedSeries(self.data.dataset, "Filling gaps")
        return series.fill_gaps(self.rows()["cleaned"].to_numpy(), self.predict_encoded)

    def sample_function(self, X: Any, draws: int = 100, seed: int | None = None) -> Array:
        """Draw the noise-free function jointly at new rows.

        Parameters
        ----------
        X : array_like or pandas object
            The predictors, as for `predict`.
        draws : int, default 100
            The number of draws.
        seed : int, optional
            The random seed.

        Returns
        -------
        ndarray
            One row for each draw, and one column for each row of `X`.

        Raises
        ------
        InputError
            If `X` has a missing value, or over 5,000 rows unless the O(n) solver applies.
        """
        self._warn_unless_converged()
        require_count("draws", draws, 1)
        inputs = self.data.dataset.encoder.transform(X)
        return self.preset_draws.draw_functions(inputs, draws, np.random.default_rng(seed))

    def plot(self) -> Figure:
        """Plot the curve and its outliers or, for several predictors, predicted against observed.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from gpoutlier.analysis.reporting.fit_plots import plot_fit

        return plot_fit(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file, which `gpoutlier.load` and ArviZ both open.

        Parameters
        ----------
        path : str or path-like
            The file to write. It is replaced only once the new one is complete.
        """
        with stage_file(Path(path)) as staging_path:
            self.idata.to_netcdf(staging_path, engine="h5netcdf")

    def _warn_unless_converged(self) -> None:
        if not self.converged:
            warnings.warn(self.verdict, ConvergenceWarning, stacklevel=3)

    @cached_property
    def _shift_events(self) -> EventArrays:
        def predict(X: Array) -> dict[str, Array]:
            draws = self.preset_draws.with_reported_shifts()
            return compute_predictions(draws, X, None, _SHIFT_DRAWS)

        return find_shift_events(self.data, predict)

    @cached_property
    def preset_draws(self) -> PresetDraws:
        """The draws in the form that prediction uses."""
        return PresetDraws(self.idata, self.data)


def load(path: str | PathLike[str]) -> Fit:
    """Open a saved fit.

    Parameters
    ----------
    path : str or path-like
        A file that `Fit.save` wrote, or a directory that `gpoutlier fit` wrote.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the file is missing, damaged, not a fit, or of a later format version.
    """
    path = Path(path)
    return Fit(read_tree(path / TRACE_FILE if path.is_dir() else path))
