"""A DNG that a photographer can keep: small, with a preview, and read alike by the free developers."""

import io
import shutil
import subprocess

import imagecodecs
import numpy as np
import pytest
import rawpy
import tifffile
from file_samples import encoded, in_pillow, in_tifffile, rewritten
from PIL import Image
from raw_samples import (
    BAYER,
    QUAD_BAYER,
    X_TRANS,
    developed,
    dng_bytes,
    exposed,
    filtered,
    light,
    raw_page,
    sensor_values,
)

from pksvd_cli.files import images

SCENE = np.tile(light(240), (2, 2, 1))
WIDE = SCENE[:204, :450]
ORIGINALS = {
    "bayer": dng_bytes(exposed(filtered(WIDE, BAYER), 500), margin=6),
    "x-trans": dng_bytes(exposed(filtered(WIDE, X_TRANS), 500), X_TRANS, margin=6),
    "linear": dng_bytes(exposed(WIDE, 500), None),
    # As HDR programs write them. RawTherapee shows uncompressed floats as black.
    "floats": dng_bytes(
        filtered(WIDE, BAYER).astype(np.float32),
        more_tags=[(50714, 4, 1, 0), (50717, 4, 1, 1)],
        compression="zlib",
        predictor=3,
        tile=(64, 64),
    ),
}


def preview(content):
    with rawpy.imread(io.BytesIO(content)) as raw:
        return np.array(in_pillow(raw.extract_thumb().data))


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, QUAD_BAYER, None], ids=["bayer", "x-trans", "quad", "linear"])
@pytest.mark.parametrize("width", [23, 32, 47, 64, 96, 144, 288, 384, 385, 768, 1152, 1536])
def test_any_values_at_any_width_come_back_exactly(pattern, width):
    shape = (40, width, 3) if pattern is None else (40, width)
    values = np.random.default_rng(0).choice(np.array([0, 1, 999, 32768, 65535], np.uint16), shape)
    result = rewritten(dng_bytes(values, pattern))
    assert np.array_equal(np.atleast_3d(sensor_values(result))[..., :3], np.atleast_3d(values))
    assert np.array_equal(raw_page(result).asarray(), values)


def test_a_bayer_result_is_at_most_a_fifth_larger_than_a_compressed_original():
    values = exposed(filtered(SCENE, BAYER), 20_000)
    # As a camera codes it: each value is predicted from the last one of its colour.
    original = imagecodecs.jpeg8_encode(values.reshape(480, 240, 2), lossless=True, predictor=1, bitspersample=14)
    assert len(rewritten(dng_bytes(values))) <= 1.2 * len(original)


def test_half_floats_stay_half_floats():
    values = exposed(light(96)).astype(np.float16)
    result = raw_page(rewritten(dng_bytes(values, None))).asarray()
    assert result.dtype == np.float16
    assert np.array_equal(result, values)


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, QUAD_BAYER, None], ids=["bayer", "x-trans", "quad", "linear"])
def test_the_preview_shows_the_new_values(pattern):
    picture = images.read(dng_bytes(exposed(filtered(0 * SCENE, pattern), 50), pattern, orientation=6))
    picture.series[0].pixels[...] = exposed(filtered(SCENE, pattern))
    result = encoded(picture, "dng")
    shown = preview(result)
    expected = Image.fromarray(developed(dng_bytes(exposed(SCENE), None))[6:-6, 6:-6]).resize(shown.shape[1::-1])
    assert len(shown) >= 230
    assert np.abs(shown - np.array(expected, float)).mean() < 6
    assert in_tifffile(result).pages[0].tags[274].value == 6


def test_the_preview_shows_the_crop():
    picture = images.read(dng_bytes(exposed(filtered(SCENE, BAYER))))
    assert preview(encoded(picture.cropped(100, 50, 200, 80), "dng")).shape == (40, 100, 3)


def by_darktable(source, target):
    folder = source.parent
    places = ["--configdir", folder / "config", "--cachedir", folder / "cache", "--library", ":memory:"]
    return ["darktable-cli", source, target, "--core", "--disable-opencl", *places]


def by_rawtherapee(source, target):
    return ["rawtherapee-cli", "-q", "-t", "-b8", "-o", target, "-c", source]


@pytest.mark.parametrize("kind", ORIGINALS)
@pytest.mark.parametrize("developer", [by_darktable, by_rawtherapee])
def test_other_developers_show_what_they_show_of_the_original(developer, kind, tmp_path, monkeypatch):
    if not shutil.which(program := developer(tmp_path, tmp_path)[0]):
        pytest.skip(f"{program} is not installed")
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    original = ORIGINALS[kind]
    pictures = []
    for name, content in (("original", original), ("result", rewritten(original))):
        source = tmp_path / f"{name}.dng"
        source.write_bytes(content)
        subprocess.run(developer(source, source.with_suffix(".tif")), check=True, capture_output=True, timeout=300)
        pictures.append(tifffile.imread(source.with_suffix(".tif")).astype(float))
    assert pictures[0].std() > 20
    assert np.abs(pictures[1] - pictures[0]).mean() < 0.1
