"""Denoise images with a dictionary learned from the image itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pksvd_cli.denoising.calls import denoise as denoise
    from pksvd_cli.denoising.calls import estimate_noise as estimate_noise
    from pksvd_cli.denoising.calls import inpaint as inpaint
    from pksvd_cli.denoising.denoiser import Denoiser as Denoiser
    from pksvd_cli.errors import PksvdError as PksvdError
    from pksvd_cli.files.dictionaries import load_dictionary as load_dictionary
    from pksvd_cli.files.dictionaries import save_dictionary as save_dictionary
    from pksvd_cli.learning.learn import learn_dictionary as learn_dictionary
    from pksvd_cli.noise.model import Detector as Detector
    from pksvd_cli.noise.model_file import load_noise as load_noise
    from pksvd_cli.sparse.dictionary import Dictionary as Dictionary
    from pksvd_cli.sparse.pursuit import sparse_code as sparse_code

# Exports load on first use, so that `pksvd --help` imports neither NumPy nor Numba.
_HOMES = {
    "Denoiser": "denoising.denoiser",
    "Detector": "noise.model",
    "Dictionary": "sparse.dictionary",
    "PksvdError": "errors",
    "denoise": "denoising.calls",
    "estimate_noise": "denoising.calls",
    "inpaint": "denoising.calls",
    "learn_dictionary": "learning.learn",
    "load_dictionary": "files.dictionaries",
    "load_noise": "noise.model_file",
    "save_dictionary": "files.dictionaries",
    "sparse_code": "sparse.pursuit",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
