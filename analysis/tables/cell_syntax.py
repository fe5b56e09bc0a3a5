"""The syntax of cells: which text is a number, a date, a duration or a missing value."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from gpoutlier.models.array_types import Array

type ValueKind = Literal["number", "datetime", "duration", "category"]

TIME_KINDS = ("datetime", "duration")
KIND_DESCRIPTIONS: dict[ValueKind, str] = {
    "number": "a number",
    "datetime": "a date",
    "duration": "a time",
}
MISSING_TOKENS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "none", "missing", "\\n"}
    | {"-", "--", "–", "—", ".", "?", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"}
)

# This stands for a workbook's formula that has no saved value. It counts as an invalid number.
UNCALCULATED_CELL = "=…"
_NON_DETECT = re.compile(
    r"n[./]?d\.?|b[dq]l|<? ?(?:l?lo[dq]|m?dl|rl)|(?:not |non-?|un)detect(?:ed|able)?|trace",
    re.IGNORECASE,
)

# Only a fraction may have a unit here, since an integer with a suffix, such as 3rd, is a label.
_READING = re.compile(r"[<>]? ?[+-]?(?:\d+|\d*[.,]\d+(?: ?[^\W\d].*)?)")
_LETTERED_LABEL = re.compile(r"\d+[A-Za-z]")

CURRENCY_PATTERN = r"[$€£¥]"
UNIT_PATTERN = (
    r"[$€£¥%‰℃]|°[CF]?|deg[CF]?|ppm|ppb|[kM]?Hz|[hkMG]?Pa|m?bar|psi|[kM]?Wh?|[mk]V|mA|k[JN]|dB|rpm"
    r"|mph|USD|EUR|GBP|(?:[kcmµn]?m[23²³]?|[kmµ]?g|m[lL]|[mµn]?s|sec|min|h|ft|lbs?|mi)(?:/\w+)?"
)
UNIT_AFFIX_PATTERN = rf"{CURRENCY_PATTERN} ?| ?(?:{UNIT_PATTERN})$| [A-Z]$"
PLAIN_NUMBER_PATTERN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# Any word after a number is a unit, provided that the whole column has the same one.
SUFFIXED_NUMBER_PATTERN = (
    r"(?P<magnitude>(?:[<>]=?|[≤≥])? ?[+−-]?[\d.,]*\d(?:[eEdD][+-]?\d+)?) ?"
    r"(?P<suffix>(?:[A-Za-zµμÅΩΩ°%/][^\s,;:]*)?)"
)
ACCOUNTING_NEGATIVE_PATTERN = r"^\((.+)\)$|^(.+)-$"
# Each decimal mark implies the thousands separator.
THOUSANDS_SEPARATORS = {".": ",", ",": "."}
NUMBER_PATTERNS = {
    decimal_mark: (
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands_separator} ']\d{{3}})+)"
        rf"(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
        r"(?:[eEdD][+-]?\d+)?|[+-]?(?i:inf|infinity)"
    )
    for decimal_mark, thousands_separator in THOUSANDS_SEPARATORS.items()
}
DURATION_PATTERN = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<meridiem>[aApP][mM])?"
)
_MONTH_PATTERN = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_YEAR_PATTERN = r"(?:1[5-9]|2[01])\d\d"
YEAR_FIRST_PATTERN = rf"{_YEAR_PATTERN}(?:[-/]\d\d|[-/.]\d\d?[-/.]\d\d?|\d{{4}}T\d{{4}})"
ZONE_PATTERN = (
    r"(?:(?:UTC|GMT)?[+-]\d[\d:]*|[A-Z]{1,5}|[\[(]?[A-Z][a-z]+/[\w/+-]+[\])]?)"
    r"(?: ?[\[(][\w/ +-]+[\])])?"
)
_YEAR_LAST_PATTERN = (
    rf"(?:\d\d?[-/.]\d\d?[-/.]|\d\d?/){_YEAR_PATTERN}|(?:\d\d?/\d\d?/|\d\d[-.]\d\d[-.])\d\d"
    rf"|(?:\d\d?[- ]{_MONTH_PATTERN}[- ]|{_MONTH_PATTERN} \d\d?,? )(?:\d\d)?\d\d"
    rf"|{_MONTH_PATTERN}[- ]{_YEAR_PATTERN}|{_MONTH_PATTERN}(?:-| ?')\d\d"
)
_KIND_PATTERNS: dict[ValueKind, re.Pattern[str]] = {
    "number": re.compile(
        rf"(?:[<>]=?|[≤≥~])? ?(?:{NUMBER_PATTERNS['.']}|{NUMBER_PATTERNS[',']})|(?i:true|false)"
        rf"|{UNCALCULATED_CELL}"
    ),
    "datetime": re.compile(
        rf"(?:{YEAR_FIRST_PATTERN}|{_YEAR_LAST_PATTERN})"
        rf"(?:(?:,?[ T]\d\d?:[\d:.]+(?: ?[aApP][mM])?|(?<=T\d{{4}})[\d.]*) ?(?:{ZONE_PATTERN})?)?"
    ),
    "duration": re.compile(DURATION_PATTERN),
}

_FULL_WIDTH_OFFSET = 0xFEE0
_FULL_WIDTH_TRANSLATION = {code: code - _FULL_WIDTH_OFFSET for code in range(0xFF01, 0xFF5F)}
ASCII_TRANSLATION = _FULL_WIDTH_TRANSLATION | str.maketrans("−–’\u00a0\u202f\u2009", "--'   ")

_DECIMAL_MARK_BY_DELIMITER = {";": ",", ",": "."}
_KIND_SAMPLE_SIZE = 500
_PADDING_SAMPLE_SIZE = 100
_MIN_DISTINCT_NUMBERS = 3


class CellError(Exception):
    """The first invalid cell of a column. The caller adds the file and column to the message."""

    def __init__(self, is_invalid: pd.Series | Array, reason: str) -> None:
        super().__init__(reason)
        self.row_index = int(np.argmax(is_invalid))
        self.reason = reason


def format_cell(value: object) -> str:
    """Convert a workbook or Python value to text that parses back to the same value."""
    if isinstance(value, pd.Period):
        value = value.start_time
    text = "" if value is None else str(value).strip()
    # A fourth decimal prevents the point in 1.234 from being read as a thousands separator.
    has_three_decimals = isinstance(value, float) and text[-4:-3] == "."
    return text + "0" if has_three_decimals else text


def classify_cell(cell: str) -> ValueKind | None:
    """Return the kind of value in `cell`, or None if it is a label or missing."""
    cell = cell.strip().translate(ASCII_TRANSLATION)
    without_unit = re.sub(UNIT_AFFIX_PATTERN, "", cell)
    magnitude = re.sub(ACCOUNTING_NEGATIVE_PATTERN, r"\1\2", without_unit)
    if _KIND_PATTERNS["number"].fullmatch(magnitude):
        return "number"
    return next((kind for kind, regex in _KIND_PATTERNS.items() if regex.fullmatch(cell)), None)


def classify_column(text: pd.Series) -> ValueKind | None:
    """Return the commonest kind in `text`, or None if over half of its cells are labels.

    Missing tokens must already be masked. A long column is classified from an even sample.
    """
    sample = _sample_cells(text)
    counts = Counter(kind for cell in sample if (kind := classify_cell(cell)))
    if counts and 2 * counts.total() >= len(sample):
        return counts.most_common(1)[0][0]
    return "number" if find_common_suffix(text) else None


def find_common_suffix(text: pd.Series) -> str | None:
    """Return the unit of a column whose cells are all a number with that unit or with none."""
    cells = _sample_cells(text)
    if all(map(_LETTERED_LABEL.fullmatch, cells)):
        return None
    matches = [re.fullmatch(SUFFIXED_NUMBER_PATTERN, cell) for cell in cells]
    suffixes = {match["suffix"] if match else None for match in matches} - {""}
    return suffixes.pop() if len(suffixes) == 1 else None


def has_invalid_measurements(text: pd.Series) -> bool:
    """Return whether a column that is mostly text holds readings, such as ND among numbers."""
    cells = set(_sample_cells(text))
    numbers = set(filter(_READING.fullmatch, cells))
    labels = cells - numbers
    if labels and all(map(is_non_detect, labels)):
        return True
    return len(numbers) >= _MIN_DISTINCT_NUMBERS and len(numbers) > len(labels)


def is_non_detect(cell: str) -> bool:
    """Return whether `cell` states that a reading was below an unspecified detection limit."""
    return _NON_DETECT.fullmatch(cell) is not None


def has_value(row: list[str]) -> bool:
    """Return whether any cell of `row` is a number, a date or a duration."""
    return any(map(classify_cell, row))


def is_missing(cell: str) -> bool:
    """Return whether the stripped text `cell` denotes a missing value."""
    return cell.lower() in MISSING_TOKENS


def mask_missing(text: pd.Series) -> pd.Series:
    """Replace every missing token in `text` with NaN."""
    return text.mask(text.str.lower().isin(MISSING_TOKENS))


def is_padded(text: pd.Series) -> bool:
    """Return whether `text` has digits that a number would lose: padding, or over 64 bits."""
    filled = text.dropna()
    return bool(
        filled.head(_PADDING_SAMPLE_SIZE).str.isdigit().all()
        and filled.str.fullmatch(r"[0-9]+").all()
        and filled.str.fullmatch(r"0\d\d+|\d{20,}").any()
    )


def detect_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark that `cells` agree on, or None if they conflict or do not show it.

    The result resolves ambiguous cells such as 1,234. If every cell is ambiguous, the mark that is
    conventional with `delimiter` is chosen, provided that it occurs in a number.
    """
    valid_marks = {
        cell: {mark for mark, pattern in NUMBER_PATTERNS.items() if re.fullmatch(pattern, cell)}
        for cell in cells
        if "." in cell or "," in cell
    }
    certain_marks = {mark for marks in valid_marks.values() if len(marks) == 1 for mark in marks}
    if certain_marks:
        return certain_marks.pop() if len(certain_marks) == 1 else None
    default = _DECIMAL_MARK_BY_DELIMITER.get(delimiter)
    if default and any(marks and default in cell for cell, marks in valid_marks.items()):
        return default
    return None


def _sample_cells(text: pd.Series) -> pd.Series:
    filled = text.dropna()
    return filled.iloc[:: len(filled) // _KIND_SAMPLE_SIZE + 1]
