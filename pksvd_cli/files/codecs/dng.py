"""Reading DNG. The values become linear, and every tag that describes them is kept."""

import numpy as np
from tifffile import COMPRESSION, TiffFile, TiffPage

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity, RawData
from pksvd_cli.files.codecs import Codec, InputFile, Opened, OtherFormat, colour_check, dng_opcodes, libraw
from pksvd_cli.files.codecs import dng_tags as dng
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.developing import ADVICE
from pksvd_cli.files.codecs.dng_writing import write_image
from pksvd_cli.files.codecs.sensor import Sensor, raw_layout
from pksvd_cli.files.codecs.tiff import RAW_PHOTOMETRICS, all_pages
from pksvd_cli.files.codecs.tiff_damage import check_pages
from pksvd_cli.files.codecs.tiff_series import NOT_COPIED
from pksvd_cli.files.codecs.tiff_tags import Directory, Tag
from pksvd_cli.files.formats import RAW
from pksvd_cli.files.series import Series

_LEFT_OUT = {
    51041: "its noise profile is left out, since it describes the noise before denoising",
    50933: "its further camera profiles are left out, and only the main one is kept",
}
# What was true only of the old file: its previews, digests and identity, and its JPEG XL settings.
_OUTDATED = {*range(50966, 50974), 50781, 51111, 51114, 52553, 52554, 52555, 529, 532}
_INTERLEAVING = (50974, 50975, 52547)
_PREVIEW = 1
_MAYBE_LOSSY = (COMPRESSION.JPEG_LOSSY, COMPRESSION.JPEGXL_DNG)
_UNSUPPORTED = f"this kind of DNG is not supported: {ADVICE}"
_DNG_1_1 = bytes([1, 1, 0, 0])
_DNG_1_4 = bytes([1, 4, 0, 0])


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    with tags.quietly():
        file = TiffFile(stream)
        pages = all_pages(file)
        notes = check_pages(file, pages)
    page = _raw_page(pages)
    if any(each is not page and each.subfiletype != _PREVIEW for each in pages):
        notes.append("only the main raw image is kept, and not its masks, depth map or further frames")
    notes += [note for code, note in _LEFT_OUT.items() if code in page.tags or code in file.pages.first.tags]
    directory = _directory(file, page)
    top, left, bottom, right = page.tags.valueof(dng.ACTIVE_AREA, (0, 0, page.imagelength, page.imagewidth))
    area = slice(top, min(bottom, page.imagelength)), slice(left, min(right, page.imagewidth))
    layout = raw_layout(area, page.samplesperpixel, np.float32 if _holds_floats(page) else np.uint16, directory)

    def load() -> list[Series]:
        stream.seek(0)
        values, colours = _by_libraw(stream.read(), page, directory)
        linear = directory
        if values is None:
            values = _by_tifffile(page, layout.dtype)
        if _applies_tone_curves(page, directory):
            active_shape = (layout.height, layout.width)
            try:
                values, linear = dng_opcodes.with_tone_curves_applied(values, active_shape, directory)
            except NotImplementedError:
                raise InputError(_UNSUPPORTED) from None
        half_floats = _holds_floats(page) and page.bitspersample == 16
        sensor = Sensor(values, area, linear, file.byteorder, half_floats)
        return [colour_check.checked(sensor, colours).series(layout)]

    return Opened([layout], load, notes)


def _raw_page(pages: list[TiffPage]) -> TiffPage:
    page = next((page for page in pages if page.photometric in RAW_PHOTOMETRICS and page.subfiletype == 0), None)
    if page is None:
        raise ValueError("it holds no raw image")
    if any(np.max(page.tags.valueof(code, 1)) > 1 for code in _INTERLEAVING):
        raise InputError(_UNSUPPORTED)
    if page.samplesperpixel not in (1, 3):
        raise OtherFormat(RAW)
    return page


def _holds_floats(page: TiffPage) -> bool:
    return page.dtype is not None and page.dtype.kind == "f"


def _applies_tone_curves(page: TiffPage, directory: Directory) -> bool:
    return page.compression in _MAYBE_LOSSY and not _holds_floats(page) and dng_opcodes.has_tone_curves(directory)


