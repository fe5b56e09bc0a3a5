"""Detection of the rows that summarize a table, such as its total or mean, by their values."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import (
    UNCALCULATED_CELL,
    CellError,
    classify_column,
    is_non_detect,
    mask_missing,
)
from gpoutlier.analysis.tables.parsing.columns import parse_column
from gpoutlier.models.array_types import Array

type Statistic = Callable[[Array], float]

_SPREADS: tuple[Statistic, ...] = (np.std, lambda values: np.std(values, ddof=1))
# A row of totals often holds the mean of a column whose sum would be meaningless.
_STATISTICS_BY_LABEL: dict[str, tuple[Statistic, ...]] = {
    r"(?:sub ?-?)?totals?|totale|sum|summe|suma|somme|gesamt|overall|all": (np.sum, np.mean),
    r"mean|average|avg|mittel(?:wert)?|durchschnitt|moyenne|media|promedio": (np.mean,),
    r"median": (np.median,),
    r"s\.?d|std|st(?:d|andard)?[. ]*dev(?:iation)?": _SPREADS,
    r"s\.?e\.?m?|st(?:d|andard)?[. ]*err(?:or)?": (lambda x: np.std(x, ddof=1) / len(x) ** 0.5,),
    r"var(?:iance)?": (np.var, lambda values: np.var(values, ddof=1)),
    r"min(?:imum)?": (np.min,),
    r"max(?:imum)?": (np.max,),
    r"range": (np.ptp,),
    r"count|n": (len,),
    r"%? ?(?:cv|rsd)|iqr|q[13]|mode|(?:25|50|75)%": (),
}
_LABEL_TEMPLATE = r"(?i)(?:grand |overall )?(?:{})(?:[^\w].*)?"
_ANY_LABEL = _LABEL_TEMPLATE.format("|".join(_STATISTICS_BY_LABEL))
# Without confirmation from the values, only a bare label is safe: "Max 3" may be a mistyped cell.
_BARE_LABEL = rf"(?i)(?:grand |overall )?(?:{'|'.join(_STATISTICS_BY_LABEL)})\b\D*"
_RELATIVE_TOLERANCE = 1e-3
_MIN_SUMMARIZED_ROWS = 2
# A table with more such labels than this uses them for its data.
_MAX_DISTINCT_LABELS = 200


def find_summary_rows(body: pd.DataFrame, decimal_mark: str | None, notes: list[str]) -> pd.Series:
    """Return the label of each summary row of `body`, indexed by its position.

    A label such as "Average" marks a summary only if every row that has it is one: its values are
    that statistic of the other rows, or it stands in a column of numbers or dates.
    """
    candidates = _find_candidates(body)
    # Percentiles are summaries only beside named statistics, as `DataFrame.describe` has them.
    has_name = candidates.str.contains("[A-Za-z]").any()
    if not has_name or candidates.nunique() > _MAX_DISTINCT_LABELS:
        return candidates[:0]
    checker = _SummaryChecker(body, candidates.index, decimal_mark)
    while (label := checker.find_data_label(candidates)) is not None:
        rows = candidates.index[candidates == label]
        is_in_footer = (candidates.index >= rows[0]).sum() == len(body) - rows[0]
        if len(rows) == 1 and is_in_footer:
            notes.append(
                f"Retained the row labeled {label!r} as data, since its values are not that "
                "summary of the other rows."
            )
        candidates = candidates.drop(rows)
    return candidates


def _find_candidates(body: pd.DataFrame) -> pd.Series:
    """Return the first cell that names a statistic, for each row that has one."""
    columns = [cells[cells.str.fullmatch(_ANY_LABEL)] for _, cells in body.items()]
    labels = mask_missing(pd.concat(columns)).dropna()
    labels = labels[~labels.isin([each for each in labels.unique() if is_non_detect(each)])]
    return labels[~labels.index.duplicated()].sort_index()


class _SummaryChecker:
    """The parsed columns of a table, against which candidate summary rows are checked."""

    def __init__(self, body: pd.DataFrame, rows: pd.Index, decimal_mark: str | None) -> None:
        self._body = body
        self._kinds = []
        self._numbers: dict[int, Array] = {}
        for position, (_, cells) in enumerate(body.items()):
            text = mask_missing(cells)
            self._kinds.append(classify_column(text.drop(rows)))
            if self._kinds[-1] == "number":
                text = text.where(text.str.fullmatch(r"[^<>A-Za-z]*\d.*"))
                with suppress(CellError):
                    values = parse_column(text, "number", decimal_mark)
                    self._numbers[position] = values.to_numpy(float, na_value=np.nan)

    def find_data_label(self, candidates: pd.Series) -> str | None:
        """Return the label of the first of `candidates` that is not a summary row."""
        is_data = np.ones(len(self._body), dtype=bool)
        is_data[candidates.index] = False
        data_rows = np.flatnonzero(is_data)
        if not len(data_rows):
            return candidates.iloc[0]
        section = data_rows[:0]
        previous_row = -1
        for row, label in candidates.items():
            if row > previous_row + 1:
                section = np.arange(previous_row + 1, row)
            # A footer may go on with statistics that cannot be recomputed.
            continues_footer = data_rows[-1] < previous_row
            is_outside = not data_rows[0] < row < data_rows[-1]
            is_summary = (
                continues_footer
                or (is_outside and self._replaces_value(row, label))
                or self._matches(row, label, section)
                or (is_outside and self._matches(row, label, data_rows))
            )
            if not is_summary:
                return label
            previous_row = row
        return None

    def _replaces_value(self, row: int, label: str) -> bool:
        """Return whether `label` starts `row` in a column of values, or only formulas follow."""
        cells = self._body.iloc[row].tolist()
        if set(cells) - {label, ""} == {UNCALCULATED_CELL}:
            return True
        position = cells.index(label)
        is_in_values = self._kinds[position] is not None and not any(cells[:position])
        return is_in_values and re.fullmatch(_BARE_LABEL, label) is not None

    def _matches(self, row: int, label: str, summarized_rows: Array) -> bool:
        """Return whether most numbers in `row` are the statistic that `label` names."""
        statistics = [
            statistic
            for pattern, functions in _STATISTICS_BY_LABEL.items()
            if re.fullmatch(_LABEL_TEMPLATE.format(pattern), label)
            for statistic in functions
        ]
        results = []
        for position, numbers in self._numbers.items():
            values = numbers[summarized_rows]
            values = values[np.isfinite(values)]
            if np.isfinite(numbers[row]) and len(values) >= _MIN_SUMMARIZED_ROWS:
                tolerance = _compute_tolerance(self._body.iat[row, position], numbers[row])
                with np.errstate(all="ignore"):
                    errors = [abs(statistic(values) - numbers[row]) for statistic in statistics]
                results.append(any(error <= tolerance for error in errors))
        return 2 * sum(results) > len(results)


def _compute_tolerance(cell: str, value: float) -> float:
    """Allow for the rounding of `cell`, and for that of the cells that it summarizes."""
    decimals = re.search(r"[.,](\d+)\D*$", cell)
    rounding_error = 0.5 * 10.0 ** -(len(decimals[1]) if decimals else 0)
    return rounding_error + _RELATIVE_TOLERANCE * abs(value)
