"""The optional parts of the package, and what to say when one is missing."""

from importlib.util import find_spec

# Each one's module, and the package that brings it.
_LIBRARIES = {
    "cluster": ("distributed", "distributed"),
    "fits": ("astropy", "astropy"),
    "heic": ("pillow_heif", "pillow-heif"),
    "mrc": ("mrcfile", "mrcfile"),
    "raw": ("rawpy", "rawpy"),
    "sklearn": ("sklearn", "scikit-learn"),
    "zarr": ("zarr", "zarr"),
}


def missing_extra(extra: str, purpose: str) -> str | None:
    """A line with the command that installs it, or None if it is installed."""
    module, package = _LIBRARIES[extra]
    if find_spec(module) is not None:
        return None
    return f'{purpose} needs {package}: run pip install {package}, or in the source folder pip install ".[{extra}]"'
