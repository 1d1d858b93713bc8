"""The error that commands print without a traceback."""


class InputError(ValueError):
    """A mistake in the user's files, job or flags. The message says where, why and what to do."""
