"""MRC, through mrcfile's description of it. The header and the extended header are written back as they came."""

import io
from dataclasses import dataclass, replace
from math import prod
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened
from pksvd_cli.files.formats import MRC, Format
from pksvd_cli.files.layout import Layout, native_dtype
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series

_COMPLEX_MODES, _PACKED_MODE = (3, 4), 101
# IMOD keeps a stamp and flags among the header's spare bytes. The lowest flag says that bytes are signed.
_IMOD_FIELDS, _IMOD_STAMP = 152, 1146047817
_LABELS = 10


@dataclass(frozen=True)
class MrcHeader:
    fields: Any
    extended: bytes = b""
    format: ClassVar[Format] = MRC
    content: ClassVar[str] = "MRC's voxel size and header"

    def without_descriptions(self) -> Self:
        fields = self.fields.copy()
        fields.nlabl, fields.label = 0, b""
        return replace(self, fields=fields)


def open_image(stream: BinaryIO) -> Opened:
    fields = _header(stream.read(HEADER_DTYPE.itemsize))
    stored, shape = _stored_type(fields), tuple(map(int, utils.data_shape_from_header(fields)))
    # Space group 0 marks a stack of images, such as a movie or a tilt series.
    layout = Layout(shape, ("QYX" if fields.ispg == 0 else "QZYX")[-len(shape) :], native_dtype(stored))

    def load() -> list[Series]:
        start = HEADER_DTYPE.itemsize + int(fields.nsymbt)
        if stream.seek(0, io.SEEK_END) < start + layout.nbytes:
            raise EOFError("it is cut short")
        stream.seek(HEADER_DTYPE.itemsize)
        header, pixels = MrcHeader(fields, stream.read(int(fields.nsymbt))), np.empty(shape, stored)
        stream.readinto(pixels.view(np.uint8).data)  # type: ignore[attr-defined]
        pixels = pixels if stored.isnative else pixels.byteswap(inplace=True).view(layout.dtype)
        return [Series(pixels, layout, Metadata(container=header))]

    return Opened([layout], load)


def _header(content: bytes) -> Any:
    """Many programs leave the machine stamp empty or wrong, so the byte order is the one in which the fields fit."""
    for order in "<>":
        fields = np.frombuffer(content, HEADER_DTYPE.newbyteorder(order)).reshape(()).view(np.recarray).copy()
        if 0 <= fields.mode <= _PACKED_MODE and 0 <= fields.mapc <= 3 and min(fields.nx, fields.ny, fields.nz) > 0:
            if fields.nsymbt < 0:
                raise ValueError("its extended header has a negative size")
            return fields
    raise ValueError("its header makes no sense")


def _stored_type(fields: Any) -> np.dtype:
    if fields.mode in _COMPLEX_MODES:
        raise InputError("it holds a Fourier transform, and not an image")
    if fields.mode == _PACKED_MODE:
        raise InputError("4-bit MRC is not supported: unpack it first (IMOD's newstack -mode 0)")
    if fields.mode == 0:
        # The standard's bytes are signed. IMOD's may not be, and nor were those of older programs.
        stamp, flags = np.frombuffer(fields.tobytes(), fields.mode.dtype, 2, _IMOD_FIELDS)
        return np.dtype(np.uint8 if (flags % 2 == 0 if stamp == _IMOD_STAMP else fields.dmax > 127) else np.int8)
    return np.dtype(utils.data_dtype_from_header(fields))


def write_image(series: list[Series], stream: BinaryIO) -> None:
    (only,) = series
    pixels, layout, metadata = only.pixels, only.layout, only.metadata
    header = metadata.container if isinstance(metadata.container, MrcHeader) else _new_header(layout)
    fields = header.fields.copy()
    if _stored_type(fields).newbyteorder("=") != layout.dtype:
        fields.mode = utils.mode_from_dtype(layout.dtype)
    if metadata.cropped:
        _crop(fields, *metadata.cropped, pixels.shape)
    _describe_values(fields, pixels)
    if metadata.history:
        # A full header gives up its last label, since the first ones say where the data came from.
        number = min(max(int(fields.nlabl), 0), _LABELS - 1)
        fields.label[number], fields.nlabl = metadata.history.encode("ascii").ljust(80), number + 1
    stream.write(fields.tobytes() + header.extended)
    stored = _stored_type(header.fields) if fields.mode == header.fields.mode else utils.data_dtype_from_header(fields)
    for index in np.ndindex(pixels.shape[:-2]):
        stream.write(pixels[index].astype(stored).tobytes())


def _new_header(layout: Layout) -> MrcHeader:
    """With no voxel size, which a cell of 0 stands for."""
    fields: Any = np.zeros((), HEADER_DTYPE).view(np.recarray)
    planes, is_volume = prod(layout.shape[:-2]), "Z" in layout.axes
    fields.nx = fields.mx = layout.width
    fields.ny = fields.my = layout.height
    fields.nz, fields.mz, fields.ispg = planes, planes if is_volume else 1, is_volume
    fields.mapc, fields.mapr, fields.maps, fields.cellb = 1, 2, 3, (90, 90, 90)
    fields.mode, fields.map, fields.nversion = utils.mode_from_dtype(layout.dtype), b"MAP ", 20141
    fields.machst = utils.machine_stamp_from_byte_order(fields.mode.dtype.byteorder)
    return MrcHeader(fields)


def _crop(fields: Any, left: int, top: int, shape: tuple[int, ...]) -> None:
    """The cell and its sampling stay, and with them the voxel size."""
    fields.ny, fields.nx = shape[-2:]
    fields.nxstart, fields.nystart = fields.nxstart + left, fields.nystart + top
    # Programs go by the origin wherever there is one, and then pass over the starts.
    if any(fields.origin.tolist()):
        for axis, shift in ((fields.mapc, left), (fields.mapr, top)):
            name = "xyz"[axis - 1]
            fields.origin[name] += shift * fields.cella[name] / max(fields[f"m{name}"], 1)


def _describe_values(fields: Any, pixels: np.ndarray) -> None:
    planes = (pixels[index].astype(np.float64) for index in np.ndindex(pixels.shape[:-2]))
    least, greatest, means, variances = np.array([(p.min(), p.max(), p.mean(), p.var()) for p in planes]).T
    fields.dmin, fields.dmax = least.min(), greatest.max()
    fields.dmean, fields.rms = means.mean(), np.sqrt(variances.mean() + means.var())
