"""JPEG, WebP, BMP, GIF, PGM/PPM and NumPy files."""

import io
import struct

import numpy as np
import pytest
from file_samples import (
    WIDE_GAMUT,
    encoded,
    gradient,
    in_pillow,
    noise,
    npy_bytes,
    only_part,
    pillow_bytes,
    rewritten,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, JpegImagePlugin

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images


@pytest.mark.parametrize(("source_quality", "expected"), [(50, 95), (95, 95), (100, 100)])
def test_jpeg_has_full_chroma_and_is_never_coarser_than_its_source(source_quality, expected):
    result = in_pillow(rewritten(pillow_bytes(gradient(), "JPEG", quality=source_quality)))
    assert JpegImagePlugin.get_sampling(result) == 0
    assert result.quantization == in_pillow(pillow_bytes(gradient(), "JPEG", quality=expected)).quantization


@pytest.mark.parametrize("extension", ["jpg", "tif"])
def test_cmyk_is_neither_inverted_nor_taken_for_alpha(extension):
    inks = (200, 100, 30, 0)
    picture = images.read(pillow_bytes(Image.new("CMYK", (16, 16), inks), "JPEG", quality=100))
    channel = only_part(picture)
    assert channel.volume.missing is None
    assert_allclose(channel.values[0, 0, 0], inks, atol=1)
    result = in_pillow(encoded(picture, extension))
    assert result.mode == "CMYK"
    assert_allclose(result.getpixel((0, 0)), inks, atol=1)


def test_of_a_phone_jpeg_the_main_picture_is_kept_with_a_word():
    second = Image.new("RGB", (8, 8))
    picture = images.read(pillow_bytes(gradient(), "MPO", save_all=True, append_images=[second], quality=98))
    assert "second picture" in picture.notes[0]
    content = encoded(picture)
    assert b"MPF\0" not in content
    assert_allclose(np.asarray(in_pillow(content), int), gradient(), atol=8)


def test_xmp_does_not_point_at_a_video_that_was_left_out():
    xmp = b'<a GCamera:MotionPhoto="1" dc:title="kept"><Container:Directory><b/></Container:Directory></a>'
    picture = images.read(pillow_bytes(gradient(), "JPEG", xmp=xmp) + b"\0\0\0\x18ftypmp42 video")
    assert "video" in picture.notes[0]
    assert in_pillow(encoded(picture)).info["xmp"] == b'<a dc:title="kept"></a>'


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_an_animation_is_refused(format):
    source = pillow_bytes(gradient(), format, save_all=True, append_images=[Image.new("RGB", (40, 24))])
    with pytest.raises(InputError, match="animations are not supported"):
        images.probe(source)


def test_lossless_webp_stays_exact_even_under_transparent_pixels():
    pixels = noise((9, 9, 4))
    pixels[:4, :, 3] = 0
    assert_array_equal(in_pillow(rewritten(pillow_bytes(pixels, "WEBP", lossless=True, exact=True))), pixels)


def test_lossy_webp_stays_lossy_with_exact_alpha():
    pixels = np.dstack([gradient(), noise((24, 40))])
    content = rewritten(pillow_bytes(pixels, "WEBP", icc_profile=WIDE_GAMUT))
    assert b"VP8 " in content
    assert_array_equal(np.asarray(in_pillow(content))[..., 3], pixels[..., 3])


@pytest.mark.parametrize("pixels", [noise((5, 7)) > 99, *(noise(s) for s in [(5, 7), (5, 7, 3), (5, 7, 4)])])
def test_bmp_is_exact(pixels):
    content = rewritten(rewritten(pillow_bytes(pixels, "PNG"), "bmp"))
    assert content.startswith(b"BM")
    assert_array_equal(in_pillow(content), pixels)


def test_a_bmp_with_a_profile_goes_to_png_which_can_keep_it():
    plain = pillow_bytes(gradient(), "BMP")
    pixels = plain[54:]
    header = struct.pack("<I", 124) + plain[18:54] + bytes(16) + b"DEBM" + bytes(52)
    header += struct.pack("<III", 124 + len(pixels), len(WIDE_GAMUT), 0)
    result = in_pillow(rewritten(plain[:10] + struct.pack("<I", 138) + header + pixels + WIDE_GAMUT))
    assert result.info["icc_profile"] == WIDE_GAMUT
    assert_array_equal(result, gradient())


def test_a_grey_gif_stays_a_gif_and_may_gain_greys():
    picture = images.read(pillow_bytes(noise((16, 16), top=3) * 50, "GIF"))
    assert images.default_format(picture.header) == formats.GIF
    levels = np.arange(256).reshape(16, 16, 1)
    only_part(picture).values[...] = levels
    assert_array_equal(in_pillow(encoded(picture)).convert("L"), levels[..., 0])


def test_a_transparent_gif_keeps_its_holes():
    source = pillow_bytes(noise((8, 8), top=3) * 50, "GIF", transparency=50, optimize=False)
    assert_array_equal(in_pillow(rewritten(source)).convert("RGBA"), in_pillow(source).convert("RGBA"))


@pytest.mark.parametrize("maxval", [1, 100, 255, 1000, 4095, 65535])
@pytest.mark.parametrize(("magic", "shape"), [(b"P5", (4, 3)), (b"P6", (4, 3, 3))])
def test_pgm_and_ppm_come_back_byte_for_byte(magic, shape, maxval):
    pixels = noise(shape, np.uint16, maxval)
    body = pixels.astype(">u2" if maxval > 255 else "u1").tobytes()
    source = b"%s\n# exposure 2 s\n3 4\n%d\n%s" % (magic, maxval, body)
    picture = images.read(source)
    assert_array_equal(only_part(picture).values.reshape(shape), pixels)
    assert picture.full_range() == maxval
    assert encoded(picture) == source


def test_text_pgm_is_read_and_clipped_to_its_maxval():
    picture = images.read(b"P2\n2 1\n100\n7 99\n")
    only_part(picture).values[...] += 5
    assert encoded(picture) == b"P5\n2 1\n100\n" + bytes([12, 100])


def test_several_pictures_in_one_pgm_are_refused():
    with pytest.raises(InputError, match="several pictures"):
        images.read(b"P5\n2 1\n255\nab" * 2)


@pytest.mark.parametrize(
    "pixels",
    [
        noise((5, 6)) > 9,
        np.asfortranarray(noise((5, 6, 3), "f8")),
        noise((5, 6, 1), "i8"),
        noise((2, 3, 5, 6), "f2"),
    ],
)
def test_npy_keeps_its_shape_and_dtype(pixels):
    assert_array_equal(np.load(io.BytesIO(rewritten(npy_bytes(pixels)))), pixels, strict=True)


def test_big_endian_values_reach_the_denoiser_in_native_order():
    pixels = noise((5, 6), np.uint16)
    values = only_part(images.read(npy_bytes(pixels.astype(">u2")))).values
    assert_array_equal(values[0, ..., 0], pixels, strict=True)
