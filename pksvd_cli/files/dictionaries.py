"""The dictionary file: an `.npz` that opens without pickle, and has the same bytes for the same content."""

import os
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.sparse.dictionary import MAX_ATOMS, MAX_SIGNAL_LENGTH, Dictionary, Iteration
from pksvd_cli.storage.archives import Archive, opened_archive, save_archive

# Version 2 is for atoms that span planes, which an older reader would take for flat ones. Others stay at version 1.
FORMAT_VERSION = 2

_MATRIX_BYTES = MAX_ATOMS * MAX_SIGNAL_LENGTH * 8
_SMALL_BYTES = 1 << 24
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
    save_archive(path, entries, overwrite=overwrite)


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
    with opened_archive(path, "dictionary", FORMAT_VERSION) as archive:
        return _dictionary_in(archive)


def _dictionary_in(archive: Archive) -> Dictionary:
    arrays: dict[str, Any] = {name: archive.array(name, limit) for name, limit in _ARRAYS.items()}
    if arrays["atoms"] is None:
        raise InputError("it holds no atoms")
    dictionary = Dictionary(
        **arrays, **_settings(archive), patch_depth=_patch_depth(archive), history=_history(archive)
    )
    patch_size = archive.scalar("patch_size", "iu")
    if patch_size not in (None, dictionary.patch_size):
        raise InputError(f"patch_size is {patch_size}, but the atoms have length {dictionary.atoms.shape[1]}")
    return dictionary


def _settings(archive: Archive) -> dict[str, Any]:
    """How the dictionary was learned."""
    settings = {name: archive.scalar(name, kinds) for name, kinds in _SCALARS.items()}
    for name in ("sigma", "target_rmse"):
        if settings[name] is not None and not 0 <= settings[name] < np.inf:
            raise InputError(f"{name} must be finite and not negative, not {settings[name]}")
    settings["fixed_dc"] = bool(settings["fixed_dc"])
    if settings["seed"] is not None:
        settings["seed"] = int(settings["seed"])
    return settings


def _patch_depth(archive: Archive) -> int:
    depth = archive.scalar("patch_depth", "iu")
    if depth is None:
        return 1
    if depth < 1:
        raise InputError(f"patch_depth must be 1 or more, not {depth}")
    return int(depth)


def _history(archive: Archive) -> tuple[Iteration, ...]:
    rows = archive.array("history", _SMALL_BYTES)
    if rows is None:
        return ()
    if rows.shape[1:] != (2,) or rows.dtype.kind not in "fiu" or not (np.isfinite(rows) & (rows >= 0)).all():
        raise InputError("history must hold a size and an RMSE for each iteration")
    return tuple(Iteration(int(size), float(rmse)) for size, rmse in rows.tolist())
