"""MRC, through mrcfile's description of it. The header and the extended header are written back as they came."""

import io
from dataclasses import dataclass, replace
from math import prod
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from mrcfile import utils
from mrcfile.dtypes import HEADER_DTYPE

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity, RawData
from pksvd_cli.files.codecs import Codec, InputFile, Opened
from pksvd_cli.files.codecs.flat import FlatArray, read_into
from pksvd_cli.files.codecs.mrc_spacing import USUAL_AXES, cell_axes, read_spacing, write_spacing
from pksvd_cli.files.formats import FITS, MRC, Format
from pksvd_cli.files.layout import Header, Layout, native_dtype
from pksvd_cli.files.metadata import Container, Metadata
from pksvd_cli.files.series import Series
from pksvd_cli.volume.volume import Spacing

_COMPLEX_MODES = (3, 4)
_PACKED_MODE = 101
# The space group of a stack of images, such as a movie or a tilt series.
_IMAGE_STACK = 0
_VOLUME = 1
_VOLUME_STACK = 401
# IMOD keeps a stamp and flags among the header's spare bytes.
_IMOD_FIELDS = 152
_IMOD_STAMP = 1146047817
_IMOD_SIGNED_BYTES = 1
_IMOD_STANDARD_ORIGIN = 4
# The year times ten, plus a revision. Older files have zero there, or anything.
_STANDARD_VERSIONS = range(20140, 21000)
_LABELS = 10
_LABEL_BYTES = 80


@dataclass(frozen=True)
class MrcHeader(Container):
    fields: Any
    extended: bytes = b""
    format: ClassVar[Format] = MRC
    content: ClassVar[str] = "MRC's header"
    bottom_up: ClassVar[bool] = True

    def without_descriptions(self) -> Self:
        fields = self.fields.copy()
        fields.nlabl = 0
        fields.label = b""
        return replace(self, fields=fields)

    def unnamed_spacing(self) -> Spacing:
        """Many programs mark a volume as a stack of images."""
        return read_spacing(self.fields, "Z") if self.fields.ispg == _IMAGE_STACK else {}

    def for_residual(self, format: Format) -> Self | None:
        """FITS states the order of its rows, which it learns from this header."""
        return self if format == FITS else None


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    fields = _header(stream.read(HEADER_DTYPE.itemsize))
    dtype = _stored_type(fields)
    shape = tuple(map(int, utils.data_shape_from_header(fields)))
    axes = "QYX" if fields.ispg == _IMAGE_STACK else "QZYX"
    layout = Layout(shape, axes[-len(shape) :], native_dtype(dtype))
    offset = HEADER_DTYPE.itemsize + int(fields.nsymbt)

    def read_metadata() -> Metadata:
        """This leaves the stream at the first pixel."""
        if stream.seek(0, io.SEEK_END) < offset + layout.nbytes:
            raise EOFError("it is cut short")
        stream.seek(HEADER_DTYPE.itemsize)
        header = MrcHeader(fields, stream.read(int(fields.nsymbt)))
        return Metadata(container=header, spacing=read_spacing(fields, layout.axes))

    def load() -> list[Series]:
        metadata = read_metadata()
        pixels = np.empty(shape, dtype)
        read_into(stream, pixels)
        if not dtype.isnative:
            pixels = pixels.byteswap(inplace=True).view(layout.dtype)
        return [Series(pixels, layout, metadata)]

    def stored() -> list[Series]:
        return [Series.on_disk(FlatArray(stream, offset, shape, dtype, MRC), layout, read_metadata())]

    return Opened([layout], load, stored=None if source.gzipped else stored)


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
        flags = _imod_flags(fields)
        is_unsigned = fields.dmax > 127 if flags is None else not flags & _IMOD_SIGNED_BYTES
        return np.dtype(np.uint8 if is_unsigned else np.int8)
    return np.dtype(utils.data_dtype_from_header(fields))


def _imod_flags(fields: Any) -> int | None:
    """None for a file without IMOD's stamp."""
    stamp, flags = np.frombuffer(fields.tobytes(), fields.mode.dtype, 2, _IMOD_FIELDS)
    return int(flags) if stamp == _IMOD_STAMP else None


def write_image(series: list[Series], stream: BinaryIO) -> list[str]:
    (only,) = series
    pixels = only.pixels
    layout = only.layout
    metadata = only.metadata
    notes = []
    if isinstance(metadata.container, MrcHeader):
        header = metadata.container
    else:
        header = _new_header(layout)
        has_depth = header.fields.ispg != _IMAGE_STACK or header.fields.nz == 1
        notes = _notes_on_axes(layout) + write_spacing(header.fields, metadata.spacing, "XYZ" if has_depth else "XY")
    fields = header.fields.copy()
    if _stored_type(fields).newbyteorder("=") != layout.dtype:
        fields.mode = utils.mode_from_dtype(layout.dtype)
    if metadata.cropped:
        _crop(fields, layout, *metadata.cropped)
    _describe_values(fields, pixels)
    if metadata.history:
        _add_label(fields, metadata.history)
    stream.write(fields.tobytes() + header.extended)
    stored = _stored_type(header.fields) if fields.mode == header.fields.mode else utils.data_dtype_from_header(fields)
    for index in np.ndindex(pixels.shape[:-2]):
        stream.write(pixels[index].astype(stored).tobytes())
    return notes


