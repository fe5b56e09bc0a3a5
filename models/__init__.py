"""Distributions, kernels, priors and solvers. Nothing here reads files or draws plots."""
