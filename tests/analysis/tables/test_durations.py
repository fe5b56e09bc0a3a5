import pytest

from gpoutlier.analysis.tables.durations import format_duration


@pytest.mark.parametrize(
    ("seconds", "expected", "expected_compact"),
    [
        (0, "00:00:00", "0:00"),
        (-5400, "-01:30:00", "−1:30"),
        (3610, "01:00:10", "1:00:10"),
        (93600.5, "26:00:00.500000", "26:00:00.5"),
        (59.9999999, "00:01:00", "0:01"),
    ],
)
def test_format_duration_writes_clock_notation(seconds, expected, expected_compact):
    assert format_duration(seconds) == expected
    assert format_duration(seconds, compact=True) == expected_compact
