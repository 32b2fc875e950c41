"""HEIC and AVIF."""

import struct

import imagecodecs
import numpy as np
import pytest
from file_samples import WIDE_GAMUT, XMP, camera_exif, encoded, gradient, in_pillow, noise, pillow_bytes, rewritten
from heif_samples import PICTURE, as_grid, avif_bytes, box, clap, heic_bytes, with_meta, with_properties
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images

DEEP = PICTURE.astype(np.uint16) * 257
# The HEIC encoder pads a smaller picture, and gives it a crop of its own.
SQUARE = gradient(64, 64) // 2 + np.uint8(3) * np.minimum(np.arange(64, dtype=np.uint8), 40)[:, None, None]


def displayed(content):
    return np.asarray(ImageOps.exif_transpose(in_pillow(content)), int)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("make", "format"), [(heic_bytes, formats.JPEG), (avif_bytes, formats.AVIF)])
def test_the_result_looks_the_same_and_keeps_its_exif(make, format, orientation):
    result = rewritten(make(exif=camera_exif(orientation), icc_profile=WIDE_GAMUT, xmp=XMP))
    image = in_pillow(result)
    upright = Image.fromarray(PICTURE)
    upright.info["exif"] = camera_exif(orientation)
    assert images.probe(result).format == format and image.info["icc_profile"] == WIDE_GAMUT
    assert image.getexif().get_ifd(34665)[34855] == 6400 and b"secret caption" in image.info["xmp"]
    assert np.abs(np.array(ImageOps.exif_transpose(image), int) - np.array(ImageOps.exif_transpose(upright))).max() < 9


@pytest.mark.parametrize("make", [heic_bytes, avif_bytes])
def test_ten_bits_become_a_png_of_sixteen(make):
    picture = images.read(rewritten(make(DEEP)))
    assert picture.format == formats.PNG and np.abs(picture.series[0].pixels - DEEP.astype(int)).mean() < 100
    assert images.read(make(DEEP)).notes == ["its 10 bits are stretched over 16"]


@pytest.mark.parametrize(
    "content",
    [
        heic_bytes(DEEP, color_primaries=9, transfer_characteristics=16, matrix_coefficients=9),
        avif_bytes(DEEP, primaries=9, transfer=16, matrix=9),
    ],
    ids=["heic", "avif"],
)
def test_hdr_stays_hdr_or_is_refused(content):
    assert b"cICP" + bytes([9, 16, 0, 1]) in rewritten(content)
    with pytest.raises(InputError, match=r"cannot hold its HDR .* write PNG instead"):
        rewritten(content, "tif")


@pytest.mark.parametrize("make", [heic_bytes, avif_bytes])
def test_grey_and_transparency_stay(make):
    pixels = images.read(rewritten(make(np.dstack([PICTURE, PICTURE[..., 0]])))).series[0].pixels
    assert np.abs(pixels[..., 3] - PICTURE[..., 0].astype(int)).max() < 5
    grey = heic_bytes(PICTURE[..., 0]) if make is heic_bytes else pillow_bytes(PICTURE[..., 0], "AVIF")
    assert np.abs(np.array(in_pillow(rewritten(grey)).convert("L"), int) - PICTURE[..., 0]).max() < 9


def test_other_pictures_are_named():
    assert images.read(heic_bytes(count=3)).notes == ["only the main picture is kept, and not its 2 other picture(s)"]


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("content", [heic_bytes(), avif_bytes(), avif_bytes(DEEP)], ids=["heic", "avif", "deep"])
def test_a_truncated_file_is_refused_in_one_line(content, share):
    with pytest.raises(InputError, match=r"\A.+\Z"):
        images.read(content[: int(share * len(content))])


@pytest.mark.parametrize("mirror", [None, 0, 1])
@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("make", [heic_bytes, avif_bytes])
def test_hidden_margins_stay_hidden_whichever_way_up(make, turns, mirror):
    properties = [clap(40, 20, (-6, 1), (16, 2)), box(b"irot", bytes([turns]))]
    expected = np.rot90(SQUARE[30:50, 6:46], turns)
    if mirror is not None:
        properties.append(box(b"imir", bytes([mirror])))
        expected = np.flip(expected, mirror)
    source = with_properties(make(SQUARE), properties)
    assert images.probe(source).layouts[0].displayed_size == expected.shape[1::-1]
    assert_allclose(displayed(rewritten(source, "png")), expected, atol=8)
    assert_allclose(displayed(rewritten(source)), expected, atol=12)


