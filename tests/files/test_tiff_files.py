"""TIFF: its many ways to store a plane, and files of several different pages."""

import io

import numpy as np
import pytest
import tifffile
from file_samples import (
    encoded,
    gradient,
    in_pillow,
    in_tifffile,
    noise,
    only_part,
    pillow_bytes,
    rewritten,
    tiff_bytes,
)
from numpy.testing import assert_array_equal
from PIL import Image

from pksvd_cli.files import images


def pages_bytes(*pages):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        for pixels, options in pages:
            writer.write(pixels, metadata=None, **options)
    return stream.getvalue()


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "tile": (16, 16)},
        {"byteorder": ">", "bigtiff": True, "compression": "zstd"},
    ],
)
def test_every_dtype_and_layout_is_exact(dtype, options):
    pixels = noise((20, 33, 3), dtype)
    source = tiff_bytes(pixels, photometric="rgb", **options)
    assert_array_equal(only_part(images.read(source)).values[0], pixels, strict=True)
    result = in_tifffile(rewritten(source))
    assert_array_equal(result.asarray(), pixels, strict=True)
    assert result.is_bigtiff == ("bigtiff" in options)


def test_planar_colour_is_denoised_as_colour():
    pixels = noise((3, 9, 11))
    picture = images.read(tiff_bytes(pixels, photometric="rgb", planarconfig="separate"))
    assert_array_equal(only_part(picture).values[0], pixels.transpose(1, 2, 0))
    assert_array_equal(in_tifffile(encoded(picture)).asarray(), pixels)
    assert_array_equal(in_pillow(encoded(picture, "png")), pixels.transpose(1, 2, 0))


@pytest.mark.parametrize(("bits", "dtype"), [(4, np.uint8), (12, np.uint16), (14, np.uint16)])
def test_a_packed_depth_is_kept_and_clipped_to(bits, dtype):
    pixels = noise((5, 7), dtype, 2**bits - 1)
    picture = images.read(tiff_bytes(pixels, bitspersample=bits))
    assert picture.full_range() == 2**bits - 1
    only_part(picture).values[0, 0] = 2**bits + 3
    pixels[0] = 2**bits - 1
    page = in_tifffile(encoded(picture)).pages.first
    assert page.bitspersample == bits
    assert_array_equal(page.asarray(), pixels)


@pytest.mark.parametrize("pixels", [noise((6, 9)), noise((6, 9)) > 127])
@pytest.mark.parametrize("extension", ["tif", "png", "bmp", "gif", "pgm"])
def test_min_is_white_looks_the_same_in_every_format(pixels, extension):
    source = tiff_bytes(pixels, photometric="miniswhite")
    assert_array_equal(in_pillow(rewritten(source, extension)).convert("L"), in_pillow(source).convert("L"))


def test_a_deep_palette_keeps_its_sixteen_bits():
    table = noise((3, 256), np.uint16)
    indices = noise((6, 7))
    assert_array_equal(in_tifffile(rewritten(tiff_bytes(indices, colormap=table))).asarray(), table.T[indices])


def test_a_palette_with_an_alpha_sample():
    table = noise((256, 3))
    pixels = noise((6, 7, 2))
    image = Image.frombytes("PA", (7, 6), pixels.tobytes())
    image.putpalette(table.tobytes())
    result = in_pillow(rewritten(pillow_bytes(image, "TIFF")))
    assert_array_equal(result, np.dstack([table[pixels[..., 0]], pixels[..., 1]]))


def test_jpeg_compression_is_not_applied_again():
    source = tiff_bytes(gradient(), compression="jpeg")
    assert_array_equal(in_pillow(rewritten(source)), in_tifffile(source).asarray())


def test_lab_is_denoised_without_a_jump_at_neutral():
    pixels = np.array([[[50, 255, 0], [50, 1, 254]]], np.uint8)
    picture = images.read(tiff_bytes(pixels, photometric="cielab"))
    assert only_part(picture).values[0].tolist() == [[[50, 127, 128], [50, 129, 126]]]
    assert_array_equal(in_tifffile(encoded(picture)).asarray(), pixels)


