"""Factorisations of the covariance, and row-wise updates of them."""
