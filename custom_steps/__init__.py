"""Markov transitions, their adaptation, and the PyMC steps and estimators that use them."""
