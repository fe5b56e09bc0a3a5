"""Numba compilation and low-level numerical routines."""
