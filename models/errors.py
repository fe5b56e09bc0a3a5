"""The exception type for invalid user input."""


class InputError(ValueError):
    """Data, options or a model cannot be used. The command line prints it as one message."""
