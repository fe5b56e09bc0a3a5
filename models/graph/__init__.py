"""Inspection and compilation of PyMC graphs."""
