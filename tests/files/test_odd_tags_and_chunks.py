"""Odd TIFF and PNG files, as a fuzzer makes them. None may hang, take all memory, crash or come back unreadable."""

import struct
import tracemalloc

import numpy as np
import pytest
from file_samples import GREEN_RAMP, encoded, in_pillow, in_tifffile, noise, pillow_bytes, rewritten, tiff_bytes
from numpy.testing import assert_array_equal
from PIL import PngImagePlugin
from test_png_files import with_chunks

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

PIXELS = noise((6, 8))
PLAIN = tiff_bytes(PIXELS, metadata=None)
PNG = pillow_bytes(PIXELS, "PNG")
STACK = noise((2, 6, 8))


def with_entry(content, old_code, *entry):
    """With (code, datatype, count, value) in place of a tag's entry."""
    content = bytearray(content)
    struct.pack_into("<HHII", content, in_tifffile(content).pages.first.tags[old_code].offset, *entry)
    return bytes(content)


def with_ome(old, new):
    xml = in_tifffile(tiff_bytes(STACK, ome=True, metadata={"axes": "ZYX"})).ome_metadata
    assert old in xml
    return tiff_bytes(STACK, description=xml.replace(old, new), metadata=None)


def assert_refused_with_little_memory(content, reason):
    images.read(PLAIN)  # Imports do not count.
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=reason):
            images.probe(content)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ome", [False, True])
@pytest.mark.parametrize("pages", [1, 150])
def test_pages_that_run_in_a_circle_are_refused(pages, ome):
    content = bytearray(tiff_bytes(noise((pages, 6, 8)), ome=ome))
    file = in_tifffile(content)
    struct.pack_into("<I", content, file.pages.next_page_offset, file.pages.first.offset)
    assert_refused_with_little_memory(bytes(content), "circle")


MODULO = (
    '<StructuredAnnotations><XMLAnnotation ID="Annotation:0" Namespace="modulo"><Value><Modulo>'
    '<ModuloAlongZ Start="0" End="1e8"/></Modulo></Value></XMLAnnotation></StructuredAnnotations></OME>'
)
TILED = tiff_bytes(PIXELS, tile=(16, 16), compression="zlib", metadata=None)
PALETTE = tiff_bytes(PIXELS, colormap=GREEN_RAMP.T.astype(np.uint16) * 257, metadata=None)
HUGE = {
    "OME width": (with_ome('SizeX="8"', 'SizeX="400000000"'), "does not match"),
    "OME negative depth": (with_ome('SizeZ="2"', 'SizeZ="-2"'), "does not match"),
    "OME modulo": (with_ome("</OME>", MODULO), "does not match"),
    "shape": (tiff_bytes(PIXELS, description='{"shape": [10000000000, 6, 8]}', metadata=None), "1 of the 10,000,"),
    "samples": (with_entry(PLAIN, 277, 277, 4, 1, 10**8), "277 is damaged"),
    "palette": (with_entry(PALETTE, 258, 258, 3, 1, 32), "palette"),
    "tiles": (with_entry(TILED, 322, 322, 4, 1, 2**28), "tiles are far larger"),
    "no byte counts": (with_entry(tiff_bytes(PIXELS > 99, metadata=None), 279, 65000, 4, 1, 0), "lengths"),
}


@pytest.mark.parametrize("name", HUGE)
def test_a_declared_size_that_the_file_does_not_hold_is_refused_at_once(name):
    assert_refused_with_little_memory(*HUGE[name])


def test_an_overstated_plane_count_makes_no_list():
    content = with_ome('PlaneCount="2"', 'PlaneCount="100000000000"')
    assert_array_equal(images.read(content).series[0].pixels, STACK)


