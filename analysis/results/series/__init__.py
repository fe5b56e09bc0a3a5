"""Results that need one numeric predictor: events, forecasts, gaps and sequential scores."""
