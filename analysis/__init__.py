"""What people do: read data, fit, predict, diagnose, compare and report."""
