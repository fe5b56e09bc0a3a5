"""Recognition, by name, of the columns that hold another column's measurement error."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from gpoutlier.analysis.tables.column_conversion import inspect_column
from gpoutlier.analysis.tables.source_table import SourceTable

_BRACKETED_UNIT = re.compile(r"[(\[].*?[)\]]")
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_ERROR_WORDS = (
    r"(?:std |standard |std)?err(?:ors?|s)?|unc(?:ert(?:ainty|ainties)?)?|sem?|s e(?: m)?"
)
_SPREAD_WORDS = r"sigma|sig|σ|sd|std|st?d? ?dev|standard deviation"
_AFFIX = re.compile(rf"\b(?:{_ERROR_WORDS}|(?P<spread>{_SPREAD_WORDS}))\b|^e\b|(?<=\w)err(?:or)?$")
# One side of an asymmetric error, one component or a relative error is not the standard error.
_QUALIFIER = re.compile(r"\b(?:lo|hi|low|high|lower|upper|plus|minus|sys|rel|relative|pct)\b")
_FILLER = re.compile(r"\b(?:mean|avg|average|of)\b| ")
# Without the name of a quantity, these are also a stress, a snow depth or a model's loss.
_AMBIGUOUS_NAME = re.compile(rf"e|err(?:ors?|s)?|{_SPREAD_WORDS}")
_GENERIC_RESPONSE_NAMES = frozenset(
    {"y", "value", "mean", "average", "estimate", "measurement", "signal", "flux", "mag"}
)
_SELENIUM = "Se"
_MIN_ABBREVIATION_LENGTH = 3
# A column with more negative values is a signed quantity, such as the error of a forecast.
_MAX_NEGATIVE_FRACTION = 0.2


class ErrorColumn(NamedTuple):
    """A column that is named for the error of the column `subject`, or of any response if None."""

    label: Any
    subject: Any
    is_standard_error: bool
    is_spread: bool  # The standard deviation of a predictor can be a predictor itself.


def find_error_columns(
    table: SourceTable, candidates: Sequence[Hashable], subjects: Sequence[Hashable]
) -> list[ErrorColumn]:
    """Return those of `candidates` that hold the error of one of the columns `subjects`."""
    parsed = (_parse_error_name(table, label, subjects) for label in candidates)
    return [each for each in parsed if each and _has_error_values(table, each.label)]


def _parse_error_name(
    table: SourceTable, label: Hashable, subjects: Sequence[Hashable]
) -> ErrorColumn | None:
    name = _split_words(label)
    affix = _AFFIX.search(name)
    if affix is None or _SELENIUM in _WORD_BOUNDARY.split(str(label)):
        return None
    remainder = name[: affix.start()] + name[affix.end() :]
    stem = _FILLER.sub("", _QUALIFIER.sub("", remainder))
    subject = None
    if stem:
        subject = _find_subject(stem, [each for each in subjects if each != label])
        if subject is None:
            return None
    elif _AMBIGUOUS_NAME.fullmatch(name):
        labels = list(table.frame.columns)
        index = labels.index(label)
        if index == 0 or _split_words(labels[index - 1]) not in _GENERIC_RESPONSE_NAMES:
            return None
        subject = labels[index - 1]
    is_relative = "%" in str(label) and "%" not in str(subject)
    is_standard_error = not is_relative and not _QUALIFIER.search(remainder.replace(stem, "", 1))
    return ErrorColumn(label, subject, is_standard_error, bool(affix["spread"]))


def _find_subject(stem: str, subjects: Sequence[Hashable]) -> Any:
    """Return the label in `subjects` that `stem` spells, or else abbreviates."""
    names = {_FILLER.sub("", _split_words(label)): label for label in subjects}
    if stem in names or len(stem) < _MIN_ABBREVIATION_LENGTH:
        return names.get(stem)
    return next((label for name, label in names.items() if name.startswith(stem)), None)


def _split_words(label: Hashable) -> str:
    """Return the lowercase words of `label`, without its unit, separated by spaces."""
    return _WORD_BOUNDARY.sub(" ", _BRACKETED_UNIT.sub("", str(label))).lower().strip()


def _has_error_values(table: SourceTable, label: Hashable) -> bool:
    column = inspect_column(table, label)
    if not column.values.count():
        return True
    if column.kind != "number" or column.is_boolean:
        return False
    negative_count = (pd.to_numeric(column.values, errors="coerce") < 0).sum()
    return bool(negative_count <= _MAX_NEGATIVE_FRACTION * column.values.count())
