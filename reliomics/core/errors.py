"""The exception for invalid input, which commands report without a traceback."""


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the value, what was expected and the remedy."""
