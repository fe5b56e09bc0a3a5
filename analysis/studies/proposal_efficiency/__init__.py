"""The efficiency of flip and residual proposals over a range of problems and settings."""