def _directory(file: TiffFile, page: TiffPage) -> Directory:
    """The first directory describes the shot, and the raw image's own describes its values."""
    directory = tags.read_directory(file.pages.first) | tags.read_directory(page)
    if dng.LINEARISATION in directory or _applies_tone_curves(page, directory):
        # Opcodes that work on the stored values would then meet other ones.
        stored = dng_opcodes.opcodes(directory, dng.OPCODES_ON_STORED)
        if any(opcode.kind in dng_opcodes.ON_VALUES for opcode in stored):
            raise InputError(_UNSUPPORTED)
    if dng.WHITE in directory:
        directory[dng.WHITE] = Tag(tags.LONG, tuple(map(round, tags.numbers(directory[dng.WHITE]))))
    elif not _holds_floats(page):
        # The default goes by the depth, which changes.
        directory[dng.WHITE] = Tag(tags.LONG, (2**page.bitspersample - 1,) * page.samplesperpixel)
    dropped = {*NOT_COPIED, *_OUTDATED, *_LEFT_OUT, dng.LINEARISATION}
    directory = tags.without(directory, dropped) | _versions(directory, page)
    return dng.with_movable_maker_note(directory, tags.maker_note_offset(file), file.byteorder)


def _versions(directory: Directory, page: TiffPage) -> Directory:
    """Our lossless JPEG needs a reader of DNG 1.1, and deflated floats one of 1.4. JPEG XL needed one of 1.7."""
    version = bytes(directory[dng.VERSION].value)
    oldest = bytes(directory[dng.OLDEST_READER].value) if dng.OLDEST_READER in directory else version[:2] + bytes(2)
    if page.compression == COMPRESSION.JPEGXL_DNG:
        oldest = _DNG_1_4
    return {
        dng.VERSION: Tag(tags.BYTE, max(version, _DNG_1_4)),
        dng.OLDEST_READER: Tag(tags.BYTE, max(oldest, _DNG_1_4 if _holds_floats(page) else _DNG_1_1)),
    }


def _by_libraw(content: bytes, page: TiffPage, directory: Directory) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The linearised values if LibRaw gives them exactly, and the colours if it develops the file properly."""
    if not _is_read_by_libraw(page, directory):
        return None, None
    with libraw.opened(content) as raw:
        values = None
        if page.compression != COMPRESSION.JPEG_LOSSY:
            shape = (page.imagelength, page.imagewidth, 3)[: 2 if page.samplesperpixel == 1 else 3]
            values = libraw.stored_values(raw, shape).copy()
        return values, colour_check.colours(libraw.develop_small(raw))


def _is_read_by_libraw(page: TiffPage, directory: Directory) -> bool:
    """It has no decoder for JPEG XL or for deflated integers, and it garbles some layouts of floats in silence."""
    if page.compression == COMPRESSION.JPEG_LOSSY:
        return _is_lossy_as_libraw_assumes(page, directory)
    return page.compression in (COMPRESSION.NONE, COMPRESSION.JPEG) and not _holds_floats(page)


def _is_lossy_as_libraw_assumes(page: TiffPage, directory: Directory) -> bool:
    """It puts the stored values straight into a polynomial for each plane, whatever the file's levels and tables."""
    curves = dng_opcodes.opcodes(directory, dng.OPCODES_ON_LINEAR)
    return (
        [opcode.kind for opcode in curves] == [dng_opcodes.MAP_POLYNOMIAL] * page.samplesperpixel
        and dng.LINEARISATION not in page.tags
        and not dng.numbers_of(directory, dng.BLACK, 0).any()
        and set(directory[dng.WHITE].value) == {255}
    )


def _by_tifffile(page: TiffPage, dtype: np.dtype) -> np.ndarray:
    with tags.quietly():
        values = page.asarray(maxworkers=1)
    if page.axes == "SYX":
        values = np.moveaxis(values, 0, -1)
    if (table := page.tags.valueof(dng.LINEARISATION)) is not None:
        values = np.asarray(table, dtype).take(values, mode="clip")
    if dtype.kind == "u" and not np.can_cast(values.dtype, dtype):
        raise InputError(_UNSUPPORTED)
    return np.array(values, dtype, order="C")


CODEC = Codec(open_image, write_image, Capacity(raw_data=RawData.NATIVE))
