"""Conversion of a table's text cells to a DataFrame with unique names and parsed columns."""

import unicodedata
from collections.abc import Container

import pandas as pd

from gpoutlier.analysis.tables.cell_syntax import classify_cell, detect_decimal_mark, is_missing
from gpoutlier.analysis.tables.formats.raw_table import SAMPLE_ROW_COUNT, RawTable, Row
from gpoutlier.analysis.tables.formats.summary_rows import find_summary_rows
from gpoutlier.analysis.tables.parsing.columns import infer_column
from gpoutlier.analysis.tables.parsing.dates import has_two_digit_years
from gpoutlier.models.errors import InputError

_MAX_QUOTED_LABELS = 8


def build_frame(
    raw_table: RawTable, decimal_mark: str | None, notes: list[str]
) -> tuple[pd.DataFrame, str | None]:
    """Return the parsed data rows and the decimal mark, which is detected if it is None."""
    header, body, delimiter = raw_table
    is_filled = (body != "").any(axis="columns")
    if not is_filled.any():
        raise InputError("the table has no data rows.")
    if not is_filled.all():
        body = body[is_filled].reset_index(drop=True)
    body = _drop_footnotes(body, notes)
    if decimal_mark is None:
        sample = body.head(SAMPLE_ROW_COUNT).to_numpy().ravel()
        decimal_mark = detect_decimal_mark(sample, delimiter)
        if decimal_mark == ",":
            notes.append("Read commas in numbers as decimal marks.")
    body = _drop_summary_rows(body, decimal_mark, notes)
    columns = {}
    for label, name in _name_columns(header, body, notes).items():
        columns[name] = values = infer_column(body[label], decimal_mark)
        if values.dtype.kind == "M" and has_two_digit_years(body[label][values.notna()]):
            years = f"{values.min().year} to {values.max().year}"
            notes.append(f"Read the two-digit years in {name} as {years}.")
    return pd.DataFrame(columns, copy=False), decimal_mark


def _drop_footnotes(body: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Remove the lines of text from the end of `body`, which has no blank rows."""
    # Below a column of labels, a lone label is a data row with missing values.
    if body.shape[1] == 1 or not classify_cell(body.iat[0, 0]):
        return body
    while len(body) > 1:
        label, *other_cells = body.iloc[-1]
        if any(other_cells) or classify_cell(label) or is_missing(label):
            break
        notes.append(f"Skipped the line below the table that starts {label!r}.")
        body = body.iloc[:-1]
    return body


def _drop_summary_rows(
    body: pd.DataFrame, decimal_mark: str | None, notes: list[str]
) -> pd.DataFrame:
    labels = find_summary_rows(body, decimal_mark, notes)
    if labels.empty:
        return body
    quoted = ", ".join(map(repr, labels.unique()[:_MAX_QUOTED_LABELS]))
    notes.append(f"Skipped {len(labels):,} row(s) that summarize the others, labeled {quoted}.")
    return body.drop(labels.index).reset_index(drop=True)


def _name_columns(header: Row, body: pd.DataFrame, notes: list[str]) -> dict[str | int, str]:
    """Map the label of each retained column of `body` to its unique name."""
    labels = list(body.columns)
    filled_indices = [index for index, label in enumerate(labels) if (body[label] != "").any()]
    if not header:
        if filled_indices[-1] < len(labels) - 1:
            notes.append("Ignored the empty cells at the end of every row.")
        # An empty column between filled ones is retained, so that later names keep their numbers.
        labels = labels[filled_indices[0] : filled_indices[-1] + 1]
        generated_names = [*(f"x{number}" for number in range(1, len(labels))), "y"]
        return dict(zip(labels, generated_names, strict=True))
    labels_by_name: dict[str, str | int] = {}
    for index, label in enumerate(labels):
        cell = header[index] if index < len(header) else ""
        if not cell and index not in filled_indices:
            continue
        name = " ".join(unicodedata.normalize("NFC", cell).split())
        name = name or f"Unnamed: {len(labels_by_name)}"
        if name in labels_by_name:
            unique_name = _add_unique_suffix(name, {*labels_by_name, *header})
            notes.append(f"A further column named {name!r} is called {unique_name!r}.")
            name = unique_name
        labels_by_name[name] = label
    return {label: name for name, label in labels_by_name.items()}


def _add_unique_suffix(name: str, used_names: Container[str]) -> str:
    suffix = 1
    while f"{name}.{suffix}" in used_names:
        suffix += 1
    return f"{name}.{suffix}"
