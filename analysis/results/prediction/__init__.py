"""Predictive distributions from posterior draws."""
