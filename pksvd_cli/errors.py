"""The errors that users see, and the checks on settings. Each error carries its exit code."""

from math import isfinite
from numbers import Integral
from typing import Any


class PksvdError(Exception):
    """A failure that one line can explain."""

    exit_code = 1


class InputError(PksvdError, ValueError):
    """An image, array or dictionary that cannot be used."""


class UsageError(PksvdError, ValueError):
    """A setting that cannot be meant."""

    exit_code = 2


def is_finite_number(value: Any) -> bool:
    """Whether it is one real number, of any type, that is neither NaN nor infinite."""
    try:
        return getattr(value, "ndim", 0) == 0 and isfinite(value)
    except TypeError, OverflowError:
        return False


def check_number(name: str, value: Any) -> None:
    """Raise UsageError unless the setting `name` is None, or a finite number that is 0 or more."""
    if value is None:
        return
    if not is_finite_number(value) or value < 0:
        raise UsageError(f"{name} must be a finite number, 0 or more, not {_shown(value)}")


def check_count(name: str, value: Any, least: int) -> None:
    """Raise UsageError unless the setting `name` is None, or an integer that is `least` or more."""
    if value is None:
        return
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number, {least} or more, not {_shown(value)}")


def _shown(value: object) -> str:
    """A string keeps its quotes, so that "5" does not read as the number."""
    return repr(value) if isinstance(value, str) else str(value)
