"""PNG of every flavour, made and read back by pypng, which shares no code with the product's reader."""

import io
import struct

import numpy as np
import png
import pytest
from file_samples import (
    GREEN_RAMP,
    IPTC,
    SRGB,
    encoded,
    in_pillow,
    noise,
    only_part,
    pillow_bytes,
    rewritten,
    with_palette,
)
from numpy.testing import assert_array_equal

from pksvd_cli.files import images


def png_bytes(pixels, **options):
    stream = io.BytesIO()
    png.Writer(pixels.shape[1], len(pixels), **options).write(stream, pixels.reshape(len(pixels), -1).tolist())
    return stream.getvalue()


def decoded(content):
    width, height, rows, info = png.Reader(bytes=content).read()
    return np.array([list(row) for row in rows]).reshape(height, width, -1), info


def chunks_of(content):
    return list(png.Reader(bytes=content).chunks())


def with_chunks(content, extra, position):
    chunks = chunks_of(content)
    chunks[position:position] = extra
    stream = io.BytesIO()
    png.write_chunks(stream, chunks)
    return stream.getvalue()


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(
    ("samples", "depth"), [(1, 1), (1, 2), (1, 4), *((n, depth) for n in (1, 2, 3, 4) for depth in (8, 16))]
)
def test_every_depth_and_colour_type_is_exact(samples, depth, interlace):
    pixels = noise((9, 13, samples), np.uint16, 2**depth - 1)
    options = {"greyscale": samples < 3, "alpha": samples % 2 == 0, "bitdepth": depth}
    picture = images.read(png_bytes(pixels, interlace=interlace, **options))
    assert_array_equal(only_part(picture).values[0], pixels[..., : 1 if samples < 3 else 3])
    assert picture.full_range() == 2**depth - 1
    result, info = decoded(encoded(picture))
    assert_array_equal(result, pixels)
    assert info["bitdepth"] == depth


def test_values_past_a_low_depth_are_clipped_and_do_not_wrap():
    picture = images.read(png_bytes(noise((5, 5), top=15), greyscale=True, bitdepth=4))
    only_part(picture).values[...] = 16
    assert (decoded(encoded(picture))[0] == 15).all()


@pytest.mark.parametrize("depth", [8, 16])
def test_a_pixel_that_lands_on_the_colour_key_stays_opaque(depth):
    pixels = np.full((4, 4, 3), 9)
    pixels[0] = (1, 2, 3)
    picture = images.read(png_bytes(pixels, greyscale=False, bitdepth=depth, transparent=(1, 2, 3)))
    channel = only_part(picture)
    assert_array_equal(channel.volume.missing[..., 0], pixels[..., 0] == 1)
    channel.values[...] = (1, 2, 3)
    assert_array_equal(decoded(encoded(picture))[0][..., 3], (pixels[..., 0] != 1) * (2**depth - 1))


def test_a_palette_with_transparency_becomes_true_colour_with_the_same_alpha():
    colours = np.array([(255, 0, 255, 0), (10, 200, 30, 128), (90, 80, 70, 255)])
    indices = noise((6, 7), top=2)
    source = png_bytes(indices, palette=list(map(tuple, colours.tolist())), bitdepth=2)
    picture = images.read(with_chunks(source, [(b"bKGD", b"\1")], -2))
    assert_array_equal(only_part(picture).volume.missing[..., 0], indices == 0)
    result, info = decoded(encoded(picture))
    assert_array_equal(result, colours[indices])
    assert info["background"] == (10, 200, 30)


@pytest.mark.parametrize("format", ["PNG", "BMP", "GIF", "TIFF"])
@pytest.mark.parametrize("marked_ends", [False, True])
def test_a_ramp_is_a_lookup_table_over_measurements(format, marked_ends):
    table = GREEN_RAMP.copy()
    if marked_ends:
        table[[0, -1]] = (0, 0, 255), (255, 0, 0)
    indices = noise((8, 9), top=200)
    picture = images.read(pillow_bytes(with_palette(indices, table), format, optimize=False))
    only_part(picture).values[...] += 1
    result = in_pillow(encoded(picture))
    assert (result.format, result.mode) == (format, "P")
    assert_array_equal(result, indices + 1)
    assert result.getpalette() == table.ravel().tolist()


@pytest.mark.parametrize("format", ["PNG", "BMP", "GIF", "TIFF"])
@pytest.mark.parametrize("used", [2, 256])
def test_a_list_of_colours_is_no_lookup_table(format, used):
    colours = noise((256, 3))
    colours[used - 1 :] = 0
    indices = noise((8, 9), top=used - 1)
    result = in_pillow(rewritten(pillow_bytes(with_palette(indices, colours), format, optimize=False)))
    assert result.format == ("PNG" if format == "GIF" else format)
    assert_array_equal(result, colours[indices])


def test_a_grey_palette_stays_rgb_under_an_rgb_profile():
    image = with_palette(noise((4, 4), top=1), np.array([[9] * 3, [90] * 3], np.uint8))
    assert in_pillow(rewritten(pillow_bytes(image, "PNG"))).mode == "L"
    assert in_pillow(rewritten(pillow_bytes(image, "PNG", icc_profile=SRGB))).mode == "RGB"


def test_deep_png_keeps_its_chunks_even_those_after_the_pixels():
    colour = [(b"gAMA", struct.pack(">I", 100000)), (b"sBIT", b"\x0c\x0c\x0c")]
    described = [(b"pHYs", struct.pack(">IIB", 2_000_001, 500, 1)), (b"prVt", b"safe to copy")]
    trailing = [(b"tEXt", b"Author\0Ada")]
    source = png_bytes(noise((4, 4, 3), np.uint16), greyscale=False, bitdepth=16)
    source = with_chunks(with_chunks(source, [*colour, *described, (b"prVT", b"stale")], 1), trailing, -1)
    kept = {chunk for chunk in chunks_of(rewritten(source)) if chunk[0][:1].islower()}
    assert kept == {*colour, *described, *trailing}
    stripped = {chunk for chunk in chunks_of(rewritten(source, strip_metadata=True)) if chunk[0][:1].islower()}
    assert stripped == {*colour, described[0]}


def test_iptc_as_exiftool_stores_it():
    resource = struct.pack(">4sHHI", b"8BIM", 0x404, 0, len(IPTC)) + IPTC
    text = b"Raw profile type iptc\0\nIPTC profile\n%8d\n%s\n" % (len(resource), resource.hex().encode())
    source = with_chunks(pillow_bytes(noise((4, 4)), "PNG"), [(b"tEXt", text)], 1)
    assert images.read(rewritten(source)).series[0].metadata.iptc == IPTC
