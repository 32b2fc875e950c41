"""The errors that users see, and the checks on settings. Each error carries its exit code."""

from math import isfinite
from numbers import Integral


class PksvdError(Exception):
    """A failure that one line can explain."""

    exit_code = 1


class InputError(PksvdError, ValueError):
    """An image, array or dictionary that cannot be used."""


class UsageError(PksvdError, ValueError):
    """A setting that cannot be meant."""

    exit_code = 2


def check_number(name: str, value: float | None) -> None:
    if value is not None and not (isfinite(value) and value >= 0):
        raise UsageError(f"{name} must be a finite number, 0 or more, not {value}")


def check_count(name: str, value: int | None, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and value >= least):
        raise UsageError(f"{name} must be a whole number, {least} or more, not {value}")
