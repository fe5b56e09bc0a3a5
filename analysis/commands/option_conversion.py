"""Conversion of parsed command-line arguments to option objects and data."""

import argparse
import logging
from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from gpoutlier.analysis.commands.parser import DECIMAL_MARKS
from gpoutlier.analysis.commands.row_order import ROW_NUMBER_COLUMN, add_row_numbers
from gpoutlier.analysis.preprocessing.dataset import Dataset, build_table_dataset
from gpoutlier.analysis.preprocessing.feature_encoding import ColumnMatch, FeatureEncoder
from gpoutlier.analysis.tables.column_conversion import has_column
from gpoutlier.analysis.tables.column_selection import (
    ColumnRequest,
    ColumnRoles,
    NoPredictorError,
    assign_column_roles,
)
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import ModelOptions

if TYPE_CHECKING:
    from gpoutlier.analysis.inference.sampling_options import SamplingOptions

logger = logging.getLogger(__name__)

CUTOFF_ATTRIBUTE = "cutoff"
# The trace attribute with the training file's column count, from which `predict` recognizes a
# headerless file with the same layout.
COLUMN_COUNT_ATTRIBUTE = "table_columns"


@dataclass(frozen=True)
class TableSplit:
    """A table with column roles, whose first `training_row_count` rows are the training set."""

    table: SourceTable
    roles: ColumnRoles
    training_row_count: int

    @property
    def source_name(self) -> str | None:
        return None if self.table.source is None else Path(self.table.source).name

    @property
    def training(self) -> pd.DataFrame:
        return self.table.frame.iloc[: self.training_row_count]

    @property
    def held_out(self) -> pd.DataFrame:
        return self.table.frame.iloc[self.training_row_count :]

    def build_dataset(self, frame: pd.DataFrame | None = None) -> Dataset:
        """Encode `frame`, a subset of the table's rows. The default is the training set."""
        subset = replace(self.table, frame=self.training if frame is None else frame)
        return build_table_dataset(subset, self.roles)

    def encode_held_out(self, encoder: FeatureEncoder, frame: pd.DataFrame) -> Dataset:
        """Encode `frame`, a subset of the table's rows, with the category codes of `encoder`."""
        subset = replace(self.table, frame=frame)
        match = ColumnMatch(subset, encoder.predictor_names, self.roles.target, self.roles.error)
        rows = encoder.encode_match(match)
        assert rows.y is not None
        return Dataset(rows.X, rows.y, encoder, rows.y_error)

    def describe_columns(self) -> list[str]:
        """Return sentences that state how the table was read and which columns are fitted."""
        return [
            *self.table.notes,
            f"Response: {self.roles.target}. Predictors: {', '.join(self.roles.predictors)}.",
            *self.roles.describe_special_columns(),
            *self.roles.describe_passthrough_columns(),
        ]

    def select_new_notes(self, notes: Iterable[str]) -> list[str]:
        """Return those of `notes` that `describe_columns` does not already state."""
        descriptions = self.describe_columns()
        return [note for note in notes if note not in descriptions]


def read_input_table(path: Path, arguments: argparse.Namespace) -> SourceTable:
    """Read the table at `path` with the values of --sheet and --decimal."""
    return read_table(path, arguments.sheet, DECIMAL_MARKS.get(arguments.decimal))


def split_table(
    table: SourceTable,
    arguments: argparse.Namespace,
    train: int | None,
    exclude: Sequence[str] = (),
) -> TableSplit:
    """Apply the column options in `arguments` to `table`, whose first `train` rows are fitted."""
    request = ColumnRequest(
        target=arguments.target,
        predictors=arguments.predictors or (),
        categorical=arguments.categorical or (),
        error=arguments.error,
        exclude=exclude,
        preset=arguments.preset,
    )
    try:
        roles = assign_column_roles(table, request)
    except NoPredictorError:
        if has_column(table, ROW_NUMBER_COLUMN):
            raise
        table = add_row_numbers(table, exclude)
        roles = assign_column_roles(table, request._replace(predictors=[ROW_NUMBER_COLUMN]))
    row_count = len(table.frame)
    if train is not None and train > row_count:
        raise InputError(f"--train asks for {train:,} rows, but the table has only {row_count:,}.")
    return TableSplit(table, roles, train or row_count)


def extract_model_options(arguments: argparse.Namespace) -> ModelOptions:
    """Return the model options in `arguments`, with defaults for those that are absent."""
    return ModelOptions(**_extract_fields(arguments, ModelOptions))


def extract_sampling_options(arguments: argparse.Namespace) -> SamplingOptions:
    """Return the sampling options in `arguments`, with the progress bar enabled."""
    # The import loads Numba, which would delay the report of an invalid file.
    from gpoutlier.analysis.inference.sampling_options import SamplingOptions

    return SamplingOptions(**_extract_fields(arguments, SamplingOptions), progressbar=True)


def report_unused_residual_options(arguments: argparse.Namespace, samplers: Iterable[str]) -> None:
    """Warn if --threshold or --confidence is given but none of `samplers` uses it."""
    if any(sampler.startswith("residual") for sampler in samplers):
        return
    for name in ("threshold", "confidence"):
        if getattr(arguments, name) is not None:
            logger.warning(
                "--%s has no effect here: it only tunes the proposals of the residual samplers. "
                "The probability above which `gpoutlier fit` flags a row is --cutoff.",
                name,
            )


def _extract_fields(arguments: argparse.Namespace, options_type: type) -> dict[str, Any]:
    """Return the values in `arguments` that are set and are fields of dataclass `options_type`."""
    values = {field.name: getattr(arguments, field.name, None) for field in fields(options_type)}
    return {name: value for name, value in values.items() if value is not None}
