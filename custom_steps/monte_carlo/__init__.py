"""Importance resampling and simulated annealing."""
