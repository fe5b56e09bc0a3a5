import numpy as np
import pytest

from gpoutlier.analysis.tables.row_ranges import format_row_ranges


@pytest.mark.parametrize(
    ("indices", "expected"),
    [
        ([4], "row 5"),
        ([0, 1], "rows 1, 2"),
        ([0, 1, 2, 7], "rows 1-3, 8"),
        ([0, 2, 4, 5, 6, 9], "rows 1, 3 and 4 more"),
    ],
)
def test_format_row_ranges_merges_runs_and_counts_the_rest(indices, expected):
    assert format_row_ranges(np.array(indices), max_ranges=2) == expected