def test_premultiplied_colour_never_exceeds_its_alpha():
    pixels = np.array([[[50, 50, 50, 100], [0, 0, 0, 0]]], np.uint8)
    picture = images.read(tiff_bytes(pixels, photometric="rgb", extrasamples=["assocalpha"]))
    only_part(picture).values[...] = (120, 40, 0)
    page = in_tifffile(encoded(picture)).pages.first
    assert page.asarray().tolist() == [[[100, 40, 0, 100], [0, 0, 0, 0]]]
    assert page.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
    assert in_pillow(encoded(picture, "png")).getpixel((0, 0)) == (255, 102, 0, 100)


def test_a_saved_selection_beside_colour_is_copied_but_bands_beside_grey_are_denoised():
    pixels = noise((8, 9, 5))
    photo = images.read(tiff_bytes(pixels, photometric="rgb", extrasamples=["unspecified", "unassalpha"]))
    bands = images.read(tiff_bytes(pixels, photometric="minisblack", planarconfig="contig"))
    assert [only_part(picture).values.shape[-1] for picture in (photo, bands)] == [3, 5]
    assert "1 extra channel" in photo.notes[0]
    for picture in (photo, bands):
        assert_array_equal(in_tifffile(encoded(picture)).pages.first.asarray(), pixels)


def test_mixed_pages_keep_their_order_their_own_tags_and_their_own_palettes():
    tables = [noise((3, 256), seed=seed).astype(np.uint16) * 257 for seed in (1, 2)]
    indices = noise((16, 16))
    half_size = noise((8, 8))
    source = pages_bytes(
        (indices, {"description": "first"}),
        (indices + 1, {"description": "second"}),
        (half_size, {"description": "half"}),
        (indices + 2, {"description": "fourth"}),
        *((indices, {"colormap": table}) for table in tables),
        (indices > 99, {"subfiletype": 4}),
    )
    picture = images.read(source)
    assert [len(channel.values) for channel in picture.parts()] == [2, 1, 1, 1, 1]
    pages = in_tifffile(encoded(picture)).pages
    assert [page.description for page in pages[:4]] == ["first", "second", "half", "fourth"]
    colours = [table.T[indices] >> 8 for table in tables]
    for page, expected in zip(
        pages, [indices, indices + 1, half_size, indices + 2, *colours, indices > 99], strict=True
    ):
        assert_array_equal(page.asarray(), expected)


@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_thumbnail_is_not_taken_for_the_picture(thumbnail_first):
    pixels = noise((32, 32))
    pages = [(pixels, {}), (pixels[::8, ::8], {"subfiletype": 1})]
    picture = images.read(pages_bytes(*(reversed(pages) if thumbnail_first else pages)))
    assert_array_equal(only_part(picture).values[0, ..., 0], pixels)
    assert "thumbnails" in picture.notes[0]


def test_layers_that_would_hide_the_result_are_left_out_with_a_word():
    picture = images.read(tiff_bytes(gradient(), extratags=[(37724, 7, 12, b"noisy layers", True)]))
    assert "layers" in picture.notes[0]
    assert b"noisy layers" not in encoded(picture)


def test_private_tags_keep_their_types_and_values():
    extratags = [(33550, 12, 3, (0.5, 0.25, 0.0), True), (65000, 10, 2, (-1, 3, 2, 7), True)]
    source = tiff_bytes(noise((4, 4)), byteorder=">", resolution=((1000, 3), (7, 2)), extratags=extratags)
    before, after = (in_tifffile(content).pages.first.tags for content in (source, rewritten(source)))
    for code in (33550, 65000, 282, 283, 296):
        assert (after[code].dtype, after[code].value) == (before[code].dtype, before[code].value)


def test_deep_colour_with_no_extension_is_whole(tmp_path):
    pixels = noise((2, 8, 9, 3), np.uint16)
    (tmp_path / "scan").write_bytes(tiff_bytes(pixels, photometric="rgb"))
    assert_array_equal(only_part(images.read(tmp_path / "scan")).values, pixels, strict=True)
