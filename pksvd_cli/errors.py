"""The errors that users see. Each carries its exit code."""


class PksvdError(Exception):
    """A failure that one line can explain."""

    exit_code = 1


class InputError(PksvdError, ValueError):
    """An image, array or dictionary that cannot be used."""


class UsageError(PksvdError, ValueError):
    """A setting that cannot be meant."""

    exit_code = 2
