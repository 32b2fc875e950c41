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
    try:
        return getattr(value, "ndim", 0) == 0 and isfinite(value)
    except (TypeError, OverflowError):
        return False


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value)


def check_number(name: str, value: Any) -> None:
    if value is not None and not (is_finite_number(value) and value >= 0):
        raise UsageError(f"{name} must be a finite number, 0 or more, not {_shown(value)}")


def check_count(name: str, value: Any, least: int) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= least):
        raise UsageError(f"{name} must be a whole number, {least} or more, not {_shown(value)}")