@pytest.mark.parametrize(
    ("crop", "region"),
    [
        (clap(33, 21, (1, 2), (-1, 2)), np.s_[13:34, 16:49]),
        (clap(33, 21), np.s_[13:34, 15:48]),
        (clap(100, 20, (0, 1), (20, 1)), np.s_[34:, :]),
    ],
    ids=["odd", "between pixels", "overhanging"],
)
def test_the_crop_applies_to_deep_pixels_and_their_alpha(crop, region):
    source = avif_bytes(np.dstack([DEEP, noise((48, 64), np.uint16)]))
    whole = images.read(source).series[0].pixels
    assert_array_equal(images.read(with_properties(source, [crop])).series[0].pixels, whole[region])


@pytest.mark.parametrize("crop", [clap(0, 8), clap(8, 8, (1, 0)), clap(8, 8, (-99, 1))])
def test_a_crop_that_shows_nothing_is_refused(crop):
    with pytest.raises(InputError, match="its crop"):
        images.read(with_properties(avif_bytes(), [crop]))


@pytest.mark.parametrize("make", [heic_bytes, avif_bytes])
def test_a_small_crop_does_not_get_a_huge_picture_past_the_limits(make):
    huge = make(SQUARE).replace(struct.pack(">4s4xII", b"ispe", 64, 64), struct.pack(">4s4xII", b"ispe", 16000, 16000))
    with pytest.raises(InputError, match="only 8×8 of its 16000×16000 pixels"):
        images.probe(with_properties(huge, [clap(8, 8)]))


def test_only_the_properties_of_the_main_picture_count():
    others = [box(b"av1C", b"\x81\x40\x7c\0"), box(b"colr", b"nclx" + struct.pack(">3HB", 9, 16, 9, 128)), clap(8, 8)]
    source = avif_bytes(xmp=b"ipco av1C infe........tmap ipma")
    picture = images.read(with_properties(source, unused=others))
    assert picture.header == images.probe(source) and picture.notes == []
    assert_allclose(picture.series[0].pixels, PICTURE.astype(int), atol=8)


def test_a_grid_has_the_depth_and_colours_of_its_tiles():
    tile = avif_bytes(SQUARE.astype(np.uint16) * 257, primaries=9, transfer=16, matrix=9)
    assert images.read(as_grid(tile)).notes == ["its 10 bits are stretched over 16"]
    assert rewritten(as_grid(tile)) == rewritten(tile)


@pytest.mark.parametrize("depth", [8, 10, 12])
@pytest.mark.parametrize("shape", [(16, 24), (16, 24, 2), (16, 24, 3), (16, 24, 4)])
def test_every_kind_of_avif_pixel_is_read_exactly(shape, depth):
    dtype = np.uint8 if depth == 8 else np.uint16
    pixels = noise(shape, dtype, 2**depth - 1)
    picture = images.read(bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=depth)))
    expected = np.rint(pixels * (np.iinfo(dtype).max / (2**depth - 1)))
    assert_array_equal(images.read(encoded(picture, "png")).series[0].pixels, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_heic_with_alpha_is_read(dtype):
    pixels = (DEEP if dtype == np.uint16 else PICTURE)[..., :2]
    result = images.read(rewritten(heic_bytes(pixels))).series[0].pixels
    assert_allclose(result[..., [0, -1]].astype(int), pixels, atol=np.iinfo(dtype).max / 50)


@pytest.mark.parametrize("extension", ["avif", "webp"])
@pytest.mark.parametrize("colours", [PICTURE, PICTURE[..., 0]], ids=["rgb", "grey"])
def test_a_lossy_result_has_exact_alpha(colours, extension):
    alpha = noise((48, 64))
    source = bytes(imagecodecs.avif_encode(np.dstack([colours, alpha]), 100))
    content = rewritten(source, extension)
    assert_array_equal(images.read(content).series[0].pixels[..., -1], alpha)
    assert_array_equal(np.asarray(in_pillow(content))[..., -1], alpha)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (b"urn:mpeg:mpegB:cicp:systems:auxiliary:depth", "depth map"),
        (b"urn:com:apple:photo:2020:aux:hdrgainmap:000", "HDR gain map"),
        (b"urn:com:apple:photo:2019:aux:semanticmatte0", "mattes and other auxiliary images"),
    ],
)
def test_auxiliary_images_are_named(kind, name):
    source = avif_bytes(np.dstack([PICTURE, PICTURE[..., 0]]))
    assert images.read(source).notes == []
    picture = images.read(source.replace(b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", kind))
    assert picture.notes == [f"only the main picture is kept, and not its {name}"]


def test_an_iso_gain_map_is_named():
    def add_item(children):
        item = box(b"infe", b"\x02\0\0\0\0\x09\0\0tmap\0")
        children[b"iinf"] = struct.pack(">4xH", 2) + children[b"iinf"][6:] + item

    assert "HDR gain map" in images.read(with_meta(avif_bytes(), add_item)).notes[0]
