"""Constants of robust statistics."""

# This factor converts a median absolute deviation to the standard deviation of a normal variable.
MAD_TO_SD = 1.4826