def _add_label(fields: Any, text: str) -> None:
    """A full header gives up its last label, since the first ones say where the data came from."""
    number = min(max(int(fields.nlabl), 0), _LABELS - 1)
    fields.label[number] = text.encode("ascii").ljust(_LABEL_BYTES)
    fields.nlabl = number + 1


def _section_axes(layout: Layout) -> str:
    """The letters of the axes along which there are several sections."""
    return "".join(letter for letter, size in zip(layout.axes[:-2], layout.shape, strict=False) if size > 1)


def _space_group(layout: Layout) -> int:
    """The sections of a volume must follow one another."""
    axes = _section_axes(layout)
    if not axes:
        return _VOLUME if "Z" in layout.axes else _IMAGE_STACK
    if not axes.endswith("Z"):
        return _IMAGE_STACK
    return _VOLUME if axes == "Z" else _VOLUME_STACK


def _notes_on_axes(layout: Layout) -> list[str]:
    axes = _section_axes(layout)
    is_of_volumes = _space_group(layout) == _VOLUME_STACK
    merged = axes[:-1] if is_of_volumes else axes
    if len(merged) < 2:
        return []
    kind = "volumes" if is_of_volumes else "images"
    return [f"MRC cannot keep the axes {merged} apart, so they are one stack of {kind}, with {merged[-1]} the fastest"]


def _new_header(layout: Layout) -> MrcHeader:
    """With no voxel size, which a cell of 0 stands for."""
    fields: Any = np.zeros((), HEADER_DTYPE).view(np.recarray)
    fields.nx = layout.width
    fields.ny = layout.height
    fields.nz = prod(layout.shape[:-2])
    fields.mx = layout.width
    fields.my = layout.height
    fields.ispg = _space_group(layout)
    fields.mz = 1 if fields.ispg == _IMAGE_STACK else layout.length("Z")
    fields.mapc, fields.mapr, fields.maps = USUAL_AXES
    fields.cellb = (90, 90, 90)
    fields.mode = utils.mode_from_dtype(layout.dtype)
    fields.map = b"MAP "
    fields.nversion = 20141
    fields.machst = utils.machine_stamp_from_byte_order(fields.mode.dtype.byteorder)
    return MrcHeader(fields)


def _crop(fields: Any, layout: Layout, left: int, top: int) -> None:
    """The cell and its sampling stay, and with them the voxel size."""
    fields.ny, fields.nx = layout.shape[-2:]
    fields.nz = prod(layout.shape[:-2])
    shifts = [{"X": left, "Y": top}.get(letter, 0) for letter in layout.axes[::-1]]
    for name, shift in zip("xyz", shifts, strict=False):
        fields[f"n{name}start"] += shift
    flags = _imod_flags(fields)
    # Programs go by the origin wherever there is one, and else by the starts. IMOD never reads the starts.
    if flags is None and not any(fields.origin.tolist()):
        return
    # The standard's origin is the position of the first voxel. IMOD's own has the opposite sign.
    is_standard = flags is None or flags & _IMOD_STANDARD_ORIGIN or int(fields.nversion) in _STANDARD_VERSIONS
    sign = 1 if is_standard else -1
    for name, shift in zip(cell_axes(fields), shifts, strict=False):
        # A file with no cell is measured in voxels.
        voxel_size = fields.cella[name] / max(fields[f"m{name}"], 1) or 1
        fields.origin[name] += sign * shift * voxel_size
    if not any(fields.origin.tolist()):
        # The starts would now be read in its place.
        for name in "xyz":
            fields[f"n{name}start"] = 0


def _describe_values(fields: Any, pixels: np.ndarray) -> None:
    """Set the header's statistics, from one plane at a time. The variance follows the law of total variance."""
    statistics = []
    for index in np.ndindex(pixels.shape[:-2]):
        plane = pixels[index].astype(np.float64)
        statistics.append((plane.min(), plane.max(), plane.mean(), plane.var()))
    least, greatest, means, variances = np.array(statistics).T
    fields.dmin = least.min()
    fields.dmax = greatest.max()
    fields.dmean = means.mean()
    fields.rms = np.sqrt(variances.mean() + means.var())


def _obstacle(header: Header) -> str | None:
    return "several samples in a pixel" if header.layouts[0].length("S") > 1 else None


CODEC = Codec(
    open_image,
    write_image,
    Capacity(
        measures=True,
        dtypes=("int8", "uint8", "int16", "uint16", "float16", "float32"),
        metadata=("spacing",),
        raw_data=RawData.VALUES,
        own_obstacle=_obstacle,
    ),
    writes_stored=True,
    decodes_in_place=True,
)
