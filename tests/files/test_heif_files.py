"""HEIC and AVIF. The HEIC files are made by pillow-heif, whose encoder only the tests use."""

import io

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from file_samples import WIDE_GAMUT, XMP, camera_exif, gradient, in_pillow, pillow_bytes, rewritten
from PIL import Image, ImageOps

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images

PICTURE = gradient(48, 64)
DEEP = PICTURE.astype(np.uint16) * 257


def heic_bytes(pixels=PICTURE, count=1, **options):
    file, stream = pillow_heif.HeifFile(), io.BytesIO()
    mode = {2: "L", 3: "RGB", 4: "RGBA"}[pixels.shape[2] if pixels.ndim == 3 else 2] + ";16" * (pixels.itemsize == 2)
    for _ in range(count):
        file.add_frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    file.save(stream, quality=95, chroma=444, **options)
    return stream.getvalue()


def avif_bytes(pixels=PICTURE, **options):
    if pixels.itemsize == 1:
        return pillow_bytes(pixels, "AVIF", quality=95, subsampling="4:4:4", **options)
    return bytes(imagecodecs.avif_encode(pixels >> 6, 95, bitspersample=10, **options))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("make", "format"), [(heic_bytes, formats.JPEG), (avif_bytes, formats.AVIF)])
def test_the_result_looks_the_same_and_keeps_its_exif(make, format, orientation):
    result = rewritten(make(exif=camera_exif(orientation), icc_profile=WIDE_GAMUT, xmp=XMP))
    image, upright = in_pillow(result), Image.fromarray(PICTURE)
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
