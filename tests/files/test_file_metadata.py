"""Profiles, EXIF, XMP, IPTC and resolution, within a format and between formats."""

import io
import itertools
import struct

import numpy as np
import pytest
import tifftools
from file_samples import (
    IPTC,
    SRGB,
    WIDE_GAMUT,
    XMP,
    camera_exif,
    encoded,
    gradient,
    in_pillow,
    in_tifffile,
    pillow_bytes,
    rewritten,
    tiff_bytes,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps, IptcImagePlugin

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

RICH_FORMATS = ["jpg", "png", "tif", "webp"]


def portrait_photo():
    resource = b"Photoshop 3.0\0" + struct.pack(">4sHHI", b"8BIM", 0x404, 0, len(IPTC)) + IPTC
    segment = struct.pack(">HH", 0xFFED, len(resource) + 2) + resource
    blocks = {"exif": camera_exif(), "icc_profile": WIDE_GAMUT, "xmp": XMP, "extra": segment}
    return pillow_bytes(gradient(), "JPEG", quality=100, dpi=(300, 300), comment="secret comment", **blocks)


def displayed(content):
    return np.asarray(ImageOps.exif_transpose(in_pillow(content)), int)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(RICH_FORMATS, repeat=2)))
def test_a_wide_gamut_portrait_survives_any_two_formats(first, second):
    content = rewritten(rewritten(portrait_photo(), first), second)
    result = in_pillow(content)
    exif = result.getexif()
    assert result.info["icc_profile"] == WIDE_GAMUT
    assert result.info["xmp"] == XMP
    assert exif[271] == "secret make"
    assert exif.get_ifd(34665)[34855] == 6400
    assert exif.get_ifd(40965)[1] == "R03"
    assert exif.get_ifd(34853)[2] == (48, 51, 30)
    assert_allclose(displayed(content), displayed(portrait_photo()), atol=10)
    if "webp" not in (first, second):
        assert_allclose(np.array(result.info["dpi"], float), 300, atol=0.01)
        assert IptcImagePlugin.getiptcinfo(in_pillow(rewritten(content, "jpg")))[2, 120] == b"secret place"
        assert b"secret comment" in content


@pytest.mark.parametrize(("first", "second"), list(itertools.product(RICH_FORMATS, repeat=2)))
def test_stripping_keeps_only_the_colours_and_the_way_up(first, second):
    content = rewritten(rewritten(portrait_photo(), first), second, strip_metadata=True)
    result = in_pillow(content)
    assert b"secret" not in content
    assert b"Raw profile" not in content
    assert 34853 not in result.getexif()
    assert result.info["icc_profile"] == WIDE_GAMUT
    assert result.getexif().get_ifd(40965) == {1: "R03"}
    assert_allclose(displayed(content), displayed(portrait_photo()), atol=10)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_exif_is_copied_byte_for_byte_but_a_crop_loses_the_thumbnail(extension):
    main = tifftools.read_tiff(io.BytesIO(camera_exif()[6:]))["ifds"][0]
    del main["tags"][34665]["ifds"][0][0]["tags"][40965]  # tifftools cannot move this one.
    thumbnail = {"tags": {270: {"datatype": 2, "data": "thumbnail of it all"}}}
    block = io.BytesIO()
    tifftools.write_tiff([main, thumbnail], block)
    picture = images.read(pillow_bytes(gradient(), "JPEG", exif=b"Exif\0\0" + block.getvalue()))
    assert block.getvalue() in encoded(picture, extension)
    crop = encoded(picture.cropped(0, 0, 8, 8), extension)
    assert b"thumbnail of it all" not in crop
    assert in_pillow(crop).getexif().get_ifd(34665) == {34855: 6400, 40961: 65535}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("extension", ["png", "tif", "bmp", "ppm"])
def test_a_picture_and_its_crop_are_the_same_way_up_with_or_without_a_tag(orientation, extension):
    source = pillow_bytes(gradient(), "PNG", exif=camera_exif(orientation))
    picture = images.read(source)
    assert_array_equal(next(picture.parts(upright=True)).values[0], displayed(source))
    assert_array_equal(displayed(encoded(picture, extension)), displayed(source))
    assert_array_equal(displayed(encoded(picture.cropped(2, 3, 11, 7), extension)), displayed(source)[3:10, 2:13])


def test_tiff_orientation_is_applied_once():
    source = tiff_bytes(gradient(), extratags=[(274, 3, 1, 6, True)])
    for extension in ("tif", "png", "bmp"):
        assert_array_equal(displayed(rewritten(source, extension)), np.rot90(gradient(), -1))


def test_what_a_requested_format_has_no_place_for_is_named():
    picture = images.read(pillow_bytes(gradient(), "PNG", exif=camera_exif(), icc_profile=SRGB))
    assert images.encode(picture, "png")[1] == []
    assert images.encode(picture, "bmp")[1] == ["left out, as BMP has no place for it: the ICC profile, EXIF"]


def test_damaged_exif_is_copied_where_it_can_be_and_never_dropped_unasked():
    source = pillow_bytes(gradient(), "JPEG", exif=b"Exif\0\0not a directory")
    assert b"not a directory" in rewritten(source)
    with pytest.raises(InputError, match="--strip-metadata"):
        rewritten(source, "tif")
    assert in_tifffile(rewritten(source, "tif", strip_metadata=True)).pages.first.shape == (24, 40, 3)


def test_metadata_too_long_for_jpeg_is_not_cut():
    source = pillow_bytes(gradient(), "WEBP", xmp=b"x" * 70_000)
    with pytest.raises(InputError, match="too long for JPEG"):
        rewritten(source, "jpg")


def test_a_maker_note_that_has_to_move_is_kept_with_a_word():
    exif = Image.Exif()
    exif[34665] = {37500: b"maker's own bytes"}
    picture = images.read(pillow_bytes(gradient(), "JPEG", exif=exif))
    assert images.encode(picture, "jpg")[1] == []
    content, (note,) = images.encode(picture, "tif")
    assert b"maker's own bytes" in content
    assert "maker note" in note
