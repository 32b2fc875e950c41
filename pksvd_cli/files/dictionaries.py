"""The dictionary file: an `.npz` that opens without pickle, and has the same bytes for the same content."""

import os
import zipfile
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.atomic import atomic_write
from pksvd_cli.files.codecs.npy import read_array_header
from pksvd_cli.files.failures import reading
from pksvd_cli.sparse.dictionary import MAX_ATOMS, MAX_SIGNAL_LENGTH, Dictionary, Iteration

# Version 2 is for atoms that span planes, which an older reader would take for flat ones. Others stay at version 1.
FORMAT_VERSION = 2

_MATRIX_BYTES = MAX_ATOMS * MAX_SIGNAL_LENGTH * 8
_SMALL_BYTES = 1 << 24
_SCALAR_BYTES = 1024
# The most bytes that each array may take.
_ARRAYS = {"atoms": _MATRIX_BYTES, "popularity": _MATRIX_BYTES, "groups": _SMALL_BYTES, "usage": _SMALL_BYTES}
# The dtype kinds that each single value may have.
_SCALARS = {"fixed_dc": "b", "method": "U", "sigma": "fiu", "target_rmse": "fiu", "seed": "iuU"}


def save_dictionary(dictionary: Dictionary, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
    """Write a dictionary atomically.

    Parameters
    ----------
    dictionary : Dictionary
        Its atoms and all that is known of how it was learned are saved.
    path : str or path
        The exact name of the file. No extension is added.
    overwrite : bool
        Replace an existing file, as `numpy.save` does.
    """
    entries: dict[str, Any] = {"format_version": 1, "patch_size": dictionary.patch_size}
    if dictionary.patch_depth > 1:
        entries |= {"format_version": 2, "patch_depth": dictionary.patch_depth}
    entries |= {name: getattr(dictionary, name) for name in (*_ARRAYS, *_SCALARS)}
    entries["history"] = np.array(dictionary.history, np.float64).reshape(-1, 2)
    if dictionary.seed is not None and int(dictionary.seed).bit_length() > 63:
        entries["seed"] = str(dictionary.seed)  # NumPy would pickle it.
    present = {name: value for name, value in entries.items() if value is not None}
    with atomic_write(path, overwrite=overwrite) as stream:
        # NumPy dates every member 1980, so the bytes do not depend on the clock.
        np.savez(stream, **present)


def load_dictionary(path: str | os.PathLike[str]) -> Dictionary:
    """Read a saved dictionary.

    Parameters
    ----------
    path : str or path
        A file from `save_dictionary` or from the command line.

    Raises
    ------
    InputError
        If the file is damaged, foreign or too new. The message names it.
    """
    try:
        with reading("dictionary"), Path(path).open("rb") as stream:
            if not zipfile.is_zipfile(stream):
                raise InputError("not a dictionary file, or one that was cut short")
            with zipfile.ZipFile(stream) as archive:
                return _dictionary_in(archive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _dictionary_in(archive: zipfile.ZipFile) -> Dictionary:
    _check_version(archive)
    arrays: dict[str, Any] = {name: _array(archive, name, limit) for name, limit in _ARRAYS.items()}
    if arrays["atoms"] is None:
        raise InputError("it holds no atoms")
    dictionary = Dictionary(
        **arrays, **_settings(archive), patch_depth=_patch_depth(archive), history=_history(archive)
    )
    patch_size = _scalar(archive, "patch_size", "iu")
    if patch_size not in (None, dictionary.patch_size):
        raise InputError(f"patch_size is {patch_size}, but the atoms have length {dictionary.atoms.shape[1]}")
    return dictionary


def _check_version(archive: zipfile.ZipFile) -> None:
    version = _scalar(archive, "format_version", "iu")
    if version is None or version < 1:
        raise InputError("not a pksvd dictionary: it has no valid format_version")
    if version > FORMAT_VERSION:
        raise InputError(f"its format is version {version}, and this pksvd reads {FORMAT_VERSION}: upgrade pksvd")


def _settings(archive: zipfile.ZipFile) -> dict[str, Any]:
    """How the dictionary was learned."""
    settings = {name: _scalar(archive, name, kinds) for name, kinds in _SCALARS.items()}
    for name in ("sigma", "target_rmse"):
        if settings[name] is not None and not 0 <= settings[name] < np.inf:
            raise InputError(f"{name} must be finite and not negative, not {settings[name]}")
    settings["fixed_dc"] = bool(settings["fixed_dc"])
    if settings["seed"] is not None:
        settings["seed"] = int(settings["seed"])
    return settings


def _patch_depth(archive: zipfile.ZipFile) -> int:
    depth = _scalar(archive, "patch_depth", "iu")
    if depth is None:
        return 1
    if depth < 1:
        raise InputError(f"patch_depth must be 1 or more, not {depth}")
    return int(depth)


def _history(archive: zipfile.ZipFile) -> tuple[Iteration, ...]:
    rows = _array(archive, "history", _SMALL_BYTES)
    if rows is None:
        return ()
    if rows.shape[1:] != (2,) or rows.dtype.kind not in "fiu" or not (np.isfinite(rows) & (rows >= 0)).all():
        raise InputError("history must hold a size and an RMSE for each iteration")
    return tuple(Iteration(int(size), float(rmse)) for size, rmse in rows.tolist())


def _scalar(archive: zipfile.ZipFile, name: str, kinds: str) -> Any:
    """One value, whose dtype must be of these `kinds`, or None if it is absent."""
    value = _array(archive, name, _SCALAR_BYTES)
    if value is None:
        return None
    if value.shape != () or value.dtype.kind not in kinds:
        raise InputError(f"{name} cannot be {value.dtype} of shape {value.shape}")
    return value.item()


def _array(archive: zipfile.ZipFile, name: str, max_bytes: int) -> np.ndarray | None:
    """One member, whose declared size is checked before anything is allocated."""
    if f"{name}.npy" not in archive.namelist():
        return None
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        shape, dtype = read_array_header(stream)
        if dtype.hasobject:
            raise InputError(f"{name} holds pickled objects, which are never loaded")
        if prod(shape) * dtype.itemsize > min(max_bytes, member.file_size):
            raise InputError(f"{name} declares the shape {shape}, which is more than the file can hold")
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)
