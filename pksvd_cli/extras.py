"""The optional parts of the package, and what to say when one is missing."""

from importlib.util import find_spec

# For each extra, the module that is imported and the package on PyPI that brings it.
_LIBRARIES = {
    "cluster": ("distributed", "distributed"),
    "fits": ("astropy", "astropy"),
    "heic": ("pillow_heif", "pillow-heif"),
    "mrc": ("mrcfile", "mrcfile"),
    "raw": ("rawpy", "rawpy"),
    "sklearn": ("sklearn", "scikit-learn"),
    "train": ("torch", "torch"),
    "zarr": ("zarr", "zarr"),
}


def missing_extra(extra: str, purpose: str) -> str | None:
    """Say how to install an optional part of the package, if it is missing.

    Parameters
    ----------
    extra : str
        Its name, as in `pip install ".[extra]"`.
    purpose : str
        What needs it, such as "--scheduler". The line starts with this.

    Returns
    -------
    str or None
        One line for the user, or None if it is installed.
    """
    module, package = _LIBRARIES[extra]
    if find_spec(module) is not None:
        return None
    return f'{purpose} needs {package}: run pip install {package}, or in the source folder pip install ".[{extra}]"'
