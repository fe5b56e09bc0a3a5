"""A table together with the metadata of the file that it was read from."""

from dataclasses import dataclass

import pandas as pd

from gpoutlier.models.errors import InputError


@dataclass(frozen=True, eq=False)
class SourceTable:
    """A DataFrame and its provenance.

    Attributes
    ----------
    frame
        The values. For a file, the index holds the zero-based data row numbers, so that a slice
        still reports the file's row numbers.
    source
        The path that error messages name, or None for data that did not come from a file.
    is_headerless
        Whether the column names were generated because the input had none.
    notes
        Sentences for the user about how the input was interpreted.
    decimal_mark
        The decimal mark of the file, for the columns that remain text, or None if it is unknown.
    """

    frame: pd.DataFrame
    source: str | None = None
    is_headerless: bool = False
    notes: tuple[str, ...] = ()
    decimal_mark: str | None = None

    def create_error(self, message: str) -> InputError:
        """Return an error with `message` after the source path, or capitalized without one."""
        if self.source is None:
            return InputError(message[0].upper() + message[1:])
        return InputError(f"{self.source}: {message}")

    def get_row_number(self, row_index: int) -> int:
        """Return the one-based row number that the user knows for the row at `row_index`."""
        if self.source is not None and self.frame.index.dtype.kind == "i":
            return int(self.frame.index[row_index]) + 1
        return row_index + 1

    def format_column_names(self) -> str:
        """Return the quoted column labels, separated by commas."""
        return ", ".join(repr(label) for label in self.frame.columns)
