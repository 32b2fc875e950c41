"""Opening and developing with LibRaw, so that the same file always gives the same picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, BinaryIO, cast

import numpy as np
import rawpy
from threadpoolctl import ThreadpoolController

# By default LibRaw takes the brightest pixel for white if it is bright enough, and then brightens the picture.
_FIXED_EXPOSURE = {"no_auto_bright": True, "adjust_maximum_thr": 0}
_X_TRANS_SIDE = 6
# LibRaw's usual demosaicing of X-Trans fails on anything smaller.
_X_TRANS_TILE = 512
_THREADS = ThreadpoolController()

LINEAR = {"gamma": (1, 1), "output_bps": 16}
SRGB_CURVE = (2.4, 12.92)


@contextmanager
def opened(content: bytes) -> Iterator[Any]:
    """Only the header is read. rawpy unpacks the values when almost any property but `sizes` is asked for."""
    try:
        with rawpy.RawPy() as raw:
            # LibRaw reads Phase One's corrections after rawpy has let go of the bytes, so it must get these very ones.
            raw.open_buffer(cast(BinaryIO, SimpleNamespace(read=lambda: content)))
            yield raw
    except rawpy.LibRawError as error:
        # rawpy gives LibRaw's messages as bytes.
        error.args = tuple(text.decode() if isinstance(text, bytes) else text for text in error.args)
        raise


def stored_values(raw: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A view of a DNG's linearised values, without the padding and the fourth sample that LibRaw may add."""
    values: np.ndarray = raw.raw_image[: shape[0], : shape[1]]
    if values.ndim == 2:
        return values
    return values[..., : shape[2]] if len(shape) == 3 else values[..., 0]


def develop(raw: Any, **settings: Any) -> np.ndarray:
    """(H, W, colours) in the primaries of sRGB, with the camera's white balance, and not turned upright."""
    is_x_trans = raw.raw_pattern is not None and len(raw.raw_pattern) == _X_TRANS_SIDE
    if is_x_trans and min(raw.sizes.height, raw.sizes.width) < _X_TRANS_TILE:
        settings["demosaic_algorithm"] = rawpy.DemosaicAlgorithm.LINEAR
    # LibRaw's threads race on an X-Trans mosaic, and gain little where nothing is demosaiced.
    threads = 1 if is_x_trans or settings.get("half_size") else None
    with _THREADS.limit(limits=threads, user_api="openmp"):
        pixels: np.ndarray = raw.postprocess(use_camera_wb=True, user_flip=0, **_FIXED_EXPOSURE, **settings)
    return pixels


def develop_small(raw: Any, **settings: Any) -> np.ndarray:
    """In linear light, with no demosaicing, which halves the sides of a mosaic."""
    return develop(raw, half_size=True, **LINEAR, **settings)
