"""`.npz` archives that open without pickle, and have the same bytes for the same content."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import IO, Any

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.storage.atomic import atomic_write
from pksvd_cli.storage.failures import reading

_SCALAR_BYTES = 1024


class Archive:
    """An open `.npz` file, which is not trusted. An entry that is absent reads as None."""

    def __init__(self, members: zipfile.ZipFile) -> None:
        self._members = members

    def array(self, name: str, max_bytes: int) -> np.ndarray | None:
        """Its declared size is checked before anything is allocated."""
        try:
            member = self._members.getinfo(f"{name}.npy")
        except KeyError:
            return None
        with self._members.open(member) as stream:
            shape, _, dtype = read_npy_header(stream)
            if dtype.hasobject:
                raise InputError(f"{name} holds pickled objects, which are never loaded")
            if prod(shape) * dtype.itemsize > min(max_bytes, member.file_size):
                raise InputError(f"{name} declares the shape {shape}, which is more than the file can hold")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)

    def scalar(self, name: str, kinds: str) -> Any:
        """One value, whose dtype must be of these `kinds`."""
        value = self.array(name, _SCALAR_BYTES)
        if value is None:
            return None
        if value.shape != () or value.dtype.kind not in kinds:
            raise InputError(f"{name} cannot be {value.dtype} of shape {value.shape}")
        return value.item()

    @property
    def unpacked_bytes(self) -> int:
        return sum(member.file_size for member in self._members.infolist())


def save_archive(path: str | os.PathLike[str], entries: Mapping[str, Any], *, overwrite: bool) -> None:
    """Write the entries that are not None, atomically."""
    present = {name: value for name, value in entries.items() if value is not None}
    with atomic_write(path, overwrite=overwrite) as stream:
        # NumPy dates every member 1980, so the bytes do not depend on the clock.
        np.savez(stream, **present)


@contextmanager
def opened_archive(path: str | os.PathLike[str], kind: str, newest_version: int) -> Iterator[Archive]:
    """A file of this `kind`, such as "dictionary". Any failure within the block is an InputError that names it."""
    try:
        with reading(kind), Path(path).open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise InputError(f"not a {kind} file, or one that was cut short")
            with zipfile.ZipFile(stream) as members:
                archive = Archive(members)
                _check_version(archive, kind, newest_version)
                yield archive
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The declared shape, whether the values are in Fortran's order, and their dtype."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _check_version(archive: Archive, kind: str, newest: int) -> None:
    version = archive.scalar("format_version", "iu")
    if version is None or version < 1:
        raise InputError(f"not a pksvd {kind}: it has no valid format_version")
    if version > newest:
        raise InputError(f"its format is version {version}, and this pksvd reads {newest}: upgrade pksvd")
