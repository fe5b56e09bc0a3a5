"""Encoding, filtering and scaling the data for a model."""
