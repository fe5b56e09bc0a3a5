"""Parsing of numbers, with their separators, signs and units."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpoutlier.analysis.tables.cell_syntax import (
    ACCOUNTING_NEGATIVE_PATTERN,
    CURRENCY_PATTERN,
    NUMBER_PATTERNS,
    SUFFIXED_NUMBER_PATTERN,
    THOUSANDS_SEPARATORS,
    UNIT_AFFIX_PATTERN,
    CellError,
    find_common_suffix,
)

BOOLEAN_VALUES = {"true": True, "false": False}
_MIN_BOOLEAN_FRACTION = 0.5
_INT64_LIMIT = 2.0**63
_GROUPED_PATTERN = r"[+-]?[1-9]\d{0,2}\.\d{3}"
_UNGROUPED_PATTERN = r"[+-]?\d{1,3}"
_FILL_VALUE = 999
_GROUP_FACTOR = 1000


def extract_groups(text: pd.Series, pattern: str) -> list[pd.Series]:
    """Return each named group of `pattern`, with NaN where `text` does not match.

    Arrow runs this many times faster than `Series.str.extract`.
    """
    matches = pc.extract_regex(pa.array(text, pa.large_string()), pattern)
    return [pd.Series(group, dtype="str").set_axis(text.index) for group in matches.flatten()]


def parse_plain_numbers(text: pd.Series) -> pd.Series:
    """Parse numbers that have no formatting, or raise `pyarrow.ArrowInvalid`."""
    # Arrow rounds correctly; pandas.to_numeric can be wrong in the last digit.
    cells = pa.array(text)
    numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if (np.abs(numbers) < _INT64_LIMIT).all() and text.str.lstrip("-").str.isdigit().all():
        numbers = cells.cast(pa.int64()).to_numpy(zero_copy_only=False)
    return pd.Series(numbers, index=text.index)


def parse_formatted_numbers(text: pd.Series, decimal_mark: str | None) -> pd.Series:
    """Parse booleans, and numbers with units, accounting signs or either decimal mark."""
    lowercase = text.str.lower()
    if lowercase.dropna().isin(list(BOOLEAN_VALUES)).mean() >= _MIN_BOOLEAN_FRACTION:
        return lowercase.map(BOOLEAN_VALUES).astype("boolean")
    if text.str.contains(r"[^\d.,eE+-]").any():
        text = _remove_unit(text)
    if (text.str.startswith("(") | text.str.endswith("-")).any():
        text = text.str.replace(ACCOUNTING_NEGATIVE_PATTERN, r"-\1\2", regex=True)
    is_valid = {
        mark: text.str.fullmatch(f"(?:{pattern})") for mark, pattern in NUMBER_PATTERNS.items()
    }
    if is_valid["."].sum() != is_valid[","].sum():
        decimal_mark = max(is_valid, key=lambda mark: is_valid[mark].sum())
    elif decimal_mark is None:
        is_ambiguous = is_valid["."] & is_valid[","] & text.str.contains(",", regex=False)
        if is_ambiguous.any():
            reason = (
                "may have a decimal comma or a thousands comma. Save it without the comma, or "
                "give --decimal comma or --decimal point"
            )
            raise CellError(is_ambiguous, reason)
        reject_ambiguous_points(text)
        decimal_mark = "."
    text = text.where(is_valid[decimal_mark] & text.str.isascii())
    for separator in (THOUSANDS_SEPARATORS[decimal_mark], " ", "'"):
        text = text.str.replace(separator, "", regex=False)
    text = text.str.replace(",", ".", regex=False)
    # Fortran writes double-precision exponents with D.
    return parse_plain_numbers(text.str.lower().str.replace("d", "e"))


def reject_ambiguous_points(text: pd.Series) -> None:
    """Raise CellError if `text` has only cells like 1.012 and 986, which are closer as 1012."""
    is_grouped = text.str.fullmatch(_GROUPED_PATTERN)
    if not is_grouped.any():
        return
    is_ungrouped = text.str.fullmatch(_UNGROUPED_PATTERN)
    if not (is_grouped | is_ungrouped | text.isna()).all():
        return
    integers = text[is_ungrouped].astype(float).abs()
    largest_integer = integers[integers != _FILL_VALUE].max()
    smallest_grouped = text[is_grouped].astype(float).abs().min()
    if largest_integer > smallest_grouped * np.sqrt(_GROUP_FACTOR):
        reason = (
            f"beside {largest_integer:g} may have a thousands point or a decimal point. Save it "
            "without thousands separators, or give --decimal comma or --decimal point"
        )
        raise CellError(is_grouped, reason)


def _remove_unit(text: pd.Series) -> pd.Series:
    """Remove the unit or currency from every cell, or raise CellError if the units differ."""
    (units,) = extract_groups(text, f"(?P<unit>{UNIT_AFFIX_PATTERN})")
    numbers = text.str.replace(UNIT_AFFIX_PATTERN, "", regex=True)
    if suffix := find_common_suffix(text):
        magnitudes, suffixes = extract_groups(text, f"^{SUFFIXED_NUMBER_PATTERN}$")
        units = suffixes.where(suffixes == suffix, units)
        numbers = magnitudes.where(suffixes == suffix, numbers)
    units = units.str.strip().where(numbers.str.contains(r"\d"))
    if not units.count():
        return text
    main_unit = units.mode()[0]
    if units.nunique() > 1:
        is_other_unit = units.notna() & (units != main_unit)
        raise CellError(is_other_unit, f"is not in {main_unit} as others are")
    # Zero is the same in any unit, and accountants write the currency in only some rows.
    is_bare = units.isna() & text.str.fullmatch(r"[+-]?[\d.,]*[1-9][\d.,eE+-]*")
    if is_bare.any() and not units.str.fullmatch(CURRENCY_PATTERN).any():
        remedy = "Write every cell in the same unit"
        if is_bare.sum() < units.count():
            raise CellError(is_bare, f"has no unit, though others are in {main_unit}. {remedy}")
        raise CellError(units.notna(), f"has a unit, though others have none. {remedy}")
    return numbers
