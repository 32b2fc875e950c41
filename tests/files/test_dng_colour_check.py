"""No DNG is written that develops to other colours than its original, and no sound one is held back."""

from dataclasses import replace

import numpy as np
import pytest
from file_samples import in_tifffile, only_part, rewritten
from raw_samples import (
    BAYER,
    BLACK,
    MATRIX,
    NEUTRAL,
    WHITE,
    X_TRANS,
    developed,
    dng_bytes,
    exposed,
    filtered,
    light,
    lossy_dng_bytes,
    makers_bytes,
    polynomial,
    sensor_values,
)

from pksvd_cli.errors import InputError
from pksvd_cli.files import images
from pksvd_cli.files.codecs import dng, dng_opcodes, dng_tags, dng_writing, raw
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_tags import Tag

MOSAIC = exposed(filtered(light(96), BAYER), 500)
DARK = exposed(filtered(light(96), BAYER) / 50, 150)
NIKON = makers_bytes(MOSAIC, "NIKON CORPORATION", "NIKON D750")
FAULTS = {
    "black level": {dng_tags.BLACK: Tag(tags.LONG, (BLACK - 32,))},
    "white level": {dng_tags.WHITE: Tag(tags.LONG, (int(1.05 * WHITE),))},
    "pattern": {dng_tags.PATTERN: Tag(tags.BYTE, bytes([2, 1, 1, 0]))},
    "matrix": {dng_tags.COLOUR_MATRIX: dng_tags.rationals(MATRIX + 0.1 * MATRIX[::-1], tags.SIGNED_RATIONAL)},
    "white balance": {dng_tags.NEUTRAL: dng_tags.rationals(NEUTRAL * [1.04, 1, 1])},
    "tone curve": {dng_tags.LINEARISATION: Tag(tags.SHORT, tuple(value**2 // WHITE for value in range(WHITE + 1)))},
}


def assert_nothing_is_written(content, folder):
    with pytest.raises(InputError, match="would not develop to the colours of the original"):
        images.write(images.read(content), folder / "result.dng")
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("values", [MOSAIC, DARK], ids=["bright", "dark"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_reading_is_caught(fault, values, monkeypatch, tmp_path):
    read = dng._directory
    monkeypatch.setattr(dng, "_directory", lambda *arguments: read(*arguments) | FAULTS[fault])
    assert_nothing_is_written(dng_bytes(values), tmp_path)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_writing_is_caught(fault, monkeypatch, tmp_path):
    encode = dng_writing.compressed_dng

    def faulty(sensor, preview):
        return encode(replace(sensor, directory=sensor.directory | FAULTS[fault]), preview)

    monkeypatch.setattr(dng_writing, "compressed_dng", faulty)
    assert_nothing_is_written(dng_bytes(MOSAIC), tmp_path)


def test_one_wrong_value_is_caught(monkeypatch, tmp_path):
    encode = dng_writing.compressed_dng
    values = MOSAIC.copy()
    values[50, 50] += 1
    monkeypatch.setattr(dng_writing, "compressed_dng", lambda old, small: encode(replace(old, values=values), small))
    assert_nothing_is_written(dng_bytes(MOSAIC), tmp_path)


def test_a_lossy_dng_that_lost_its_tone_curve_is_caught(monkeypatch, tmp_path):
    monkeypatch.setattr(dng_opcodes, "has_tone_curves", lambda directory: False)
    coded = (255 * light(96) ** (1 / 3)).astype(np.uint8)
    assert_nothing_is_written(lossy_dng_bytes(coded, [polynomial(plane, [0, 0, 0, 1]) for plane in range(3)]), tmp_path)


def test_a_camera_that_we_misread_still_gives_a_picture_of_the_new_values(monkeypatch, tmp_path):
    levels = raw._levels
    monkeypatch.setattr(raw, "_levels", lambda black, white: levels(black + 500, white))
    assert_nothing_is_written(NIKON, tmp_path)
    picture = images.read(NIKON)
    only_part(picture).values[...] //= 2
    expected = developed(makers_bytes(MOSAIC // 2, "NIKON CORPORATION", "NIKON D750"), output_bps=16, user_flip=0)
    assert np.array_equal(in_tifffile(images.encode(picture, "tif")[0]).asarray(), expected)


@pytest.mark.parametrize("strip_metadata", [False, True])
@pytest.mark.parametrize("pattern", [BAYER, X_TRANS])
def test_no_change_of_the_values_is_taken_for_a_fault(pattern, strip_metadata):
    """The noise is mostly below black, and a hole and hot pixels are corrected, so the colours do change."""
    scene = filtered(light(96), pattern) / 200
    noisy = exposed(scene, 150)
    noisy[20:60, 20:60] = 0
    noisy[::9, ::9] = WHITE
    picture = images.read(dng_bytes(noisy, pattern))
    picture.series[0].pixels[...] = exposed(scene)
    for each in (picture, picture.cropped(31, 7, 9, 50)):
        result, _ = images.encode(each, "dng", strip_metadata=strip_metadata)
        assert np.array_equal(sensor_values(result), exposed(scene))


def test_a_file_that_libraw_cannot_read_is_still_checked_against_our_reading(monkeypatch, tmp_path):
    content = dng_bytes(MOSAIC, compression=52546)
    assert np.array_equal(sensor_values(rewritten(content)), MOSAIC)
    encode = dng_writing.compressed_dng
    monkeypatch.setattr(dng_writing, "compressed_dng", lambda old, small: encode(replace(old, values=DARK), small))
    assert_nothing_is_written(content, tmp_path)
