"""The O(n) solvers of a Matérn process on one predictor, with or without basis functions."""
