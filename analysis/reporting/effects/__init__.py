"""How the curve and the noise depend on each predictor."""
