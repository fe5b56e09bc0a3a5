"""The limits that keep a report's size independent of the number of rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReportLimits:
    """Upper bounds on the contents of a fit's report and plots."""

    max_listed_rows: int = 200
    max_columns: int = 40  # A wider input table is listed without its own columns.
    max_zooms: int = 6
    max_traces: int = 6
    max_predictors: int = 25
    max_effects: int = 12
    max_points: int = 10_000  # A plot with more rows shows binned ranges.


DEFAULT_LIMITS = ReportLimits()
