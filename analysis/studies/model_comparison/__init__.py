"""The ranking of noise models and kernels on one data set."""
