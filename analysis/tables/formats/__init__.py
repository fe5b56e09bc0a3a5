"""Readers for each file format, and the layout detection that they share."""
