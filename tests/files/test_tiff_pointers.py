"""Tags whose values are offsets into the file: a result carries their blocks along, or leaves them out with a note."""

import struct

import numpy as np
import pytest
import tifffile
from file_samples import camera_exif, encoded, in_tifffile, noise, pillow_bytes, rewritten, tiff_bytes

from pksvd_cli.files import images

TVIPS = 37706
PRIVATE = 65001
PIXELS = noise((16, 20))


def with_value(content, code, value, datatype=None):
    """The file with another value in the entry of a tag."""
    file = in_tifffile(content)
    entry = file.pages.first.tags[code].offset
    content = bytearray(content)
    struct.pack_into(file.tiff.offsetformat, content, entry + 4 + file.tiff.offsetsize, value)
    if datatype:
        struct.pack_into(file.byteorder + "H", content, entry + 2, datatype)
    return bytes(content)


def pointing_to(block, code, datatype=4, **options):
    """A TIFF that ends in the block, with a tag that holds its offset."""
    content = tiff_bytes(PIXELS, extratags=[(code, datatype, 1, 8, True)], metadata=None, **options)
    entry = content.index(struct.pack(options.get("byteorder", "<") + "HH", code, datatype))
    form = in_tifffile(content).tiff
    content = bytearray(content)
    struct.pack_into(form.offsetformat, content, entry + 4 + form.offsetsize, len(content))
    return bytes(content + block)


def tvips_header(version, byteorder):
    first = np.zeros((), np.dtype(tifffile.TIFF.TVIPS_HEADER_V1).newbyteorder(byteorder))
    first["Version"] = version
    first["CommentV1"] = b"secret"
    second = np.zeros((), np.dtype(tifffile.TIFF.TVIPS_HEADER_V2).newbyteorder(byteorder))
    second["Magic"] = 0xAAAAAAAA
    second["PixelSizeX"] = 1.5
    return first.tobytes() + second.tobytes() if version == 2 else first.tobytes()


@pytest.mark.parametrize(("version", "byteorder"), [(1, "<"), (2, "<"), (2, ">")])
def test_a_tvips_header_moves_with_its_tag(version, byteorder):
    source = pointing_to(tvips_header(version, byteorder), TVIPS, byteorder=byteorder)
    before = in_tifffile(source).tvips_metadata
    assert before["CommentV1"] == b"secret"
    assert not images.read(source).notes
    assert in_tifffile(rewritten(source)).tvips_metadata == before
    assert in_tifffile(rewritten(rewritten(source))).tvips_metadata == before
    assert b"secret" not in rewritten(source, strip_metadata=True)


def assert_left_out(source, code):
    picture = images.read(source)
    (note,) = picture.notes
    assert str(code) in note
    assert code not in in_tifffile(encoded(picture)).pages.first.tags


@pytest.mark.parametrize(
    ("code", "datatype", "options"),
    [
        (TVIPS, 4, {}),
        (34710, 4, {}),
        (34118, 4, {}),
        (33424, 4, {}),
        (PRIVATE, 4, {}),
        (PRIVATE, 13, {}),
        (PRIVATE, 16, {"bigtiff": True, "byteorder": ">"}),
    ],
)
def test_a_pointer_to_a_block_of_unknown_length_is_left_out(code, datatype, options):
    assert_left_out(pointing_to(b"[Settings]\nGain=3\n" * 4, code, datatype, **options), code)


def test_a_private_pointer_to_the_pixels_or_to_another_value_is_left_out():
    source = pointing_to(b"", PRIVATE)
    page = in_tifffile(source).pages.first
    for offset in (page.dataoffsets[0], page.tags["Software"].valueoffset):
        assert_left_out(with_value(source, PRIVATE, offset), PRIVATE)


def test_private_numbers_stay_though_they_are_less_than_the_files_length():
    source = pointing_to(bytes(100), PRIVATE)
    in_pixels = in_tifffile(source).pages.first.dataoffsets[0] + 5
    in_padding = len(source) - 50
    for number in (0, 8, 30, in_pixels, in_padding, 10**6):
        picture = images.read(with_value(source, PRIVATE, number))
        assert not picture.notes
        assert in_tifffile(encoded(picture)).pages.first.tags[PRIVATE].value == number


def test_a_counter_stays_though_some_of_its_values_are_offsets_by_chance():
    counts = tuple(range(1, 900))
    source = tiff_bytes(PIXELS, extratags=[(PRIVATE, 4, len(counts), counts, True)])
    assert in_tifffile(rewritten(source)).pages.first.tags[PRIVATE].value == counts


def test_a_private_pointer_within_exif_is_left_out():
    source = rewritten(pillow_bytes(PIXELS, "PNG", exif=camera_exif()), "tif")
    width = struct.pack("<HHII", 40962, 3, 1, 40)
    source = source.replace(width, struct.pack("<HHII", PRIVATE, 4, 1, len(source))) + b"settings"
    picture = images.read(source)
    assert str(PRIVATE) in picture.notes[0]
    exif = in_tifffile(encoded(picture)).pages.first.tags["ExifTag"].value
    assert str(PRIVATE) not in exif
    assert exif["ISOSpeedRatings"] == 6400
