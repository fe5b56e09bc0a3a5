"""The samplers that `fit` can run, and their shared driver."""
