"""Statistics and predictions for a user-defined PyMC model."""
