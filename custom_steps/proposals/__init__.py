"""Proposal distributions, and their fitting."""