@pytest.mark.parametrize(
    "entry",
    [(254, 7, 1, 255), (282, 9, 1, 2**32 - 1), (282, 2, 2, 0x4141), (296, 11, 1, 0x40000000), (33922, 2, 4, 0x414141)],
    ids=["subfile type", "negative resolution", "text resolution", "float unit", "text tiepoints"],
)
def test_a_tag_of_the_wrong_type_does_not_stop_a_result(entry):
    replaced = entry[0] if entry[0] in (282, 296) else 305
    picture = images.read(with_entry(PLAIN, replaced, *entry)).cropped(1, 2, 3, 4)
    assert_array_equal(images.read(encoded(picture)).series[0].pixels, PIXELS[2:, 1:4])


@pytest.mark.parametrize("extension", ["tif", "png"])
def test_a_profile_of_numbers_is_left_out_with_a_note(extension):
    picture = images.read(tiff_bytes(PIXELS, extratags=[(34675, 3, 3, (1, 2, 999), True)]))
    assert "damaged" in picture.notes[0]
    assert_array_equal(in_pillow(encoded(picture, extension)), PIXELS)


def test_a_mask_of_eight_bits_is_copied():
    page = in_tifffile(rewritten(with_entry(PLAIN, 305, 254, 4, 1, 4))).pages.first
    assert page.is_mask
    assert_array_equal(page.asarray(), PIXELS)


def test_a_colour_map_longer_than_the_depth_needs():
    source = with_entry(PALETTE, 258, 258, 3, 1, 1)
    indices = in_tifffile(source).asarray().astype(np.uint8)
    assert_array_equal(in_tifffile(rewritten(source)).asarray(), GREEN_RAMP[indices])


def test_an_index_for_no_data_is_not_declared_of_true_colour():
    table = noise((3, 256), np.uint16)
    picture = images.read(tiff_bytes(PIXELS, colormap=table, extratags=[(42113, 2, 0, "8", True)]))
    assert "no data" in picture.notes[0]
    assert images.read(encoded(picture)).series[0].no_data is None


def test_an_unknown_resolution_stays_unknown():
    source = tiff_bytes(PIXELS, resolution=(0, 0), resolutionunit="centimeter")
    assert in_tifffile(rewritten(source)).pages.first.resolution == (0, 0)


def test_tiles_of_an_odd_size_become_strips():
    source = with_entry(tiff_bytes(PIXELS, tile=(16, 16), metadata=None), 323, 323, 4, 1, 15)
    assert_array_equal(in_tifffile(rewritten(source)).asarray(), PIXELS)


def test_a_stacks_description_that_was_not_followed_is_not_copied():
    source = tiff_bytes(PIXELS, description="ImageJ=1.11a\nimages=4#####.", metadata=None)
    source = source.replace(b"#####", b"\0\0\x81\x8d\x81")  # No longer text, to tifffile.
    assert_array_equal(images.read(rewritten(source)).series[0].pixels, PIXELS)


@pytest.mark.parametrize("comment", ["ImageJ=1.54f\nimages=40\nslices=40", '{"shape": [9, 6, 8]}', "<OME></OME>"])
def test_a_comment_that_came_from_a_stack_does_not_lay_out_the_result(comment):
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", comment)
    result = rewritten(pillow_bytes(PIXELS, "PNG", pnginfo=text), "tif")
    assert comment in in_tifffile(result).pages.first.description
    assert_array_equal(images.read(result).series[0].pixels, PIXELS)


def test_a_huge_png_resolution_fits_a_tiff_tag():
    source = with_chunks(PNG, [(b"pHYs", struct.pack(">IIB", 2_000_000_001, 2835, 1))], 1)
    assert in_tifffile(rewritten(source, "tif")).pages.first.resolution == pytest.approx((50_800_000, 72.009))


@pytest.mark.parametrize("name", [b"IHDz", b"prVT"])
def test_a_chunk_that_is_not_safe_to_copy_is_left_out_with_a_note(name):
    picture = images.read(with_chunks(PNG, [(name, b"content")], -1))
    assert name.decode() in picture.notes[0]
    assert name not in encoded(picture)
