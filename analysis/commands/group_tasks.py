"""The division of a table into groups, and the task that fits one group in a worker."""

import re
from collections.abc import Container
from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from gpoutlier.analysis.commands.option_conversion import COLUMN_COUNT_ATTRIBUTE
from gpoutlier.analysis.parallel.result_cache import compute_digest, derive_seed
from gpoutlier.analysis.preprocessing.dataset import Dataset
from gpoutlier.analysis.tables.categories import format_label
from gpoutlier.models.array_types import Array
from gpoutlier.models.options import ModelOptions

if TYPE_CHECKING:
    from gpoutlier.analysis.inference.sampling_options import SamplingOptions

_MAX_STEM_LENGTH = 40
_DIGEST_LENGTH = 12
# This glob matches every result of `build_fit_file_name`.
_FIT_FILE_PATTERN = f"*-{'[0-9a-f]' * _DIGEST_LENGTH}.nc"


class GroupTask(NamedTuple):
    """Everything that one group's fit depends on, so that its digest identifies the result."""

    dataset: Dataset
    model_options: ModelOptions
    sampling_options: SamplingOptions
    table_column_count: int


def group_rows_by_label(column: pd.Series) -> dict[str, Array]:
    """Map each non-blank label in `column` to its row indices, in order of first appearance."""
    labels = column.reset_index(drop=True).dropna().map(format_label)
    labels = labels[labels != ""]
    return {str(label): rows.index.to_numpy() for label, rows in labels.groupby(labels, sort=False)}


def build_fit_file_name(label: str) -> str:
    """Return a portable file name that is unique to `label`, even if the file system folds case."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", label)[:_MAX_STEM_LENGTH].strip("_") or "group"
    return f"{stem}-{compute_digest(label)[:_DIGEST_LENGTH]}.nc"


def remove_stale_fits(fits_directory: Path, current_names: Container[str]) -> None:
    """Delete the saved fits of groups, except those with `current_names`."""
    for path in fits_directory.glob(_FIT_FILE_PATTERN):
        if path.name not in current_names:
            path.unlink()


def derive_group_options(options: SamplingOptions, label: str) -> SamplingOptions:
    """Return single-core options whose seed depends on `label` and not on the other groups."""
    return replace(options, cores=1, seed=derive_seed(options.seed, label), progressbar=False)


def fit_group(task: GroupTask) -> bytes:
    """Fit `task` and return the saved fit as bytes, since a worker may be on another machine."""
    # The imports are local, so that an invalid table is reported before PyMC loads.
    from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
    from gpoutlier.analysis.results.fit_result import TRACE_FILE

    fit = fit_prepared_data(prepare_data(task.dataset, task.model_options), task.sampling_options)
    fit.idata.attrs[COLUMN_COUNT_ATTRIBUTE] = task.table_column_count
    with TemporaryDirectory() as directory:
        path = Path(directory, TRACE_FILE)
        fit.save(path)
        return path.read_bytes()
