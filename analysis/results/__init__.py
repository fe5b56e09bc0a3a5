"""Recorded draws, diagnostics, the saved format and prediction. None imports PyMC."""
