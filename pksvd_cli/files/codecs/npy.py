"""NumPy's `.npy`, which does not say what its axes are."""

from dataclasses import replace
from typing import IO, BinaryIO

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened
from pksvd_cli.files.codecs.flat import slabs
from pksvd_cli.files.layout import Layout, native_dtype, plain_colour
from pksvd_cli.files.picture import Series
from pksvd_cli.files.stored import Stored

_MOST_SAMPLES = 4


def open_image(stream: BinaryIO) -> Opened:
    layout = guess_layout(*read_array_header(stream))

    def load() -> list[Series]:
        stream.seek(0)
        return [Series(np.lib.format.read_array(stream).astype(layout.dtype, copy=False), layout)]

    return Opened([layout], load)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    pixels = series[0].pixels
    dtype = np.dtype(bool) if series[0].layout.maximum == 1 else pixels.dtype
    if not isinstance(pixels, Stored):
        np.save(stream, pixels.astype(dtype, copy=False))
        return
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": pixels.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    for slab in slabs(pixels):
        stream.write(np.ascontiguousarray(slab, dtype).data)


def read_array_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The declared shape and dtype."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def guess_layout(shape: tuple[int, ...], dtype: np.dtype) -> Layout:
    """A short last axis holds samples, the two before it a plane, and any others count planes."""
    if len(shape) < 2:
        raise InputError(f"an image needs at least two axes, and this array has the shape {shape}")
    layout = Layout(shape, "YX".rjust(len(shape), "Q"), native_dtype(dtype))
    if dtype.kind == "b":
        layout = replace(layout, maximum=1)
    if len(shape) == 2 or shape[-1] > _MOST_SAMPLES:
        return layout
    layout = replace(layout, axes="YXS".rjust(len(shape), "Q"), colour=plain_colour(shape[-1]))
    if shape[-1] == 4 and dtype == np.uint8:
        return replace(layout, colour="rgb", extras=1, alpha=3)
    return layout
