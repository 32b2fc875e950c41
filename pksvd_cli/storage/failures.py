"""Turning whatever a library raises on a bad file into one clear line."""

from collections.abc import Iterator
from contextlib import contextmanager

from pksvd_cli.errors import InputError, PksvdError

_LONGEST_MESSAGE = 200


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Raise InputError for any failure to read a file of this `kind`."""
    try:
        yield
    except PksvdError:
        raise
    except MemoryError as error:
        raise InputError("there is not enough memory to read it") from error
    except Exception as error:  # Decoders raise anything from IndexError to zlib.error on damaged input.
        if isinstance(error, OSError) and error.filename is not None:
            raise InputError(f"cannot be read: {error.strerror}") from error
        raise InputError(f"damaged or unsupported {kind} file ({one_line(error)})") from error


def one_line(error: Exception) -> str:
    """The start of its message, or the name of its type if it has none."""
    return " ".join(str(error).split())[:_LONGEST_MESSAGE] or type(error).__name__
