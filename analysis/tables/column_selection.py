"""Assignment of each column to a role: response, predictor, standard error or passthrough."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.analysis.tables.categories import is_category_column
from gpoutlier.analysis.tables.cell_syntax import PLAIN_NUMBER_PATTERN, has_invalid_measurements
from gpoutlier.analysis.tables.column_conversion import (
    ClassifiedColumn,
    encode_column,
    find_column,
    inspect_column,
)
from gpoutlier.analysis.tables.error_columns import ErrorColumn, find_error_columns
from gpoutlier.analysis.tables.identifier_columns import is_counter, is_identifier_column
from gpoutlier.analysis.tables.parsing.digit_formats import detect_digit_format, get_format_kind
from gpoutlier.analysis.tables.response_values import encode_error_column, encode_readings
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError


class NoPredictorError(InputError):
    """A table has a response, but no other column to fit it against."""


class ColumnRequest(NamedTuple):
    """The columns that the user named. Those in `exclude` are never selected by default."""

    target: str | None = None
    predictors: Sequence[Hashable] = ()
    categorical: Sequence[Hashable] = ()
    error: str | None = None
    exclude: Sequence[str] = ()
    preset: str = "auto"

    @property
    def is_extended(self) -> bool:
        """Whether the preset models categories, standard errors and detection limits."""
        return self.preset == "auto"


class ColumnRoles(NamedTuple):
    """The column labels by role. Passthrough columns are copied to the results but not fitted."""

    target: Any
    predictors: list[Any]
    passthrough: list[Any]
    categorical: list[Any]  # A subset of `predictors`.
    error: Any
    # The passthrough columns that can distinguish a replicate from a duplicated row.
    row_key_columns: list[Any]
    allows_limits: bool
    # The strptime format of each predictor whose numbers are dates or times.
    digit_formats: dict[Any, str]
    # The numeric columns after the default response, which were not taken for it.
    skipped_targets: Sequence[Any] = ()

    def describe_special_columns(self) -> list[str]:
        """Return sentences that name the columns that are not taken as plain numbers."""
        notes = []
        for label, digit_format in self.digit_formats.items():
            noun = "dates" if get_format_kind(digit_format) == "datetime" else "times of day"
            notes.append(f"Read the digits in {label} as {noun}.")
        if self.skipped_targets:
            notes.append(
                "Not taken as the response, since the values look like identifiers: "
                f"{', '.join(map(str, self.skipped_targets))}. Use --target to choose the response."
            )
        if self.categorical:
            notes.append(f"Fitted as categories: {', '.join(map(str, self.categorical))}.")
        if self.error is not None:
            notes.append(f"The column {self.error} is taken as the standard error of the response.")
        return notes

    def describe_passthrough_columns(self) -> list[str]:
        names = ", ".join(map(str, self.passthrough))
        return [f"Carried along, not fitted: {names}."] if names else []


def assign_column_roles(table: SourceTable, request: ColumnRequest | None = None) -> ColumnRoles:
    """Resolve the names in `request`, select defaults, and validate the fitted columns."""
    request = _resolve_names(table, request or ColumnRequest())
    candidates = _find_unassigned_columns(table, request)
    skipped: list[Any] = []
    if request.target is None:
        target = _select_default_target(table, candidates, request, skipped)
    else:
        target = find_column(table, request.target)
    roles = assign_predictor_roles(table, request, target)._replace(skipped_targets=skipped)
    _validate_columns(table, roles)
    return roles


def assign_predictor_roles(
    table: SourceTable, request: ColumnRequest, target: Any, *, has_target: bool = True
) -> ColumnRoles:
    """Assign the other roles, given the response `target`, a column of `table` if `has_target`."""
    request = _resolve_names(table, request)
    candidates = _find_unassigned_columns(table, request)
    labels = list(table.frame.columns)
    if has_target:
        if target not in candidates:
            raise table.create_error(
                f"{target!r} is the response, so it cannot have another role too."
            )
        candidates.remove(target)
        labels.remove(target)
    error = request.error
    if request.is_extended:
        columns = _find_error_columns(table, candidates, [*labels, target])
        own_columns = [each for each in columns if each.subject in (None, target)]
        if error is None:
            error = _select_error_column(table, own_columns)
        reserved = {each.label for each in columns if each in own_columns or not each.is_spread}
        candidates = [label for label in candidates if label not in reserved]
    predictors = list(dict.fromkeys([*request.predictors, *request.categorical]))
    if not request.predictors:
        predictors += _select_default_predictors(table, candidates, request)
        predictors.sort(key=labels.index)
    categorical = [label for label in predictors if _is_categorical(table, label, request)]
    passthrough = [label for label in labels if label not in (*predictors, error)]
    key_columns = [label for label in passthrough if not is_counter(inspect_column(table, label))]
    digit_formats = {
        label: digit_format
        for label in predictors
        if label not in categorical and (digit_format := _find_digit_format(table, label, request))
    }
    return ColumnRoles(
        target,
        predictors,
        passthrough,
        categorical,
        error,
        key_columns,
        request.is_extended,
        digit_formats,
    )


def require_extended_preset(request: ColumnRequest, has_errors: bool) -> None:
    """Raise InputError if `request` has categories or errors that its preset cannot model."""
    if not request.is_extended and (request.categorical or has_errors):
        raise InputError(
            f"Preset {request.preset} has no categorical predictors or known standard errors. "
            "Use preset auto."
        )


def _resolve_names(table: SourceTable, request: ColumnRequest) -> ColumnRequest:
    """Return `request` with the table's own labels in place of the user's spelling."""
    require_extended_preset(request, has_errors=request.error is not None)

    def find_columns(names: Iterable[Hashable]) -> list[Any]:
        return list(dict.fromkeys(find_column(table, name) for name in names))

    request = request._replace(
        predictors=find_columns(request.predictors),
        categorical=find_columns(request.categorical),
        exclude=find_columns(request.exclude),
        error=None if request.error is None else find_column(table, request.error),
    )
    if request.error in (*request.predictors, *request.categorical):
        raise table.create_error(
            f"{request.error!r} is the standard error, so it cannot be a predictor too."
        )
    return request


def _find_unassigned_columns(table: SourceTable, request: ColumnRequest) -> list[Any]:
    assigned = {*request.predictors, *request.categorical, *request.exclude, request.error}
    return [label for label in table.frame.columns if label not in assigned]


def _find_error_columns(
    table: SourceTable, candidates: list[Any], subjects: list[Any]
) -> list[ErrorColumn]:
    """Where it would leave only a response, as in `x` and `se`, a bare name is a quantity."""
    columns = find_error_columns(table, candidates, subjects)
    has_predictor = len(subjects) - len(columns) > 1
    return [each for each in columns if has_predictor or each.subject is not None]


def _select_error_column(table: SourceTable, columns: list[ErrorColumn]) -> Any:
    """Prefer a column that names the response, and a standard error to a standard deviation."""
    ranked = sorted(columns, key=lambda each: (each.subject is None, each.is_spread))
    labels = (each.label for each in ranked if each.is_standard_error)
    return next((label for label in labels if inspect_column(table, label).values.count()), None)


def _is_categorical(table: SourceTable, label: Hashable, request: ColumnRequest) -> bool:
    if label in request.categorical:
        return True
    if not request.is_extended:
        return False
    column = inspect_column(table, label)
    is_code = column.values.dtype == "str" and _is_identifier(table, label, request)
    return is_category_column(table, label, column, is_code)


def _is_identifier(table: SourceTable, label: Hashable, request: ColumnRequest) -> bool:
    is_identifier = is_identifier_column(label, inspect_column(table, label), request.is_extended)
    return is_identifier and not _find_digit_format(table, label, request)


def _find_digit_format(table: SourceTable, label: Hashable, request: ColumnRequest) -> str | None:
    """The numbers in an array are always taken as given."""
    if not request.is_extended or (table.is_headerless and table.source is None):
        return None
    column = inspect_column(table, label)
    return detect_digit_format(label, column.values) if column.kind == "number" else None


def _select_default_predictors(
    table: SourceTable, candidates: list[Any], request: ColumnRequest
) -> list[Any]:
    """Return the labels in `candidates` whose columns hold measurements or categories."""
    measurement_labels = []
    category_labels = []
    index_labels = []
    for label in candidates:
        column = inspect_column(table, label)
        if _is_categorical(table, label, request):
            category_labels.append(label)
        elif _is_identifier(table, label, request):
            if _has_only_plain_numbers(column):
                index_labels.append(label)
        elif column.kind is not None:
            measurement_labels.append(label)
    # A series that was saved with only its index is fitted against that index.
    labels = (measurement_labels or index_labels[:1]) + category_labels
    if not labels and not request.categorical:
        error = table.create_error(
            "no column of numbers, dates or times is left to be a predictor. "
            f"The columns are {table.format_column_names()}."
        )
        raise NoPredictorError(*error.args)
    return labels


def _select_default_target(
    table: SourceTable, candidates: list[Any], request: ColumnRequest, skipped: list[Any]
) -> Any:
    """Return the last numeric column of `candidates`, or else the last column of durations.

    The later columns of identifiers that could be a response go to `skipped`.
    """
    error_labels = set()
    if request.is_extended:
        columns = _find_error_columns(table, candidates, list(table.frame.columns))
        error_labels = {each.label for each in columns}
    duration_labels = []
    for label in reversed(candidates):
        if label in error_labels or _is_categorical(table, label, request):
            continue
        column = inspect_column(table, label)
        # A column that is empty or mostly invalid may be the response, so it is selected and then
        # reported as an error.
        if not column.values.count():
            return label
        if column.kind is None and request.is_extended and has_invalid_measurements(column.values):
            return label
        if column.kind == "number" and not _find_digit_format(table, label, request):
            if not _is_identifier(table, label, request):
                return label
            if not is_counter(column):
                skipped.append(label)
        if column.kind == "duration":
            duration_labels.append(label)
    if not duration_labels:
        raise table.create_error(f"no column of numbers can be the response among {candidates}.")
    return duration_labels[0]


def _validate_columns(table: SourceTable, roles: ColumnRoles) -> None:
    """Report an invalid cell or an empty column now, even if its rows are encoded after the fit."""
    numeric_labels = [label for label in roles.predictors if label not in roles.categorical]
    for label in [*numeric_labels, roles.target]:
        if label == roles.target:
            values = encode_readings(table, label, roles.allows_limits).values
        else:
            values, _ = encode_column(table, label, digit_format=roles.digit_formats.get(label))
        if np.isnan(values).all():
            raise table.create_error(f"column {label!r} has no values. Name the columns to use.")
    if roles.error is not None:
        encode_error_column(table, roles.error)


def _has_only_plain_numbers(column: ClassifiedColumn) -> bool:
    if column.values.dtype != "str":
        return True
    return bool(column.values.dropna().str.fullmatch(PLAIN_NUMBER_PATTERN).all())
