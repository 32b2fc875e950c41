"""NumPy's `.npy`, which does not say what its axes are."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity, RawData
from pksvd_cli.files.codecs import Codec, InputFile, Opened
from pksvd_cli.files.codecs.flat import FlatArray, slabs
from pksvd_cli.files.formats import NPY
from pksvd_cli.files.layout import Layout, native_dtype, plain_colour
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series
from pksvd_cli.storage.archives import read_npy_header

# A last axis up to this length is taken for the samples of a pixel.
_MOST_SAMPLES = 4


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    shape, is_fortran_order, dtype = read_npy_header(stream)
    offset = stream.tell()
    layout = guess_layout(shape, dtype)

    def load() -> list[Series]:
        stream.seek(0)
        return [Series(np.lib.format.read_array(stream).astype(layout.dtype, copy=False), layout)]

    def stored() -> list[Series]:
        return [Series.on_disk(FlatArray(stream, offset, shape, dtype, NPY), layout, Metadata())]

    # In Fortran's order, the values of one plane are spread over the whole file.
    streams = not (is_fortran_order or source.gzipped)
    return Opened([layout], load, stored=stored if streams else None)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    (only,) = series
    pixels = only.pixels
    dtype = np.dtype(bool) if only.layout.maximum == 1 else pixels.dtype
    if only.stored is None:
        np.save(stream, pixels.astype(dtype, copy=False))
        return
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": pixels.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    for slab in slabs(only.stored):
        stream.write(np.ascontiguousarray(slab, dtype).data)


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


CODEC = Codec(
    open_image,
    write_image,
    Capacity(measures=True, dtypes=None, coded_colour=True, raw_data=RawData.VALUES, names_axes=False),
    writes_stored=True,
    decodes_in_place=True,
    guesses_alpha=True,
)
