"""Text for durations and times of day."""

MICROSECONDS_PER_SECOND = 1_000_000


def format_duration(seconds: float, *, compact: bool = False) -> str:
    """Format `seconds` as hours, minutes and seconds, rounded to the microsecond.

    The default form, such as "-01:30:00", is the one that `read_table` parses. The `compact` form
    for axis labels, such as "−1:30", omits padding and trailing zeros.
    """
    total_microseconds = round(abs(seconds) * MICROSECONDS_PER_SECOND)
    total_seconds, microseconds = divmod(total_microseconds, MICROSECONDS_PER_SECOND)
    total_minutes, whole_seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    fraction = f".{microseconds:06}" if microseconds else ""
    if compact:
        sign = "−" if seconds < 0 else ""
        suffix = f":{whole_seconds:02}{fraction.rstrip('0')}".removesuffix(":00")
        return f"{sign}{hours}:{minutes:02}{suffix}"
    sign = "-" if seconds < 0 else ""
    return f"{sign}{hours:02}:{minutes:02}:{whole_seconds:02}{fraction}"
