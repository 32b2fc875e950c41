"""Values, ranges, residuals and previews."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from file_samples import (
    GREEN_RAMP,
    WIDE_GAMUT,
    camera_exif,
    encoded,
    gradient,
    in_pillow,
    in_tifffile,
    noise,
    npy_bytes,
    only_part,
    picture_of,
    pillow_bytes,
    rewritten,
    tiff_bytes,
    with_palette,
)
from numpy.testing import assert_allclose, assert_array_equal

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images
from pksvd_cli.files.preview import display_range, preview, preview_bytes
from pksvd_cli.files.residual import residual, residual_header

RAMP = np.arange(256).reshape(16, 16)
UNIT = (RAMP / 255).astype(np.float32)


@pytest.mark.parametrize(
    ("pixels", "full_range"),
    [
        (RAMP.astype(np.uint8), 255),
        (RAMP.astype(np.uint16) * 257, 65535),
        (RAMP.astype(np.uint16) * 16, 65535),
        (RAMP.astype(np.int16) - 100, 65535),
        (RAMP.astype(np.int64), 255),
        (UNIT, 1),
        (UNIT * 1.6 - 0.3, 1),
        (UNIT * 1e-6, 1e-6),
        (UNIT * 2e9 - 1e9, 2e9),
        (np.choose(RAMP % 4, [UNIT * 0 + 10, np.nan, -np.inf, 50]), 40),
        (UNIT * np.nan, 1),
    ],
)
def test_values_keep_their_dtype_and_scale(pixels, full_range):
    picture = images.read(tiff_bytes(pixels))
    assert picture.full_range() == pytest.approx(full_range)
    assert_array_equal(in_tifffile(encoded(picture)).asarray(), pixels, strict=True)
    assert_array_equal(np.load(io.BytesIO(encoded(picture, "npy"))), pixels, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (7, 7), (8, 8), (8, 500), (1, 1, 3), (3, 3, 3)])
@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "webp", "bmp", "pnm", "npy"])
def test_tiny_and_thin_pictures_keep_their_shape(shape, extension):
    content = rewritten(encoded(picture_of(np.full(shape, 200, np.uint8)), extension))
    values = only_part(images.read(content)).values
    assert values.flags.writeable
    assert values.shape[:3] == (1, *shape[:2])
    assert (values == 200).all()


def test_a_header_can_be_sent_to_another_process():
    header = images.probe(tiff_bytes(noise((5, 8, 9, 3), np.uint16)))
    assert pickle.loads(pickle.dumps(header)) == header
    assert (header.pixels, header.nbytes) == (360, 2160)


def test_threads_give_the_same_bytes():
    sources = [tiff_bytes(gradient()), pillow_bytes(gradient(), "PNG"), pillow_bytes(gradient(), "JPEG")] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rewritten, sources)) == [rewritten(source) for source in sources]


@pytest.mark.parametrize("crop", [(30, 0, 11, 5), (-1, 0, 5, 5), (0, 0, 0, 5)])
def test_a_crop_outside_the_picture_is_refused(crop):
    with pytest.raises(InputError, match="40×24"):
        picture_of(gradient()).cropped(*crop)


def test_a_residual_is_signed_and_exact_in_tiff_and_keeps_the_axes():
    pixels = noise((2, 3, 8, 9), np.uint16)
    before = images.read(tiff_bytes(pixels, imagej=True, metadata={"axes": "ZCYX", "spacing": 2}))
    after = before.copy()
    for channel in after.parts():
        channel.values[...] = 30000
    removed = residual(before, after, formats.TIFF)
    assert removed.header == residual_header(before.header, formats.TIFF)
    file = in_tifffile(encoded(removed, "tif"))
    assert_array_equal(file.asarray(), pixels.astype("f4") - 30000, strict=True)
    assert (file.series[0].axes, file.imagej_metadata["spacing"]) == ("ZCYX", 2)


@pytest.mark.parametrize("samples", [2, 4])
def test_a_residual_in_png_is_amplified_about_grey_and_has_no_alpha(samples):
    before = images.read(pillow_bytes(np.full((2, 2, samples), 100, np.uint8), "PNG"))
    after = before.copy()
    only_part(after).values[0] = [[[98], [102]]]
    removed = residual(before, after, formats.PNG)
    assert_array_equal(in_pillow(encoded(removed, "png")).convert("RGB"), [[[160] * 3, [96] * 3]] * 2)
    assert "128 + 16 ×" in removed.notes[0]


def test_nothing_was_removed_from_a_nan():
    picture = picture_of(np.array([[np.nan, np.inf, 1]]))
    assert only_part(residual(picture, picture, formats.NPY)).values.ravel().tolist() == [0, 0, 0]


def shown(picture, **options):
    (series,) = picture.series
    planes = series.upright()[0]
    return preview(planes[0], series, display_range(planes, planes, series), **options)


def test_a_preview_is_upright_and_in_srgb():
    picture = images.read(pillow_bytes(gradient(), "PNG", exif=camera_exif(6), icc_profile=WIDE_GAMUT))
    assert_allclose(shown(picture).astype(int), np.rot90(gradient(), -1)[..., [1, 0, 2]], atol=2)
    assert shown(picture, longest_side=10).shape == (10, 6, 3)


def test_a_preview_shows_the_lookup_table_and_white_through_transparency():
    indices = RAMP.astype(np.uint8)
    assert_array_equal(shown(images.read(pillow_bytes(with_palette(indices, GREEN_RAMP), "PNG"))), GREEN_RAMP[indices])
    assert (shown(images.read(npy_bytes(np.zeros((2, 2, 4), np.uint8)))) == 255).all()


@pytest.mark.parametrize(("extension", "format", "tolerance"), [("png", "PNG", 0), ("jpg", "JPEG", 8)])
def test_preview_bytes(extension, format, tolerance):
    image = in_pillow(preview_bytes(gradient(), extension))
    assert image.format == format
    assert_allclose(np.asarray(image, int), gradient(), atol=tolerance)
