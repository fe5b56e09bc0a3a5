"""Vectorized parsing of text columns into numbers, dates and durations."""
