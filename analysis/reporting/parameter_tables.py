"""Tables of a fit's parameters, derived from their `ParameterSpec`s."""

import numpy as np
import pandas as pd

from gpoutlier.analysis.reporting.formatting import format_number
from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.scalar_parameters import ScalarParameter
from gpoutlier.analysis.tables.cell_syntax import TIME_KINDS
from gpoutlier.models.array_types import Array
from gpoutlier.models.parameters import Unit

_QUANTILES = (0.5, 0.025, 0.975)
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_OUTLIER_COUNT_NAME = "n_outliers"
_OUTLIER_COUNT_LABEL = "number of outliers, flagged or too small to flag"
_MAX_LISTED_ELEMENTS = 3


def build_parameter_table(fit: Fit, summary: pd.DataFrame) -> pd.DataFrame:
    """Tabulate every parameter in the data's units, with the diagnostics from `fit.summary()`."""
    records = []
    for parameter in fit.get_scalar_parameters():
        values = parameter.spec.to_display_values(parameter.draws)
        estimate = _format_estimate(values, is_duration=_is_duration(fit, parameter))
        diagnostics = _get_diagnostics(summary, parameter.name)
        records.append({"quantity": _format_quantity(fit, parameter)} | estimate | diagnostics)
    outlier_counts = fit.get_scalar_draws().get(_OUTLIER_COUNT_NAME)
    if outlier_counts is not None:
        estimate = _format_estimate(outlier_counts, is_duration=False)
        diagnostics = _get_diagnostics(summary, _OUTLIER_COUNT_NAME)
        records.append({"quantity": _OUTLIER_COUNT_LABEL} | estimate | diagnostics)
    return pd.DataFrame(records)


def build_draws_table(draws: dict[str, Array], summary: pd.DataFrame) -> pd.DataFrame:
    """Tabulate quantities that have no `ParameterSpec`, with the diagnostics in `summary`."""
    records = [
        {"sampled as": name}
        | _format_estimate(values, is_duration=False)
        | _get_diagnostics(summary, name)
        for name, values in draws.items()
    ]
    return pd.DataFrame(records)


def collapse_parameter_table(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Replace each long vector's rows in `table` by one row with their worst diagnostics."""
    labels = {spec.name: spec.label for spec in fit.data.model_spec.parameter_specs}
    names = table["sampled as"].str.partition("[")[0]
    records = []
    for name, rows in table.groupby(names, sort=False):
        if len(rows) <= _MAX_LISTED_ELEMENTS:
            records += rows.to_dict("records")
            continue
        record = {"quantity": labels[name], "median": f"{len(rows)} values", "sampled as": name}
        worst = rows.agg({"bulk ESS": "min", "tail ESS": "min", "R-hat": "max"})
        records.append(record | worst.to_dict())
    return pd.DataFrame(records, columns=table.columns)


def _format_quantity(fit: Fit, parameter: ScalarParameter) -> str:
    unit = ", in natural logarithms" if _is_logarithmic(fit, parameter) else ""
    return parameter.spec.label + unit


def _is_logarithmic(fit: Fit, parameter: ScalarParameter) -> bool:
    """Return whether `parameter` is the length scale of a predictor on a logarithmic scale."""
    return parameter.predictor_index in dict(fit.data.scaling.log_scales)


def _is_duration(fit: Fit, parameter: ScalarParameter) -> bool:
    """Return whether `parameter` is displayed as a length scale in seconds."""
    if parameter.spec.unit is not Unit.INVERSE_PREDICTOR or _is_logarithmic(fit, parameter):
        return False
    kinds = fit.data.dataset.kinds
    if parameter.predictor_index is not None:
        kinds = [kinds[parameter.predictor_index]]
    return all(kind in TIME_KINDS for kind in kinds)


def _format_estimate(draws: Array, *, is_duration: bool) -> dict[str, object]:
    # The nearest draw keeps the quantiles of a count integral.
    quantiles = np.quantile(draws, _QUANTILES, method="nearest")
    suffix = ""
    if is_duration:
        unit = _select_time_unit(quantiles[0])
        quantiles = quantiles / _SECONDS_PER_UNIT[unit]
        suffix = f" {unit}"
    median, lower, upper = map(format_number, quantiles)
    return {"median": median + suffix, "95% interval": f"{lower} to {upper}"}


def _select_time_unit(seconds: float) -> str:
    return next((unit for unit, size in _SECONDS_PER_UNIT.items() if seconds >= size), "seconds")


def _get_diagnostics(summary: pd.DataFrame, name: str) -> dict[str, object]:
    return {
        "sampled as": name,
        "bulk ESS": np.round(summary.at[name, "ess_bulk"]),
        "tail ESS": np.round(summary.at[name, "ess_tail"]),
        "R-hat": summary.at[name, "r_hat"],
    }
